// Copies, Pad, and the gathers and scatters.

#include <gmock/gmock.h>

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "cpu/planner.h"
#include "cpu/tactic_check.h"

namespace strop::cpu {
namespace {

Value* input_of_any_size(RandomCase& test, const Shape& shape) {
  if (test.chance(0.7)) {
    return test.input(test.noise(shape));
  }
  const DType dtypes[] = {DType::u8, DType::i16, DType::i32, DType::i64};
  return test.input(test.integers(dtypes[test.between(0, 3)], shape, -1'000'000, 1'000'000));
}

DType index_type(RandomCase& test) {
  return test.chance(0.5) ? DType::i32 : DType::i64;
}

op::Transpose random_transpose(RandomCase& test, int rank) {
  Axes permutation(rank);
  std::iota(permutation.begin(), permutation.end(), 0);
  for (int axis = 0; axis < rank; ++axis) {
    std::swap(permutation[axis], permutation[test.between(axis, rank - 1)]);
  }
  return {permutation};
}

op::Slice random_slice(RandomCase& test, const Shape& shape) {
  op::Slice slice;
  for (const std::int64_t size : shape) {
    const std::int64_t step = test.one_of({1, 1, 1, 2, 2, 3, -1, -2});
    const std::int64_t skipped = test.between(0, std::min<std::int64_t>(size - 1, 1));
    slice.starts.emplace_back(step > 0 ? skipped : size - 1 - skipped);
    slice.sizes.emplace_back((size - 1 - skipped) / std::abs(step) + 1);
    slice.steps.push_back(step);
  }
  return slice;
}

/// Copies have no tactic, so each of these cases has a Pad to stand for them.
TEST(Copy, MovesElementsBetweenAnyLayouts) {
  check_tactics(
      {"pad"}, 600,
      [](RandomCase& test) {
        const int rank = static_cast<int>(test.between(1, 5));
        Shape shape = test.shape(rank, test.chance(0.03) ? 300'000 : 6000);
        const Shape expanded = shape;
        if (test.chance(0.2)) {
          shape[test.between(0, rank - 1)] = 1;
        }
        Value* value =
            test.graph.add_node(op::Expand{to_dims(expanded)}, {input_of_any_size(test, shape)})->output();
        if (test.chance(0.3)) {
          value = test.graph.add_node(random_slice(test, expanded), {value})->output();
        }
        test.output(random_transpose(test, rank), {value});
        test.output(op::Pad{{1}, {1}}, {test.input(test.noise({1})), test.constant(test.noise({}))});
      },
      0);
}

TEST(Pad, FillsRepeatsAndCrops) {
  check_tactics(
      {"pad"}, 200,
      [](RandomCase& test) {
        const Shape shape = test.shape(test.between(1, 4), 500);
        op::Pad pad = {.mode = static_cast<op::PadMode>(test.between(0, 4))};
        for (const std::int64_t size : shape) {
          pad.before.emplace_back(test.one_of({0, 0, 1, 2, 5, size > 2 ? -1 : 0}));
          pad.after.emplace_back(test.one_of({0, 0, 1, 3, size > 2 ? -1 : 0}));
        }
        Value* x = input_of_any_size(test, shape);
        test.output(pad, {x, test.input(test.integers(x->dtype, {}, 1, 9))});
      },
      0);
}

TEST(Gather, TakesSlicesAndElements) {
  check_tactics(
      {"gather"}, 150,
      [](RandomCase& test) {
        const int rank = static_cast<int>(test.between(1, 4));
        const Shape shape = test.shape(rank, 1000);
        const int axis = static_cast<int>(test.between(0, rank - 1));
        const auto indices = [&](const Shape& sizes) {
          return test.input(test.integers(index_type(test), sizes, -shape[axis], shape[axis] - 1));
        };
        Value* x = input_of_any_size(test, shape);
        test.output(op::Gather{axis}, {x, indices(test.shape(test.between(0, 2), 30))});
        Shape taken = shape;
        taken[test.between(0, rank - 1)] = 1;
        taken[axis] = test.between(1, 9);
        test.output(op::GatherElements{axis}, {x, indices(taken)});
      },
      0);
}

/// Indices [batch axes..., a few, depth] into the axes after the batch's.
Value* nested_indices(RandomCase& test, const Shape& shape, int batch_axes, std::int64_t depth) {
  Shape sizes(shape.begin(), shape.begin() + batch_axes);
  sizes.insert(sizes.end(), {test.between(1, 20), depth});
  const std::int64_t least =
      *std::min_element(shape.begin() + batch_axes, shape.begin() + batch_axes + depth);
  return test.input(test.integers(DType::i64, sizes, -least, least - 1));
}

TEST(Gather, FollowsNestedIndices) {
  check_tactics(
      {"gather"}, 80,
      [](RandomCase& test) {
        const int rank = static_cast<int>(test.between(1, 4));
        const Shape shape = test.shape(rank, 1000);
        const int batch_axes = static_cast<int>(test.between(0, rank - 1));
        Value* indices = nested_indices(test, shape, batch_axes, test.between(1, rank - batch_axes));
        test.output(op::GatherND{batch_axes}, {input_of_any_size(test, shape), indices});
      },
      0);
}

TEST(Gather, RefusesAnIndexOutOfRange) {
  for (const std::int64_t index : {std::int64_t{3}, std::int64_t{-4}, INT64_MIN, INT64_MAX}) {
    RandomCase test(0);
    test.output(op::Gather{0},
                {test.input(test.noise({3, 2})), test.input(Tensor::of<std::int64_t>({1}, {index}))});
    WeightStore store;
    const auto plan = make_plan(test.graph, Machine::local(1), store,
                                [](const Problem&, const std::vector<Offer>& offers) -> const Tactic& {
                                  return *offers.front().tactic;
                                });
    EXPECT_THAT([&] { run_plan(*plan, test.graph, test.inputs); },
                testing::ThrowsMessage<Error>(testing::HasSubstr(std::to_string(index))));
  }
}

TEST(Scatter, ReplacesAndCombinesInOrder) {
  check_tactics({"scatter"}, 120, [](RandomCase& test) {
    const int rank = static_cast<int>(test.between(1, 4));
    const Shape shape = test.shape(rank, 1000);
    const auto combine = static_cast<op::Combine>(test.chance(0.4) ? 0 : test.between(1, 4));
    Value* x = input_of_any_size(test, shape);
    const auto updates = [&](const Shape& sizes) {
      return test.input(test.integers(x->dtype, sizes, -2, 2));
    };

    const int axis = static_cast<int>(test.between(0, rank - 1));
    Shape placed = shape;
    placed[axis] = test.between(0, 5);
    Value* positions = test.input(test.integers(index_type(test), placed, -shape[axis], shape[axis] - 1));
    test.output(op::ScatterElements{axis, combine}, {x, positions, updates(placed)});

    const std::int64_t depth = test.between(1, rank);
    Value* indices = nested_indices(test, shape, 0, depth);
    Shape slices(shape.begin() + depth, shape.end());
    slices.insert(slices.begin(), indices->shape[0].value());
    test.output(op::ScatterND{combine}, {x, indices, updates(slices)});
  });
}

}  // namespace
}  // namespace strop::cpu
