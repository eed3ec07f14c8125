# find_package(armsdk) gives armsdk_add_model(), armsdk_add_loader() and armsdk_add_board().
if(CMAKE_VERSION VERSION_LESS 3.22)
  set(armsdk_FOUND FALSE)
  set(armsdk_NOT_FOUND_MESSAGE "armsdk needs CMake 3.22 or later.")
  return()
endif()

# The command that was installed with these files: by a wheel, or in a checkout's environment.
find_program(ARMSDK_EXECUTABLE armsdk
  HINTS "${CMAKE_CURRENT_LIST_DIR}/../../../../../../bin" "${CMAKE_CURRENT_LIST_DIR}/../.venv/bin"
  NO_CMAKE_FIND_ROOT_PATH
  DOC "The armsdk command")
if(NOT ARMSDK_EXECUTABLE)
  set(armsdk_FOUND FALSE)
  set(armsdk_NOT_FOUND_MESSAGE
    "The armsdk command was not found. Put it on PATH, or set ARMSDK_EXECUTABLE.")
  return()
endif()

cmake_policy(VERSION 3.22)
include("${CMAKE_CURRENT_LIST_DIR}/modules/common.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/modules/driver.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/modules/model.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/modules/board.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/modules/loader.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/modules/matching.cmake")
