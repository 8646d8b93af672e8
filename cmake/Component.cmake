# strop_component(NAME USES targets... [TEST_SUPPORT files...])
#
# Makes the static library strop_NAME of the sources in the current folder and, where tests are built, the
# program test_NAME of those in the folder of tests/ that mirrors it, with the files named from
# tests/support/.
function(strop_component name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;TEST_SUPPORT")

  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  if(NOT sources)
    add_library(strop_${name} INTERFACE)
    target_link_libraries(strop_${name} INTERFACE ${arg_USES})
    target_include_directories(strop_${name} INTERFACE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
    return()
  endif()
  add_library(strop_${name} STATIC ${sources})
  target_include_directories(strop_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(strop_${name} PUBLIC ${arg_USES})

  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR}/src ${CMAKE_CURRENT_SOURCE_DIR})
  file(GLOB tests CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/tests/${folder}/*.cpp)
  if(STROP_TESTS AND tests)
    list(TRANSFORM arg_TEST_SUPPORT PREPEND ${PROJECT_SOURCE_DIR}/tests/support/)
    add_executable(test_${name} ${tests} ${arg_TEST_SUPPORT})
    target_include_directories(test_${name} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
    target_link_libraries(test_${name} PRIVATE strop_${name} GTest::gmock GTest::gtest_main)
    # Tests spend their time in the library; optimising them would only slow the build.
    target_compile_options(test_${name} PRIVATE -O0)
    add_test(NAME ${name} COMMAND test_${name})
  endif()
endfunction()

# strop_export_only(TARGET patterns...)
#
# Keeps every other symbol out of a shared library's table. Hidden visibility alone leaves in it the instances
# of the standard library's templates.
function(strop_export_only target)
  list(JOIN ARGN "; " patterns)
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${target}.map)
  file(CONFIGURE OUTPUT ${script} CONTENT "{ global: ${patterns}; local: *; };\n")
  target_link_options(${target} PRIVATE LINKER:--version-script=${script})
  set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${script})
endfunction()
