strop_component(engine USES strop_calibrate strop_import strop_passes strop_cpu)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/* ${PROJECT_SOURCE_DIR}/src/*)
string(TOUPPER ${CMAKE_BUILD_TYPE} type)
set(version ${CMAKE_CURRENT_BINARY_DIR}/version.cpp)
add_custom_command(
  OUTPUT ${version}
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR} -DVERSION=${PROJECT_VERSION}
          "-DTOOLCHAIN=${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION} ${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${type}}"
          -DTEMPLATE=${CMAKE_CURRENT_SOURCE_DIR}/version.cpp.in -DOUTPUT=${version}
          -P ${PROJECT_SOURCE_DIR}/cmake/WriteVersion.cmake
  DEPENDS ${sources}
  VERBATIM)
# A library of its own, since the CUDA module must know the build too.
add_library(strop_version STATIC ${version})
target_include_directories(strop_version PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(strop_engine PUBLIC strop_version)

include(GNUInstallDirs)
file(RELATIVE_PATH program_to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_source_files_properties(devices.cpp PROPERTIES COMPILE_DEFINITIONS
                            "STROP_PROGRAM_TO_LIBRARIES=\"${program_to_libraries}\"")
