# Gives a Zephyr application armsdk_add_model(). See docs/firmware.md.
if(NOT CONFIG_ARMSDK)
  return()
endif()

include("${CMAKE_CURRENT_LIST_DIR}/../cmake/armsdk-config.cmake")
if(DEFINED armsdk_NOT_FOUND_MESSAGE)
  message(FATAL_ERROR "${armsdk_NOT_FOUND_MESSAGE}")
endif()

dt_chosen(armsdk_sram PROPERTY armsdk,sram)
if((CONFIG_SOC_SERIES_MPS3 OR CONFIG_SOC_SERIES_MPS4) AND NOT armsdk_sram)
  message(FATAL_ERROR
    "The NPU does not reach the memories that Zephyr uses on this board. Build with `-S armsdk`, "
    "or choose armsdk,sram and armsdk,external in a devicetree overlay.")
endif()

# What all of armsdk's libraries are compiled with. Zephyr's script would take .bss.* first.
add_library(armsdk_zephyr INTERFACE)
target_link_libraries(armsdk_zephyr INTERFACE zephyr_interface)
target_compile_definitions(armsdk_zephyr INTERFACE
  ARMSDK_RAM_SECTION=".armsdk.ram" ARMSDK_ROM_SECTION=".armsdk.rom")

zephyr_linker_sources(NOINIT linker/noinit.ld)
zephyr_linker_sources(RODATA linker/rodata.ld)
zephyr_linker_sources(RWDATA linker/rwdata.ld)
zephyr_linker_sources(SECTIONS linker/regions.ld)

zephyr_library_named(armsdk_system)
zephyr_library_sources(system.c)
zephyr_library_include_directories(../firmware/include)

if(CONFIG_ARMSDK_NPU_TIMEOUT_MS AND NOT ETHOSU_INFERENCE_TIMEOUT)
  math(EXPR armsdk_ticks
    "1 + ${CONFIG_ARMSDK_NPU_TIMEOUT_MS} * ${CONFIG_SYS_CLOCK_TICKS_PER_SEC} / 1000")
  zephyr_compile_definitions(ETHOSU_SEMAPHORE_WAIT_INFERENCE=${armsdk_ticks})
endif()

# Fills in what armsdk_add_model() was not told.
macro(_armsdk_apply_zephyr_defaults)
  if(NOT DEFINED arg_BOARD)
    set(arg_BOARD "${CONFIG_ARMSDK_BOARD}")
  endif()
  if(NOT DEFINED arg_NPU)
    set(arg_NPU "${CONFIG_ETHOS_U_NPU_NAME}")
  endif()
  list(APPEND arg_OPTIONS --zephyr)
  if(NOT DEFINED arg_VENDOR_DRIVER)
    set(arg_VENDOR_DRIVER ethosu_core_driver)
  endif()
endmacro()
