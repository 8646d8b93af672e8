#include "cpu/tactics/integer_epilogue.h"

#include <algorithm>
#include <cmath>

#include "cpu/tactics/epilogue.h"
#include "cpu/tactics/integer_stages.h"

namespace strop::cpu {
namespace {

double largest_magnitude(const std::vector<double>& numbers) {
  return std::abs(std::ranges::max(numbers, {}, [](double x) { return std::abs(x); }));
}

/// Whether the kernel can give the node's bytes itself.
bool end_in_bytes(const AffineStages& stages, const Node& node) {
  const auto reach = [](const AffineStage& stage, double input) {
    return input * largest_magnitude(stage.gains) + largest_magnitude(stage.shifts) +
           255 * std::abs(stage.addend_gain);
  };
  const auto* conv = node.as<op::IntegerConv>();
  const Dim terms = conv != nullptr ? floor_div(product(node.inputs[1]->shape), node.output()->shape.back())
                                    : node.inputs[0]->shape.back();
  double largest = reach(stages.first, 255.0 * 255 * static_cast<double>(terms.value()));
  largest = stages.second ? reach(*stages.second, largest) : largest;
  return stages.instructions == std::ssize(node.epilogue.instructions) && node.output()->dtype == DType::u8 &&
         stages.last().rounds && !stages.factor && largest < 0x1p30;
}

}  // namespace

bool IntegerEpilogue::takes(const Node& node) {
  return !(node.epilogue.empty() && is_byte(node.output()->dtype)) &&
         ByteInterpreter::takes(node.epilogue_inputs(), *node.output());
}

IntegerEpilogue::IntegerEpilogue(const Job& job, std::int64_t most_columns, bool only_floats)
    : pitch_(most_columns), output_(job.outputs[0], job.node.output()->dtype) {
  const Node& node = job.node;
  const DType dtype = output_.dtype();
  AffineStages stages = find_affine_stages(node, !only_floats);
  if (stages.second && !stages.addend && !end_in_bytes(stages, node) &&
      stages.instructions <= find_affine_stages(node, false).instructions + 1) {
    stages = find_affine_stages(node, false);  // One instruction costs less in the rest.
  }
  const auto in_floats = [](const std::vector<double>& numbers) {
    std::vector<float> floats(numbers.begin(), numbers.end());
    floats.resize(floats.size() + kSlack);
    return floats;
  };
  using Form = Requantization::Form;
  constants_ = {.form = stages.second ? Form::floats_twice : Form::floats, .first = stages.first.limits()};
  gains_ = in_floats(stages.first.gains);
  shifts_ = in_floats(stages.first.shifts);
  if (stages.factor) {
    factor_ = broadcast_to(job.inputs[*stages.factor], job.outputs[0].shape);
  }
  if (stages.second) {
    constants_.gain = static_cast<float>(stages.second->gains[0]);
    constants_.addend_gain = static_cast<float>(stages.second->addend_gain);
    constants_.second = stages.second->limits();
    second_shifts_ = in_floats(stages.second->shifts);
  }
  if (stages.addend) {
    addend_.emplace(job.inputs[*stages.addend], DType::u8);
  }

  if (dtype == DType::i32) {
    constants_.form = Form::sums;
  } else if (!only_floats && end_in_bytes(stages, node)) {
    constants_.form = stages.second ? Form::bytes_twice : Form::bytes;
    constants_.lowest_byte = static_cast<std::uint8_t>(stages.last().limits_for(dtype).low);
    constants_.highest_byte = static_cast<std::uint8_t>(stages.last().limits_for(dtype).high);
  } else if (is_byte(dtype) || stages.instructions < std::ssize(node.epilogue.instructions)) {
    std::vector<ByteInterpreter::Operand> inputs = {{job.outputs[0]}};
    for (std::size_t i = node.op_inputs().size(); i < node.inputs.size(); ++i) {
      inputs.push_back(ByteInterpreter::Operand::of(*node.inputs[i], job.inputs[i]));
    }
    rest_.emplace(remainder_of(node.epilogue, stages.instructions), inputs,
                  ByteInterpreter::Operand{job.outputs[0], dtype}, true, pitch_, job.machine.isa);
  }
}

Requantization IntegerEpilogue::requantization_for(Range rows, Range columns, const Frame& frame,
                                                   float* scratch) const {
  Requantization result = constants_;
  result.gains = gains_.data() + columns.begin;
  result.shifts = shifts_.data() + columns.begin;
  if (factor_) {
    float* const gains = scratch + (rest_ ? rest_->scratch_floats() : 0);
    const std::int64_t step = factor_->strides.back();
    const float* const factors = frame.at(*factor_) + columns.begin * step;
    for (std::int64_t i = 0; i < columns.size(); ++i) {
      gains[i] = result.gains[i] * factors[i * step];
    }
    result.gains = gains;
  }
  if (!second_shifts_.empty()) {
    result.second_shifts = second_shifts_.data() + columns.begin;
    // Without an addend, any row of bytes will do, since its gain is zero.
    result.addend = addend_ ? addend_->at(rows.begin, columns.begin, frame)
                            : reinterpret_cast<const std::uint8_t*>(gains_.data());
    result.addend_stride = addend_ ? addend_->stride() : 0;
  }
  result.result = rest_ ? static_cast<void*>(scratch) : output_.at(rows.begin, columns.begin, frame);
  result.result_stride = rest_ ? pitch_ : output_.stride();
  return result;
}

}  // namespace strop::cpu
