/* Weights that the NPU reads in place, where the devicetree chooses no region for them. */
#if !DT_HAS_CHOSEN(armsdk_external)
*(.armsdk.rom.external.*)
#endif
