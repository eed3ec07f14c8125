# Firmware with its own main and two models:
#   cmake -S . -B build --toolchain "$(armsdk cmake-dir)/arm-none-eabi-gcc.cmake"
#   cmake --build build
#   armsdk run build/app.elf --board corstone-300
cmake_minimum_required(VERSION 3.22)
project(app C)

find_package(armsdk REQUIRED)
set(BOARD corstone-300 CACHE STRING "A name from `armsdk boards`, or a TOML file")

# They never run at the same time, so they can share their working memory.
armsdk_add_model(tone MODEL models/tone.py BOARD ${BOARD} ARENA main)
armsdk_add_model(stripes MODEL models/stripes.py BOARD ${BOARD} ARENA main IO quantized)
armsdk_add_board(board BOARD ${BOARD})

add_executable(app main.c)
set_target_properties(app PROPERTIES SUFFIX .elf)
target_link_libraries(app PRIVATE tone stripes board)
