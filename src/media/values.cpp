#include "media/values.h"

#include <algorithm>
#include <vector>

#include "base/convert.h"
#include "base/error.h"
#include "base/text.h"

namespace strop {
namespace {

/// Where several sizes are open, the first is taken for a batch of one.
Shape shape_holding(std::int64_t count, const TensorInfo& input) {
  Shape shape = input.shape.value_or(count == 1 ? Shape() : Shape{count});
  if (std::ranges::count(shape, kAnySize) > 1 && shape.front() == kAnySize) {
    shape.front() = 1;
  }
  require(std::ranges::count(shape, kAnySize) <= 1,
          "the number of values does not settle the shape of input '{}'; give it with --shape", input.name);
  if (const auto open = std::ranges::find(shape, kAnySize); open != shape.end()) {
    *open = 1;
    *open = std::max<std::int64_t>(count / std::max<std::int64_t>(element_count(shape), 1), 1);
  }
  return shape;
}

std::string_view as_number(std::string_view word) {
  word = trim(word);
  if (word == "true" || word == "false") {
    return word == "true" ? "1" : "0";
  }
  return word.substr(word.starts_with('+') ? 1 : 0);
}

/// Goes by way of `Wide`, and fails unless the input's type holds each number exactly.
template <class Wide>
Tensor parse_integers(const std::vector<std::string_view>& words, const TensorInfo& input) {
  std::vector<Wide> numbers;
  for (const std::string_view word : words) {
    const std::optional<Wide> number = number_in<Wide>(word);
    require(number && to_vector<Wide>(convert(Tensor::of<Wide>({}, {*number}), input.dtype))[0] == *number,
            "input '{}' is {}, which cannot hold {}", input.name, name_of(input.dtype), word);
    numbers.push_back(*number);
  }
  return Tensor::of({std::ssize(numbers)}, numbers);
}

}  // namespace

Tensor from_raw_bytes(const Bytes& bytes, const TensorInfo& input) {
  const std::size_t element_size = size_of(input.dtype);
  const Shape shape = shape_holding(static_cast<std::int64_t>(bytes.span.size() / element_size), input);
  const std::size_t expected = element_count(shape) * element_size;
  require(bytes.span.size() == expected, "it has {} bytes, and input '{}' takes {} as {} {}",
          bytes.span.size(), input.name, expected, name_of(input.dtype), to_string(shape));
  return tensor_from_bytes(input.dtype, shape, bytes.span, bytes.owner);
}

std::optional<Tensor> from_numbers(std::string_view text, const TensorInfo& input) {
  std::vector<std::string_view> words = split(text, ',');
  std::vector<double> reals;
  for (std::string_view& word : words) {
    word = as_number(word);
    const std::optional<double> real = number_in<double>(word);
    if (!real) {
      return std::nullopt;
    }
    reals.push_back(*real);
  }
  const Shape shape = shape_holding(std::ssize(words), input);
  require(element_count(shape) == std::ssize(words), "input '{}' takes {} numbers, not {}", input.name,
          element_count(shape), words.size());
  Tensor numbers = Tensor::of(shape, reals);
  if (!is_float(input.dtype)) {
    numbers = input.dtype == DType::u64 ? parse_integers<std::uint64_t>(words, input)
                                        : parse_integers<std::int64_t>(words, input);
  }
  return convert(numbers, input.dtype).reshaped(shape);
}

}  // namespace strop
