# armsdk_add_board(<name> BOARD <board> [options]): start-up code, UART and linker script.
# It is an object library, so the executable itself must link it.
function(armsdk_add_board name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "BOARD;RUNNER;STACK_SIZE" "")
  _armsdk_check_arguments("armsdk_add_board(${name})" BOARD)

  # Now, and not at build time, because the board file decides which sources there are.
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/armsdk/${name}")
  set(switches "")
  _armsdk_flags(flags BOARD RUNNER)
  execute_process(
    COMMAND "${ARMSDK_EXECUTABLE}" cmake-board ${flags} --build-dir "${folder}"
    WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}"
    RESULT_VARIABLE status
    ERROR_VARIABLE reason)
  if(NOT status EQUAL 0)
    message(FATAL_ERROR "armsdk_add_board(${name}) failed (${status}):\n${reason}")
  endif()
  include("${folder}/board.cmake")
  set_property(DIRECTORY APPEND PROPERTY
    CMAKE_CONFIGURE_DEPENDS ${board_inputs} "${ARMSDK_EXECUTABLE}")

  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  if(board_sources MATCHES "\\.[Ss](;|$)" AND NOT "ASM" IN_LIST languages)
    message(FATAL_ERROR
      "armsdk_add_board(${name}): the board has assembly sources. Add ASM to project().")
  endif()

  list(TRANSFORM board_sources PREPEND "${folder}/")
  add_library(${name} OBJECT ${board_sources})
  _armsdk_set_up_target(${name})
  _armsdk_note_board(${name} SUPPORT)
  _armsdk_add_runtime()
  target_include_directories(${name} PUBLIC "${folder}/board")
  target_link_libraries(${name} PUBLIC armsdk_runtime)
  # Assembly and the C library refer to these functions, where link-time optimization cannot see.
  target_compile_options(${name} PRIVATE -fno-lto)

  if(DEFINED arg_STACK_SIZE)
    if(NOT arg_STACK_SIZE MATCHES "^[1-9][0-9]*K?$")
      message(FATAL_ERROR "armsdk_add_board(${name}): write STACK_SIZE like 16384 or 16K.")
    endif()
    target_link_options(${name} INTERFACE "LINKER:--defsym=ARMSDK_STACK_SIZE=${arg_STACK_SIZE}")
  endif()
  target_link_options(${name} INTERFACE
    $<$<C_COMPILER_ID:GNU>:-nostartfiles> "-T${folder}/board/memory.ld")
  set_property(TARGET ${name} PROPERTY INTERFACE_LINK_DEPENDS "${folder}/board/memory.ld")
endfunction()
