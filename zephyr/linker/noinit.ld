/* Arenas and state, where the devicetree chooses no region for them. */
#if !DT_HAS_CHOSEN(armsdk_sram)
*(.armsdk.ram.sram.*)
#endif
#if !DT_HAS_CHOSEN(armsdk_external)
*(.armsdk.ram.external.*)
#endif
