// The builder's branches and loops.

#include <algorithm>
#include <limits>
#include <utility>

#include "base/convert.h"
#include "base/error.h"
#include "graph/builder.h"
#include "graph/scope.h"

namespace strop {
namespace {

using Values = std::vector<Value*>;

/// A subgraph under construction.
struct Subgraph {
  explicit Subgraph(Scope& parent)
      : graph(std::make_shared<Graph>(parent.graph().relative())),
        scope(std::make_shared<Scope>(*graph, parent)),
        builder(scope) {}

  void add_outputs(const Values& values) const {
    for (Value* value : values) {
      graph->add_output(fmt::format("result {}", graph->outputs().size()), scope->localize(value));
    }
  }

  std::shared_ptr<Graph> graph;
  std::shared_ptr<Scope> scope;
  Builder builder;
};

Value* as_scalar(Builder& builder, Value* value, DType dtype) {
  return builder.cast(builder.reshape(value, {}), dtype);
}

/// The number in a scalar, where it is a constant.
std::optional<std::int64_t> known_number(const Value* scalar) {
  return scalar->constant ? std::optional(to_vector<std::int64_t>(*scalar->constant)[0]) : std::nullopt;
}

/// The types that hold what either branch gives.
std::vector<Type> merged_types(const Graph& first, const Graph& second) {
  require(first.outputs().size() == second.outputs().size(), "one branch gives {} results, and the other {}",
          first.outputs().size(), second.outputs().size());
  std::vector<Type> types;
  for (std::size_t i = 0; i < first.outputs().size(); ++i) {
    Type type = first.outputs()[i].value->type();
    const Type other = second.outputs()[i].value->type();
    if (type.dtype != other.dtype || type.shape.size() != other.shape.size()) {
      fail("result {} is {} in one branch, and {} in the other", i, to_string(type), to_string(other));
    }
    for (std::size_t axis = 0; axis < type.shape.size(); ++axis) {
      if (type.shape[axis] != other.shape[axis]) {
        type.shape[axis] = Dim::size_symbol(fmt::format("branch{}[{}]", i, axis));
      }
    }
    types.push_back(std::move(type));
  }
  return types;
}

/// Builds one loop.
class LoopBuilder {
 public:
  LoopBuilder(Builder& builder, Scope& scope, const Builder::Body& body, Values initial)
      : builder_(builder), scope_(scope), body_(body), initial_(std::move(initial)) {}

  /// Gives nothing, and leaves only unused nodes, unless the loop is seen to end within a few trips.
  std::optional<Values> unroll(std::int64_t limit, Value* condition) {
    constexpr std::int64_t kMostTrips = 16;
    constexpr std::int64_t kMostTripsInAll = 1024;

    // Exporters write "no limit" as the largest int32 or int64.
    if (limit > kMostTrips && limit < kLargestSize) {
      return std::nullopt;
    }
    Values carried = initial_;
    std::vector<Values> stacks;
    std::int64_t trips = 0;
    for (; trips < limit && known_number(condition) != 0; ++trips) {
      if (!condition->constant || trips == kMostTrips || ++scope_.root().unrolled_trips > kMostTripsInAll) {
        return std::nullopt;
      }
      Builder::Trip trip = call_body(builder_, builder_.from_dim(trips), carried);
      condition = trip.condition;
      carried = std::move(trip.carried);
      stacks.resize(trip.stacked.size());
      for (std::size_t i = 0; i < stacks.size(); ++i) {
        stacks[i].push_back(builder_.unsqueeze(trip.stacked[i], {0}));
      }
    }
    if (trips == 0) {
      return std::nullopt;  // only the body can tell the types of what it would stack
    }
    for (Values& stack : stacks) {
      carried.push_back(builder_.concat(std::move(stack), 0));
    }
    return carried;
  }

  /// Assumes at first that no carried value changes, and builds the body again until it keeps to what is
  /// assumed: a value that changes keeps its shape, or else the sizes that change become symbols.
  Values build(Value* limit, Value* condition) {
    shapes_.resize(initial_.size());
    while (true) {
      const Dim first_inner_symbol = Dim::size_symbol("");
      Subgraph body(scope_);
      body.scope->trip = body.graph->add_input("trip", {DType::i64, {}});
      Values carried = initial_;
      for (std::size_t i = 0; i < carried.size(); ++i) {
        if (const std::optional<Dims>& shape = shapes_[i]) {
          carried[i] = body.graph->add_input(fmt::format("carried {}", i), {carried[i]->dtype, *shape});
        }
      }
      const Builder::Trip trip = call_body(body.builder, body.scope->trip, carried);
      if (!widen(*body.scope, trip.carried)) {
        return finish(body, trip, limit, condition, first_inner_symbol.symbol().value());
      }
    }
  }

 private:
  Builder::Trip call_body(Builder& builder, Value* number, const Values& carried) {
    const std::vector<std::string> sources = scope_.sources;
    Builder::Trip trip = body_(builder, number, carried);
    builder.set_sources(sources);
    require(trip.carried.size() == carried.size(), "the loop's body takes {} carried values, but gives {}",
            carried.size(), trip.carried.size());
    trip.condition = trip.condition != nullptr ? as_scalar(builder, trip.condition, DType::boolean)
                                               : builder.scalar(1, DType::boolean);
    return trip;
  }

  /// Whether an assumption had to go.
  bool widen(const Scope& body, const Values& next) {
    bool widened = false;
    for (std::size_t i = 0; i < next.size(); ++i) {
      const Value* initial = initial_[i];
      std::optional<Dims>& shape = shapes_[i];
      if (!shape) {
        if (body.origin(next[i]) == body.origin(initial_[i])) {
          continue;
        }
        shape = initial->shape;
        widened = true;
      }
      if (next[i]->dtype != initial->dtype || next[i]->rank() != initial->rank()) {
        fail("carried value {} enters the loop as {}, but a trip makes it {}", i, to_string(initial->type()),
             to_string(next[i]->type()));
      }
      for (int axis = 0; axis < initial->rank(); ++axis) {
        Dim& size = (*shape)[axis];
        if (size == initial->shape[axis] && size != next[i]->shape[axis]) {
          size = Dim::size_symbol(fmt::format("carried{}[{}]", i, axis));
          widened = true;
        }
      }
    }
    return widened;
  }

  /// A value's type as seen from outside, where each size that only the body knows is a new symbol.
  Type outer_type(Type type, SymbolId first_inner_symbol) const {
    const auto is_inner = [&](SymbolId symbol) {
      return symbol >= first_inner_symbol || std::ranges::count(carried_symbols_, symbol) > 0;
    };
    for (Dim& size : type.shape) {
      if (std::ranges::any_of(size.symbols(), is_inner)) {
        size = Dim::size_symbol(size.symbol() ? to_string(size) : "stacked");
      }
    }
    return type;
  }

  Values finish(const Subgraph& body, const Builder::Trip& trip, Value* limit, Value* condition,
                SymbolId first_inner_symbol) {
    for (std::size_t i = 0; i < initial_.size(); ++i) {
      for (int axis = 0; shapes_[i] && axis < initial_[i]->rank(); ++axis) {
        if (const Dim& size = shapes_[i].value()[axis]; size != initial_[i]->shape[axis]) {
          carried_symbols_.push_back(size.symbol().value());
        }
      }
    }

    op::Loop loop = {.body = body.graph};
    Values inputs = {limit, condition};
    body.add_outputs({trip.condition});
    for (std::size_t i = 0; i < initial_.size(); ++i) {
      if (const std::optional<Dims>& shape = shapes_[i]) {
        inputs.push_back(initial_[i]);
        body.add_outputs({trip.carried[i]});
        loop.results.push_back(outer_type({initial_[i]->dtype, *shape}, first_inner_symbol));
        ++loop.carried_count;
      }
    }
    body.add_outputs(trip.stacked);
    const bool runs_to_limit = known_number(condition) == 1 && known_number(trip.condition) == 1;
    const std::optional<std::int64_t> count = runs_to_limit ? known_number(limit) : std::nullopt;
    const Dim trips = count ? max(*count, 0) : Dim::size_symbol("trips");
    for (const Value* item : trip.stacked) {
      Type& type = loop.results.emplace_back(outer_type(item->type(), first_inner_symbol));
      type.shape.insert(type.shape.begin(), trips);
    }
    std::ranges::copy(body.scope->captures(), std::back_inserter(inputs));
    body.graph->remove_unused();

    Values results = builder_.emit_all(std::move(loop), std::move(inputs));
    for (std::size_t i = 0; i < initial_.size(); ++i) {
      if (!shapes_[i]) {
        results.insert(results.begin() + static_cast<std::ptrdiff_t>(i), initial_[i]);
      }
    }
    return results;
  }

  Builder& builder_;
  Scope& scope_;
  const Builder::Body& body_;
  Values initial_;
  std::vector<std::optional<Dims>> shapes_;  ///< of the carried values that change
  std::vector<SymbolId> carried_symbols_;
};

}  // namespace

std::vector<Value*> Builder::branch(Value* condition, const Branch& then_branch, const Branch& else_branch) {
  condition = as_scalar(*this, condition, DType::boolean);
  if (const std::optional<std::int64_t> known = known_number(condition)) {
    const std::vector<std::string> sources = scope_->sources;
    Values results = *known != 0 ? then_branch(*this) : else_branch(*this);
    set_sources(sources);
    return results;
  }

  Subgraph first(*scope_);
  Subgraph second(*scope_);
  // Both branches take all captures, in one order.
  const auto capture_too = [](const Subgraph& subgraph, const Subgraph& other) {
    for (Value* capture : other.scope->captures()) {
      subgraph.scope->localize(capture);
    }
  };
  std::vector<Type> results;
  try {
    first.add_outputs(then_branch(first.builder));
    capture_too(second, first);
    second.add_outputs(else_branch(second.builder));
    capture_too(first, second);
    results = merged_types(*first.graph, *second.graph);
  } catch (const Error&) {
    // The fault may lie in a branch that these inputs never take.
    scope_->ask_to_settle(condition);
    throw;
  }
  first.graph->remove_unused();
  second.graph->remove_unused();

  Values inputs = {condition};
  std::ranges::copy(first.scope->captures(), std::back_inserter(inputs));
  return emit_all(op::If{first.graph, second.graph, std::move(results)}, std::move(inputs));
}

std::vector<Value*> Builder::loop(Value* most_trips, Value* condition, std::vector<Value*> carried,
                                  const Body& body) {
  require(std::ranges::count(carried, nullptr) == 0, "a carried value is missing");
  Value* limit = most_trips != nullptr ? as_scalar(*this, most_trips, DType::i64)
                                       : from_dim(std::numeric_limits<std::int64_t>::max());
  condition = condition != nullptr ? as_scalar(*this, condition, DType::boolean) : scalar(1, DType::boolean);

  LoopBuilder loop(*this, *scope_, body, std::move(carried));
  if (const std::optional<std::int64_t> known_limit = known_number(limit)) {
    if (std::optional<Values> results = loop.unroll(*known_limit, condition)) {
      return std::move(*results);
    }
  }
  return loop.build(limit, condition);
}

}  // namespace strop
