#include "queries.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/string.h>

#include "calls.h"
#include "engine/devices.h"
#include "engine/engine_file.h"
#include "import/common/wire.h"
#include "import/format.h"
#include "import/model.h"
#include "import/onnx/proto.h"

namespace strop::python {
namespace {

/// Each size is a number, a name, or None. A tensor that declares no shape is left out.
nb::dict declared_shapes(const std::vector<onnx::ValueInfoProto>& values) {
  nb::dict shapes;
  for (const onnx::ValueInfoProto& value : values) {
    if (!value.shape) {
      continue;
    }
    nb::list sizes;
    for (const onnx::DimensionProto& dimension : *value.shape) {
      const nb::object name = dimension.name.empty() ? nb::none() : nb::object(to_str(dimension.name));
      sizes.append(dimension.size >= 0 ? nb::cast(dimension.size) : name);
    }
    shapes[to_str(value.name)] = sizes;
  }
  return shapes;
}

/// The fields of a ModelProto that inference has no use for, under ONNX Runtime's names.
nb::dict descriptive_fields(wire::Span model) {
  nb::dict fields;
  nb::dict properties;
  wire::for_each_field(model, [&](wire::Field& field) {
    switch (field.number()) {
      case 2:
        fields["producer_name"] = to_str(field.view());
        break;
      case 4:
        fields["domain"] = to_str(field.view());
        break;
      case 5:
        fields["version"] = field.scalar();
        break;
      case 6:
        fields["description"] = to_str(field.view());
        break;
      case 7: {
        const wire::Span graph = field.bytes();
        fields["graph_name"] = to_str(wire::find_text(graph, 2));
        fields["graph_description"] = to_str(wire::find_text(graph, 10));
        break;
      }
      case 14: {
        const wire::Span entry = field.bytes();
        properties[to_str(wire::find_text(entry, 1))] = to_str(wire::find_text(entry, 2));
        break;
      }
    }
  });
  fields["custom_metadata_map"] = properties;
  return fields;
}

nb::tuple onnx_header(const Bytes& content) {
  require(detect_format(content.text()) == Format::onnx, "this is not an ONNX model");
  const onnx::ModelProto model = onnx::parse_model(content.span);
  return nb::make_tuple(descriptive_fields(content.span), declared_shapes(model.graph.inputs),
                        declared_shapes(model.graph.outputs));
}

/// Opening the model refuses any file outside its folder.
nb::dict external_files(const std::filesystem::path& path) {
  nb::dict files;
  if (is_engine_file(path)) {
    return files;
  }
  const Bytes content = read_model_file(path);
  const std::vector<Bytes> external =
      with_context(path.string(), [&] { return open_model(content, path)->external_data(); });
  if (external.empty()) {
    return files;
  }
  const onnx::ModelProto model = onnx::parse_model(content.span);
  auto file = external.begin();
  for (const std::filesystem::path location : model.external_locations) {
    files[nb::cast(location.lexically_normal())] = nb::bytes(file->span.data(), file->span.size());
    ++file;
  }
  return files;
}

}  // namespace

void bind_queries(nb::module_& module) {
  module.def("onnx_header", [](const nb::bytes& content) {
    return onnx_header({.span = std::as_bytes(std::span(content.c_str(), content.size()))});
  });
  module.def("onnx_header",
             [](const std::filesystem::path& path) { return onnx_header(read_model_file(path)); });
  module.def("external_files", external_files);
  module.def("check_device", [](const std::string& name) { find_device(name); });
}

}  // namespace strop::python
