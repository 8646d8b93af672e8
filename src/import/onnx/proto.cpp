#include "import/onnx/proto.h"

#include <algorithm>
#include <charconv>
#include <protozero/pbf_reader.hpp>
#include <unordered_set>

#include "base/error.h"

namespace strop::onnx {
namespace {

using Reader = protozero::pbf_reader;
using Wire = protozero::pbf_wire_type;

constexpr int kDeepestGraph = 64;

// Case labels: a field's number together with the encoding that it must have.
constexpr std::uint32_t bytes_field(std::uint32_t number) {
  return protozero::tag_and_type(number, Wire::length_delimited);
}
constexpr std::uint32_t varint_field(std::uint32_t number) {
  return protozero::tag_and_type(number, Wire::varint);
}
constexpr std::uint32_t float_field(std::uint32_t number) {
  return protozero::tag_and_type(number, Wire::fixed32);
}
constexpr std::uint32_t double_field(std::uint32_t number) {
  return protozero::tag_and_type(number, Wire::fixed64);
}

Reader reader_of(std::string_view bytes) {
  return {bytes.data(), bytes.size()};
}

std::string_view read_bytes(Reader& reader) {
  const protozero::data_view view = reader.get_view();
  return {view.data(), view.size()};
}

std::string_view read_domain(Reader& reader) {
  const std::string_view domain = read_bytes(reader);
  return domain == "ai.onnx" ? "" : domain;
}

/// Calls `take` with each integer of a repeated field, packed or not.
template <class Take>
void for_each_integer(Reader& reader, Take take) {
  if (reader.wire_type() == Wire::varint) {
    take(reader.get_int64());
    return;
  }
  for (const std::int64_t integer : reader.get_packed_int64()) {
    take(integer);
  }
}

void read_integers(Reader& reader, Integers& integers) {
  for_each_integer(reader, [&](std::int64_t integer) { integers.push_back(integer); });
}

std::uint64_t parse_byte_count(std::string_view text) {
  std::uint64_t count = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), count);
  require(error == std::errc() && end == text.data() + text.size(),
          "'{}' is not an offset or a length of external data", text);
  return count;
}

void read_external_entry(Reader reader, ExternalData& external) {
  std::string_view key;
  std::string_view value;
  while (reader.next()) {
    if (reader.tag_and_type() == bytes_field(1)) {
      key = read_bytes(reader);
    } else if (reader.tag_and_type() == bytes_field(2)) {
      value = read_bytes(reader);
    } else {
      reader.skip();
    }
  }
  if (key == "location") {
    external.location = value;
  } else if (key == "offset") {
    external.offset = parse_byte_count(value);
  } else if (key == "length") {
    external.length = parse_byte_count(value);
  }
}

void read_opset(Reader reader, Opsets& opsets) {
  std::string_view domain;
  std::int64_t version = 0;
  while (reader.next()) {
    if (reader.tag_and_type() == bytes_field(1)) {
      domain = read_domain(reader);
    } else if (reader.tag_and_type() == varint_field(2)) {
      version = reader.get_int64();
    } else {
      reader.skip();
    }
  }
  opsets[domain] = std::max(opsets[domain], version);
}

DimensionProto read_dimension(Reader reader) {
  DimensionProto dimension;
  while (reader.next()) {
    if (reader.tag_and_type() == varint_field(1)) {
      dimension.size = reader.get_int64();
    } else if (reader.tag_and_type() == bytes_field(2)) {
      dimension.name = read_bytes(reader);
    } else {
      reader.skip();
    }
  }
  return dimension;
}

void read_tensor_type(Reader reader, ValueInfoProto& value) {
  while (reader.next()) {
    if (reader.tag_and_type() == varint_field(1)) {
      value.data_type = reader.get_int64();
    } else if (reader.tag_and_type() == bytes_field(2)) {
      std::vector<DimensionProto>& dimensions = value.shape.emplace();
      for (Reader shape = reader.get_message(); shape.next(1, Wire::length_delimited);) {
        dimensions.push_back(read_dimension(shape.get_message()));
      }
    } else {
      reader.skip();
    }
  }
}

ValueInfoProto read_value_info(Reader reader) {
  ValueInfoProto value;
  while (reader.next()) {
    if (reader.tag_and_type() == bytes_field(1)) {
      value.name = read_bytes(reader);
    } else if (reader.tag_and_type() == bytes_field(2)) {
      for (Reader type = reader.get_message(); type.next(1, Wire::length_delimited);) {
        read_tensor_type(type.get_message(), value);
      }
    } else {
      reader.skip();
    }
  }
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
  ModelProto read_model(Reader reader) &&;

 private:
  TensorProto read_tensor(std::string_view message);
  TensorProto read_sparse_tensor(Reader reader);
  AttributeProto read_attribute(Reader reader);
  NodeProto read_node(Reader reader);
  GraphProto read_graph(Reader reader);
  void read_function(Reader reader);

  ModelProto model_;
  int depth_ = 0;
};

TensorProto Parser::read_tensor(std::string_view message) {
  TensorProto tensor{.message = message};
  ExternalData external;
  bool is_external = false;
  for (Reader reader = reader_of(message); reader.next();) {
    switch (reader.tag_and_type()) {
      case varint_field(1):
      case bytes_field(1): read_integers(reader, tensor.dims); break;
      case varint_field(2): tensor.data_type = reader.get_int64(); break;
      case bytes_field(8): tensor.name = read_bytes(reader); break;
      case bytes_field(9): tensor.raw_data = read_bytes(reader); break;
      case bytes_field(13): read_external_entry(reader.get_message(), external); break;
      case varint_field(14): is_external = reader.get_int64() == 1; break;
      default: reader.skip();
    }
  }
  if (is_external) {
    tensor.external_data = external;
    model_.external_locations.insert(external.location);
  }
  return tensor;
}

TensorProto Parser::read_sparse_tensor(Reader reader) {
  TensorProto values;
  TensorProto indices;
  Shape dims;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case bytes_field(1): values = read_tensor(read_bytes(reader)); break;
      case bytes_field(2): indices = read_tensor(read_bytes(reader)); break;
      case varint_field(3):
      case bytes_field(3): read_integers(reader, dims); break;
      default: reader.skip();
    }
  }
  values.sparse_indices = std::make_shared<TensorProto>(std::move(indices));
  values.dense_dims = std::move(dims);
  return values;
}

AttributeProto Parser::read_attribute(Reader reader) {
  AttributeProto attribute;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case bytes_field(1): attribute.name = read_bytes(reader); break;
      case float_field(2): attribute.real = reader.get_float(); break;
      case varint_field(3): attribute.integer = reader.get_int64(); break;
      case bytes_field(4): attribute.text = read_bytes(reader); break;
      case bytes_field(5):
        attribute.tensor = std::make_shared<TensorProto>(read_tensor(read_bytes(reader)));
        break;
      case bytes_field(6):
        attribute.graph = std::make_shared<GraphProto>(read_graph(reader.get_message()));
        break;
      case float_field(7): attribute.reals.push_back(reader.get_float()); break;
      case bytes_field(7):
        std::ranges::copy(reader.get_packed_float(), std::back_inserter(attribute.reals));
        break;
      case varint_field(8):
      case bytes_field(8): read_integers(reader, attribute.integers); break;
      case bytes_field(9): attribute.texts.push_back(read_bytes(reader)); break;
      case varint_field(20): attribute.type = attribute_type(reader.get_int64()); break;
      case bytes_field(21): attribute.reference = read_bytes(reader); break;
      case bytes_field(22):
        attribute.tensor = std::make_shared<TensorProto>(read_sparse_tensor(reader.get_message()));
        break;
      default: reader.skip();
    }
  }
  return attribute;
}

NodeProto Parser::read_node(Reader reader) {
  NodeProto node;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case bytes_field(1): node.inputs.push_back(read_bytes(reader)); break;
      case bytes_field(2): node.outputs.push_back(read_bytes(reader)); break;
      case bytes_field(3): node.name = read_bytes(reader); break;
      case bytes_field(4): node.op_type = read_bytes(reader); break;
      case bytes_field(5): node.attributes.push_back(read_attribute(reader.get_message())); break;
      case bytes_field(7): node.domain = read_domain(reader); break;
      case bytes_field(8): node.overload = read_bytes(reader); break;
      default: reader.skip();
    }
  }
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

GraphProto Parser::read_graph(Reader reader) {
  require(++depth_ <= kDeepestGraph, "its subgraphs are nested more than {} deep", kDeepestGraph);
  GraphProto graph;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case bytes_field(1): graph.nodes.push_back(read_node(reader.get_message())); break;
      case bytes_field(5): graph.initializers.push_back(read_tensor(read_bytes(reader))); break;
      case bytes_field(11): graph.inputs.push_back(read_value_info(reader.get_message())); break;
      case bytes_field(12): graph.outputs.push_back(read_value_info(reader.get_message())); break;
      case bytes_field(13): graph.value_infos.push_back(read_value_info(reader.get_message())); break;
      case bytes_field(15): graph.initializers.push_back(read_sparse_tensor(reader.get_message())); break;
      default: reader.skip();
    }
  }
  --depth_;
  return graph;
}

void Parser::read_function(Reader reader) {
  FunctionId id;
  FunctionProto function;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case bytes_field(1): id.name = read_bytes(reader); break;
      case bytes_field(4): function.body.inputs.push_back({.name = read_bytes(reader)}); break;
      case bytes_field(5): function.body.outputs.push_back({.name = read_bytes(reader)}); break;
      case bytes_field(7): function.body.nodes.push_back(read_node(reader.get_message())); break;
      case bytes_field(9): read_opset(reader.get_message(), function.opsets); break;
      case bytes_field(10): id.domain = read_domain(reader); break;
      case bytes_field(11): function.defaults.push_back(read_attribute(reader.get_message())); break;
      case bytes_field(13): id.overload = read_bytes(reader); break;
      default: reader.skip();
    }
  }
  model_.functions[id] = std::move(function);
}

ModelProto Parser::read_model(Reader reader) && {
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case bytes_field(2): model_.producer_name = read_bytes(reader); break;
      case bytes_field(3): model_.producer_version = read_bytes(reader); break;
      case bytes_field(7): model_.graph = read_graph(reader.get_message()); break;
      case bytes_field(8): read_opset(reader.get_message(), model_.opsets); break;
      case bytes_field(25): read_function(reader.get_message()); break;
      default: reader.skip();
    }
  }
  // The opsets follow the graph, so a file cut just there is still well formed.
  require(!model_.opsets.empty(), "this ONNX file names no opset: it is truncated, or older than ONNX 1.0");
  return std::move(model_);
}

}  // namespace

ModelProto parse_model(std::string_view bytes) {
  try {
    return Parser().read_model(reader_of(bytes));
  } catch (const protozero::exception&) {
    fail("this ONNX file is truncated or damaged; download or export it again");
  }
}

std::vector<std::byte> listed_elements(const TensorProto& tensor, std::size_t width) {
  std::vector<std::byte> bytes;
  const auto append = [&](const void* data, std::size_t size) {
    bytes.insert(bytes.end(), static_cast<const std::byte*>(data), static_cast<const std::byte*>(data) + size);
  };
  const auto append_number = [&](auto number) { append(&number, std::min(width, sizeof number)); };
  try {
    for (Reader reader = reader_of(tensor.message); reader.next();) {
      switch (reader.tag_and_type()) {
        case float_field(4): append_number(reader.get_float()); break;
        case double_field(10): append_number(reader.get_double()); break;
        case bytes_field(4):
        case bytes_field(10): {
          const std::string_view packed = read_bytes(reader);
          append(packed.data(), packed.size());
          break;
        }
        case varint_field(5):
        case bytes_field(5):
        case varint_field(7):
        case bytes_field(7):
        case varint_field(11):
        case bytes_field(11): for_each_integer(reader, append_number); break;
        default: reader.skip();
      }
    }
  } catch (const protozero::exception&) {
    fail("its elements are damaged");
  }
  return bytes;
}

Names names_of(const std::vector<ValueInfoProto>& values) {
  Names names;
  for (const ValueInfoProto& value : values) {
    names.push_back(value.name);
  }
  return names;
}

}  // namespace strop::onnx
