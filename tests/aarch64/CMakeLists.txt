# Cross-builds the CPU back end and its tests for 64-bit Arm, to run under qemu. It needs no library built for
# Arm: fmt and xxHash serve as headers, and GoogleTest is compiled from Debian's copy of its source.

cmake_minimum_required(VERSION 3.25)
set(CMAKE_TOOLCHAIN_FILE ${CMAKE_CURRENT_SOURCE_DIR}/../../cmake/CrossAarch64.cmake)
project(strop_aarch64 LANGUAGES CXX)

# The components find their headers and tests from the root of the repository.
file(REAL_PATH ../.. PROJECT_SOURCE_DIR)
include(${PROJECT_SOURCE_DIR}/cmake/Toolchain.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/Component.cmake)

set(CMAKE_CXX_FLAGS_RELEASE "")
find_package(Threads REQUIRED)
add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL)

add_library(headers INTERFACE)
target_compile_definitions(headers INTERFACE FMT_HEADER_ONLY XXH_INLINE_ALL)
add_library(fmt::fmt ALIAS headers)
set(XXHASH_LIBRARY headers)

set(STROP_TESTS ON)
set(CMAKE_CXX_FLAGS_RELEASE -Og)
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
add_compile_options(-Wno-psabi)
foreach(folder base graph reference plan cpu)
  add_subdirectory(${PROJECT_SOURCE_DIR}/src/${folder} ${folder})
endforeach()
