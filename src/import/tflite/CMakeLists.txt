find_package(FlatBuffers REQUIRED)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/schema_generated.h
  COMMAND flatbuffers::flatc --cpp --scoped-enums -o ${generated} ${CMAKE_CURRENT_SOURCE_DIR}/schema.fbs
  DEPENDS schema.fbs)

strop_component(import_tflite USES strop_import_common strop_import_tensorflow)
target_sources(strop_import_tflite PRIVATE ${generated}/schema_generated.h)
target_include_directories(strop_import_tflite SYSTEM PRIVATE ${generated}
  $<TARGET_PROPERTY:flatbuffers::flatbuffers,INTERFACE_INCLUDE_DIRECTORIES>)
# Without its locale object, all that Strop uses of FlatBuffers is in the headers.
target_compile_definitions(strop_import_tflite PRIVATE FLATBUFFERS_LOCALE_INDEPENDENT=0)
