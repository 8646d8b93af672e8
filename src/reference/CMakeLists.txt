strop_component(reference USES strop_graph)

# Integer arithmetic is defined to wrap.
target_compile_options(strop_reference PRIVATE -fwrapv)

# Tests hold every convolution kernel to the products, and operators whose sizes depend on data have no
# other kernel than this, so these are optimised in every build.
set_source_files_properties(products.cpp selection.cpp PROPERTIES COMPILE_OPTIONS -O3)

# The builder's tests fold constants.
if(TARGET test_graph)
  target_link_libraries(test_graph PRIVATE strop_reference)
endif()
