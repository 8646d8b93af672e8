# A project of its own, which builds against an installed Strop:
#
#   cmake -S examples -B build/examples -DCMAKE_PREFIX_PATH=/where/strop/is && cmake --build build/examples

cmake_minimum_required(VERSION 3.25)
project(strop_examples LANGUAGES C CXX)

find_package(strop REQUIRED)

add_executable(face_embedding face_embedding.cpp)
target_link_libraries(face_embedding PRIVATE strop::strop)

add_executable(stream_audio stream_audio.c)
target_link_libraries(stream_audio PRIVATE strop::strop)

# A plug-in needs only the headers.
add_library(stretch MODULE stretch_plugin.c)
target_include_directories(stretch PRIVATE $<TARGET_PROPERTY:strop::strop,INTERFACE_INCLUDE_DIRECTORIES>)
