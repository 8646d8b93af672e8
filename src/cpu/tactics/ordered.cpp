// What goes through its elements one by one: Cumulate, TopK and Random.

#include <algorithm>
#include <bit>
#include <cmath>

#include "cpu/tactics/lines.h"
#include "cpu/tactics/table.h"
#include "reference/random.h"

namespace strop::cpu {
namespace {

/// One element at a time, in a type that wraps if it is an integer.
template <class T>
Step cumulate_step(const Layout& x, const Layout& y, op::Cumulate cumulate, const Machine& machine) {
  const int axis = cumulate.axis;
  const Walk<2> lines({without_axes(x, axis), without_axes(y, axis)});
  const auto body = [=](Range share, const Frame& frame) {
    const CopyAxis along = {x.shape[axis], x.strides[axis], y.strides[axis]};
    lines.for_each(share, [&](const Walk<2>::Offsets& at) {
      const T* from = frame.at<T>(x.buffer, at[0]);
      T* to = frame.at<T>(y.buffer, at[1]);
      T total = 0;
      for (std::int64_t i = 0; i < along.size; ++i) {
        const T before = std::exchange(total, total + from[i * along.from]);
        to[i * along.to] = cumulate.exclusive ? before : total;
      }
    });
  };
  const double seconds = Machine::seconds_for_vectors(4.0 * static_cast<double>(element_count(x.shape)));
  return shared_step(machine, seconds, {lines.size()}, body);
}

std::optional<Cost> assess_cumulate(const Problem& problem) {
  const auto* cumulate = problem.node.as<op::Cumulate>();
  const DType dtype = problem.node.output()->dtype;
  const bool accepts = cumulate != nullptr && cumulate->reduction == op::Reduction::sum &&
                       (dtype == DType::f32 || dtype == DType::i32 || dtype == DType::i64);
  return one_pass_if(accepts, problem);
}

void prepare_cumulate(Job& job) {
  const op::Cumulate& cumulate = *job.node.as<op::Cumulate>();
  const auto oriented = [&](const Layout& layout) {
    return cumulate.reverse ? reversed(layout, cumulate.axis) : layout;
  };
  const Layout x = oriented(job.inputs[0]);
  const Layout y = oriented(job.outputs[0]);
  const DType dtype = job.node.output()->dtype;
  if (dtype == DType::i32) {
    job.steps.push_back(cumulate_step<std::uint32_t>(x, y, cumulate, job.machine));
  } else if (dtype == DType::i64) {
    job.steps.push_back(cumulate_step<std::uint64_t>(x, y, cumulate, job.machine));
  } else if (cumulate.exclusive) {
    job.steps.push_back(cumulate_step<float>(x, y, cumulate, job.machine));
  } else {
    job.steps.push_back(
        LinePass(LineFunction::running_sum, 0, x, y, cumulate.axis, job.machine).step(job.machine));
  }
}

/// An integer that sorts as the float does, with both zeros equal and NaN above everything.
std::uint32_t rank_of(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t middle = 1U << 31;
  const std::uint32_t magnitude = bits & ~middle;
  const std::uint32_t number = bits < middle ? middle + magnitude : middle - magnitude;
  return std::isnan(value) ? UINT32_MAX : number;
}

/// Sorts the best `count` of a line to the front of `keys`, which has room for twice as many. A key is a rank
/// above a position, and the least is the best.
void select_best(const LineKernels& kernels, const float* line, std::int64_t length, std::int64_t stride,
                 bool largest, std::span<std::uint64_t> keys) {
  const std::int64_t count = std::ssize(keys) / 2;
  const float sign = largest ? 1 : -1;
  std::int64_t held = 0;
  float bar = NAN;  // what does not beat this, times the sign, is out of the running
  for (std::int64_t i = 0; i < length; ++i) {
    const float value = line[i * stride];
    if (value * sign <= bar) {
      i += stride == 1 ? kernels.count_at_most(line + i + 1, length - i - 1, sign, bar) : 0;
      continue;
    }
    const std::uint64_t rank = largest ? ~rank_of(value) : rank_of(value);
    keys[held++] = rank << 32 | static_cast<std::uint64_t>(i);
    if (held == 2 * count) {
      std::ranges::nth_element(keys, keys.begin() + count - 1);
      held = count;
      bar = line[static_cast<std::int64_t>(keys[count - 1] & UINT32_MAX) * stride] * sign;
    }
  }
  std::nth_element(keys.begin(), keys.begin() + count - 1, keys.begin() + held);
  std::sort(keys.begin(), keys.begin() + count);
}

std::optional<Cost> assess_top(const Problem& problem) {
  const auto* top = problem.node.as<op::TopK>();
  const bool accepts = top != nullptr && problem.node.output()->dtype == DType::f32 &&
                       problem.input_shape(0)[top->axis] <= UINT32_MAX;
  return one_pass_if(accepts, problem);
}

void prepare_top(Job& job) {
  const op::TopK& top = *job.node.as<op::TopK>();
  const int axis = top.axis;
  const std::int64_t count = top.count.value();
  const Layout& x = job.inputs[0];
  const Layout& values = job.outputs[0];
  const Layout& positions = job.outputs[1];
  const Walk<3> lines({without_axes(x, axis), without_axes(values, axis), without_axes(positions, axis)});
  const auto body = [=, largest = top.largest, family = &kernels<LineKernels>(job.machine.isa)](
                        Range share, const Frame& frame) {
    const std::span keys(reinterpret_cast<std::uint64_t*>(frame.scratch), 2 * count);
    lines.for_each(share, [&](const Walk<3>::Offsets& at) {
      const float* line = frame.at(x.buffer, at[0]);
      select_best(*family, line, x.shape[axis], x.strides[axis], largest, keys);
      for (std::int64_t i = 0; i < count; ++i) {
        const auto position = static_cast<std::int64_t>(keys[i] & UINT32_MAX);
        *frame.at(values.buffer, at[1] + i * values.strides[axis]) = line[position * x.strides[axis]];
        *frame.at<std::int64_t>(positions.buffer, at[2] + i * positions.strides[axis]) = position;
      }
    });
  };
  const double seconds = Machine::seconds_for_vectors(4.0 * static_cast<double>(element_count(x.shape)));
  job.steps.push_back(
      shared_step(job.machine, seconds, {lines.size()}, body, 2 * count * sizeof(std::uint64_t)));
}

std::optional<Cost> assess_random(const Problem& problem) {
  if (problem.node.as<op::Random>() == nullptr) {
    return std::nullopt;
  }
  return Cost{Machine::seconds_for_vectors(64.0 * problem.output_size())};
}

void prepare_random(Job& job) {
  const auto body = [random = *job.node.as<op::Random>(), key = job.inputs[0], y = job.outputs[0]](
                        Range share, const Frame& frame) {
    reference::fill_random(random, frame.at<std::int64_t>(key), share.begin,
                           std::span(frame.at(y) + share.begin, share.size()));
  };
  job.steps.push_back(
      shared_step(job.machine, assess_random(job)->seconds, {element_count(job.outputs[0].shape), 2}, body));
}

}  // namespace

void add_ordered_tactics(std::vector<Tactic>& table) {
  table.push_back({"cumulate", Access::rows, assess_cumulate, prepare_cumulate});
  table.push_back({"top_k", Access::any, assess_top, prepare_top});
  table.push_back({"random", Access::dense, assess_random, prepare_random});
}

}  // namespace strop::cpu
