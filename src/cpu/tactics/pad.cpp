// Pad, as copies: a border is a broadcast of the fill or of the edge, or a view that runs backwards.

#include <algorithm>

#include "cpu/tactics/copy.h"
#include "cpu/tactics/table.h"
#include "cpu/tactics/walk.h"
#include "reference/layout.h"

namespace strop::cpu {
namespace {

/// Borders that repeat a tiny tensor over and over are left to the reference.
constexpr std::size_t kMostPadCopies = 4096;

/// The positions of the input that survive cropping.
Range kept_by(const op::Pad& pad, int axis, std::int64_t size) {
  return {std::max<std::int64_t>(-pad.before[axis].value(), 0),
          size + std::min<std::int64_t>(pad.after[axis].value(), 0)};
}

/// Where those lie in the output.
Range interior_of(const op::Pad& pad, int axis, Range kept) {
  return shifted({0, kept.size()}, std::max<std::int64_t>(pad.before[axis].value(), 0));
}

/// Outputs along one axis that read evenly spaced inputs.
struct Stretch {
  Range outputs;
  std::int64_t first_input = 0;
  std::int64_t step = 1;
};

std::vector<Stretch> stretches_of(const op::Pad& pad, int axis, std::int64_t input_size, std::int64_t size) {
  const Range kept = kept_by(pad, axis, input_size);
  const Range interior = interior_of(pad, axis, kept);
  const auto source = [&](std::int64_t output) {
    return kept.begin + reference::folded_position(pad.mode, output - interior.begin, kept.size());
  };
  std::vector<Stretch> stretches = {{interior, kept.begin, 1}};
  for (const Range border : {Range{0, interior.begin}, Range{interior.end, size}}) {
    for (std::int64_t begin = border.begin; begin < border.end; begin = stretches.back().outputs.end) {
      Stretch stretch = {{begin, begin + 1}, source(begin), source(begin + 1) - source(begin)};
      while (stretch.outputs.end < border.end &&
             source(stretch.outputs.end) == stretch.first_input + stretch.outputs.size() * stretch.step) {
        ++stretch.outputs.end;
      }
      stretches.push_back(stretch);
    }
  }
  return stretches;
}

/// Nothing, where there would be too many.
std::vector<Copy> repeating_copies(const op::Pad& pad, const Copy& whole) {
  std::vector<Copy> copies = {whole};
  for (int axis = 0; axis < whole.to.rank(); ++axis) {
    const std::vector<Stretch> stretches =
        stretches_of(pad, axis, whole.from.shape[axis], whole.to.shape[axis]);
    if (copies.size() * stretches.size() > kMostPadCopies) {
      return {};
    }
    for (const Copy& copy : std::exchange(copies, {})) {
      for (const Stretch& stretch : stretches) {
        Layout from =
            sliced(copy.from, axis, {stretch.first_input, stretch.first_input + stretch.outputs.size()});
        from.strides[axis] *= stretch.step;
        copies.push_back({copy.dtype, from, sliced(copy.to, axis, stretch.outputs)});
      }
    }
  }
  return copies;
}

/// Peels the borders off axis by axis, which leaves the input.
std::vector<Copy> filling_copies(const op::Pad& pad, Copy rest, const Layout& fill) {
  std::vector<Copy> copies;
  for (int axis = 0; axis < rest.to.rank(); ++axis) {
    const Range kept = kept_by(pad, axis, rest.from.shape[axis]);
    const Range interior = interior_of(pad, axis, kept);
    for (const Range border : {Range{0, interior.begin}, Range{interior.end, rest.to.shape[axis]}}) {
      const Layout to = sliced(rest.to, axis, border);
      if (!border.empty()) {
        copies.push_back({rest.dtype, {fill.buffer, fill.offset, to.shape, Strides(to.rank(), 0)}, to});
      }
    }
    rest = {rest.dtype, sliced(rest.from, axis, kept), sliced(rest.to, axis, interior)};
  }
  copies.push_back(rest);
  return copies;
}

std::optional<Cost> assess_pad(const Problem& problem) {
  const auto* pad = problem.node.as<op::Pad>();
  if (pad == nullptr) {
    return std::nullopt;
  }
  const Copy whole = {.from = Layout::dense(0, problem.input_shape(0)),
                      .to = Layout::dense(0, problem.output_shape())};
  for (int axis = 0; axis < whole.from.rank(); ++axis) {
    if (kept_by(*pad, axis, whole.from.shape[axis]).empty()) {
      return std::nullopt;
    }
  }
  const bool accepts = pad->mode == op::PadMode::constant || !repeating_copies(*pad, whole).empty();
  return one_pass_if(accepts, problem);
}

void prepare_pad(Job& job) {
  const op::Pad& pad = *job.node.as<op::Pad>();
  const Copy whole = {job.node.output()->dtype, job.inputs[0], job.outputs[0]};
  const bool fills = pad.mode == op::PadMode::constant;
  job.steps.push_back(copy_step(
      fills ? filling_copies(pad, whole, job.inputs[1]) : repeating_copies(pad, whole), job.machine));
}

}  // namespace

void add_pad_tactics(std::vector<Tactic>& table) {
  table.push_back({"pad", Access::any, assess_pad, prepare_pad});
}

}  // namespace strop::cpu
