#include "import/onnx/proto.h"

#include <algorithm>
#include <charconv>
#include <unordered_set>

#include "base/error.h"
#include "base/limits.h"
#include "base/memory.h"
#include "import/common/wire.h"

namespace strop::onnx {
namespace {

using wire::Field;
using wire::for_each_field;
using wire::Span;

/// More than any one of the parsed records takes, for which the file may spend as little as two bytes.
constexpr std::size_t kRecordBytes = 256;

std::string_view read_domain(Field& field) {
  const std::string_view domain = field.view();
  return domain == "ai.onnx" ? "" : domain;
}

std::uint64_t parse_byte_count(std::string_view text) {
  std::uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  require(error == std::errc() && end == text.data() + text.size(),
          "'{}' is not an offset or a length of external data", text);
  return count;
}

void read_external_entry(Span message, ExternalData& external) {
  const wire::Entry entry = wire::parse_entry(message);
  const std::string_view value(reinterpret_cast<const char*>(entry.value.data()), entry.value.size());
  if (entry.key == "location") {
    external.location = value;
  } else if (entry.key == "offset") {
    external.offset = parse_byte_count(value);
  } else if (entry.key == "length") {
    external.length = parse_byte_count(value);
  }
}

void read_opset(Span message, Opsets& opsets) {
  std::string_view domain;
  std::int64_t version = 0;
  for_each_field(message, [&](Field& field) {
    if (field.number() == 1) {
      domain = read_domain(field);
    } else if (field.number() == 2) {
      version = field.scalar();
    }
  });
  opsets[domain] = std::max(opsets[domain], version);
}

/// Calls `visit` with each message that has this number.
template <class Visit>
void for_each_message(Span message, std::uint32_t number, Visit visit) {
  for_each_field(message, [&](Field& field) {
    if (field.number() == number) {
      visit(field.bytes());
    }
  });
}

DimensionProto read_dimension(Span message) {
  DimensionProto dimension;
  for_each_field(message, [&](Field& field) {
    if (field.number() == 1) {
      dimension.size = field.scalar();
    } else if (field.number() == 2) {
      dimension.name = field.view();
    }
  });
  return dimension;
}

void read_tensor_type(Span message, ValueInfoProto& value) {
  for_each_field(message, [&](Field& field) {
    if (field.number() == 1) {
      value.data_type = field.scalar();
    } else if (field.number() == 2) {
      std::vector<DimensionProto>& shape = value.shape.emplace();
      for_each_message(field.bytes(), 1, [&](Span dimension) { shape.push_back(read_dimension(dimension)); });
    }
  });
}

ValueInfoProto read_value_info(Span message) {
  ValueInfoProto value;
  for_each_field(message, [&](Field& field) {
    if (field.number() == 1) {
      value.name = field.view();
    } else if (field.number() == 2) {
      for_each_message(field.bytes(), 1, [&](Span type) { read_tensor_type(type, value); });
    }
  });
  return value;
}

AttributeProto::Type attribute_type(std::int64_t number) {
  constexpr std::int64_t kSparseTensor = 11;
  if (number == kSparseTensor) {
    return AttributeProto::Type::tensor;
  }
  const bool listed = number >= 0 && number <= static_cast<std::int64_t>(AttributeProto::Type::texts);
  return listed ? static_cast<AttributeProto::Type>(number) : AttributeProto::Type::unknown;
}

/// Adds the names that a graph uses and does not define.
void add_captures(const GraphProto& graph, Names& captures) {
  const Names inputs = names_of(graph.inputs);
  std::unordered_set<std::string_view> known(inputs.begin(), inputs.end());
  for (const TensorProto& initializer : graph.initializers) {
    known.insert(initializer.name);
  }
  for (const NodeProto& node : graph.nodes) {
    known.insert(node.outputs.begin(), node.outputs.end());
  }
  const auto capture = [&](const Names& names) {
    for (const std::string_view name : names) {
      if (known.insert(name).second) {
        captures.push_back(name);
      }
    }
  };
  for (const NodeProto& node : graph.nodes) {
    capture(node.inputs);
    capture(node.captures);
  }
  capture(names_of(graph.outputs));
}

/// Reads the messages that may hold tensors or graphs.
class Parser {
 public:
  ModelProto read_model(Span message) &&;

 private:
  TensorProto read_tensor(Span message);
  TensorProto read_sparse_tensor(Span message);
  AttributeProto read_attribute(Span message);
  NodeProto read_node(Span message);
  GraphProto read_graph(Span message);
  void read_function(Span message);

  /// Counts the nodes, which are the fields with this number, before any is read.
  void reserve_nodes(Span message, std::uint32_t number, GraphProto& graph);

  ModelProto model_;
  Reservation memory_;
  std::int64_t node_count_ = 0;
  int depth_ = 0;
};

void Parser::reserve_nodes(Span message, std::uint32_t number, GraphProto& graph) {
  const std::int64_t count = wire::count_fields(message, number);
  node_count_ += count;
  require_node_count(node_count_);
  graph.nodes.reserve(count);
}

TensorProto Parser::read_tensor(Span message) {
  TensorProto tensor{.message = message};
  ExternalData external;
  bool is_external = false;
  for_each_field(message, [&](Field& field) {
    switch (field.number()) {
      case 1:
        field.append_to(tensor.dims);
        break;
      case 2:
        tensor.data_type = field.scalar();
        break;
      case 8:
        tensor.name = field.view();
        break;
      case 9:
        tensor.raw_data = field.bytes();
        break;
      case 13:
        read_external_entry(field.bytes(), external);
        break;
      case 14:
        is_external = field.scalar() == 1;
        break;
    }
  });
  if (is_external) {
    tensor.external_data = external;
    model_.external_locations.insert(external.location);
  }
  return tensor;
}

TensorProto Parser::read_sparse_tensor(Span message) {
  TensorProto values;
  TensorProto indices;
  Shape dims;
  for_each_field(message, [&](Field& field) {
    switch (field.number()) {
      case 1:
        values = read_tensor(field.bytes());
        break;
      case 2:
        indices = read_tensor(field.bytes());
        break;
      case 3:
        field.append_to(dims);
        break;
    }
  });
  values.sparse_indices = std::make_shared<TensorProto>(std::move(indices));
  values.dense_dims = std::move(dims);
  return values;
}

AttributeProto Parser::read_attribute(Span message) {
  memory_.grow(kRecordBytes);
  AttributeProto attribute;
  for_each_field(message, [&](Field& field) {
    switch (field.number()) {
      case 1:
        attribute.name = field.view();
        break;
      case 2:
        attribute.real = field.scalar<float>();
        break;
      case 3:
        attribute.integer = field.scalar();
        break;
      case 4:
        attribute.text = field.view();
        break;
      case 5:
        attribute.tensor = std::make_shared<TensorProto>(read_tensor(field.bytes()));
        break;
      case 6:
        attribute.graph = std::make_shared<GraphProto>(read_graph(field.bytes()));
        break;
      case 7:
        field.append_to(attribute.reals);
        break;
      case 8:
        field.append_to(attribute.integers);
        break;
      case 9:
        attribute.texts.push_back(field.view());
        break;
      case 20:
        attribute.type = attribute_type(field.scalar());
        break;
      case 21:
        attribute.reference = field.view();
        break;
      case 22:
        attribute.tensor = std::make_shared<TensorProto>(read_sparse_tensor(field.bytes()));
        break;
    }
  });
  return attribute;
}

NodeProto Parser::read_node(Span message) {
  NodeProto node;
  for_each_field(message, [&](Field& field) {
    switch (field.number()) {
      case 1:
        node.inputs.push_back(field.view());
        break;
      case 2:
        node.outputs.push_back(field.view());
        break;
      case 3:
        node.name = field.view();
        break;
      case 4:
        node.op_type = field.view();
        break;
      case 5:
        node.attributes.push_back(read_attribute(field.bytes()));
        break;
      case 7:
        node.domain = read_domain(field);
        break;
      case 8:
        node.overload = field.view();
        break;
    }
  });
  for (const std::string_view output : node.outputs) {
    node.name = node.name.empty() ? output : node.name;
  }
  for (const AttributeProto& attribute : node.attributes) {
    if (attribute.graph) {
      add_captures(*attribute.graph, node.captures);
    }
  }
  return node;
}

GraphProto Parser::read_graph(Span message) {
  require_nesting(depth_++);
  GraphProto graph;
  reserve_nodes(message, 1, graph);
  for_each_field(message, [&](Field& field) {
    memory_.grow(kRecordBytes);
    switch (field.number()) {
      case 1:
        graph.nodes.push_back(read_node(field.bytes()));
        break;
      case 5:
        graph.initializers.push_back(read_tensor(field.bytes()));
        break;
      case 11:
        graph.inputs.push_back(read_value_info(field.bytes()));
        break;
      case 12:
        graph.outputs.push_back(read_value_info(field.bytes()));
        break;
      case 13:
        graph.value_infos.push_back(read_value_info(field.bytes()));
        break;
      case 15:
        graph.initializers.push_back(read_sparse_tensor(field.bytes()));
        break;
    }
  });
  --depth_;
  return graph;
}

void Parser::read_function(Span message) {
  FunctionId id;
  FunctionProto function;
  reserve_nodes(message, 7, function.body);
  for_each_field(message, [&](Field& field) {
    memory_.grow(kRecordBytes);
    switch (field.number()) {
      case 1:
        id.name = field.view();
        break;
      case 4:
        function.body.inputs.push_back({.name = field.view()});
        break;
      case 5:
        function.body.outputs.push_back({.name = field.view()});
        break;
      case 7:
        function.body.nodes.push_back(read_node(field.bytes()));
        break;
      case 9:
        read_opset(field.bytes(), function.opsets);
        break;
      case 10:
        id.domain = read_domain(field);
        break;
      case 11:
        function.defaults.push_back(read_attribute(field.bytes()));
        break;
      case 13:
        id.overload = field.view();
        break;
    }
  });
  model_.functions[id] = std::move(function);
}

ModelProto Parser::read_model(Span message) && {
  for_each_field(message, [&](Field& field) {
    switch (field.number()) {
      case 2:
        model_.producer_name = field.view();
        break;
      case 3:
        model_.producer_version = field.view();
        break;
      case 7:
        model_.graph = read_graph(field.bytes());
        break;
      case 8:
        read_opset(field.bytes(), model_.opsets);
        break;
      case 25:
        read_function(field.bytes());
        break;
    }
  });
  // The opsets follow the graph, so a file cut just there is still well formed.
  require(!model_.opsets.empty(), "this ONNX file names no opset: it is truncated, or older than ONNX 1.0");
  return std::move(model_);
}

}  // namespace

ModelProto parse_model(Span bytes) {
  return Parser().read_model(bytes);
}

std::vector<std::byte> listed_elements(const TensorProto& tensor, std::size_t width) {
  std::vector<float> floats;
  std::vector<double> doubles;
  Integers integers;
  for_each_field(tensor.message, [&](Field& field) {
    switch (field.number()) {
      case 4:
        return field.append_to(floats);
      case 10:
        return field.append_to(doubles);
      case 5:
      case 7:
      case 11:
        return field.append_to(integers);
    }
  });
  const Span reals = floats.empty() ? std::as_bytes(std::span(doubles)) : std::as_bytes(std::span(floats));
  std::vector<std::byte> bytes(reals.begin(), reals.end());
  for (const std::int64_t integer : integers) {
    std::ranges::copy(std::as_bytes(std::span(&integer, 1)).first(width), std::back_inserter(bytes));
  }
  return bytes;
}

Names names_of(const std::vector<ValueInfoProto>& values) {
  Names names;
  names.reserve(values.size());
  for (const ValueInfoProto& value : values) {
    names.push_back(value.name);
  }
  return names;
}

}  // namespace strop::onnx
