// Operators that sort, and pick some of what they are given.

#include <algorithm>
#include <array>
#include <numeric>
#include <queue>

#include "base/odometer.h"
#include "graph/permutation.h"
#include "reference/layout.h"
#include "reference/numbers.h"
#include "reference/operators.h"

namespace strop::reference {
namespace {

using Positions = std::vector<std::int64_t>;

/// A strict order, with NaN above every number.
template <class T>
bool sorts_before(T a, T b) {
  return a < b || (is_nan(b) && !is_nan(a));
}

Positions first_positions(std::int64_t count) {
  Positions positions(count);
  std::iota(positions.begin(), positions.end(), 0);
  return positions;
}

/// The numbers in rows of `width`.
Tensor table_of(const Positions& numbers, std::int64_t width) {
  return Tensor::of({std::ssize(numbers) / width, width}, numbers);
}

Tensor vector_of(const Positions& numbers) {
  return Tensor::of({std::ssize(numbers)}, numbers);
}

/// For each row, the first row that equals it; and those first rows in ascending order of their content.
template <class T>
std::pair<Positions, Positions> group_equal_rows(const Tensor& rows) {
  const std::int64_t length = rows.shape()[1];
  const std::span<const T> values = rows.values<const T>();
  const auto precedes = [&](std::int64_t a, std::int64_t b) {
    return std::ranges::lexicographical_compare(values.subspan(a * length, length),
                                                values.subspan(b * length, length), sorts_before<T>);
  };
  Positions order = first_positions(rows.shape()[0]);
  std::ranges::sort(order,
                    [&](std::int64_t a, std::int64_t b) { return a < b ? !precedes(b, a) : precedes(a, b); });

  Positions leader_of(order.size());
  Positions leaders;
  for (const std::int64_t row : order) {
    if (leaders.empty() || precedes(leaders.back(), row)) {
      leaders.push_back(row);
    }
    leader_of[row] = leaders.back();
  }
  return {std::move(leader_of), std::move(leaders)};
}

struct Box {
  std::array<float, 2> low;
  std::array<float, 2> high;

  /// From any two opposite corners.
  explicit Box(const float* corners)
      : low{std::min(corners[0], corners[2]), std::min(corners[1], corners[3])},
        high{std::max(corners[0], corners[2]), std::max(corners[1], corners[3])} {}

  float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

  /// Intersection over union.
  float overlap(const Box& other) const {
    const auto shared = [&](int axis) {
      return std::max(std::min(high[axis], other.high[axis]) - std::max(low[axis], other.low[axis]), 0.0F);
    };
    const float intersection = shared(0) * shared(1);
    return intersection > 0 ? intersection / (area() + other.area() - intersection) : 0;
  }
};

struct Suppression {
  std::int64_t most;
  float overlap_threshold;
  float score_threshold;

  /// The boxes of one class that survive, best first.
  Positions survivors(const float* boxes, std::span<const float> scores) const {
    // A heap, since the search mostly ends long before the last candidate. Of equal scores, the first wins.
    std::vector<std::pair<float, std::int64_t>> candidates;
    for (std::int64_t box = 0; box < std::ssize(scores); ++box) {
      if (scores[box] > score_threshold) [[unlikely]] {
        candidates.emplace_back(scores[box], -box);
      }
    }
    std::priority_queue queue(std::less<>{}, std::move(candidates));

    Positions kept;
    std::vector<Box> kept_boxes;
    for (; !queue.empty() && std::ssize(kept) < most; queue.pop()) {
      const std::int64_t position = -queue.top().second;
      const Box box(boxes + 4 * position);
      if (std::ranges::none_of(kept_boxes,
                               [&](const Box& better) { return better.overlap(box) > overlap_threshold; })) {
        kept.push_back(position);
        kept_boxes.push_back(box);
      }
    }
    return kept;
  }
};

}  // namespace

Tensors compute(const op::TopK& op, const Call& call) {
  const Tensor rows = to_rows(call[0], {op.axis});
  const std::int64_t length = rows.shape()[1];
  const std::int64_t count = op.count.value();
  Positions chosen;
  with_working_type(call.dtype(), [&]<class T>(T) {
    for (std::int64_t index = 0; index < rows.shape()[0]; ++index) {
      const T* row = elements<T>(rows) + index * length;
      const auto beats = [&](std::int64_t a, std::int64_t b) {
        return op.largest ? sorts_before(row[b], row[a]) : sorts_before(row[a], row[b]);
      };
      Positions order = first_positions(length);
      std::ranges::partial_sort(order, order.begin() + count, [&](std::int64_t a, std::int64_t b) {
        return a < b ? !beats(b, a) : beats(a, b);
      });
      chosen.insert(chosen.end(), order.begin(), order.begin() + count);
    }
  });
  const Tensor positions = from_rows(vector_of(chosen), {op.axis}, DType::i64, call.shape());
  return {compute(op::GatherElements{op.axis}, {{call[0], positions}, call.output}), positions};
}

Tensor compute(const op::NonZero& /*op*/, const Call& call) {
  const Tensor flags = convert(call[0], DType::boolean);
  const std::span<const bool> values = flags.values<const bool>();
  const std::int64_t count = std::ranges::count(values, true);
  const std::int64_t rank = flags.rank();
  if (rank == 0 || count == 0) {
    return {DType::i64, {count, rank}};
  }
  // Every position is written, and the next overwrites it unless it counts; that needs a row to spare.
  const Tensor table(DType::i64, {count + 1, rank});
  std::int64_t* next = elements<std::int64_t>(table);
  const bool* flag = values.data();
  const std::int64_t width = flags.shape().back();
  for (Odometer at({flags.shape().begin(), flags.shape().end() - 1}); !at.done(); at.next()) {
    std::int64_t* const first = next;
    for (std::int64_t column = 0; column < width; ++column) {
      next[rank - 1] = column;
      next += static_cast<std::int64_t>(*flag++) * rank;
    }
    for (std::int64_t axis = 0; axis + 1 < rank; ++axis) {
      for (std::int64_t* row = first; row != next; row += rank) {
        row[axis] = at[axis];
      }
    }
  }
  return {DType::i64, {count, rank}, table.data(), std::make_shared<Tensor>(table)};
}

Tensors compute(const op::Unique& op, const Call& call) {
  Axes others = axis_range(0, call[0].rank());
  std::erase(others, op.axis);
  const Tensor rows = to_rows(call[0], others);
  auto [inverse, leaders] =
      with_working_type(call.dtype(), [&]<class T>(T) { return group_equal_rows<T>(rows); });
  if (!op.sorted) {
    std::ranges::sort(leaders);
  }

  Positions place_of(inverse.size());
  for (std::int64_t place = 0; place < std::ssize(leaders); ++place) {
    place_of[leaders[place]] = place;
  }
  Positions counts(leaders.size(), 0);
  for (std::int64_t& entry : inverse) {
    entry = place_of[entry];
    ++counts[entry];
  }
  return {take(call[0], op.axis, leaders), vector_of(leaders), vector_of(inverse), vector_of(counts)};
}

Tensor compute(const op::NonMaxSuppression& /*op*/, const Call& call) {
  const Tensor boxes = convert(call[0], DType::f32);
  const Tensor scores = convert(call[1], DType::f32);
  const Suppression suppression = {to_vector<std::int64_t>(call[2])[0], to_vector<float>(call[3])[0],
                                   to_vector<float>(call[4])[0]};
  const std::int64_t box_count = scores.shape()[2];
  const Strides strides = dense_strides(scores.shape());

  Positions found;
  for (Odometer at({scores.shape()[0], scores.shape()[1]}); box_count > 0 && !at.done(); at.next()) {
    const float* image_boxes = elements<float>(boxes) + at[0] * box_count * 4;
    const std::span class_scores = scores.values<const float>().subspan(at.offset(strides), box_count);
    for (const std::int64_t box : suppression.survivors(image_boxes, class_scores)) {
      found.insert(found.end(), {at[0], at[1], box});
    }
  }
  return table_of(found, 3);
}

}  // namespace strop::reference
