find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
add_library(protozero INTERFACE)
target_include_directories(protozero SYSTEM INTERFACE ${PROTOZERO_INCLUDE_DIR})

foreach(folder common onnx tensorflow uff tflite)
  add_subdirectory(${folder})
endforeach()

strop_component(import USES strop_import_onnx strop_import_tensorflow strop_import_uff strop_import_tflite)
