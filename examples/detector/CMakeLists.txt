# examples/detector.py trains the model, saves it in WORK, and builds this.
cmake_minimum_required(VERSION 3.22)
project(app C)
find_package(armsdk REQUIRED)

armsdk_add_model(shapes MODEL ${WORK}/model.pt2 BOARD ${BOARD} CALIBRATION ${WORK}/calibration.npy
  CAMERA 160x120,rgb565 DETECT yolov8,threshold=0.5 CLASSES disc,square)
armsdk_add_board(board BOARD ${BOARD})

add_executable(app main.c)
set_target_properties(app PROPERTIES SUFFIX .elf)
target_link_libraries(app PRIVATE shapes board)
