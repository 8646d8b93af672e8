#pragma once

// The parts of onnx.proto that inference needs. Every string_view points into the file's bytes.

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string_view>
#include <vector>

#include "base/shape.h"

namespace strop::onnx {

using Integers = std::vector<std::int64_t>;
using Names = std::vector<std::string_view>;

/// Where another file holds a tensor's bytes.
struct ExternalData {
  std::string_view location;
  std::uint64_t offset = 0;
  std::optional<std::uint64_t> length;
};

struct TensorProto {
  std::string_view name;
  std::int64_t data_type = 0;
  Shape dims;
  std::optional<std::span<const std::byte>> raw_data;
  std::optional<ExternalData> external_data;
  /// The whole message, from which `listed_elements` reads on demand.
  std::span<const std::byte> message;
  /// Makes the tensor sparse: its elements belong at these positions of zeros of `dense_dims`.
  std::shared_ptr<const TensorProto> sparse_indices;
  Shape dense_dims;
};

struct GraphProto;

struct AttributeProto {
  enum class Type : std::uint8_t { unknown, real, integer, text, tensor, graph, reals, integers, texts };

  std::string_view name;
  /// In a function's body: the function's attribute that this one stands for.
  std::string_view reference;
  Type type = Type::unknown;
  float real = 0;
  std::int64_t integer = 0;
  std::string_view text;
  std::shared_ptr<const TensorProto> tensor;
  std::shared_ptr<const GraphProto> graph;
  std::vector<float> reals;
  Integers integers;
  Names texts;
};

struct NodeProto {
  /// Falls back on the first output's name.
  std::string_view name;
  /// Empty for the standard domain, however the file spells it.
  std::string_view domain;
  std::string_view op_type;
  std::string_view overload;
  /// An empty name leaves out an optional input or output.
  Names inputs;
  Names outputs;
  /// What the node's subgraphs use from around them.
  Names captures;
  std::vector<AttributeProto> attributes;
};

/// A negative size is open, and may have a name.
struct DimensionProto {
  std::int64_t size = -1;
  std::string_view name;
};

struct ValueInfoProto {
  std::string_view name;
  /// 0 for anything but a tensor.
  std::int64_t data_type = 0;
  std::optional<std::vector<DimensionProto>> shape;
};

struct GraphProto {
  std::vector<NodeProto> nodes;
  std::vector<TensorProto> initializers;
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
  std::vector<ValueInfoProto> value_infos;
};

/// The version of each domain.
using Opsets = std::map<std::string_view, std::int64_t>;

struct FunctionProto {
  GraphProto body;
  std::vector<AttributeProto> defaults;
  Opsets opsets;
};

struct FunctionId {
  std::string_view domain;
  std::string_view name;
  std::string_view overload;

  // NOLINTNEXTLINE(modernize-use-nullptr): Clang 14 sees a 0 in the comparison that it generates
  auto operator<=>(const FunctionId&) const = default;
};

struct ModelProto {
  std::string_view producer_name;
  std::string_view producer_version;
  Opsets opsets;
  GraphProto graph;
  std::map<FunctionId, FunctionProto> functions;
  /// Every file that a tensor names.
  std::set<std::string_view> external_locations;
};

/// Fails on damaged or truncated bytes.
ModelProto parse_model(std::span<const std::byte> bytes);

/// The bits of each element of a tensor that lists them as numbers, `width` bytes apiece.
std::vector<std::byte> listed_elements(const TensorProto& tensor, std::size_t width);

Names names_of(const std::vector<ValueInfoProto>& values);

}  // namespace strop::onnx
