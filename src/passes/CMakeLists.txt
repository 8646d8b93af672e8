strop_component(passes USES strop_reference TEST_SUPPORT network.cpp)
