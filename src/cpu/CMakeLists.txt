strop_component(cpu USES strop_plan strop_reference Threads::Threads TEST_SUPPORT random_case.cpp)

file(GLOB tactics CONFIGURE_DEPENDS tactics/*.cpp)
target_sources(strop_cpu PRIVATE ${tactics})
target_compile_options(strop_cpu PRIVATE $<$<CONFIG:Release>:-O2>)
# In a unity build, the tactics are a translation unit of their own.
get_target_property(sources strop_cpu SOURCES)
set_source_files_properties(${sources} PROPERTIES UNITY_GROUP backend)
set_source_files_properties(${tactics} PROPERTIES UNITY_GROUP tactics)
set_target_properties(strop_cpu PROPERTIES UNITY_BUILD_MODE GROUP)

# The kernels are written once, and compiled for each of these instruction sets, from narrow to wide.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(STROP_ISAS neon CACHE STRING "The instruction sets to compile kernels for")
else()
  set(STROP_ISAS sse4 avx2 avx512 CACHE STRING "The instruction sets to compile kernels for")
endif()
# Highway marks its NEON functions as needing the crypto extension; the kernels use none of it.
set(neon_flags -march=armv8-a+crypto)
set(sse4_flags -msse4.2)
set(avx2_flags -mavx2 -mfma -mf16c -mbmi -mbmi2 -mprfchw)
set(avx512_flags ${avx2_flags} -mavx512f -mavx512vl -mavx512dq -mavx512bw)

list(TRANSFORM STROP_ISAS PREPEND "Isa::" OUTPUT_VARIABLE built_isas)
list(JOIN built_isas "," built_isas)
target_compile_definitions(strop_cpu PUBLIC "STROP_BUILT_ISAS=${built_isas}")

# Only Highway's headers are used.
find_path(HIGHWAY_INCLUDE_DIR hwy/highway.h REQUIRED)
file(GLOB kernels CONFIGURE_DEPENDS kernels/*.cpp)
# Not every processor of a set has bf16, so only the file that is called after a check may use it.
set(avx512_bf16 $<$<STREQUAL:$<TARGET_PROPERTY:NAME>,strop_kernels_avx512>:-mavx512bf16>)
set(neon_bf16 $<$<STREQUAL:$<TARGET_PROPERTY:NAME>,strop_kernels_neon>:-march=armv8.2-a+crypto+bf16>)
set_source_files_properties(kernels/bf16.cpp PROPERTIES COMPILE_OPTIONS "${avx512_bf16};${neon_bf16}")
list(GET STROP_ISAS -1 widest_isa)
foreach(isa ${STROP_ISAS})
  set(target strop_kernels_${isa})
  add_library(${target} OBJECT ${kernels})
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include)
  target_include_directories(${target} SYSTEM PRIVATE ${HIGHWAY_INCLUDE_DIR})
  target_compile_definitions(${target} PRIVATE "STROP_BUILT_ISAS=${built_isas}" STROP_KERNEL_ISA=${isa}
                             HWY_COMPILE_ONLY_STATIC HWY_DISABLE_PCLMUL_AES)
  # Below -O3, GCC keeps the sums of a tile in memory.
  target_compile_options(${target} PRIVATE ${${isa}_flags} $<IF:$<CONFIG:Debug>,-O0,-O3> -fno-math-errno -fno-trapping-math)
  # What GCC inlines depends on the size of the translation unit, so a kernel's is the same in every build.
  set_target_properties(${target} PROPERTIES UNITY_BUILD OFF)
  # One reading of the kernels is enough for clang-tidy, which takes its work from compile_commands.json.
  if(NOT isa STREQUAL widest_isa)
    set_target_properties(${target} PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
  endif()
  target_sources(strop_cpu PRIVATE $<TARGET_OBJECTS:${target}>)
  if(STROP_TESTS AND isa MATCHES "avx")
    add_test(NAME ${isa}_symbols COMMAND_EXPAND_LISTS
             COMMAND ${PROJECT_SOURCE_DIR}/tests/cpu/check_kernel_symbols.sh $<TARGET_OBJECTS:${target}>)
  endif()
endforeach()
