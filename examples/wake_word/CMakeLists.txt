# examples/wake_word.py trains the model, saves it in WORK, and builds this.
cmake_minimum_required(VERSION 3.22)
project(app C)
find_package(armsdk REQUIRED)

armsdk_add_model(words MODEL ${WORK}/model.pt2 BOARD ${BOARD} CALIBRATION ${WORK}/calibration.npy
  AUDIO log-mel,tensorflow,window=480,hop=160,bands=40,low=20,high=7600,step=1600
  CLASSES quiet,up,down)
armsdk_add_board(board BOARD ${BOARD})

add_executable(app main.c)
set_target_properties(app PROPERTIES SUFFIX .elf)
target_link_libraries(app PRIVATE words board)
