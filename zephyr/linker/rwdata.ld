/* Weights that belong in SRAM. Zephyr copies them there with its variables. */
#if !DT_HAS_CHOSEN(armsdk_sram)
*(.armsdk.rom.sram.*)
#endif
