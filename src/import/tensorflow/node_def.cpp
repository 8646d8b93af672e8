#include "import/tensorflow/node_def.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/convert.h"
#include "base/limits.h"
#include "import/common/wire.h"

namespace strop::tensorflow {
namespace {

// The numbers of the fields that Strop reads.
namespace graph_field {
enum { node = 1, library = 2, versions = 4 };
}
namespace function_field {
enum { signature = 1, node = 3, result = 4 };
}
namespace signature_field {
enum { name = 1, parameter = 2, result = 3 };
}
namespace node_field {
enum { name = 1, operation = 2, input = 3, attribute = 5 };
}
namespace attribute_field {
enum { list = 1, text = 2, integer = 3, number = 4, flag = 5, type = 6, shape = 7, tensor = 8 };
enum { listed_function = 9, function = 10 };
}  // namespace attribute_field
namespace shape_field {
enum { dimension = 2, unknown_rank = 3 };
}
namespace tensor_field {
enum { type = 1, shape = 2, content = 4, floats = 5, doubles = 6 };
enum { ints = 7, int64s = 10, bools = 11, halves = 13, uint32s = 16, uint64s = 17 };
}  // namespace tensor_field

/// A DType, or an Opaque. The quantised types are plain integers, whose ranges travel beside them.
Attribute type_from_number(std::int64_t number) {
  static const std::map<std::int64_t, Attribute> types = {
      {1, DType::f32},
      {2, DType::f64},
      {3, DType::i32},
      {4, DType::u8},
      {5, DType::i16},
      {6, DType::i8},
      {7, Opaque{"the type string"}},
      {8, Opaque{"the type complex64"}},
      {9, DType::i64},
      {10, DType::boolean},
      {11, DType::i8},
      {12, DType::u8},
      {13, DType::i32},
      {14, DType::bf16},
      {15, DType::i16},
      {16, DType::u16},
      {17, DType::u16},
      {18, Opaque{"the type complex128"}},
      {19, DType::f16},
      {20, Opaque{"the type resource, which shows that the graph is not frozen"}},
      {21, Opaque{"the type variant"}},
      {22, DType::u32},
      {23, DType::u64},
  };
  const auto found = types.find(number);
  return found != types.end() ? found->second : Opaque{fmt::format("the type numbered {}", number)};
}

std::int64_t first_integer(wire::Span message) {
  const std::vector<std::int64_t> integers = wire::find_integers(message, 1);
  return integers.empty() ? 0 : integers.back();
}

PartialShape parse_shape(wire::Span message) {
  Shape sizes;
  bool unknown_rank = false;
  wire::for_each_field(message, [&](wire::Field& field) {
    if (field.number() == shape_field::dimension) {
      sizes.push_back(first_integer(field.bytes()));
    } else if (field.number() == shape_field::unknown_rank) {
      unknown_rank = field.scalar() != 0;
    }
  });
  return unknown_rank ? PartialShape{} : PartialShape{std::move(sizes)};
}

/// Lists of types and shapes only describe inputs and outputs, so they come out empty.
Attribute parse_list(wire::Span message) {
  std::vector<std::int64_t> integers;
  std::vector<float> numbers;
  std::vector<std::string> texts;
  std::vector<FunctionName> functions;
  wire::for_each_field(message, [&](wire::Field& field) {
    switch (field.number()) {
      case attribute_field::text:
        return texts.push_back(field.text());
      case attribute_field::integer:
      case attribute_field::flag:
        return field.append_to(integers);
      case attribute_field::number:
        return field.append_to(numbers);
      case attribute_field::listed_function:
        return functions.push_back({wire::find_text(field.bytes(), 1)});
      default:
        return;
    }
  });
  if (!numbers.empty()) {
    return std::vector<double>(numbers.begin(), numbers.end());
  }
  if (!texts.empty()) {
    return texts;
  }
  if (!functions.empty()) {
    return functions;
  }
  return integers;
}

Attribute parse_attribute_field(wire::Field& field, const std::shared_ptr<const void>& owner) {
  switch (field.number()) {
    case attribute_field::list:
      return parse_list(field.bytes());
    case attribute_field::text:
      return field.text();
    case attribute_field::integer:
      return field.scalar();
    case attribute_field::number:
      return double{field.scalar<float>()};
    case attribute_field::flag:
      return field.scalar() != 0;
    case attribute_field::type:
      return type_from_number(field.scalar());
    case attribute_field::shape:
      return parse_shape(field.bytes());
    case attribute_field::tensor:
      return EncodedTensor{{field.bytes(), owner}};
    case attribute_field::function:
      return FunctionName{wire::find_text(field.bytes(), 1)};
    default:
      return Opaque{"a parameter of a generic function"};
  }
}

Attribute parse_attribute(const Bytes& message) {
  Attribute attribute = Opaque{"an empty value"};
  wire::for_each_field(message.span,
                       [&](wire::Field& field) { attribute = parse_attribute_field(field, message.owner); });
  return attribute;
}

void add_function(const Bytes& message, GraphDef& graph, std::int64_t& library_nodes) {
  library_nodes += wire::count_fields(message.span, function_field::node);
  require_node_count(library_nodes);
  FunctionDef function;
  wire::Span signature;
  std::map<std::string, std::string> returned;
  wire::for_each_field(message.span, [&](wire::Field& field) {
    if (field.number() == function_field::signature) {
      signature = field.bytes();
    } else if (field.number() == function_field::node) {
      function.nodes.push_back(parse_node_def({field.bytes(), message.owner}));
    } else if (field.number() == function_field::result) {
      const wire::Entry entry = wire::parse_entry(field.bytes());
      returned[entry.key] = Bytes{entry.value, nullptr}.text();
    }
  });
  wire::for_each_field(signature, [&](wire::Field& field) {
    if (field.number() == signature_field::parameter) {
      function.parameters.push_back(wire::find_text(field.bytes(), 1));
    } else if (field.number() == signature_field::result) {
      function.results.push_back(returned[wire::find_text(field.bytes(), 1)]);
    }
  });
  graph.functions[wire::find_text(signature, signature_field::name)] = std::move(function);
}

struct TensorProto {
  std::int64_t type = 0;
  PartialShape shape = {Shape{}};
  wire::Span content;
  std::vector<float> floats;
  std::vector<double> doubles;
  std::vector<std::int64_t> integers;  ///< of every width, and the bits of 16-bit floats
};

TensorProto parse_tensor(wire::Span message) {
  TensorProto proto;
  wire::for_each_field(message, [&](wire::Field& field) {
    switch (field.number()) {
      case tensor_field::type:
        proto.type = field.scalar();
        return;
      case tensor_field::shape:
        proto.shape = parse_shape(field.bytes());
        return;
      case tensor_field::content:
        proto.content = field.bytes();
        return;
      case tensor_field::floats:
        return field.append_to(proto.floats);
      case tensor_field::doubles:
        return field.append_to(proto.doubles);
      case tensor_field::ints:
      case tensor_field::int64s:
      case tensor_field::bools:
      case tensor_field::halves:
      case tensor_field::uint32s:
      case tensor_field::uint64s:
        return field.append_to(proto.integers);
      default:
        return;
    }
  });
  return proto;
}

template <class T>
Tensor vector_tensor(const std::vector<T>& values) {
  return Tensor::of({std::ssize(values)}, values);
}

/// The listed elements as a vector of any type whose elements have the bits of `dtype`'s.
Tensor listed_elements(const TensorProto& proto, DType dtype) {
  switch (dtype) {
    case DType::f32:
      return vector_tensor(proto.floats);
    case DType::f64:
      return vector_tensor(proto.doubles);
    default:
      return convert(vector_tensor(proto.integers), is_float(dtype) ? DType::u16 : dtype);
  }
}

}  // namespace

NodeDef parse_node_def(const Bytes& message) {
  NodeDef node;
  wire::for_each_field(message.span, [&](wire::Field& field) {
    if (field.number() == node_field::name) {
      node.name = field.text();
    } else if (field.number() == node_field::operation) {
      node.operation = field.text();
    } else if (field.number() == node_field::input) {
      node.inputs.push_back(field.text());
    } else if (field.number() == node_field::attribute) {
      const wire::Entry entry = wire::parse_entry(field.bytes());
      node.attributes[entry.key] = parse_attribute({entry.value, message.owner});
    }
  });
  return node;
}

GraphDef parse_graph_def(const Bytes& message) {
  GraphDef graph;
  require_node_count(wire::count_fields(message.span, graph_field::node));
  std::int64_t library_nodes = 0;
  wire::for_each_field(message.span, [&](wire::Field& field) {
    if (field.number() == graph_field::node) {
      graph.nodes.push_back(parse_node_def({field.bytes(), message.owner}));
    } else if (field.number() == graph_field::versions) {
      graph.producer = first_integer(field.bytes());
    } else if (field.number() == graph_field::library) {
      wire::for_each_field(field.bytes(), [&](wire::Field& item) {
        if (item.number() == 1) {
          add_function({item.bytes(), message.owner}, graph, library_nodes);
        }
      });
    }
  });
  return graph;
}

Tensor decode(const EncodedTensor& tensor) {
  const TensorProto proto = parse_tensor(tensor.message.span);
  const Attribute type = type_from_number(proto.type);
  if (const auto* opaque = std::get_if<Opaque>(&type)) {
    fail("Strop has no tensors of {}", opaque->description);
  }
  const DType dtype = std::get<DType>(type);
  require(proto.shape.sizes.has_value(), "the tensor has no shape");
  if (!proto.content.empty()) {
    return tensor_from_bytes(dtype, *proto.shape.sizes, proto.content, tensor.message.owner);
  }

  // Writers leave out a tail that repeats the last element, and a tensor that is all zeros.
  const Tensor listed = listed_elements(proto, dtype);
  if (listed.size() == 0) {
    return Tensor::zeros(dtype, *proto.shape.sizes);
  }
  Tensor result(dtype, *proto.shape.sizes);
  const std::size_t width = size_of(dtype);
  for (std::int64_t i = 0; i < result.size(); ++i) {
    std::memcpy(result.data() + i * width, listed.data() + std::min(i, listed.size() - 1) * width, width);
  }
  return result;
}

}  // namespace strop::tensorflow
