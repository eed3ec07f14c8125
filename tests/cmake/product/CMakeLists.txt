# What a product team would write. Each program returns the line of the first check that fails.
cmake_minimum_required(VERSION 3.22)
project(product C)

find_package(armsdk REQUIRED)
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -Werror)
set(CMAKE_EXECUTABLE_SUFFIX .elf)
include_directories(${CHECKS})

function(add_program name source)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ${ARGN})
endfunction()

armsdk_add_board(board BOARD corstone-300)
armsdk_add_model(kws MODEL kws.pte BOARD corstone-300)
armsdk_add_model(add MODEL add.pte BOARD corstone-300)
add_program(polling polling.c board kws add)
add_program(buffers buffers.c board kws add)
add_program(only_run only_run.c board kws)
target_compile_definitions(kws PRIVATE KWS_SHARED_SRAM_ARENA=my_arena)
target_sources(kws PRIVATE my_arena.c)

armsdk_add_model(two MODEL methods.pte BOARD corstone-300)
add_program(methods methods.c board two)

armsdk_add_loader(live BOARD corstone-300 SRAM 96K WITHOUT curves)
add_program(updates updates.c board live)

add_library(sdk STATIC ${CHECKS}/vendor/ethosu_driver.c)
target_include_directories(sdk PUBLIC ${CHECKS}/vendor)
if(SEVERAL_KINDS)
  target_compile_definitions(sdk PUBLIC ETHOSU_MULTI_VARIANT)
endif()
armsdk_add_model(vendor_kws MODEL kws.pte BOARD corstone-300 VENDOR_DRIVER sdk)
armsdk_add_model(vendor_add MODEL add.pte BOARD corstone-300 VENDOR_DRIVER sdk)
add_program(vendor vendor.c board vendor_kws vendor_add)

armsdk_add_board(stand_in BOARD alif-ensemble-e7-he)
armsdk_add_model(on_alif MODEL add.pte BOARD alif-ensemble-e7-he)
add_program(profile profile.c stand_in on_alif)
target_link_options(profile PRIVATE LINKER:-u,_printf_float)
