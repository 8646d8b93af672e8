# Only the toolkit's headers are used: the module opens the driver and NVRTC when it runs.
strop_component(cuda USES strop_plan strop_reference Threads::Threads)
target_include_directories(strop_cuda SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
strop_optimise(-O1)

file(GLOB tactics CONFIGURE_DEPENDS tactics/*.cpp)
target_sources(strop_cuda PRIVATE ${tactics})

# The kernels' files become strings of the library.
file(GLOB kernels CONFIGURE_DEPENDS kernels/*.cuh)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernels})
set(FILES "")
foreach(kernel IN LISTS kernels)
  file(READ ${kernel} text)
  get_filename_component(name ${kernel} NAME)
  string(APPEND FILES "KernelFile{\"${name}\", R\"kernel(${text})kernel\"},\n")
endforeach()
configure_file(kernel_files.cpp.in kernel_files.cpp @ONLY)
target_sources(strop_cuda PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/kernel_files.cpp)

add_library(strop_cuda_module MODULE module/module.cpp)
target_link_libraries(strop_cuda_module PRIVATE strop_cuda strop_version)
target_link_options(strop_cuda_module PRIVATE LINKER:--no-undefined)
strop_export_only(strop_cuda_module strop_cuda_*)
set_target_properties(strop_cuda_module PROPERTIES OUTPUT_NAME strop_cuda LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

if(STROP_PYTHON)
  # The extension looks for the module beside itself.
  add_custom_command(TARGET strop_cuda_module POST_BUILD
                     COMMAND ${CMAKE_COMMAND} -E make_directory ${PROJECT_BINARY_DIR}/python/strop
                     COMMAND ${CMAKE_COMMAND} -E create_symlink ../../libstrop_cuda.so
                             ${PROJECT_BINARY_DIR}/python/strop/libstrop_cuda.so)
endif()
add_dependencies(strop_cli strop_cuda_module)

install(TARGETS strop_cuda_module DESTINATION ${CMAKE_INSTALL_LIBDIR})
if(SKBUILD)
  install(TARGETS strop_cuda_module DESTINATION strop COMPONENT wheel)
endif()

if(TARGET test_cuda)
  target_sources(test_cuda PRIVATE ${PROJECT_SOURCE_DIR}/tests/support/random_case.cpp)
  target_link_libraries(test_cuda PRIVATE strop_cpu)
  add_executable(compile_kernels ${PROJECT_SOURCE_DIR}/tests/cuda/tools/compile_kernels.cpp)
  target_link_libraries(compile_kernels PRIVATE strop_cuda strop_engine)
endif()
