// What goes through its elements one by one: Cumulate, TopK and Random.

#include <algorithm>
#include <bit>
#include <cmath>

#include "cpu/tactics/table.h"
#include "cpu/tactics/walk.h"
#include "reference/random.h"

namespace strop::cpu {
namespace {

/// Running totals of so many lines advance together, which hides the time that each addition takes.
constexpr std::int64_t kLinesInStep = 16;

/// Totals are kept in a wider type, or in one that wraps.
template <class T, class Total>
Step cumulate_step(const Job& job) {
  const op::Cumulate cumulate = *job.node.as<op::Cumulate>();
  const auto oriented = [&](Layout layout) {
    if (cumulate.reverse) {
      layout.offset += (layout.shape[cumulate.axis] - 1) * layout.strides[cumulate.axis];
      layout.strides[cumulate.axis] *= -1;
    }
    return layout;
  };
  const Layout x = oriented(job.inputs[0]);
  const Layout y = oriented(job.outputs[0]);
  const Walk<2> lines({without_axes(x, cumulate.axis), without_axes(y, cumulate.axis)});
  const auto body = [=](Range share, const Frame& frame) {
    const Walk<2>::Offsets apart = lines.run_strides();
    lines.for_each_run(share, [&](const Walk<2>::Offsets& at, std::int64_t count) {
      for (std::int64_t first = 0; first < count; first += kLinesInStep) {
        const std::int64_t width = std::min(kLinesInStep, count - first);
        const T* from = frame.at<T>(x.buffer, at[0] + first * apart[0]);
        T* to = frame.at<T>(y.buffer, at[1] + first * apart[1]);
        std::array<Total, kLinesInStep> totals = {};
        for (std::int64_t i = 0; i < x.shape[cumulate.axis]; ++i) {
          for (std::int64_t line = 0; line < width; ++line) {
            const Total before = totals[line];
            totals[line] += from[i * x.strides[cumulate.axis] + line * apart[0]];
            to[i * y.strides[cumulate.axis] + line * apart[1]] =
                static_cast<T>(cumulate.exclusive ? before : totals[line]);
          }
        }
      }
    });
  };
  const double seconds = Machine::seconds_for_vectors(4.0 * static_cast<double>(element_count(x.shape)));
  return shared_step(job.machine, seconds, {lines.size()}, body);
}

std::optional<Cost> assess_cumulate(const Problem& problem) {
  const auto* cumulate = problem.node.as<op::Cumulate>();
  const DType dtype = problem.node.output()->dtype;
  const bool accepts = cumulate != nullptr && cumulate->reduction == op::Reduction::sum &&
                       (dtype == DType::f32 || dtype == DType::i32 || dtype == DType::i64);
  return accepts ? std::optional(one_pass(problem)) : std::nullopt;
}

void prepare_cumulate(Job& job) {
  const DType dtype = job.node.output()->dtype;
  if (dtype == DType::f32) {
    job.steps.push_back(cumulate_step<float, double>(job));
  } else if (dtype == DType::i32) {
    job.steps.push_back(cumulate_step<std::uint32_t, std::uint32_t>(job));
  } else {
    job.steps.push_back(cumulate_step<std::uint64_t, std::uint64_t>(job));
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
void select_best(const float* line, std::int64_t length, std::int64_t stride, bool largest,
                 std::span<std::uint64_t> keys) {
  const std::int64_t count = std::ssize(keys) / 2;
  const float sign = largest ? 1 : -1;
  std::int64_t held = 0;
  float bar = NAN;  // what does not beat this, times the sign, is out of the running
  for (std::int64_t i = 0; i < length; ++i) {
    const float value = line[i * stride];
    if (value * sign <= bar) [[likely]] {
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
  return accepts ? std::optional(one_pass(problem)) : std::nullopt;
}

void prepare_top(Job& job) {
  const op::TopK& top = *job.node.as<op::TopK>();
  const int axis = top.axis;
  const std::int64_t count = top.count.value();
  const Layout& x = job.inputs[0];
  const Layout& values = job.outputs[0];
  const Layout& positions = job.outputs[1];
  const Walk<3> lines({without_axes(x, axis), without_axes(values, axis), without_axes(positions, axis)});
  const auto body = [=, largest = top.largest](Range share, const Frame& frame) {
    const std::span keys(reinterpret_cast<std::uint64_t*>(frame.scratch), 2 * count);
    lines.for_each(share, [&](const Walk<3>::Offsets& at) {
      const float* line = frame.at(x.buffer, at[0]);
      select_best(line, x.shape[axis], x.strides[axis], largest, keys);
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
  return Cost{
      Machine::seconds_for_vectors(64.0 * static_cast<double>(element_count(problem.output_shape())))};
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
  table.push_back({"cumulate", Access::any, assess_cumulate, prepare_cumulate});
  table.push_back({"top_k", Access::any, assess_top, prepare_top});
  table.push_back({"random", Access::dense, assess_random, prepare_random});
}

}  // namespace strop::cpu
