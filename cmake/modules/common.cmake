# What armsdk_add_model() and armsdk_add_board() share. Names with _armsdk_ are private.

function(_armsdk_firmware_dir result)
  get_filename_component(folder "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../../firmware" ABSOLUTE)
  set(${result} "${folder}" PARENT_SCOPE)
endfunction()

# Checks what cmake_parse_arguments left in the caller's arg_ variables. ARGN are required.
function(_armsdk_check_arguments caller)
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    list(JOIN arg_UNPARSED_ARGUMENTS " " unknown)
    message(FATAL_ERROR "${caller}: unknown arguments: ${unknown}")
  endif()
  foreach(keyword IN LISTS arg_KEYWORDS_MISSING_VALUES ARGN)
    if("${arg_${keyword}}" STREQUAL "")
      message(FATAL_ERROR "${caller}: ${keyword} needs a value.")
    endif()
  endforeach()
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  if(NOT "C" IN_LIST languages)
    message(FATAL_ERROR "${caller}: the sources are C. Add C to the languages of project().")
  endif()
endfunction()

# Turns those of the keywords in ARGN that the caller was given into flags: IO x is --io=x.
# Those in the caller's list `switches` take no value.
function(_armsdk_flags result)
  set(flags "")
  foreach(keyword IN LISTS ARGN)
    string(TOLOWER "${keyword}" flag)
    string(REPLACE "_" "-" flag "${flag}")
    if(keyword IN_LIST switches)
      if(arg_${keyword})
        list(APPEND flags "--${flag}")
      endif()
    elseif(DEFINED arg_${keyword})
      list(APPEND flags "--${flag}=${arg_${keyword}}")
    endif()
  endforeach()
  set(${result} "${flags}" PARENT_SCOPE)
endfunction()

function(_armsdk_set_up_target target)
  _armsdk_firmware_dir(firmware)
  target_include_directories(${target} PUBLIC "${firmware}/include")
  target_compile_features(${target} PRIVATE c_std_99)
  # Float results must be those that `armsdk deploy` checked, whatever the project's own flags.
  target_compile_options(${target} PRIVATE -fno-fast-math -ffp-contract=off)
  # Without a build type there would be no optimization at all.
  target_compile_options(${target} PRIVATE -ffunction-sections -fdata-sections $<$<CONFIG:>:-O2>)
  if(CONFIG_ARMSDK)
    target_link_libraries(${target} PRIVATE armsdk_zephyr)
    add_dependencies(${target} zephyr_generated_headers)
  endif()
endfunction()

# The default hooks and the CPU kernels, once for all models. The linker takes what is used.
function(_armsdk_add_runtime)
  if(NOT TARGET armsdk_runtime)
    _armsdk_firmware_dir(firmware)
    string(REGEX REPLACE "([][*?])" "[\\1]" pattern "${firmware}")
    file(GLOB sources CONFIGURE_DEPENDS
      "${pattern}/runtime/*.c" "${pattern}/kernels/*.c")
    add_library(armsdk_runtime STATIC EXCLUDE_FROM_ALL ${sources})
    _armsdk_set_up_target(armsdk_runtime)
    target_link_libraries(armsdk_runtime PUBLIC m)
  endif()
endfunction()
