find_package(nlohmann_json REQUIRED)

strop_component(report USES strop_measure nlohmann_json::nlohmann_json)
