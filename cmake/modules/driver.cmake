# The library that starts the NPU for all models: armsdk's own driver, or the way into Arm's.
# The loader starts jobs too, so it is in there. The linker takes it only if it is used.

function(_armsdk_link_driver model driver source)
  if(NOT TARGET ${driver})
    _armsdk_firmware_dir(firmware)
    _armsdk_add_runtime()
    add_library(${driver} STATIC EXCLUDE_FROM_ALL
      "${firmware}/drivers/job.c" "${firmware}/drivers/${source}" "${firmware}/loader/loader.c"
      "${firmware}/loader/basic_steps.c" "${firmware}/loader/arithmetic_steps.c"
      "${firmware}/loader/curve_steps.c")
    target_include_directories(${driver} PRIVATE "${firmware}/kernels")
    set_source_files_properties("${firmware}/loader/loader.c" PROPERTIES COMPILE_OPTIONS -Os)
    _armsdk_set_up_target(${driver})
    target_link_libraries(${driver} PUBLIC armsdk_runtime)
    # CMake then refuses an image whose models ask for different drivers.
    set_target_properties(${driver} PROPERTIES
      INTERFACE_ARMSDK_NPU_DRIVER ${driver} COMPATIBLE_INTERFACE_STRING ARMSDK_NPU_DRIVER)
  endif()
  target_link_libraries(${model} PUBLIC ${driver})
endfunction()

function(_armsdk_link_vendor_driver model vendor)
  _armsdk_link_driver(${model} armsdk_vendor_driver vendor.c)
  target_link_libraries(armsdk_vendor_driver PUBLIC ${vendor})
  if(NOT TARGET armsdk_vendor_ports)
    _armsdk_firmware_dir(firmware)
    add_library(armsdk_vendor_ports OBJECT EXCLUDE_FROM_ALL "${firmware}/drivers/vendor_ports.c")
    _armsdk_set_up_target(armsdk_vendor_ports)
    add_dependencies(armsdk_vendor_driver armsdk_vendor_ports)
    # Link options come before all objects, and of two weak definitions the first wins.
    set_property(TARGET armsdk_vendor_driver APPEND PROPERTY
      INTERFACE_LINK_OPTIONS "$<TARGET_OBJECTS:armsdk_vendor_ports>")
    set_property(TARGET armsdk_vendor_driver APPEND PROPERTY
      INTERFACE_LINK_DEPENDS "$<TARGET_OBJECTS:armsdk_vendor_ports>")
  endif()
  target_link_libraries(armsdk_vendor_ports PRIVATE ${vendor})

  # The ports that the driver was compiled with, even where its target keeps them private.
  set(ports "$<FILTER:$<TARGET_PROPERTY:${vendor},COMPILE_DEFINITIONS>,INCLUDE,^(NPU_QCONFIG|NPU_REGIONCFG_|ETHOSU65)>")
  set(ports "$<$<TARGET_EXISTS:${vendor}>:${ports}>")
  target_compile_definitions(armsdk_vendor_ports PRIVATE "${ports}")
  target_compile_definitions(${model} PRIVATE ARMSDK_VENDOR_DRIVER "${ports}")
endfunction()
