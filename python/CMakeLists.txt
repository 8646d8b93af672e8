find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# The build folder's python/ is a place to import the package from.
set(package ${CMAKE_CURRENT_BINARY_DIR}/strop)
file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} strop/*.py strop/*.pyi strop/*.typed)
foreach(file IN LISTS files)
  configure_file(${file} ${file} COPYONLY)
endforeach()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(strop_python NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${sources})
target_link_libraries(strop_python PRIVATE strop_classify strop_report Python::NumPy)
# Exports nothing else, so that it cannot clash with a libstrop or another extension in the same process.
strop_export_only(strop_python PyInit__native)
set_target_properties(strop_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})

# In a wheel the program lies beside the extension, where both find the modules of devices.
if(SKBUILD)
  install(TARGETS strop_python strop_cli DESTINATION strop COMPONENT wheel)
  install(PROGRAMS launcher.py DESTINATION ${SKBUILD_SCRIPTS_DIR} RENAME strop COMPONENT wheel)
endif()
