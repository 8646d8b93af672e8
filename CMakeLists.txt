cmake_minimum_required(VERSION 3.25)
project(strop VERSION 0.1.0 DESCRIPTION "A neural-network inference engine" LANGUAGES CXX)

option(STROP_TESTS "Build the tests" OFF)
option(STROP_FUZZER "With the tests, build the libFuzzer program" OFF)
option(STROP_PYTHON "Build the Python package" OFF)
option(STROP_CUDA "Build the CUDA module, if the CUDA toolkit is installed" ON)

include(cmake/Toolchain.cmake)
include(cmake/Component.cmake)

find_package(fmt REQUIRED)
find_package(Threads REQUIRED)

if(STROP_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
endif()

foreach(folder base graph reference import passes plan cpu media calibrate engine classify measure report cli)
  add_subdirectory(src/${folder})
endforeach()

if(STROP_TESTS)
  add_subdirectory(tests/fuzz)
endif()

if(STROP_CUDA)
  find_package(CUDAToolkit 13 QUIET)
endif()
if(STROP_CUDA AND CUDAToolkit_FOUND)
  add_subdirectory(src/cuda)
endif()

if(STROP_PYTHON)
  add_subdirectory(python)
endif()

include(cmake/Library.cmake)
