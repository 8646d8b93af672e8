find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(ZLIB REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(EXIF REQUIRED IMPORTED_TARGET libexif)

strop_component(media USES strop_base JPEG::JPEG PNG::PNG ZLIB::ZLIB PkgConfig::EXIF)
# Its loops are written for the vectoriser. The loader chooses among their clones before TSan has started.
set_source_files_properties(resize.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-sanitize=thread"
                            SKIP_UNITY_BUILD_INCLUSION ON)

add_subdirectory(sound)
