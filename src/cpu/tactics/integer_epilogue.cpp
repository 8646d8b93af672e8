#include "cpu/tactics/integer_epilogue.h"

#include <algorithm>
#include <cmath>

#include "cpu/tactics/programs.h"
#include "graph/query.h"

namespace strop::cpu {
namespace {

double largest_magnitude(const std::vector<double>& numbers) {
  return std::abs(std::ranges::max(numbers, {}, [](double x) { return std::abs(x); }));
}

/// Whether the stages' results are whole, and surely fit an int32 before they are clamped.
bool give_integers(const AffineStages& stages, const Node& node) {
  const auto reach = [](const AffineStage& stage, double input) {
    return input * largest_magnitude(stage.gains) + largest_magnitude(stage.shifts) +
           255 * std::abs(stage.addend_gain);
  };
  double largest = reach(stages.first, 255.0 * 255 * static_cast<double>(terms_in_sum(node).value()));
  largest = stages.second ? reach(*stages.second, largest) : largest;
  return stages.last().rounds && !stages.factor && largest < 0x1p30;
}

/// Whether the kernel can give the node's bytes itself.
bool end_in_bytes(const AffineStages& stages, const Node& node) {
  return stages.instructions == std::ssize(node.epilogue.instructions) && node.output()->dtype == DType::u8 &&
         give_integers(stages, node);
}

}  // namespace

bool IntegerEpilogue::takes(const Node& node) {
  return !(node.epilogue.empty() && is_byte(node.output()->dtype)) &&
         ByteInterpreter::takes(node.epilogue_inputs(), *node.output());
}

IntegerEpilogue::IntegerEpilogue(const Job& job, std::int64_t most_columns, bool only_floats)
    : kernels_(&kernels<IntegerLineKernels>(job.machine.isa)),
      pitch_(most_columns),
      output_(job.outputs[0], job.node.output()->dtype) {
  using Form = Requantization::Form;
  const Node& node = job.node;
  const DType dtype = output_.dtype();
  AffineStages stages = find_affine_stages(node, !only_floats);
  const bool gives_bytes = !only_floats && end_in_bytes(stages, node);
  if (!gives_bytes && !only_floats) {
    const AffineStages one = find_affine_stages(node, false);
    if (stages.instructions <= one.instructions + 1) {
      stages = one;  // A single instruction costs less in the rest than as a second stage.
    }
    try_table(node, stages);
  }
  take_stages(job, stages);

  const int done = stages.instructions + (table_ ? table_->instructions : 0);
  if (dtype == DType::i32) {
    constants_.form = Form::sums;
  } else if (gives_bytes || table_) {
    constants_.form = stages.second ? Form::bytes_twice : Form::bytes;
    constants_.lowest_byte = static_cast<std::uint8_t>(stages.last().limits_for(DType::u8).low);
    constants_.highest_byte = static_cast<std::uint8_t>(stages.last().limits_for(DType::u8).high);
  }
  const bool leaves_work = is_byte(dtype) || done < std::ssize(node.epilogue.instructions);
  if (table_ ? !table_->is_complete : !gives_bytes && leaves_work) {
    std::vector<ByteInterpreter::Operand> inputs = {{job.outputs[0]}};
    for (std::size_t i = node.op_inputs().size(); i < node.inputs.size(); ++i) {
      inputs.push_back(ByteInterpreter::Operand::of(*node.inputs[i], job.inputs[i]));
    }
    rest_.emplace(remainder_of(node.epilogue, done), inputs, ByteInterpreter::Operand{job.outputs[0], dtype},
                  true, pitch_, job.machine.isa);
    most_rows_ = rest_->most_rows();
  } else if (table_) {
    constexpr std::int64_t kCodesAtOnce = 8192;
    most_rows_ = std::max<std::int64_t>(kCodesAtOnce / pitch_, 32);
  }
}

void IntegerEpilogue::try_table(const Node& node, AffineStages& stages) {
  constexpr int kLeastInstructions = 5;  // that are worth a look-up and a widening
  AffineStages one = find_affine_stages(node, false);
  const std::optional<AffineStage> codes = as_codes(one.first);
  if (!codes || !give_integers(one, node)) {
    return;
  }
  std::vector<float> values(ByteTable::kSize);
  for (int code = 0; code < std::ssize(values); ++code) {
    values[code] = static_cast<float>(std::min(one.first.low + code, one.first.high));
  }
  const Program rest = remainder_of(node.epilogue, one.instructions);
  const std::optional<ByteTable> table = ByteTable::of(rest, values, node.epilogue_inputs(), output_.dtype());
  // The rest needs an instruction to bring floats to the output.
  if (table && (table->is_complete || (table->instructions >= kLeastInstructions &&
                                       table->instructions < std::ssize(rest.instructions)))) {
    table_ = table;
    one.first = *codes;
    stages = std::move(one);
  }
}

void IntegerEpilogue::take_stages(const Job& job, const AffineStages& stages) {
  const auto in_floats = [](const std::vector<double>& numbers) {
    std::vector<float> floats(numbers.begin(), numbers.end());
    floats.resize(floats.size() + kSlack);
    return floats;
  };
  constants_ = {.form = stages.second ? Requantization::Form::floats_twice : Requantization::Form::floats,
                .first = stages.first.limits()};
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
}

void IntegerEpilogue::look_up(Range rows, Range columns, const Frame& frame, float* scratch) const {
  auto* const codes = reinterpret_cast<std::uint8_t*>(scratch + codes_offset());
  if (table_->is_complete) {
    kernels_->look_up({table_->entries.data(), rows.size(), columns.size(), codes, pitch_,
                       output_.at(rows.begin, columns.begin, frame), output_.stride()});
    return;
  }
  // Whole rows are quicker than a part of each, and whatever lies beside the block does no harm.
  const std::int64_t count = rows.size() * pitch_;
  kernels_->look_up({table_->entries.data(), 1, count, codes, 0, codes + count, 0});
  kernels_->widen(
      {.rows = 1, .columns = count, .bytes = codes + count, .floats = scratch, .offset = table_->offset});
}

Requantization IntegerEpilogue::requantization_for(Range rows, Range columns, const Frame& frame,
                                                   float* scratch) const {
  Requantization result = constants_;
  result.gains = gains_.data() + columns.begin;
  result.shifts = shifts_.data() + columns.begin;
  if (factor_) {
    float* const gains = scratch + gains_offset();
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
  if (table_ || rest_) {
    result.result = table_ ? scratch + codes_offset() : scratch;
    result.result_stride = pitch_;
  } else {
    result.result = output_.at(rows.begin, columns.begin, frame);
    result.result_stride = output_.stride();
  }
  return result;
}

}  // namespace strop::cpu
