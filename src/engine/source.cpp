#include "engine/source.h"

#include <algorithm>

#include "base/error.h"

namespace strop {
namespace {

Dim open_size(const Interface& declared, const std::string& name, std::size_t rank, std::size_t axis) {
  const auto input = std::ranges::find(declared.inputs, name, &Declaration::name);
  if (input != declared.inputs.end() && input->shape && input->shape->size() == rank &&
      (*input->shape)[axis].symbol()) {
    return (*input->shape)[axis];
  }
  return Dim::size_symbol(fmt::format("{}[{}]", name, axis));
}

std::vector<TensorInfo> describe_ports(const std::vector<Port>& ports) {
  std::vector<TensorInfo> infos;
  for (const Port& port : ports) {
    TensorInfo& info = infos.emplace_back(describe_port(port.name, port.value->dtype, port.value->shape));
    if (port.quantization) {
      info.scale = port.quantization->scale;
      info.zero_point = port.quantization->zero_point;
    }
  }
  return infos;
}

Ports declared_ports(const Interface& declared) {
  Ports ports;
  for (const Declaration& input : declared.inputs) {
    ports.inputs.push_back(describe_port(input.name, input.dtype, input.shape));
  }
  for (const Declaration& output : declared.outputs) {
    ports.outputs.push_back(describe_port(output.name, output.dtype, std::nullopt));
  }
  return ports;
}

}  // namespace

ImportRequest make_request(const Source& source) {
  const Model& model = *source.model;
  const Excerpt& excerpt = source.excerpt;
  std::map<std::string, Shape> shapes = excerpt.shapes;
  for (const auto& named : excerpt.ranges) {
    const Shape sizes =
        with_context("input '" + named.first + "'", [&] { return fixed_sizes(named.second); });
    require(shapes.emplace(named.first, sizes).second, "input '{}' has both a shape and a range",
            named.first);
  }

  ImportRequest request = {
      .outputs = excerpt.outputs, .signature = excerpt.signature, .plugins = source.plugins};
  const auto is_open = [](const auto& named) { return std::ranges::count(named.second, kAnySize) > 0; };
  const Interface declared = std::ranges::any_of(shapes, is_open) ? model.interface(request) : Interface();
  for (const auto& [spelling, shape] : shapes) {
    const std::string name = model.canonical_name(spelling);
    Dims dims;
    for (const std::int64_t size : shape) {
      require(size >= kAnySize && size <= kLargestSize, "input '{}' cannot have a size of {}", name, size);
      dims.push_back(size == kAnySize ? open_size(declared, name, shape.size(), dims.size()) : Dim(size));
    }
    require(request.shapes.emplace(name, dims).second, "input '{}' is given two shapes", name);
  }
  return request;
}

Ports find_ports(const Source& source, const Graph* graph) {
  const Model& model = *source.model;
  Ports ports = graph != nullptr ? Ports{describe_ports(graph->inputs()), describe_ports(graph->outputs())}
                                 : declared_ports(model.interface(make_request(source)));
  for (TensorInfo& input : ports.inputs) {
    if (const std::string alias = input.name + ":0"; model.canonical_name(alias) == input.name) {
      ports.aliases[alias] = input.name;
    }
    for (const auto& [spelling, range] : source.excerpt.ranges) {
      if (model.canonical_name(spelling) == input.name) {
        input.range = range;
      }
    }
  }
  return ports;
}

}  // namespace strop
