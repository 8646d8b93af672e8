# The Debian package, which holds all that `cmake --install` installs.

set(CPACK_GENERATOR DEB)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The Strop developers")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "Strop reads ONNX, TFLite, TensorFlow GraphDef and UFF models, and tunes them
for the machine at hand. This package has the strop command, libstrop and its
headers.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_COMPRESSION_TYPE zstd)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/WriteCopyright.cmake)
include(CPack)
