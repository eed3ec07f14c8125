# armsdk_add_model(<name> MODEL <file> BOARD <board> [options]): a static library and its header.
function(armsdk_add_model name)
  set(settings BOARD NPU MEMORY_MODE CALIBRATION PRECISION IO LAYOUT SIGMOID OPTIMIZE SRAM_BUDGET
    FLASH_BUDGET INPUTS LABELS CALLS MIN_SQNR MIN_CHANNEL_SQNR MAX_TOP1_DROP
    AUDIO CAMERA DETECT ANCHORS CLASSES)
  set(switches REQUIRE_NPU TUNE NO_TUNE FAST_KERNELS NO_FAST_KERNELS)
  cmake_parse_arguments(PARSE_ARGV 1 arg
    "${switches}" "MODEL;ARENA;VENDOR_DRIVER;${settings}" "ALLOW;KERNELS;OPTIONS;DEPENDS")
  if(CONFIG_ARMSDK)
    _armsdk_apply_zephyr_defaults()
  endif()
  _armsdk_check_arguments("armsdk_add_model(${name})" MODEL BOARD)

  string(MAKE_C_IDENTIFIER "${name}" c_name)
  cmake_path(ABSOLUTE_PATH arg_MODEL NORMALIZE)

  _armsdk_flags(flags ${settings} ${switches})
  foreach(allowance IN LISTS arg_ALLOW)
    list(APPEND flags "--allow=${allowance}")
  endforeach()
  foreach(kernel IN LISTS arg_KERNELS)
    list(APPEND flags "--kernel=${kernel}")
  endforeach()

  _armsdk_generate(${name} ${c_name} "${arg_MODEL};${arg_DEPENDS}"
    cmake-model "${c_name}" "${arg_MODEL}" ${flags} ${arg_OPTIONS})
  _armsdk_add_model_library(${name} ${c_name} "${folder}" "${arg_VENDOR_DRIVER}" ${arg_KERNELS})
  add_dependencies(${name} ${name}_sources)
  _armsdk_note_board(${name} MODEL)
  if(DEFINED arg_ARENA)
    _armsdk_share_arena(${name} ${c_name} "${folder}" ${arg_ARENA})
  endif()
endfunction()

# Has the armsdk command in ARGN write a library's sources, and sets `folder` to where they are.
function(_armsdk_generate name c_name depends)
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/armsdk/${name}")
  set(folder "${folder}" PARENT_SCOPE)
  set(stamp "${folder}/${c_name}.stamp")
  # armsdk rewrites only the sources that change, so the stamp is what shows that it has run.
  # The depfile names all that it read: the model's imports and data, and the board's files.
  add_custom_command(
    OUTPUT "${stamp}"
    BYPRODUCTS "${folder}/${c_name}.h" "${folder}/${c_name}.c" "${folder}/${c_name}_weights.c"
    COMMAND "${ARMSDK_EXECUTABLE}" ${ARGN} --build-dir "${folder}"
    COMMAND "${CMAKE_COMMAND}" -E touch "${stamp}"
    DEPENDS "${ARMSDK_EXECUTABLE}" ${depends}
    DEPFILE "${folder}/${c_name}.d"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    COMMENT "Generating model ${name}"
    VERBATIM)
  add_custom_target(${name}_sources DEPENDS "${stamp}")
endfunction()

# Compiles generated sources, and the kernels in ARGN. Without a vendor's driver, ours is linked.
function(_armsdk_add_model_library name c_name folder vendor_driver)
  _armsdk_firmware_dir(firmware)
  add_library(${name} STATIC "${folder}/${c_name}.c" "${folder}/${c_name}_weights.c" ${ARGN})
  _armsdk_set_up_target(${name})
  target_include_directories(${name} PUBLIC "${folder}" PRIVATE "${firmware}/kernels")
  target_include_directories(${name} PRIVATE "${firmware}/loader")
  if(vendor_driver STREQUAL "")
    _armsdk_link_driver(${name} armsdk_driver ethos_u.c)
  else()
    _armsdk_link_vendor_driver(${name} ${vendor_driver})
  endif()
endfunction()

# The arena is a library of its own, whose one source includes the header of each of its models.
function(_armsdk_share_arena model c_name folder arena_name)
  string(MAKE_C_IDENTIFIER "armsdk_arena_${arena_name}" arena)
  if(NOT TARGET ${arena})
    set(source "${CMAKE_CURRENT_BINARY_DIR}/armsdk/${arena}.c")
    file(READ "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/arena.c.in" template)
    string(CONFIGURE "${template}" content @ONLY)
    file(GENERATE OUTPUT "${source}" CONTENT "${content}")
    add_library(${arena} STATIC EXCLUDE_FROM_ALL "${source}")
    _armsdk_set_up_target(${arena})
  endif()
  string(TOUPPER "${c_name}" prefix)
  set_property(TARGET ${arena} APPEND PROPERTY ARMSDK_INCLUDES "#include \"${c_name}.h\"")
  set_property(TARGET ${arena} APPEND PROPERTY ARMSDK_MEMBERS "MEMBER(${prefix}_##kind)")
  target_include_directories(${arena} PRIVATE "${folder}")
  add_dependencies(${arena} ${model}_sources)
  target_link_libraries(${model} PRIVATE ${arena})
  target_compile_definitions(${model} PRIVATE
    ${prefix}_SHARED_SRAM_ARENA=${arena}_sram ${prefix}_SHARED_EXTERNAL_ARENA=${arena}_external)
endfunction()
