#pragma once

#include <initializer_list>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "graph/builder.h"
#include "import/tensorflow/node_def.h"
#include "import/tensorflow/operand.h"

namespace strop::tensorflow {

using Integers = std::vector<std::int64_t>;

/// One use of an operation: its inputs, and its attributes with a record of which have been read.
class Call {
 public:
  Call(Builder& builder, const Attributes& attributes, std::span<const Operand> operands)
      : builder_(builder), attributes_(attributes), operands_(operands) {}

  Builder& builder() const { return builder_; }

  // Inputs. One that is missing is an error.
  std::span<const Operand> operands() const { return operands_; }
  const Operand& operand(std::size_t index) const;
  Value* input(std::size_t index) const;
  std::vector<Value*> inputs() const;

  /// An input that holds sizes, which may be symbolic.
  Dims sizes(std::size_t index) const;
  Dim size(std::size_t index) const;

  /// An input that must be known now; `what` names it.
  Integers constants(std::size_t index, std::string_view what) const;
  std::int64_t constant(std::size_t index, std::string_view what) const;

  // Attributes. Without a fallback, one that is missing is an error.
  template <class T>
  T get(std::string_view name, std::optional<T> fallback = std::nullopt) {
    const Attribute* attribute = take(name, !fallback.has_value());
    if (attribute == nullptr) {
      return *fallback;
    }
    const T* value = std::get_if<T>(attribute);
    if (value == nullptr) {
      refuse(name, *attribute);
    }
    return *value;
  }
  bool flag(std::string_view name, bool fallback = false);
  std::int64_t integer(std::string_view name, std::optional<std::int64_t> fallback = std::nullopt);
  double number(std::string_view name, std::optional<double> fallback = std::nullopt);
  Integers integers(std::string_view name);  ///< empty where it is missing
  DType dtype(std::string_view name, std::optional<DType> fallback = std::nullopt);

  /// The meaning of a string attribute. The first entry is its default.
  template <class T>
  T choice(std::string_view name, std::initializer_list<std::pair<std::string_view, T>> meanings) {
    const auto text = get<std::string>(name, std::string(meanings.begin()->first));
    for (const auto& [word, meaning] : meanings) {
      if (word == text) {
        return meaning;
      }
    }
    fail("{} '{}' is not supported", name, text);
  }

  /// Declares that these attributes cannot change the result.
  void ignore(std::initializer_list<std::string_view> names);

  /// Fails on an attribute that was neither read nor ignored. Those that repeat the types and number of the
  /// inputs need no reading, and nor do TensorFlow's private ones, which start with an underscore.
  void require_all_read() const;

 private:
  const Attribute* take(std::string_view name, bool is_required);
  [[noreturn]] static void refuse(std::string_view name, const Attribute& attribute);

  Builder& builder_;
  const Attributes& attributes_;
  std::span<const Operand> operands_;
  std::set<const Attribute*> read_;
};

/// What an operation gives. It converts from each form in which a lowering may have that.
struct Outputs {
  // NOLINTBEGIN(google-explicit-constructor)
  Outputs(Value* tensor) : operands{tensor} {}
  Outputs(const std::vector<Value*>& tensors) : operands(tensors.begin(), tensors.end()) {}
  Outputs(Operands all) : operands(std::move(all)) {}
  // NOLINTEND(google-explicit-constructor)

  Operands operands;
};

/// A row of the table of operations.
struct Operation {
  std::string_view name;
  Outputs (*lower)(Call& call) = nullptr;
};

// The parts of the table.
std::vector<Operation> activation_operations();
std::vector<Operation> arithmetic_operations();
std::vector<Operation> detection_operations();
std::vector<Operation> image_operations();
std::vector<Operation> index_operations();
std::vector<Operation> layer_operations();
std::vector<Operation> list_operations();
std::vector<Operation> logic_operations();
std::vector<Operation> movement_operations();
std::vector<Operation> quantization_operations();
std::vector<Operation> recurrent_operations();
std::vector<Operation> reduction_operations();
std::vector<Operation> signal_operations();
std::vector<Operation> source_operations();

/// `lower_operation`, for operands of every kind.
Operands lower_operands(Builder& builder, std::string_view operation, const Attributes& attributes,
                        const Operands& operands);

}  // namespace strop::tensorflow
