find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

# The build folder's python/ is a place to import the package from.
set(package ${CMAKE_CURRENT_BINARY_DIR}/strop)
foreach(file __init__.py _native.pyi py.typed)
  configure_file(strop/${file} ${package}/${file} COPYONLY)
endforeach()

nanobind_add_module(strop_python NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS arrays.cpp calls.cpp module.cpp pictures.cpp)
target_link_libraries(strop_python PRIVATE strop_classify strop_report Python::NumPy)
# Exports nothing of the library, so that it cannot clash with a libstrop in the same process.
target_link_options(strop_python PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(strop_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})

if(SKBUILD)
  install(TARGETS strop_python LIBRARY DESTINATION strop COMPONENT wheel)
  install(TARGETS strop_cli RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
endif()
