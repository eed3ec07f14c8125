# What benchmarks/firmware_size.py measures beside the test firmware.
cmake_minimum_required(VERSION 3.22)
project(firmware_programs C)

find_package(armsdk REQUIRED)
set(CMAKE_EXECUTABLE_SUFFIX .elf)

armsdk_add_board(board BOARD ${BOARD})
armsdk_add_model(model MODEL "${MODEL}" BOARD ${BOARD})
# As in the test firmware, the kernels are optimized for speed and all else for size.
target_compile_options(armsdk_runtime PRIVATE -O2)

add_executable(minimal minimal.c)
target_link_libraries(minimal PRIVATE model board)

add_executable(with_cache with_cache.c)
target_link_libraries(with_cache PRIVATE model board)
target_include_directories(with_cache PRIVATE "${armsdk_DIR}/../firmware/runtime")
