#pragma once

// A TFLite file as plain data, with every index in it checked.

#include <schema_generated.h>

#include <cstdint>
#include <cstring>
#include <map>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "base/file.h"
#include "strop/tensor.h"

namespace strop::tflite {

/// In an operator's inputs, one that is left out.
constexpr int kAbsent = -1;

struct TensorEntry {
  std::string name;  ///< not empty, and unique in its subgraph
  Shape shape;
  Bytes data;  ///< empty unless the tensor is a constant
  const schema::TensorDef* def = nullptr;
};

struct Operator {
  schema::Builtin code = schema::Builtin::CUSTOM;
  std::string type;  ///< a built-in's name, such as "CONV_2D", or the custom name
  int version = 1;
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<int> subgraphs;  ///< those that it runs
  Bytes custom_options;
  const schema::OperatorDef* def = nullptr;
};

struct Subgraph {
  int index = 0;
  std::vector<TensorEntry> tensors;
  std::map<std::string, int> tensors_by_name;
  std::vector<int> inputs;
  std::vector<int> outputs;
  std::vector<Operator> operators;  ///< in the order in which they run
};

/// A tensor under the name by which users know it.
struct NamedTensor {
  std::string name;
  int tensor = 0;
};

/// A way into the model: a subgraph, with other names for its inputs and outputs.
struct Signature {
  std::string key;
  int subgraph = 0;
  std::vector<NamedTensor> inputs;
  std::vector<NamedTensor> outputs;
};

struct File {
  Bytes content;
  std::vector<Subgraph> subgraphs;  ///< at least one
  std::vector<Signature> signatures;
  bool updates_variables = false;  ///< whether anything but an initialiser assigns to a variable
};

File parse_file(Bytes content);

/// The name of an operator's first output, by which TFLite's own tools know the operator.
std::string name_of(const Operator& op, const Subgraph& subgraph);

/// The elements of a vector that the file may leave out.
template <class To, class From>
std::vector<To> elements_of(const flatbuffers::Vector<From>* vector) {
  std::vector<To> elements;
  for (flatbuffers::uoffset_t i = 0; vector != nullptr && i < vector->size(); ++i) {
    if constexpr (std::is_arithmetic_v<From>) {
      // The verifier lets numbers of eight bytes start at any multiple of four.
      From element = {};
      std::memcpy(&element, vector->Data() + i * sizeof element, sizeof element);
      elements.push_back(element);
    } else {
      elements.push_back(vector->Get(i));
    }
  }
  return elements;
}

/// The options of an operator, or their defaults where it has none.
template <class Options>
const Options& options_of(const Operator& op) {
  if (op.def->options_type() == schema::OptionsTraits<Options>::enum_value && op.def->options() != nullptr) {
    return *static_cast<const Options*>(op.def->options());
  }
  // The offset of a table, a list of no fields, and the table, which points back at that list.
  alignas(4) static constexpr std::uint8_t kEmptyTable[] = {8, 0, 0, 0, 4, 0, 4, 0, 4, 0, 0, 0};
  return *flatbuffers::GetRoot<Options>(kEmptyTable);
}

}  // namespace strop::tflite
