#pragma once

#include <cstdint>
#include <initializer_list>
#include <map>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "graph/builder.h"
#include "import/onnx/proto.h"
#include "import/onnx/tensors.h"

namespace strop::onnx {

/// Sequences exist only while a model is lowered, so their lengths must be known by then.
using Sequence = std::vector<Value*>;

/// What an ONNX name stands for: a tensor, a sequence, or nothing, which is also an empty optional.
struct Operand {
  Operand() = default;
  // NOLINTNEXTLINE(google-explicit-constructor): lets an operator `return {y}`
  Operand(Value* value) : tensor(value) {}
  Operand(Value* value, const ElementType& type)
      : tensor(value), narrow(type.narrow_bits ? &type : nullptr) {}
  explicit Operand(Sequence elements) : sequence(std::move(elements)) {}

  bool is_present() const { return tensor != nullptr || sequence.has_value(); }

  /// Fails unless this is a tensor of one of the graph's own types.
  Value* plain() const;

  Value* tensor = nullptr;
  const ElementType* narrow = nullptr;  ///< the tensor's type in the model, where it is held widened
  std::optional<Sequence> sequence;
};

using Operands = std::vector<Operand>;
using Attributes = std::map<std::string_view, const AttributeProto*>;

std::vector<Value*> to_values(const Operands& operands);
Operands to_operands(const std::vector<Value*>& values);

class Scope;

/// One node as its operator sees it. Reading an attribute marks it, and one left unmarked is an error.
class Call {
 public:
  Call(const NodeProto& node, std::int64_t opset, Operands operands, Attributes attributes,
       const Scope& scope);

  std::string_view op_type() const { return node_.op_type; }

  /// The version of the node's domain.
  std::int64_t opset() const { return opset_; }

  // Inputs and outputs.
  const Operands& operands() const { return operands_; }
  const Operand& operand(std::size_t index) const;
  Value* input(std::size_t index) const;
  Value* optional_input(std::size_t index) const;  ///< null where it is left out
  Value* filled_input(std::size_t index) const;    ///< null where it is left out or has no elements
  std::vector<Value*> inputs() const { return to_values(operands_); }
  const Sequence& sequence(std::size_t index) const;
  std::size_t output_count() const { return node_.outputs.size(); }
  bool wants_output(std::size_t index) const;

  /// Fails, saying that `what` is not supported, where the input is given.
  void refuse_input(std::size_t index, std::string_view what) const;

  // Attributes. Those read without a fallback are required.
  bool has(std::string_view name) const { return attributes_.contains(name); }
  std::int64_t integer(std::string_view name);
  std::int64_t integer(std::string_view name, std::int64_t fallback);
  std::int64_t positive(std::string_view name, std::optional<std::int64_t> fallback = std::nullopt);
  bool flag(std::string_view name, bool fallback = false);
  DType dtype(std::string_view name, DType fallback);  ///< 0 also asks for the fallback
  float real(std::string_view name, float fallback);
  std::string_view text(std::string_view name);
  Integers integers(std::string_view name, const Integers& fallback = {});
  std::vector<float> reals(std::string_view name);
  Names texts(std::string_view name);
  Operand constant(Builder& b, std::string_view name);
  const GraphProto& graph(std::string_view name);

  /// The meaning of a text attribute. The first choice is the default.
  template <class T>
  T choice(std::string_view name, std::initializer_list<std::pair<std::string_view, T>> choices) {
    const std::string_view given = has(name) ? text(name) : choices.begin()->first;
    for (const auto& [spelling, meaning] : choices) {
      if (spelling == given) {
        return meaning;
      }
    }
    fail("{} '{}' is not supported", name, given);
  }

  /// Marks attributes that cannot change an inference's result.
  void ignore(std::initializer_list<std::string_view> names);

  /// A list that old opsets give as the attribute `name`, and newer ones as an input.
  std::optional<Integers> integers_or_input(Builder& b, std::string_view name, std::size_t index);
  std::optional<Dims> dims_or_input(Builder& b, std::string_view name, std::size_t index);

  /// Lowers one of the node's subgraphs, which sees every name that the node sees.
  Operands lower(Builder& b, const GraphProto& graph, const Operands& inputs) const;

  void fail_on_unread_attributes() const;

 private:
  const AttributeProto& take(std::string_view name, AttributeProto::Type type);

  const NodeProto& node_;
  std::int64_t opset_;
  Operands operands_;
  Attributes attributes_;
  Attributes unread_;
  const Scope& scope_;
};

/// The one element of a tensor, whatever its rank: as a scalar, a size, or a number known now.
Value* as_scalar(Builder& b, Value* x);
Dim dim_of(Builder& b, Value* x);
std::int64_t integer_of(Builder& b, Value* x, std::string_view what);
double real_of(Builder& b, Value* x, std::string_view what);

void require_rank(const Value* x, int rank, std::string_view what);

/// first, first + 1, ..., end - 1.
Integers axes_between(std::int64_t first, std::int64_t end);

/// x in a type fit for sums: float32 where it has half precision.
Value* at_least_single(Builder& b, Value* x);

}  // namespace strop::onnx
