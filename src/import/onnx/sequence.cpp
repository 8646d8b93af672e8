// Sequences and optionals. Both are resolved here, and leave only tensors in the graph.

#include <algorithm>

#include "base/limits.h"
#include "import/common/movement.h"
#include "import/onnx/operators.h"

namespace strop::onnx {
namespace {

/// The position that an input gives, in [0, end), or the last of those where it is left out.
std::int64_t position(Builder& b, const Call& call, std::size_t index, std::int64_t end) {
  Value* given = call.optional_input(index);
  const std::int64_t wanted = given != nullptr ? integer_of(b, given, "a position in a sequence") : end - 1;
  const std::int64_t length = std::ssize(call.sequence(0));
  const std::int64_t place = wanted < 0 ? wanted + length : wanted;
  require(place >= 0 && place < end, "a sequence of {} has no position {}", length, wanted);
  return place;
}

Operands sequence_empty(Builder& /*b*/, Call& call) {
  call.ignore({"dtype"});
  return {Operand(Sequence())};
}

Operands sequence_construct(Builder& /*b*/, Call& call) {
  return {Operand(call.inputs())};
}

Operands sequence_length(Builder& b, Call& call) {
  return {b.from_dim(std::ssize(call.sequence(0)))};
}

Operands sequence_at(Builder& b, Call& call) {
  const Sequence& sequence = call.sequence(0);
  // Inside a loop, the position is often the trip's number.
  const auto is_like_first = [&](const Value* element) { return element->type() == sequence[0]->type(); };
  if (!call.input(1)->constant && std::ranges::all_of(sequence, is_like_first)) {
    return {b.gather(compose::stack(b, sequence, 0), as_scalar(b, call.input(1)), 0)};
  }
  return {sequence[position(b, call, 1, std::ssize(sequence))]};
}

Operands sequence_insert(Builder& b, Call& call) {
  Sequence sequence = call.sequence(0);
  sequence.insert(sequence.begin() + position(b, call, 2, std::ssize(sequence) + 1), call.input(1));
  return {Operand(std::move(sequence))};
}

Operands sequence_erase(Builder& b, Call& call) {
  Sequence sequence = call.sequence(0);
  sequence.erase(sequence.begin() + position(b, call, 1, std::ssize(sequence)));
  return {Operand(std::move(sequence))};
}

Operands sequence_map(Builder& b, Call& call) {
  const GraphProto& body = call.graph("body");
  const std::size_t length = call.sequence(0).size();
  std::vector<Sequence> results(body.outputs.size());
  for (std::size_t place = 0; place < length; ++place) {
    Operands arguments;
    for (const Operand& operand : call.operands()) {
      require(!operand.sequence || operand.sequence->size() == length, "the sequences differ in length");
      arguments.emplace_back(operand.sequence ? (*operand.sequence)[place] : operand.plain());
    }
    const Operands mapped = call.lower(b, body, arguments);
    for (std::size_t i = 0; i < results.size(); ++i) {
      results[i].push_back(mapped[i].plain());
    }
  }
  return {results.begin(), results.end()};
}

Operands split_to_sequence(Builder& b, Call& call) {
  Value* x = call.input(0);
  Value* given = call.optional_input(1);
  const std::int64_t axis = call.integer("axis", 0);
  const bool keep_axis = call.flag("keepdims", true) || given != nullptr;
  if (given != nullptr && given->rank() > 0) {
    return {Operand(compose::split(b, x, axis, b.dims_of(given)))};
  }
  const std::int64_t whole = compose::size_at(x, axis).value();
  const std::int64_t chunk = given != nullptr ? integer_of(b, given, "split") : 1;
  require(chunk > 0 && whole / chunk <= kMostParts, "cannot split {} into parts of {}", whole, chunk);
  Sequence parts;
  for (std::int64_t start = 0; start < whole; start += std::min(chunk, whole)) {
    Value* part = b.slice(x, axis, start, std::min(chunk, whole - start));
    parts.push_back(keep_axis ? part : b.squeeze(part, {axis}));
  }
  return {Operand(std::move(parts))};
}

Operands concat_from_sequence(Builder& b, Call& call) {
  const Sequence& parts = call.sequence(0);
  const std::int64_t axis = call.integer("axis");
  return {call.flag("new_axis") ? compose::stack(b, parts, axis) : b.concat(parts, axis)};
}

Operands make_optional(Builder& /*b*/, Call& call) {
  call.ignore({"type"});
  return {call.operand(0)};
}

Operands optional_has_element(Builder& b, Call& call) {
  return {b.scalar(call.operand(0).is_present() ? 1 : 0, DType::boolean)};
}

Operands optional_get_element(Builder& /*b*/, Call& call) {
  require(call.operand(0).is_present(), "the optional is empty");
  return {call.operand(0)};
}

constexpr Operator kSequenceOperators[] = {
    {"ConcatFromSequence", concat_from_sequence},
    {"Optional", make_optional},
    {"OptionalGetElement", optional_get_element},
    {"OptionalHasElement", optional_has_element},
    {"SequenceAt", sequence_at},
    {"SequenceConstruct", sequence_construct},
    {"SequenceEmpty", sequence_empty},
    {"SequenceErase", sequence_erase},
    {"SequenceInsert", sequence_insert},
    {"SequenceLength", sequence_length},
    {"SequenceMap", sequence_map},
    {"SplitToSequence", split_to_sequence},
};

}  // namespace

OperatorTable sequence_operators() {
  return kSequenceOperators;
}

}  // namespace strop::onnx
