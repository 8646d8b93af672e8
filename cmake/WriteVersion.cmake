# A script that fills in TEMPLATE as OUTPUT, with VERSION and with a hash of TOOLCHAIN and of the library's
# sources under ROOT.

file(GLOB_RECURSE sources ${ROOT}/include/* ${ROOT}/src/*)
set(digests "${TOOLCHAIN}")
foreach(source IN LISTS sources)
  file(SHA256 ${source} digest)
  string(APPEND digests ${digest})
endforeach()
string(SHA256 digest "${digests}")
string(SUBSTRING ${digest} 0 16 BUILD_ID)
configure_file(${TEMPLATE} ${OUTPUT} @ONLY)
