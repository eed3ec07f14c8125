# Toolchain file for a Cortex-M with the Arm GNU Toolchain and newlib-nano.
# ARMSDK_CPU names the CPU. Code for the default, cortex-m55, also runs on a Cortex-M85.
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR arm)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ARMSDK_CPU)

if(NOT ARMSDK_CPU)
  set(ARMSDK_CPU cortex-m55)
endif()
if(NOT CMAKE_C_COMPILER)
  set(CMAKE_C_COMPILER arm-none-eabi-gcc)
endif()
if(NOT CMAKE_CXX_COMPILER)
  set(CMAKE_CXX_COMPILER arm-none-eabi-g++)
endif()

set(armsdk_cpu_flags "-mcpu=${ARMSDK_CPU}")
if(ARMSDK_CPU STREQUAL "cortex-m85")
  execute_process(
    COMMAND "${CMAKE_C_COMPILER}" -dumpversion
    OUTPUT_VARIABLE armsdk_gcc_version OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(armsdk_gcc_version VERSION_LESS 13) # Older ones do not know it by name.
    set(armsdk_cpu_flags "-march=armv8.1-m.main+mve.fp+fp.dp -mtune=cortex-m55")
  endif()
endif()

foreach(armsdk_language C CXX ASM)
  set(CMAKE_${armsdk_language}_FLAGS_INIT
    "${armsdk_cpu_flags} -mthumb -mfloat-abi=hard --specs=nano.specs -ffunction-sections -fdata-sections")
endforeach()
set(CMAKE_EXE_LINKER_FLAGS_INIT "-Wl,--gc-sections")

# So that find_package(armsdk) needs no further hint.
list(APPEND CMAKE_PREFIX_PATH "${CMAKE_CURRENT_LIST_DIR}")
