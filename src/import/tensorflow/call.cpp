#include "import/tensorflow/call.h"

#include <algorithm>
#include <array>

namespace strop::tensorflow {
namespace {

template <class Kind>
const Kind& expect(const Operand& operand, std::string_view wanted) {
  static constexpr std::array kNames = {"a real tensor", "a complex tensor", "a list"};
  const Kind* found = std::get_if<Kind>(&operand);
  require(found != nullptr, "{} is not supported here, only {}", kNames.at(operand.index()), wanted);
  return *found;
}

bool needs_no_reading(std::string_view name, const Attribute& attribute) {
  constexpr std::array<std::string_view, 5> kOthers = {"N", "U", "SrcT", "Index", "shape_type"};
  const bool is_type = name.starts_with('T') && !std::holds_alternative<bool>(attribute);
  return is_type || name.starts_with('_') || std::ranges::find(kOthers, name) != kOthers.end();
}

}  // namespace

Value* as_tensor(const Operand& operand) {
  return expect<Value*>(operand, "a real tensor");
}

Value* as_pairs(const Operand& operand) {
  return expect<Complex>(operand, "a complex tensor").pairs;
}

const List& as_list(const Operand& operand) {
  return *expect<std::shared_ptr<const List>>(operand, "a list");
}

const Operand& Call::operand(std::size_t index) const {
  require(index < operands_.size() && operands_[index] != Operand{}, "input {} is missing", index);
  return operands_[index];
}

Value* Call::input(std::size_t index) const {
  return as_tensor(operand(index));
}

std::vector<Value*> Call::inputs() const {
  std::vector<Value*> tensors = {input(0)};
  for (std::size_t i = 1; i < operands_.size(); ++i) {
    tensors.push_back(input(i));
  }
  return tensors;
}

Dims Call::sizes(std::size_t index) const {
  return builder_.dims_of(input(index));
}

Dim Call::size(std::size_t index) const {
  const Dims all = sizes(index);
  require(all.size() == 1, "input {} holds {} numbers, not one", index, all.size());
  return all.front();
}

Integers Call::constants(std::size_t index, std::string_view what) const {
  return builder_.integers_of(input(index), what);
}

std::int64_t Call::constant(std::size_t index, std::string_view what) const {
  const Integers all = constants(index, what);
  require(all.size() == 1, "{} holds {} numbers, not one", what, all.size());
  return all.front();
}

bool Call::flag(std::string_view name, bool fallback) {
  return get<bool>(name, fallback);
}

std::int64_t Call::integer(std::string_view name, std::optional<std::int64_t> fallback) {
  return get<std::int64_t>(name, fallback);
}

double Call::number(std::string_view name, std::optional<double> fallback) {
  return get<double>(name, fallback);
}

Integers Call::integers(std::string_view name) {
  return get<Integers>(name, Integers{});
}

DType Call::dtype(std::string_view name, std::optional<DType> fallback) {
  return get<DType>(name, fallback);
}

void Call::ignore(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    take(name, false);
  }
}

void Call::require_all_read() const {
  for (const auto& [name, attribute] : attributes_) {
    require(read_.contains(&attribute) || needs_no_reading(name, attribute),
            "Strop does not know the attribute '{}'", name);
  }
}

const Attribute* Call::take(std::string_view name, bool is_required) {
  const auto found = attributes_.find(name);
  if (found == attributes_.end()) {
    require(!is_required, "the attribute '{}' is missing", name);
    return nullptr;
  }
  read_.insert(&found->second);
  return &found->second;
}

void Call::refuse(std::string_view name, const Attribute& attribute) {
  if (const auto* opaque = std::get_if<Opaque>(&attribute)) {
    fail("the attribute '{}' holds {}, which Strop does not support", name, opaque->description);
  }
  fail("the attribute '{}' holds the wrong kind of value", name);
}

}  // namespace strop::tensorflow
