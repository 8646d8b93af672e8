#include "calibrate/array_samples.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/convert.h"
#include "base/error.h"

namespace strop {
namespace {

/// An array as rows, of which each sample takes the next few.
struct Rows {
  Tensor array;
  DType dtype = DType::f32;
  Shape shape;  ///< of a sample
  std::int64_t count = 1;
  std::int64_t taken = 1;
  bool is_open = false;  ///< whether the input takes any number of rows

  std::int64_t samples() const { return ceil_div(count, taken); }

  /// The last sample is short where the input allows it, and otherwise starts again from the first row.
  Tensor sample(std::int64_t index) const {
    const std::int64_t first = samples() == 1 ? 0 : index * taken;
    const std::int64_t rows = is_open ? std::min(taken, count - first) : taken;
    Shape sized = shape;
    if (is_open) {
      sized[0] = rows;
    }
    const Tensor result(array.dtype(), sized);
    const std::size_t row_bytes = array.byte_size() / count;
    for (std::int64_t row = 0; row < rows; ++row) {
      std::copy_n(array.data() + (first + row) % count * row_bytes, row_bytes,
                  result.data() + row * row_bytes);
    }
    return convert(result, dtype);
  }
};

bool fits(const Shape& shape, const Shape& declared) {
  return std::ranges::equal(
      shape, declared, [](std::int64_t size, std::int64_t own) { return own == kAnySize || own == size; });
}

Shape without_first(const Shape& shape) {
  return {shape.begin() + 1, shape.end()};
}

Rows rows_of(const Tensor& array, const TensorInfo& input) {
  const DType dtype = array.dtype();
  require(dtype == input.dtype || (is_float(dtype) && is_float(input.dtype)) ||
              (is_integer(dtype) && is_integer(input.dtype) && size_of(input.dtype) >= sizeof(std::int32_t)),
          "input '{}' is {}, but its array is {}; save the values that the model takes", input.name,
          name_of(input.dtype), name_of(dtype));
  Rows rows = {.array = array, .dtype = input.dtype, .shape = array.shape()};
  if (!input.shape || (input.shape->empty() && array.rank() == 0)) {
    return rows;
  }
  const Shape& declared = *input.shape;
  if (array.rank() > 0 && fits(without_first(array.shape()), declared)) {
    rows.count = array.shape()[0];
    rows.shape = without_first(array.shape());
  } else if (!declared.empty() && fits(array.shape(), without_first(declared))) {
    rows.shape.insert(rows.shape.begin(), 1);
  } else {
    require(
        array.rank() > 0 && !declared.empty() && fits(without_first(array.shape()), without_first(declared)),
        "input '{}' is {}, but its array is {}", input.name, to_string(declared), to_string(array.shape()));
    rows.count = array.shape()[0];
  }
  require(rows.count > 0, "the array of input '{}' is empty", input.name);
  if (array.rank() <= std::ssize(declared)) {
    rows.is_open = declared[0] == kAnySize && !input.range;
    const std::int64_t batch = input.range ? input.range->opt[0] : declared[0];
    rows.taken = rows.is_open ? rows.count : batch;
    require(rows.taken > 0, "input '{}' has a batch of 0, so it takes no samples", input.name);
    rows.shape[0] = rows.taken;
  }
  return rows;
}

/// A run keeps every layer's input, so a long open batch is cut up. Where inputs differ in its length, the
/// first axis is no batch.
void shorten_open_batches(std::vector<Rows>& inputs) {
  constexpr std::int64_t kMostRows = 32;
  constexpr std::int64_t kMostElements = 1 << 16;
  std::int64_t taken = kMostRows;
  std::optional<std::int64_t> count;
  for (const Rows& rows : inputs) {
    if (rows.is_open) {
      if (count.value_or(rows.count) != rows.count) {
        return;
      }
      count = rows.count;
      const std::int64_t row_elements = std::max<std::int64_t>(rows.array.size() / rows.count, 1);
      taken = std::clamp<std::int64_t>(kMostElements / row_elements, 1, taken);
    }
  }
  for (Rows& rows : inputs) {
    rows.taken = rows.is_open ? taken : rows.taken;
  }
}

}  // namespace

SampleStream samples_in(std::span<const Tensor> arrays, std::span<const TensorInfo> inputs) {
  std::vector<Rows> all;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    all.push_back(rows_of(arrays[i], inputs[i]));
  }
  shorten_open_batches(all);
  std::int64_t count = 1;
  for (std::size_t i = 0; i < all.size(); ++i) {
    const std::int64_t own = all[i].samples();
    require(own == 1 || count == 1 || own == count, "input '{}' has {} samples, but another has {}",
            inputs[i].name, own, count);
    count = std::max(count, own);
  }
  return [all = std::move(all), count, next = std::int64_t{0}]() mutable -> std::optional<Sample> {
    if (next == count) {
      return std::nullopt;
    }
    Sample sample;
    for (const Rows& rows : all) {
      sample.push_back(rows.sample(next));
    }
    ++next;
    return sample;
  };
}

}  // namespace strop
