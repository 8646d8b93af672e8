find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
add_library(protozero INTERFACE)
target_include_directories(protozero SYSTEM INTERFACE ${PROTOZERO_INCLUDE_DIR})

set(importers strop_reference)
foreach(folder common onnx tensorflow uff tflite)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
    list(APPEND importers strop_import_${folder})
  endif()
endforeach()

strop_component(import USES ${importers})
