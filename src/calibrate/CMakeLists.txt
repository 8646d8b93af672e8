find_package(nlohmann_json REQUIRED)
find_package(ZLIB REQUIRED)

strop_component(calibrate USES strop_import strop_passes strop_media nlohmann_json::nlohmann_json ZLIB::ZLIB)
