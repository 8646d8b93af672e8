// If, Loop and Scan.

#include <algorithm>

#include "import/common/movement.h"
#include "import/onnx/operators.h"

namespace strop::onnx {
namespace {

using Values = std::vector<Value*>;

Operands conditional(Builder& b, Call& call) {
  Value* condition = call.input(0);
  const GraphProto& then_graph = call.graph("then_branch");
  const GraphProto& else_graph = call.graph("else_branch");
  // Only a branch that is known to be taken may give sequences.
  if (condition->constant) {
    return call.lower(b, integer_of(b, condition, "the condition") != 0 ? then_graph : else_graph, {});
  }
  return to_operands(b.branch(
      condition, [&](Builder& inner) { return to_values(call.lower(inner, then_graph, {})); },
      [&](Builder& inner) { return to_values(call.lower(inner, else_graph, {})); }));
}

/// Lowers one trip of a Loop, and returns its condition, its carried operands and its items to stack.
Operands lower_trip(Builder& b, const Call& call, const GraphProto& body, Value* trip, Operands carried) {
  require(body.inputs.size() == carried.size() + 2 && body.outputs.size() > carried.size(),
          "the body does not fit the loop's {} carried values", carried.size());
  // Some bodies declare these two as vectors of one element.
  const auto as_declared = [&](Value* scalar, const ValueInfoProto& declared) {
    return declared.shape && declared.shape->size() == 1 ? b.reshape(scalar, {1}) : scalar;
  };
  carried.insert(carried.begin(), {as_declared(trip, body.inputs[0]),
                                   as_declared(b.scalar(1, DType::boolean), body.inputs[1])});
  return call.lower(b, body, carried);
}

/// The graph has no sequences, so a loop that carries one is written out trip by trip.
Operands unroll(Builder& b, const Call& call, const GraphProto& body, Operands carried) {
  constexpr std::int64_t kMostTrips = 10'000;
  const auto known = [&](Value* value) {
    return integer_of(b, value, "the course of a loop that carries a sequence");
  };
  const std::int64_t limit = call.optional_input(0) != nullptr ? known(call.input(0)) : kMostTrips + 1;
  const std::size_t count = carried.size();
  std::vector<Values> stacks(std::max(body.outputs.size(), count + 1) - count - 1);
  Value* condition = call.optional_input(1);
  for (std::int64_t trip = 0; trip < limit && (condition == nullptr || known(condition) != 0); ++trip) {
    require(trip < kMostTrips, "a loop that carries a sequence may make at most {} trips", kMostTrips);
    const Operands results = lower_trip(b, call, body, b.from_dim(trip), std::move(carried));
    condition = results[0].plain();
    carried.assign(results.begin() + 1, results.end() - std::ssize(stacks));
    for (std::size_t i = 0; i < stacks.size(); ++i) {
      stacks[i].push_back(results[1 + count + i].plain());
    }
  }
  for (const Values& stack : stacks) {
    carried.emplace_back(compose::stack(b, stack, 0));
  }
  return carried;
}

Operands loop(Builder& b, Call& call) {
  const GraphProto& body = call.graph("body");
  const Operands& inputs = call.operands();
  const Operands initial(inputs.begin() + std::min<std::ptrdiff_t>(2, std::ssize(inputs)), inputs.end());
  if (std::ranges::count(initial, nullptr, &Operand::tensor) > 0) {
    return unroll(b, call, body, initial);
  }
  const auto step = [&](Builder& inner, Value* trip, const Values& carried) {
    const Values results = to_values(lower_trip(inner, call, body, trip, to_operands(carried)));
    const auto stacked = results.begin() + 1 + std::ssize(carried);
    return Builder::Trip{results[0], {results.begin() + 1, stacked}, {stacked, results.end()}};
  };
  return to_operands(b.loop(call.optional_input(0), call.optional_input(1), to_values(initial), step));
}

/// An entry of one of Scan's lists, which are zeros by default.
std::int64_t entry(const Integers& list, std::size_t index) {
  require(list.empty() || index < list.size(), "a list of axes or directions is too short");
  return list.empty() ? 0 : list[index];
}

/// Where Scan reads and writes.
struct ScanLayout {
  std::size_t state_count = 0;
  Integers input_axes;
  Integers input_directions;
  Integers output_axes;
  Integers output_directions;
};

Values scan_once(Builder& b, const Call& call, const GraphProto& body, const ScanLayout& layout,
                 Values inputs) {
  const std::size_t states = layout.state_count;
  Values scanned;
  for (std::size_t i = 0; states + i < inputs.size(); ++i) {
    Value* x = b.move_axis(inputs[states + i], entry(layout.input_axes, i), 0);
    scanned.push_back(entry(layout.input_directions, i) != 0 ? compose::reverse(b, x, {0}) : x);
    require(is_equal(x->shape[0], scanned[0]->shape[0]) != false, "the scanned inputs differ in length");
  }
  inputs.resize(states);
  const Dim length = scanned[0]->shape[0];
  Values results =
      b.loop(b.from_dim(length), nullptr, inputs, [&](Builder& inner, Value* trip, Values arguments) {
        for (Value* x : scanned) {
          arguments.push_back(inner.gather(x, trip, 0));
        }
        const Values made = to_values(call.lower(inner, body, to_operands(arguments)));
        require(made.size() >= states, "the body gives too few outputs");
        const auto stacked = made.begin() + static_cast<std::ptrdiff_t>(states);
        return Builder::Trip{nullptr, {made.begin(), stacked}, {stacked, made.end()}};
      });
  for (std::size_t i = 0; states + i < results.size(); ++i) {
    Value*& y = results[states + i];
    Dims shape = y->shape;
    shape[0] = length;  // the loop does not know that it runs to its limit
    y = b.reshape(y, std::move(shape));
    y = entry(layout.output_directions, i) != 0 ? compose::reverse(b, y, {0}) : y;
    y = b.move_axis(y, 0, entry(layout.output_axes, i));
  }
  return results;
}

Operands scan(Builder& b, Call& call) {
  const GraphProto& body = call.graph("body");
  // In opset 8 every tensor has a batch axis in front, and the first input gives each entry's length.
  const bool batched = call.opset() < 9;
  const auto scanned_count = static_cast<std::size_t>(call.positive("num_scan_inputs"));
  require(call.operands().size() >= scanned_count + (batched ? 1 : 0), "num_scan_inputs is too large");
  const Values inputs = to_values({call.operands().begin() + (batched ? 1 : 0), call.operands().end()});
  const ScanLayout layout = {inputs.size() - scanned_count, call.integers("scan_input_axes"),
                             call.integers(batched ? "directions" : "scan_input_directions"),
                             call.integers("scan_output_axes"), call.integers("scan_output_directions")};
  if (!batched) {
    return to_operands(scan_once(b, call, body, layout, inputs));
  }
  call.refuse_input(0, "sequence_lens");
  const auto scan_entry = [&](Builder& inner, Value* trip, const Values& /*carried*/) {
    Values entries;
    entries.reserve(inputs.size());
    for (Value* x : inputs) {
      entries.push_back(inner.gather(x, trip, 0));
    }
    return Builder::Trip{.stacked = scan_once(inner, call, body, layout, std::move(entries))};
  };
  return to_operands(b.loop(b.from_dim(compose::size_at(inputs[0], 0)), nullptr, {}, scan_entry));
}

constexpr Operator kControlFlowOperators[] = {{"If", conditional}, {"Loop", loop}, {"Scan", scan}};

}  // namespace

OperatorTable control_flow_operators() {
  return kControlFlowOperators;
}

}  // namespace strop::onnx
