# A model in a Zephyr application. From a Zephyr workspace:
#   west build -b mps3/corstone300/an547 -S armsdk THIS_FOLDER
#   armsdk run build/zephyr/zephyr.elf --board corstone-300
cmake_minimum_required(VERSION 3.22)

# Not needed once armsdk is in the workspace's manifest.
list(APPEND EXTRA_ZEPHYR_MODULES "${CMAKE_CURRENT_SOURCE_DIR}/../../..")

find_package(Zephyr REQUIRED HINTS $ENV{ZEPHYR_BASE})
project(tone C)

armsdk_add_model(tone MODEL tone.py)
target_sources(app PRIVATE main.c)
target_link_libraries(app PRIVATE tone)
