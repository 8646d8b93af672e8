// Operations that select or place elements by indices that come from data.

#include <limits>

#include "import/common/movement.h"
#include "import/tensorflow/call.h"

namespace strop::tensorflow {
namespace {

using op::Combine;

/// The shape of x after its first `axes` axes, following `leading`.
Dims with_leading(Dims leading, const Value* x, int axes) {
  require(axes <= x->rank(), "indices of rank {} do not fit shape {}", axes, to_string(x->shape));
  leading.insert(leading.end(), x->shape.begin() + axes, x->shape.end());
  return leading;
}

/// Strop always treats an index out of range as an error.
void ignore_index_policy(Call& call) {
  call.ignore({"validate_indices", "bad_indices_policy"});
}

Value* scatter_rows(Builder& b, Value* base, Value* indices, Value* rows, Combine combine) {
  return b.emit(op::ScatterND{combine}, {base, b.unsqueeze(indices, {-1}), rows});
}

/// int64 [count, rank]
Value* true_positions(Builder& b, Value* x) {
  return b.emit(op::NonZero{Dim::size_symbol("found")}, {x});
}

Value* true_indices(Builder& b, Value* vector) {
  return b.squeeze(true_positions(b, vector), {1});
}

/// One more than the largest of some indices, or zero.
Dim index_limit(Builder& b, Value* indices) {
  Value* all = b.reshape(indices, {product(indices->shape)});
  Value* largest =
      b.reduce(op::Reduction::maximum, b.concat({all, b.filled(-1, all->dtype, {1})}, 0), {0}, false);
  return b.dims_of(largest).at(0) + 1;
}

Outputs gather_rows(Call& call) {
  ignore_index_policy(call);
  return call.builder().gather(call.input(0), call.input(1), 0);
}

Outputs gather_along(Call& call) {
  return compose::gather_batched(call.builder(), call.input(0), call.input(1), call.constant(2, "the axis"),
                                 call.integer("batch_dims", 0));
}

Outputs gather_slices(Call& call) {
  ignore_index_policy(call);
  return call.builder().emit(op::GatherND{}, {call.input(0), call.input(1)});
}

Outputs scatter_into_zeros(Call& call) {
  ignore_index_policy(call);
  Builder& b = call.builder();
  Value* zeros = b.filled(0, call.input(1)->dtype, call.sizes(2));
  const Combine combine = zeros->dtype == DType::boolean ? Combine::maximum : Combine::add;
  return b.emit(op::ScatterND{combine}, {zeros, call.input(0), call.input(1)});
}

template <Combine combine, bool negates = false>
Outputs scatter_into(Call& call) {
  ignore_index_policy(call);
  Builder& b = call.builder();
  Value* updates = negates ? b.apply(Function::negate, call.input(2)) : call.input(2);
  return b.emit(op::ScatterND{combine}, {call.input(0), call.input(1), updates});
}

Outputs sparse_to_dense(Call& call) {
  ignore_index_policy(call);
  Builder& b = call.builder();
  const Dims shape = call.sizes(1);
  const Dim count = call.input(0)->rank() > 0 ? call.input(0)->shape[0] : 1;
  Value* indices = b.reshape(call.input(0), {count, std::ssize(shape)});
  return b.emit(op::ScatterND{}, {b.expand(call.input(3), shape), indices, b.expand(call.input(2), {count})});
}

Outputs one_hot(Call& call) {
  return compose::one_hot(call.builder(), call.input(0), call.size(1), call.input(2), call.input(3),
                          call.integer("axis", -1));
}

template <bool with_counts>
Outputs unique(Call& call) {
  Builder& b = call.builder();
  const DType dtype = call.dtype("out_idx", DType::i32);
  const std::vector<Value*> found =
      b.emit_all(op::Unique{.sorted = false, .count = Dim::size_symbol("distinct")}, {call.input(0)});
  std::vector<Value*> results = {found[0], b.cast(found[2], dtype), b.cast(found[3], dtype)};
  results.resize(with_counts ? 3 : 2);
  return results;
}

/// The elements of x that are not in y, and their positions.
Outputs list_difference(Call& call) {
  Builder& b = call.builder();
  Value* matches = b.apply(Function::equal, b.unsqueeze(call.input(0), {1}), call.input(1));
  Value* is_new = b.apply(Function::bit_not, b.reduce(op::Reduction::maximum, matches, {1}, false));
  Value* positions = true_indices(b, is_new);
  return std::vector{b.gather(call.input(0), positions, 0),
                     b.cast(positions, call.dtype("out_idx", DType::i32))};
}

Outputs invert_permutation(Call& call) {
  Builder& b = call.builder();
  Value* x = call.input(0);
  return scatter_rows(b, x, x, b.cast(compose::iota(b, compose::size_at(x, 0)), x->dtype), Combine::replace);
}

Outputs partition(Call& call) {
  constexpr std::int64_t kMostPartitions = 1 << 12;
  Builder& b = call.builder();
  const std::int64_t count = call.integer("num_partitions");
  require(count <= kMostPartitions, "it makes {} partitions; Strop takes at most {}", count, kMostPartitions);
  const Dim total = product(call.input(1)->shape);
  Value* rows = b.reshape(call.input(0), with_leading({total}, call.input(0), call.input(1)->rank()));
  Value* labels = b.reshape(call.input(1), {total});
  std::vector<Value*> parts;
  for (std::int64_t i = 0; i < count; ++i) {
    parts.push_back(
        b.gather(rows, true_indices(b, b.apply(Function::equal, labels, static_cast<double>(i))), 0));
  }
  return parts;
}

/// The inputs are N tensors of indices, and then N of data.
Outputs stitch(Call& call) {
  Builder& b = call.builder();
  const std::size_t count = std::max<std::size_t>(call.operands().size() / 2, 1);
  std::vector<Value*> indices;
  std::vector<Value*> rows;
  for (std::size_t i = 0; i < count; ++i) {
    Value* data = call.input(count + i);
    const Dim total = product(call.input(i)->shape);
    indices.push_back(b.reshape(call.input(i), {total}));
    rows.push_back(b.reshape(data, with_leading({total}, data, call.input(i)->rank())));
  }
  Value* all_indices = b.concat(indices, 0);
  Value* zeros =
      b.filled(0, rows.front()->dtype, with_leading({index_limit(b, all_indices)}, rows.front(), 1));
  return scatter_rows(b, zeros, all_indices, b.concat(rows, 0), Combine::replace);
}

/// The value that `combine` leaves everything else unchanged by. Integers saturate.
Value* neutral_element(Builder& b, Combine combine, DType dtype) {
  const double largest =
      dtype == DType::f32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
  switch (combine) {
    case Combine::multiply:
      return b.scalar(1, dtype);
    case Combine::minimum:
      return b.scalar(largest, dtype);
    case Combine::maximum:
      return b.scalar(-largest, dtype);
    default:
      return b.scalar(0, dtype);
  }
}

/// Combines the slices of `data` that share an id. Those with a negative id go to a spare segment.
Value* combine_segments(Builder& b, Value* data, Value* ids, const Dim& count, Combine combine) {
  Value* base =
      b.expand(neutral_element(b, combine, data->dtype), with_leading({count + 1}, data, ids->rank()));
  Value* rows = b.apply(Function::maximum, b.add(ids, 1.0), 0.0);
  return b.slice(scatter_rows(b, base, rows, data, combine), 0, 1, count);
}

template <Combine combine>
Outputs unsorted_segments(Call& call) {
  return combine_segments(call.builder(), call.input(0), call.input(1), call.size(2), combine);
}

/// Unlike the unsorted ones, these give zeros for a segment without members, except as a product.
template <Combine combine, bool averages = false>
Outputs sorted_segments(Call& call) {
  Builder& b = call.builder();
  Value* data = call.input(0);
  Value* ids = call.input(1);
  const Dim count = index_limit(b, ids);
  Value* combined = combine_segments(b, data, ids, count, combine);
  if (!averages && (combine == Combine::add || combine == Combine::multiply)) {
    return combined;
  }
  Dims column = {compose::size_at(data, 0)};
  column.resize(data->rank(), 1);
  Value* members = combine_segments(b, b.filled(1, data->dtype, column), ids, count, Combine::add);
  return b.select(b.apply(Function::equal, members, 0.0), b.scalar(0, data->dtype),
                  averages ? b.divide(combined, members) : combined);
}

/// Sums the weights, or ones where there are none, of the indices below a limit.
Outputs count_bins(Call& call) {
  Builder& b = call.builder();
  Value* bins = call.input(0);
  Value* weights = call.input(2);
  if (product(weights->shape).value() == 0) {
    weights = b.filled(1, weights->dtype, bins->shape);
  }
  Value* ids = b.select(b.apply(Function::less, bins, call.input(1)), bins, b.scalar(-1, bins->dtype));
  return combine_segments(b, weights, ids, call.size(1), Combine::add);
}

/// How many of each sorted row come before each value.
template <Function comes_before>
Outputs search_sorted(Call& call) {
  Builder& b = call.builder();
  Value* passed = b.apply(comes_before, b.unsqueeze(call.input(0), {1}), b.unsqueeze(call.input(1), {2}));
  return b.reduce(op::Reduction::sum, b.cast(passed, call.dtype("out_type", DType::i32)), {2}, false);
}

/// A negative count of diagonals keeps them all.
Outputs band_part(Call& call) {
  Builder& b = call.builder();
  Value* x = call.input(0);
  const auto reach = [&](Value* count, std::int64_t axis) {
    Value* all = b.from_dim(compose::size_at(x, axis), count->dtype);
    return b.select(b.apply(Function::less, count, 0.0), all, count);
  };
  return compose::keep_band(b, x, b.apply(Function::negate, reach(call.input(1), -2)),
                            reach(call.input(2), -1));
}

/// The later versions of the diagonal operations take the diagonals to use, from input `position`.
void require_main_diagonal(Call& call, std::size_t position) {
  call.ignore({"align"});
  if (call.operands().size() > position) {
    for (const std::int64_t diagonal : call.constants(position, "the diagonals")) {
      require(diagonal == 0, "only the main diagonal is supported");
    }
  }
}

/// `matrices`, or a scalar that stands for them, with `diagonal` in place.
Value* with_diagonal(Builder& b, Value* matrices, Value* diagonal, const Dim& rows, const Dim& columns) {
  Value* zero = b.scalar(0, DType::i64);
  Value* spread = b.unsqueeze(compose::fit(b, diagonal, -1, rows), {-1});
  return b.select(compose::band_mask(b, rows, columns, zero, zero), spread, matrices);
}

Outputs diagonal_matrices(Call& call) {
  require_main_diagonal(call, 1);
  Builder& b = call.builder();
  Value* diagonal = call.input(0);
  const Dim size = compose::size_at(diagonal, -1);
  if (call.operands().size() == 1) {
    return with_diagonal(b, b.scalar(0, diagonal->dtype), diagonal, size, size);
  }
  return with_diagonal(b, call.input(4), diagonal, max(call.size(2), size), max(call.size(3), size));
}

Outputs set_diagonal(Call& call) {
  require_main_diagonal(call, 2);
  Value* x = call.input(0);
  return with_diagonal(call.builder(), x, call.input(1), compose::size_at(x, -2), compose::size_at(x, -1));
}

Outputs diagonal_part(Call& call) {
  require_main_diagonal(call, 1);
  Builder& b = call.builder();
  Value* x = call.input(0);
  const Dim rows = compose::size_at(x, -2);
  const Dim columns = compose::size_at(x, -1);
  Dims flat(x->shape.begin(), x->shape.end() - 1);
  flat.back() = rows * columns;
  Value* positions = b.multiply(compose::iota(b, min(rows, columns)), b.from_dim(columns + 1));
  return b.gather(b.reshape(x, flat), positions, -1);
}

}  // namespace

std::vector<Operation> index_operations() {
  return {
      {"Bincount", count_bins},
      {"DynamicPartition", partition},
      {"DynamicStitch", stitch},
      {"Gather", gather_rows},
      {"GatherNd", gather_slices},
      {"GatherV2", gather_along},
      {"InvertPermutation", invert_permutation},
      {"ListDiff", list_difference},
      {"LowerBound", search_sorted<Function::less>},
      {"MatrixBandPart", band_part},
      {"MatrixDiag", diagonal_matrices},
      {"MatrixDiagPart", diagonal_part},
      {"MatrixDiagPartV3", diagonal_part},
      {"MatrixDiagV3", diagonal_matrices},
      {"MatrixSetDiag", set_diagonal},
      {"MatrixSetDiagV3", set_diagonal},
      {"OneHot", one_hot},
      {"ScatterNd", scatter_into_zeros},
      {"SegmentMax", sorted_segments<Combine::maximum>},
      {"SegmentMean", sorted_segments<Combine::add, true>},
      {"SegmentMin", sorted_segments<Combine::minimum>},
      {"SegmentProd", sorted_segments<Combine::multiply>},
      {"SegmentSum", sorted_segments<Combine::add>},
      {"SparseToDense", sparse_to_dense},
      {"TensorScatterAdd", scatter_into<Combine::add>},
      {"TensorScatterMax", scatter_into<Combine::maximum>},
      {"TensorScatterMin", scatter_into<Combine::minimum>},
      {"TensorScatterSub", scatter_into<Combine::add, true>},
      {"TensorScatterUpdate", scatter_into<Combine::replace>},
      {"Unique", unique<false>},
      {"UniqueWithCounts", unique<true>},
      {"UnsortedSegmentMax", unsorted_segments<Combine::maximum>},
      {"UnsortedSegmentMin", unsorted_segments<Combine::minimum>},
      {"UnsortedSegmentProd", unsorted_segments<Combine::multiply>},
      {"UnsortedSegmentSum", unsorted_segments<Combine::add>},
      {"UpperBound", search_sorted<Function::less_equal>},
      {"Where", [](Call& call) -> Outputs { return true_positions(call.builder(), call.input(0)); }},
  };
}

}  // namespace strop::tensorflow
