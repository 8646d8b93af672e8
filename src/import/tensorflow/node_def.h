#pragma once

// TensorFlow's messages, as plain data.

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "base/file.h"
#include "strop/tensor.h"

namespace strop::tensorflow {

/// A shape as a file declares it, with -1 for an open size.
struct PartialShape {
  std::optional<Shape> sizes;  ///< empty where even the rank is open
};

/// Names a function of the graph's library.
struct FunctionName {
  std::string name;
};

/// A TensorProto, which is decoded only if it is needed.
struct EncodedTensor {
  Bytes message;
};

/// A value that Strop cannot represent, such as the string type. Only reading it is an error.
struct Opaque {
  std::string description;
};

/// Bytes are UFF's weights. An empty list has no type, so the empty list of integers stands for all.
using Attribute = std::variant<bool, std::int64_t, double, std::string, DType, PartialShape, EncodedTensor,
                               Bytes, FunctionName, std::vector<std::int64_t>, std::vector<double>,
                               std::vector<std::string>, std::vector<FunctionName>, Opaque>;

/// By TensorFlow's names. One that is left out takes TensorFlow's default.
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct NodeDef {
  std::string name;
  std::string operation;
  std::vector<std::string> inputs;  ///< "node", "node:1", or "^node" for a control input
  Attributes attributes;
};

struct FunctionDef {
  std::vector<std::string> parameters;
  std::vector<std::string> results;  ///< the tensors returned
  std::vector<NodeDef> nodes;        ///< whose inputs read "parameter" or "node:output:index"
};

struct GraphDef {
  std::vector<NodeDef> nodes;
  std::map<std::string, FunctionDef, std::less<>> functions;
  std::int64_t producer = 0;  ///< the version of the format
};

NodeDef parse_node_def(const Bytes& message);
GraphDef parse_graph_def(const Bytes& message);

/// The tensor, which uses the message's bytes in place where it can.
Tensor decode(const EncodedTensor& tensor);

}  // namespace strop::tensorflow
