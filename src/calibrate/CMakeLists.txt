find_package(nlohmann_json REQUIRED)

strop_component(calibrate USES strop_import strop_passes strop_media nlohmann_json::nlohmann_json
                TEST_SUPPORT network.cpp)
# Their loops are written for the vectoriser.
set_source_files_properties(encoding.cpp observer.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math"
                            SKIP_UNITY_BUILD_INCLUSION ON)
