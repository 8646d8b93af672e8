#include "graph/builder.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/convert.h"
#include "base/error.h"
#include "graph/folding_budget.h"
#include "graph/scope.h"

namespace strop {
namespace {

const Value& present(const Value* value) {
  require(value != nullptr, "an input is missing");
  return *value;
}

/// Sorted and distinct.
Axes normalize_axes(const std::vector<std::int64_t>& axes, int rank) {
  Axes result;
  for (const std::int64_t axis : axes) {
    result.push_back(normalize_axis(axis, rank));
  }
  std::ranges::sort(result);
  result.erase(std::unique(result.begin(), result.end()), result.end());
  return result;
}

Dims without_axes(Dims shape, const Axes& axes) {
  for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
    shape.erase(shape.begin() + *axis);
  }
  return shape;
}

}  // namespace

Builder::Builder(Graph& graph, Evaluator evaluator) : scope_(std::make_shared<Scope>(graph, evaluator)) {}

Builder::Builder(std::shared_ptr<Scope> scope) : scope_(std::move(scope)) {}

Graph& Builder::graph() const {
  return scope_->graph();
}

void Builder::set_sources(std::vector<std::string> sources) {
  scope_->sources = std::move(sources);
}

std::vector<Value*> Builder::emit_all(Op op, std::vector<Value*> inputs) {
  return scope_->emit(std::move(op), std::move(inputs));
}

Value* Builder::emit(Op op, std::vector<Value*> inputs) {
  return emit_all(std::move(op), std::move(inputs)).at(0);
}

// Constants and sizes ------------------------------------------------------------------------------------

Value* Builder::constant(Tensor tensor) {
  scope_->folding_budget().earn(tensor);
  return graph().add_constant(std::move(tensor));
}

Value* Builder::scalar(double value, DType dtype) {
  return constant(convert(Tensor::of<double>({}, {value}), dtype));
}

Value* Builder::filled(double value, DType dtype, const Dims& shape) {
  return emit(op::Expand{shape}, {scalar(value, dtype)});
}

Value* Builder::from_dims(const Dims& elements, DType dtype) {
  const Shape shape = {std::ssize(elements)};
  return cast(emit(op::FromDims{DType::i64, shape, elements}, {}), dtype);
}

Value* Builder::from_dim(const Dim& element, DType dtype) {
  return cast(emit(op::FromDims{DType::i64, {}, {element}}, {}), dtype);
}

Dims Builder::dims_of(Value* integers) {
  return scope_->dims_of(integers);
}

Tensor Builder::constant_of(Value* value, std::string_view what) {
  return scope_->constant_of(value, what);
}

std::vector<std::int64_t> Builder::integers_of(Value* value, std::string_view what) {
  return to_vector<std::int64_t>(constant_of(value, what));
}

// Arithmetic ---------------------------------------------------------------------------------------------

Value* Builder::apply(Function function, Value* x) {
  return emit(op::Apply{function}, {x});
}

Value* Builder::apply(Function function, Value* a, Value* b) {
  return emit(op::Apply{function}, {a, b});
}

Value* Builder::apply(Function function, Value* a, double b) {
  return apply(function, a, scalar(b, present(a).dtype));
}

Value* Builder::apply(Function function, double a, Value* b) {
  return apply(function, scalar(a, present(b).dtype), b);
}

Value* Builder::select(Value* condition, Value* a, Value* b) {
  return emit(op::Apply{Function::select}, {condition, a, b});
}

Value* Builder::clamp(Value* x, double low, double high) {
  const bool no_low = std::isinf(low) && low < 0;
  const bool no_high = std::isinf(high) && high > 0;
  if (no_high) {
    return no_low ? x : apply(Function::maximum, x, low);
  }
  if (no_low) {
    return apply(Function::minimum, x, high);
  }
  const DType dtype = present(x).dtype;
  return emit(op::Apply{Function::clamp}, {x, scalar(low, dtype), scalar(high, dtype)});
}

Value* Builder::cast(Value* x, DType dtype) {
  return emit(op::Cast{dtype}, {x});
}

// Movement -----------------------------------------------------------------------------------------------

Value* Builder::reshape(Value* x, Dims shape) {
  return emit(op::Reshape{std::move(shape)}, {x});
}

Value* Builder::transpose(Value* x, Axes permutation) {
  return emit(op::Transpose{std::move(permutation)}, {x});
}

Value* Builder::move_axis(Value* x, std::int64_t from, std::int64_t to) {
  const int rank = present(x).rank();
  const int moved = normalize_axis(from, rank);
  const int place = normalize_axis(to, rank);
  Axes permutation(rank);
  std::iota(permutation.begin(), permutation.end(), 0);
  permutation.erase(permutation.begin() + moved);
  permutation.insert(permutation.begin() + place, moved);
  return transpose(x, std::move(permutation));
}

Value* Builder::squeeze(Value* x, const std::vector<std::int64_t>& axes) {
  const Axes dropped = normalize_axes(axes, present(x).rank());
  for (const int axis : dropped) {
    if (is_equal(x->shape[axis], 1) == false) {
      fail("cannot squeeze axis {} of {}", axis, to_string(x->shape));
    }
  }
  return reshape(x, without_axes(x->shape, dropped));
}

Value* Builder::unsqueeze(Value* x, const std::vector<std::int64_t>& axes) {
  require(axes.size() <= kMostAxes, "cannot add {} axes", axes.size());
  Dims shape = present(x).shape;
  const Axes added = normalize_axes(axes, static_cast<int>(shape.size() + axes.size()));
  require(added.size() == axes.size(), "an axis to add is repeated");
  for (const int axis : added) {
    shape.insert(shape.begin() + axis, 1);
  }
  return reshape(x, std::move(shape));
}

Value* Builder::expand(Value* x, const Dims& shape) {
  return emit(op::Expand{broadcast(present(x).shape, shape)}, {x});
}

Value* Builder::concat(std::vector<Value*> parts, std::int64_t axis) {
  require(!parts.empty(), "there is nothing to concatenate");
  // Exporters write an empty part as a vector, whatever the rank of the others.
  Value* widest = std::ranges::max(parts, {}, [](const Value* part) { return present(part).rank(); });
  const int joined_axis = normalize_axis(axis, widest->rank());
  std::erase_if(parts, [&](const Value* part) {
    return part->rank() == widest->rank() ? part->shape[joined_axis] == 0 : part->shape == Dims{0};
  });
  return parts.empty() ? widest : emit(op::Concat{joined_axis}, std::move(parts));
}

Value* Builder::slice(Value* x, std::int64_t axis, const Dim& start, const Dim& size, std::int64_t step) {
  const int rank = present(x).rank();
  const int cut = normalize_axis(axis, rank);
  op::Slice op = {Dims(rank, 0), x->shape, std::vector<std::int64_t>(rank, 1)};
  op.starts[cut] = start;
  op.sizes[cut] = size;
  op.steps[cut] = step;
  return emit(std::move(op), {x});
}

Value* Builder::gather(Value* x, Value* indices, std::int64_t axis) {
  return emit(op::Gather{normalize_axis(axis, present(x).rank())}, {x, indices});
}

// Reductions and products --------------------------------------------------------------------------------

Value* Builder::reduce(op::Reduction reduction, Value* x, const std::vector<std::int64_t>& axes,
                       bool keep_axes) {
  const Axes reduced = normalize_axes(axes, present(x).rank());
  Value* result = emit(op::Reduce{reduction, reduced}, {x});
  return keep_axes ? result : reshape(result, without_axes(result->shape, reduced));
}

Value* Builder::matmul(Value* a, Value* b) {
  std::vector<std::int64_t> added;
  if (present(a).rank() == 1) {
    a = unsqueeze(a, {0});
    added.push_back(-2);
  }
  if (present(b).rank() == 1) {
    b = unsqueeze(b, {1});
    added.push_back(-1);
  }
  return squeeze(emit(op::MatMul{}, {a, b}), added);
}

// Random numbers -----------------------------------------------------------------------------------------

Value* Builder::random(const Dims& shape, bool normal) {
  Scope& root = scope_->root();
  const std::vector<State>& states = root.graph().states();
  const auto state = std::ranges::find(states, kRandomKey, &State::name);
  Value* key = state != states.end() ? state->current : nullptr;
  if (key == nullptr) {
    key = root.graph().add_state(std::string(kRandomKey), Tensor::zeros(DType::i64, {2}));
    Value* step = root.graph().add_constant(Tensor::of<std::int64_t>({2}, {0, 1}));
    root.graph().set_next_state(key, root.emit(op::Apply{Function::add}, {key, step})[0]);
  }
  // Each enclosing loop stirs its trip into the key.
  for (const Scope* scope = scope_.get(); scope != nullptr; scope = scope->parent()) {
    if (scope->trip != nullptr) {
      constexpr std::int64_t kOddMultiplier = 0x5851F42D4C957F2D;
      key = add(multiply(key, from_dim(kOddMultiplier)), scope->trip);
    }
  }
  return emit(op::Random{shape, normal, graph().new_id()}, {key});
}

}  // namespace strop
