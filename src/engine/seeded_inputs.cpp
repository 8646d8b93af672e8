#include "engine/seeded_inputs.h"

#include <algorithm>
#include <array>
#include <random>

#include "base/convert.h"
#include "base/shape.h"
#include "base/text.h"
#include "engine/watched.h"

namespace strop {
namespace {

struct SizeGuess {
  std::int64_t usual = 1;
  /// For a size that only a mask has. A decoder's spans both the past and the new tokens.
  std::int64_t of_mask = usual;
};

constexpr std::array<SizeGuess, 5> kSizeGuesses = {{{64}, {64, 128}, {224}, {16}, {1}}};
constexpr double kMostSeededElements = 1 << 28;
constexpr std::int64_t kMostParameters = 4;

bool is_mask(const Port& input) {
  return to_lower(input.name).find("mask") != std::string::npos;
}

/// A batch is one picture or sequence, but many rows.
Bindings with_guesses(const Graph& graph, Bindings bindings, SizeGuess guess) {
  for (const Port& input : graph.inputs()) {
    const Dims& shape = input.value->shape;
    const bool has_batch = shape.size() > 2 || (shape.size() == 2 && !shape.back().is_constant());
    if (const std::optional<SymbolId> batch = has_batch ? shape.front().symbol() : std::nullopt) {
      bindings.try_emplace(*batch, 1);
    }
  }
  std::vector<Port> inputs = graph.inputs();
  std::ranges::stable_sort(inputs, {}, is_mask);
  for (const Port& input : inputs) {
    for (const Dim& size : input.value->shape) {
      for (const SymbolId symbol : size.symbols()) {
        bindings.try_emplace(symbol, is_mask(input) ? guess.of_mask : guess.usual);
      }
    }
  }
  return bindings;
}

/// The rows of the smallest table that the integers index; 0 if there is none.
std::int64_t rows_indexed_by(const Value& input) {
  constexpr int kMostVisits = 64;
  std::int64_t fewest = 0;
  std::vector<const Value*> pending = {&input};
  for (int visits = 0; visits < kMostVisits && !pending.empty(); ++visits) {
    const Value* value = pending.back();
    pending.pop_back();
    for (const Node* user : value->users) {
      const auto* gather = user->as<op::Gather>();
      if (gather != nullptr && user->inputs[1] == value && user->inputs[0]->constant) {
        const std::int64_t rows = user->inputs[0]->shape[gather->axis].value();
        fewest = fewest == 0 ? rows : std::min(fewest, rows);
      } else if (holds_any<op::Reshape, op::Transpose, op::Slice, op::Cast>(user->op)) {
        pending.push_back(user->output());
      }
    }
  }
  return fewest;
}

class Seeder {
 public:
  Seeder(Spread spread, int seed) : spread_(spread), generator_(seed + 1) {}

  Tensor make(const Port& input, const Shape& shape) {
    const Tensor numbers(DType::f32, shape);
    fill(input, numbers.values<float>());
    return convert(numbers, input.value->dtype);
  }

 private:
  void fill(const Port& input, std::span<float> values) {
    const DType dtype = input.value->dtype;
    const std::int64_t rows = rows_indexed_by(*input.value);
    const bool is_signal = !is_mask(input) && std::ssize(values) > kMostParameters;
    if (is_signal && rows > 0) {
      uniform(0, static_cast<float>(rows - 1), values);
    } else if (is_signal && (dtype == DType::u8 || dtype == DType::i8)) {
      uniform(dtype == DType::u8 ? 0 : -128, dtype == DType::u8 ? 255 : 127, values);
    } else if (is_mask(input) || !is_float(dtype)) {
      std::ranges::fill(values, 1.0F);
    } else if (!is_signal) {
      uniform(0.5F, 1.5F, values);
    } else if (spread_ == Spread::normal) {
      std::normal_distribution<float> normal;
      std::ranges::generate(values, [&] { return normal(generator_); });
    } else {
      uniform(spread_ == Spread::signed_unit ? -1 : 0, spread_ == Spread::levels ? 255 : 1, values);
    }
  }

  void uniform(float low, float high, std::span<float> values) {
    std::uniform_real_distribution<float> distribution(low, high);
    std::ranges::generate(values, [&] { return distribution(generator_); });
  }

  Spread spread_;
  std::mt19937 generator_;
};

}  // namespace

std::string_view name_of(Spread spread) {
  constexpr std::array<std::string_view, 4> kNames = {"standard normal", "0 to 1", "-1 to 1", "0 to 255"};
  return kNames.at(static_cast<std::size_t>(spread));
}

std::vector<std::vector<Shape>> shapes_to_try(const Graph& graph, const Bindings& known) {
  std::vector<std::vector<Shape>> tries;
  for (const SizeGuess guess : kSizeGuesses) {
    const Bindings bindings = with_guesses(graph, known, guess);
    std::vector<Shape> shapes;
    double elements = 0;
    for (const Port& input : graph.inputs()) {
      double count = 1;
      for (const std::int64_t size :
           shapes.emplace_back(to_shape(substitute(input.value->shape, bindings)))) {
        count *= static_cast<double>(size);
      }
      elements += count;
    }
    if (elements <= kMostSeededElements && std::ranges::count(tries, shapes) == 0) {
      tries.push_back(std::move(shapes));
    }
  }
  return tries;
}

Sample seeded_sample(const Graph& graph, std::span<const Shape> shapes, Spread spread, int seed) {
  Seeder seeder(spread, seed);
  Sample sample;
  for (const Port& input : graph.inputs()) {
    sample.push_back(seeder.make(input, shapes[sample.size()]));
  }
  return sample;
}

const Value* first_response(const Graph& graph) {
  std::vector<bool> carries_signal(graph.value_count());
  for (const Port& input : graph.inputs()) {
    carries_signal[input.value->index] = is_float(input.value->dtype);
  }
  for (const Node* node : graph.nodes()) {
    const bool is_reached = std::ranges::any_of(
        node->inputs, [&](const Value* input) -> bool { return carries_signal[input->index]; });
    if (is_reached && sums_products(*node) && node->inputs[1]->constant) {
      return node->output();
    }
    for (const Value* output : node->outputs) {
      carries_signal[output->index] = is_reached;
    }
  }
  return nullptr;
}

Sample nudged(const Sample& sample, double share) {
  std::mt19937 generator;
  Sample moved = sample;
  for (Tensor& tensor : moved) {
    if (is_float(tensor.dtype())) {
      const Tensor wide = convert(tensor, DType::f64).clone();
      for (double& value : wide.values<double>()) {
        value *= generator() % 2 == 0 ? 1 + share : 1 - share;
      }
      tensor = convert(wide, tensor.dtype());
    }
  }
  return moved;
}

}  // namespace strop
