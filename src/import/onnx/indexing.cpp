// Operators that select, place or count elements as the data decides.

#include <algorithm>
#include <limits>

#include "base/convert.h"
#include "base/limits.h"
#include "import/common/arithmetic.h"
#include "import/common/movement.h"
#include "import/onnx/operators.h"

namespace strop::onnx {
namespace {

int axis_attribute(Call& call, std::int64_t fallback) {
  return normalize_axis(call.integer("axis", fallback), call.input(0)->rank());
}

Operands gather(Builder& b, Call& call) {
  Value* x = call.input(0);
  Value* indices = call.input(1);
  const int axis = axis_attribute(call, 0);
  if (indices->rank() == 0 && indices->constant) {
    return {compose::take(b, x, axis, dim_of(b, indices))};
  }
  return {b.gather(x, indices, axis)};
}

Operands gather_elements(Builder& b, Call& call) {
  return {b.emit(op::GatherElements{axis_attribute(call, 0)}, call.inputs())};
}

Operands gather_slices(Builder& b, Call& call) {
  const int batch_axes = normalize_axis(call.integer("batch_dims", 0), call.input(0)->rank());
  return {b.emit(op::GatherND{batch_axes}, call.inputs())};
}

template <class Scatter>
Operands scatter(Builder& b, Call& call, Scatter placement) {
  using op::Combine;
  Value* x = call.input(0);
  Value* indices = call.input(1);
  Value* updates = call.input(2);
  if (call.has("reduction") && call.text("reduction") == "mean") {
    placement.combine = Combine::add;
    const auto sum = [&](Value* base, Value* added) { return b.emit(placement, {base, indices, added}); };
    const DType wide = is_float(x->dtype) ? DType::f64 : DType::i64;
    Value* totals = sum(b.cast(x, wide), b.cast(updates, wide));
    Value* counts = sum(b.filled(1, wide, x->shape), b.filled(1, wide, updates->shape));
    return {b.cast(is_float(wide) ? b.divide(totals, counts) : compose::floor_divide(b, totals, counts),
                   x->dtype)};
  }
  placement.combine = call.choice<Combine>("reduction", {{"none", Combine::replace},
                                                         {"add", Combine::add},
                                                         {"mul", Combine::multiply},
                                                         {"min", Combine::minimum},
                                                         {"max", Combine::maximum}});
  return {b.emit(placement, {x, indices, updates})};
}

Operands scatter_elements(Builder& b, Call& call) {
  return scatter(b, call, op::ScatterElements{axis_attribute(call, 0)});
}

Operands scatter_slices(Builder& b, Call& call) {
  return scatter(b, call, op::ScatterND{});
}

Operands tensor_scatter(Builder& b, Call& call) {
  Value* cache = call.input(0);
  Value* update = call.input(1);
  const int axis = axis_attribute(call, -2);
  const int rank = cache->rank();
  Value* positions = compose::iota(b, compose::size_at(update, axis), rank - 1 - axis);
  if (Value* starts = call.optional_input(2)) {
    positions = b.add(positions, b.unsqueeze(starts, axes_between(1, rank)));
  }
  if (call.choice<bool>("mode", {{"linear", false}, {"circular", true}})) {
    positions = b.apply(Function::modulo, positions, b.from_dim(cache->shape[axis]));
  }
  return {b.emit(op::ScatterElements{axis}, {cache, b.expand(positions, update->shape), update})};
}

Value* nonzero_positions(Builder& b, Value* x) {
  return b.emit(op::NonZero{Dim::size_symbol("nonzero")}, {x});
}

Value* to_flat(Builder& b, Value* x) {
  return b.reshape(x, {product(x->shape)});
}

Operands nonzero(Builder& b, Call& call) {
  return {b.transpose(nonzero_positions(b, call.input(0)), {1, 0})};
}

Operands compress(Builder& b, Call& call) {
  Value* x = call.has("axis") ? call.input(0) : to_flat(b, call.input(0));
  require_rank(call.input(1), 1, "the condition");
  return {b.gather(x, to_flat(b, nonzero_positions(b, call.input(1))), call.integer("axis", 0))};
}

Operands unique(Builder& b, Call& call) {
  Value* x = call.has("axis") ? call.input(0) : to_flat(b, call.input(0));
  const int axis = normalize_axis(call.integer("axis", 0), x->rank());
  return to_operands(
      b.emit_all(op::Unique{axis, call.flag("sorted", true), Dim::size_symbol("unique")}, {x}));
}

Operands top_k(Builder& b, Call& call) {
  call.ignore({"sorted"});  // any order will do where none is asked for
  const Dim count = call.opset() < 10 ? call.integer("k") : dim_of(b, call.input(1));
  const op::TopK top = {axis_attribute(call, -1), count, call.flag("largest", true)};
  return to_operands(b.emit_all(top, {call.input(0)}));
}

Operands non_max_suppression(Builder& b, Call& call) {
  Value* boxes = call.input(0);
  if (call.flag("center_point_box")) {
    const std::vector<Value*> parts = compose::split(b, boxes, -1, {2, 2});
    Value* half_size = b.multiply(parts[1], 0.5);
    boxes = b.concat({b.subtract(parts[0], half_size), b.add(parts[0], half_size)}, -1);
  }
  const auto setting = [&](std::size_t index, double fallback, DType dtype) {
    Value* given = call.filled_input(index);
    return given != nullptr ? as_scalar(b, given) : b.scalar(fallback, dtype);
  };
  constexpr double kNoThreshold = -std::numeric_limits<double>::infinity();
  return {b.emit(op::NonMaxSuppression{Dim::size_symbol("boxes")},
                 {boxes, call.input(1), setting(2, 0, DType::i64), setting(3, 0, DType::f32),
                  setting(4, kNoThreshold, DType::f32)})};
}

/// How often each row of `grams` [G, n] occurs in `text` [..., length], with its items `spacing` apart.
Value* count_grams(Builder& b, Value* text, Value* grams, std::int64_t spacing) {
  const Dim starts = max(compose::size_at(text, -1) - (grams->shape[1] - 1) * spacing, 0);
  Value* steps = b.multiply(compose::iota(b, grams->shape[1]), static_cast<double>(spacing));
  Value* candidates = b.gather(text, b.add(compose::iota(b, starts, 2), steps), -1);
  Value* matches = b.reduce(op::Reduction::minimum, b.apply(Function::equal, candidates, grams), {-1}, false);
  return b.reduce(op::Reduction::sum, b.cast(matches, DType::f32), {-2}, false);
}

Operands tf_idf_vectorizer(Builder& b, Call& call) {
  Value* text = b.cast(call.input(0), DType::i64);
  const auto vector_of = [&](const auto& list) { return b.constant(Tensor::of({std::ssize(list)}, list)); };
  const Integers pool = call.integers("pool_int64s");
  const Integers places = call.integers("ngram_indexes");
  require(!pool.empty() && !places.empty(), "only integer n-grams are supported");
  Integers bounds = call.integers("ngram_counts");
  bounds.push_back(std::ssize(pool));
  const std::int64_t shortest = call.positive("min_gram_length");
  const std::int64_t longest = call.positive("max_gram_length");
  const std::int64_t skips = std::min(call.integer("max_skip_count"), compose::size_at(text, -1).value());
  require_part_count(std::max<std::int64_t>(skips, 0));

  Dims shape = text->shape;
  std::vector<Value*> counts;
  for (std::int64_t n = 1; n < std::ssize(bounds); ++n) {
    Value* grams = b.slice(vector_of(pool), 0, bounds[n - 1], Dim(bounds[n]) - bounds[n - 1]);
    grams = compose::reshape_inferring(b, grams, {-1, n});
    shape.back() = grams->shape[0];
    counts.push_back(b.filled(0, DType::f32, shape));
    for (std::int64_t skip = 0; n >= shortest && n <= longest && skip <= (n == 1 ? 0 : skips); ++skip) {
      counts.back() = b.add(counts.back(), count_grams(b, text, grams, skip + 1));
    }
  }
  Value* found = b.concat(counts, -1);
  shape.back() = Dim(std::ranges::max(places)) + 1;
  Value* result = b.emit(op::ScatterElements{text->rank() - 1, op::Combine::add},
                         {b.filled(0, DType::f32, shape), b.expand(vector_of(places), found->shape), found});

  const std::string_view mode = call.text("mode");
  require(mode == "TF" || mode == "IDF" || mode == "TFIDF", "mode '{}' is not supported", mode);
  const std::vector<float> weights = call.reals("weights");
  result = mode == "IDF" ? b.apply(Function::minimum, result, 1.0) : result;
  return {mode == "TF" || weights.empty() ? result : b.multiply(result, vector_of(weights))};
}

constexpr Operator kIndexingOperators[] = {
    {"Compress", compress},
    {"Gather", gather},
    {"GatherElements", gather_elements},
    {"GatherND", gather_slices},
    {"NonMaxSuppression", non_max_suppression},
    {"NonZero", nonzero},
    {"Scatter", scatter_elements},
    {"ScatterElements", scatter_elements},
    {"ScatterND", scatter_slices},
    {"TensorScatter", tensor_scatter},
    {"TfIdfVectorizer", tf_idf_vectorizer},
    {"TopK", top_k},
    {"Unique", unique},
    {"com.microsoft.GatherND", gather_slices},
};

}  // namespace

OperatorTable indexing_operators() {
  return kIndexingOperators;
}

}  // namespace strop::onnx
