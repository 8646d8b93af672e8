# libstrop, which exports only what include/strop declares, and its installation for find_package(strop) and
# pkg-config.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

add_library(strop_shared SHARED $<TARGET_OBJECTS:strop_base> $<TARGET_OBJECTS:strop_engine>)
add_library(strop::strop ALIAS strop_shared)
target_link_libraries(strop_shared PRIVATE strop_engine)
target_link_options(strop_shared PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined)
# The C functions, and in namespace strop the functions, const members and what `catch` needs of the types.
strop_export_only(strop_shared strop_* _ZN5strop* _ZNK5strop* _ZT[ISV]N5strop*)
target_include_directories(strop_shared INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(strop_shared INTERFACE cxx_std_20)
set_target_properties(strop_shared PROPERTIES OUTPUT_NAME strop EXPORT_NAME strop VERSION ${PROJECT_VERSION}
                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/strop)
write_basic_package_version_file(stropConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(TARGETS strop_shared EXPORT strop INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/strop TYPE INCLUDE)
install(EXPORT strop NAMESPACE strop:: FILE stropConfig.cmake DESTINATION ${package_folder})
install(FILES ${PROJECT_BINARY_DIR}/stropConfigVersion.cmake DESTINATION ${package_folder})

# Its paths start from the file's own folder, so that they hold for any --prefix.
set(pkgconfig_folder ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH pkgconfig_to_headers ${pkgconfig_folder} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/strop.pc.in strop.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/strop.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

include(cmake/Package.cmake)
