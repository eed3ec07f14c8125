# Each program checks itself, and returns the line of the first check that fails.
cmake_minimum_required(VERSION 3.22)
project(programs C CXX)

find_package(armsdk REQUIRED)
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Werror $<$<COMPILE_LANGUAGE:CXX>:-fno-exceptions>)
set(CMAKE_EXECUTABLE_SUFFIX .elf)

armsdk_add_board(board BOARD "my board.toml" STACK_SIZE 4K)
armsdk_add_model(add MODEL add.pte BOARD "my board.toml" ARENA both)
armsdk_add_model(second-add MODEL add.pte BOARD corstone-300 ARENA both)

add_library(vendor_sdk STATIC vendor/ethosu_driver.c)
target_include_directories(vendor_sdk PUBLIC vendor)
armsdk_add_model(vendor_add MODEL add.pte BOARD corstone-300 VENDOR_DRIVER vendor_sdk)
armsdk_add_model(in_sram MODEL in_sram.pte BOARD corstone-300 VENDOR_DRIVER vendor_sdk)

function(add_program name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE board ${ARGN})
endfunction()

add_program(two_models two_models.cpp add second-add)
add_program(rtos rtos.c add)
add_program(timeouts timeouts.c add)
add_program(vendor_driver vendor_driver.c vendor_sdk vendor_add in_sram)
add_program(vendor_ports vendor_driver.c vendor_add in_sram)
target_compile_definitions(vendor_ports PRIVATE OWN_PORTS)
foreach(fault NONE NO_CLEAN NO_INVALIDATE SHORT_CLEAN UNCACHED NO_WAIT)
  add_program(cache_${fault} cache_hooks.c add)
  target_compile_definitions(cache_${fault} PRIVATE FAULT=${fault})
endforeach()
add_program(bus_fault faults.c)
add_program(stack_overflow faults.c)
target_compile_definitions(stack_overflow PRIVATE OVERFLOW_STACK)

function(add_bare_program name source)
  add_executable(${name} ${source} bare_start.c)
  target_link_libraries(${name} PRIVATE add ${ARGN})
  target_link_options(${name} PRIVATE
    $<$<C_COMPILER_ID:GNU>:-nostartfiles> "-T${CMAKE_CURRENT_SOURCE_DIR}/bare.ld")
endfunction()

armsdk_add_model(elsewhere MODEL add.pte BOARD "second npu.toml")
add_bare_program(bare bare.c)
add_bare_program(npus_in_turn two_npus.c elsewhere)
add_bare_program(npus_at_once two_npus.c elsewhere)
target_compile_definitions(npus_at_once PRIVATE AT_ONCE)
