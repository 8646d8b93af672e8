strop_optimise(-O1)

find_package(CLI11 REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(strop_cli ${sources})
target_link_libraries(strop_cli PRIVATE strop_report strop_sound CLI11::CLI11)
set_target_properties(strop_cli PROPERTIES OUTPUT_NAME strop RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# The parser runs once, and optimising it takes longer than compiling the rest of the program.
set_source_files_properties(grammar.cpp PROPERTIES COMPILE_OPTIONS -O0)

install(TARGETS strop_cli)
