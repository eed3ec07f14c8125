# Toolchain file for a Cortex-M with Clang and LLD. The C and C++ libraries are those of the Arm GNU
# Toolchain. ARMSDK_CPU names the CPU. Code for the default, cortex-m55, also runs on a Cortex-M85.
set(CMAKE_SYSTEM_NAME Generic)
set(CMAKE_SYSTEM_PROCESSOR arm)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES ARMSDK_CPU)

if(NOT ARMSDK_CPU)
  set(ARMSDK_CPU cortex-m55)
endif()
if(NOT CMAKE_C_COMPILER)
  set(CMAKE_C_COMPILER clang)
endif()
if(NOT CMAKE_CXX_COMPILER)
  set(CMAKE_CXX_COMPILER clang++)
endif()

# Clang before 15 and GCC before 13 know no Cortex-M85.
string(REPLACE cortex-m85 cortex-m55 armsdk_cpu "${ARMSDK_CPU}")
set(armsdk_gcc arm-none-eabi-gcc -mcpu=${armsdk_cpu} -mthumb -mfloat-abi=hard --specs=nano.specs)

function(_armsdk_gnu_headers result language)
  execute_process(
    COMMAND ${armsdk_gcc} -x ${language} -E -Wp,-v /dev/null
    OUTPUT_QUIET ERROR_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "\n /[^\n]*" folders "${listing}")
  list(FILTER folders EXCLUDE REGEX "/[0-9.]+/include(-fixed)?$") # The compiler's own.
  list(TRANSFORM folders REPLACE "^\n (.*)" "-isystem \"\\1\"")
  list(JOIN folders " " flags)
  set(${result} "${flags}" PARENT_SCOPE)
endfunction()

function(_armsdk_gnu_library result file)
  execute_process(
    COMMAND ${armsdk_gcc} -print-file-name=${file}
    OUTPUT_VARIABLE path OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  cmake_path(GET path PARENT_PATH folder)
  set(${result} "-L\"${folder}\"" PARENT_SCOPE)
endfunction()

_armsdk_gnu_headers(armsdk_C_headers c)
_armsdk_gnu_headers(armsdk_CXX_headers c++)
_armsdk_gnu_library(armsdk_libc libc_nano.a)
_armsdk_gnu_library(armsdk_libgcc libgcc.a)

# Short enums are the convention of those libraries.
foreach(armsdk_language C CXX ASM)
  set(CMAKE_${armsdk_language}_COMPILER_TARGET arm-none-eabi)
  set(CMAKE_${armsdk_language}_FLAGS_INIT "-mcpu=${armsdk_cpu} -mthumb -mfloat-abi=hard")
endforeach()
foreach(armsdk_language C CXX)
  string(APPEND CMAKE_${armsdk_language}_FLAGS_INIT
    " -fshort-enums -ffunction-sections -fdata-sections ${armsdk_${armsdk_language}_headers}")
endforeach()
set(CMAKE_EXE_LINKER_FLAGS_INIT
  "-fuse-ld=lld -nostdlib -Wl,--gc-sections,--target2=rel ${armsdk_libc} ${armsdk_libgcc}")
set(CMAKE_C_STANDARD_LIBRARIES_INIT "-lm -lc_nano -lgcc")
set(CMAKE_CXX_STANDARD_LIBRARIES_INIT "-lstdc++_nano ${CMAKE_C_STANDARD_LIBRARIES_INIT}")

# So that find_package(armsdk) needs no further hint.
list(APPEND CMAKE_PREFIX_PATH "${CMAKE_CURRENT_LIST_DIR}")
