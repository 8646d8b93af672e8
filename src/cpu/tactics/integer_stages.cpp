#include "cpu/tactics/integer_stages.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/convert.h"
#include "cpu/tactics/programs.h"

namespace strop::cpu {
namespace {

using Numbers = std::vector<double>;

bool is_whole_number(double x) {
  return x == std::nearbyint(x);
}

bool is_affine(const AffineStage& stage) {
  return !stage.rounds && std::isinf(stage.low) && std::isinf(stage.high);
}

/// Whether results can lie exactly between two integers, as they do with scales that are powers of two.
bool meets_halves(const AffineStage& stage) {
  const auto is_coarse = [](double gain) { return is_whole_number(gain * 0x1p16); };
  return is_coarse(stage.addend_gain) && std::ranges::any_of(stage.gains, is_coarse);
}

/// Does `combine(each of these, its operand)`, and says whether float32 holds the results.
template <class Combine>
bool combine_each(Numbers& numbers, const Numbers& operands, const Combine& combine) {
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    numbers[i] = combine(numbers[i], operands[i % operands.size()]);
  }
  return operands.size() <= numbers.size() &&
         std::ranges::all_of(numbers, [](double x) { return std::abs(x) < 1e30; });
}

// Each of these gives the stage with one more step after it, if that is still a stage.

std::optional<AffineStage> scaled(AffineStage stage, const Numbers& factors) {
  if (!is_affine(stage)) {
    if (stage.rounds || factors.size() > 1 || !(factors[0] > 0)) {
      return std::nullopt;
    }
    stage.low *= factors[0];
    stage.high *= factors[0];
  }
  stage.addend_gain *= factors[0];
  const bool fits = combine_each(stage.gains, factors, std::multiplies()) &&
                    combine_each(stage.shifts, factors, std::multiplies());
  return fits ? std::optional(stage) : std::nullopt;
}

std::optional<AffineStage> shifted_by(AffineStage stage, const Numbers& terms) {
  // Halves round to even, so an odd term changes their way if it is added before the rounding.
  if ((!is_affine(stage) && terms.size() > 1) ||
      (stage.rounds && !is_whole_number(meets_halves(stage) ? terms[0] / 2 : terms[0]))) {
    return std::nullopt;
  }
  stage.low += terms[0];
  stage.high += terms[0];
  return combine_each(stage.shifts, terms, std::plus()) ? std::optional(stage) : std::nullopt;
}

std::optional<AffineStage> bounded_by(AffineStage stage, const Numbers& low, const Numbers& high) {
  if (low.size() > 1 || high.size() > 1 || !(low[0] <= high[0]) || low[0] > 1e30 || high[0] < -1e30 ||
      (stage.rounds && !(is_whole_number(low[0]) && is_whole_number(high[0])))) {
    return std::nullopt;
  }
  stage.low = std::clamp(stage.low, low[0], high[0]);
  stage.high = std::clamp(stage.high, low[0], high[0]);
  return stage;
}

/// The function of the stage's result, with these further operands.
std::optional<AffineStage> followed_by(const AffineStage& stage, Function function,
                                       std::vector<Numbers> operands) {
  switch (function) {
    case Function::divide:
      std::ranges::transform(operands[0], operands[0].begin(), [](double x) { return 1 / x; });
      [[fallthrough]];
    case Function::multiply:
      return scaled(stage, operands[0]);
    case Function::add:
      return shifted_by(stage, operands[0]);
    case Function::multiply_add: {
      const std::optional<AffineStage> product = scaled(stage, operands[0]);
      return product ? shifted_by(*product, operands[1]) : std::nullopt;
    }
    case Function::maximum:
      return bounded_by(stage, operands[0], {AffineStage().high});
    case Function::minimum:
      return bounded_by(stage, {AffineStage().low}, operands[0]);
    case Function::clamp:
      return bounded_by(stage, operands[0], operands[1]);
    case Function::round:
      return AffineStage{
          stage.gains, stage.shifts, stage.addend_gain, std::nearbyint(stage.low), std::nearbyint(stage.high),
          true};
    default:
      return std::nullopt;
  }
}

/// The instructions from `first` on as a stage, if each works on the result before it, with constant scalars.
std::optional<AffineStage> stage_from(const Program& program, int first,
                                      const std::vector<std::optional<double>>& scalars) {
  std::optional<AffineStage> stage = AffineStage();
  for (int index = first; stage && index < std::ssize(program.instructions); ++index) {
    const auto& [function, slots] = program.instructions[index];
    std::vector<Numbers> constants;
    for (const int slot : std::span(slots).subspan(1, arity(function) - 1)) {
      if (slot >= program.input_count || !scalars[slot]) {
        return std::nullopt;
      }
      constants.push_back({*scalars[slot]});
    }
    const int before = index == 0 ? 0 : program.input_count + index - 1;
    stage = slots[0] == before ? followed_by(*stage, function, constants) : std::nullopt;
  }
  return stage;
}

/// Follows the value that starts as the sums through the instructions, for as long as stages can hold it.
class StageFinder {
 public:
  StageFinder(const Node& node, bool may_have_two) : node_(node), may_have_two_(may_have_two) {
    const auto channels = static_cast<std::size_t>(node.output()->shape.back().value());
    found_.first = {Numbers(channels, 1), Numbers(channels, 0)};
    for (int slot = 1; slot < program_.input_count && may_have_two; ++slot) {
      const Value& input = *node.inputs[place_of(slot)];
      if (input.dtype == DType::u8 && input.shape == node.output()->shape) {
        addends_[slot] = {place_of(slot), {}};
      }
    }
  }

  /// Where the addend is half worked out, the stages could not hand over to the rest of the program.
  AffineStages find() && {
    AffineStages whole = found_;
    while (found_.instructions < std::ssize(program_.instructions) && take_next()) {
      const int next = ++found_.instructions;
      const auto is_pending = [&](const auto& entry) {
        return entry.first >= program_.input_count && is_read_from(program_, next, entry.first);
      };
      if (running_ == program_.input_count + next - 1 && std::ranges::none_of(addends_, is_pending)) {
        whole = found_;
      }
    }
    return whole;
  }

 private:
  struct Addend {
    std::size_t input = 0;
    AffineStage stage;
  };

  std::size_t place_of(int slot) const { return node_.inputs.size() - program_.input_count + slot; }

  /// The input in this slot, if it is floats that vary along the channels at most.
  const Value* per_channel(int slot) const {
    const Value* input = slot > 0 && slot < program_.input_count ? node_.inputs[place_of(slot)] : nullptr;
    const bool suits = input != nullptr && input->dtype == DType::f32 &&
                       (input->rank() == 0 || product(input->shape) == input->shape.back());
    return suits ? input : nullptr;
  }

  std::optional<std::vector<Numbers>> constants_in(std::span<const int> slots) const {
    std::vector<Numbers> constants;
    for (const int slot : slots) {
      if (per_channel(slot) == nullptr || !per_channel(slot)->constant) {
        return std::nullopt;
      }
      constants.push_back(to_vector<double>(*per_channel(slot)->constant));
    }
    return constants;
  }

  AffineStage fresh_second() const { return {{1}, Numbers(found_.first.shifts.size(), 0)}; }

  bool take_next() {
    auto [function, slots] = program_.instructions[found_.instructions];
    const int result = program_.input_count + found_.instructions;
    if (is_commutative(function) && slots[1] == running_) {
      std::swap(slots[0], slots[1]);
    }
    if (function == Function::multiply_add && slots[2] == running_) {
      const auto factor = constants_in(std::span(slots).subspan(1, 1));
      const bool fits = factor && !is_read_from(program_, found_.instructions + 1, running_) &&
                        follow_addend(slots[0], Function::multiply, *factor, result);
      running_ = result;
      return fits && add(addends_.extract(result).mapped());
    }
    const auto constants = constants_in(std::span(slots).subspan(1, arity(function) - 1));
    if (slots[0] != running_) {
      return constants && follow_addend(slots[0], function, *constants, result);
    }
    if (is_read_from(program_, found_.instructions + 1, running_)) {
      return false;
    }
    running_ = result;
    if (constants) {
      return follow(function, *constants);
    }
    if (function == Function::multiply && found_.instructions == 0 && per_channel(slots[1]) != nullptr) {
      found_.factor = place_of(slots[1]);
      return true;
    }
    return function == Function::add && addends_.contains(slots[1]) && add(addends_[slots[1]]);
  }

  bool follow(Function function, const std::vector<Numbers>& constants) {
    if (std::optional<AffineStage> longer = followed_by(found_.last(), function, constants)) {
      (found_.second ? *found_.second : found_.first) = std::move(*longer);
      return true;
    }
    if (!may_have_two_ || found_.second) {
      return false;
    }
    found_.second = followed_by(fresh_second(), function, constants);
    return found_.second.has_value();
  }

  bool follow_addend(int slot, Function function, const std::vector<Numbers>& constants, int result) {
    const auto addend = addends_.find(slot);
    const auto longer =
        addend != addends_.end() ? followed_by(addend->second.stage, function, constants) : std::nullopt;
    if (longer && is_affine(*longer)) {
      addends_[result] = {addend->second.input, *longer};
    }
    return addends_.contains(result);
  }

  bool add(const Addend& addend) {
    AffineStage second = found_.second.value_or(fresh_second());
    if (found_.addend || !is_affine(second)) {
      return false;
    }
    second.addend_gain = addend.stage.gains[0];
    combine_each(second.shifts, addend.stage.shifts, std::plus());
    found_.second = second;
    found_.addend = addend.input;
    return true;
  }

  const Node& node_;
  const Program& program_ = node_.epilogue;
  bool may_have_two_;
  int running_ = 0;
  std::map<int, Addend> addends_;  ///< by slot
  AffineStages found_;
};

}  // namespace

Requantization::Limits AffineStage::limits_for(DType dtype) const {
  const double lowest = dtype == DType::i8 ? -128 : 0;
  const auto within = [=](double bound) {
    return static_cast<float>(std::clamp(bound, lowest, lowest + 255));
  };
  return {within(low), within(high), rounds};
}

std::optional<AffineStage> as_codes(const AffineStage& stage) {
  return stage.rounds && stage.high - stage.low <= 255 ? shifted_by(stage, {-stage.low}) : std::nullopt;
}

AffineStages find_affine_stages(const Node& node, bool may_have_two) {
  return StageFinder(node, may_have_two).find();
}

AffineStage take_last_stage(Program& program, const std::vector<std::optional<double>>& scalars,
                            bool may_take_all, bool may_regroup) {
  std::vector<Instruction>& all = program.instructions;
  for (int first = may_take_all ? 0 : 1; first < std::ssize(all); ++first) {
    const std::optional<AffineStage> stage = may_regroup || all[first].function == Function::round
                                                 ? stage_from(program, first, scalars)
                                                 : std::nullopt;
    if (stage && stage->rounds) {
      all.resize(first);
      return *stage;
    }
  }
  return {};
}

}  // namespace strop::cpu
