strop_optimise(-O1)

find_package(nlohmann_json REQUIRED)

strop_component(report USES strop_measure strop_classify nlohmann_json::nlohmann_json)

# The profile's page, with its style and scripts inside it, becomes a string of the library.
function(read_page_files variable)
  set(text "")
  foreach(name IN LISTS ARGN)
    file(READ page/${name} part)
    string(APPEND text "${part}")
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS page/${name})
  endforeach()
  set(${variable} "${text}" PARENT_SCOPE)
endfunction()

read_page_files(STYLE profile.css)
read_page_files(SCRIPT elements.js charts.js graph.js tables.js main.js)
read_page_files(PAGE profile.html)
string(CONFIGURE "${PAGE}" PAGE @ONLY)
configure_file(page/profile_page.h.in profile_page.h @ONLY)
target_include_directories(strop_report PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
