// Softmax, Reduce and ArgExtreme.

#include <algorithm>
#include <limits>

#include "base/arithmetic.h"
#include "cpu/tactics/lines.h"
#include "cpu/tactics/table.h"
#include "reference/numbers.h"

namespace strop::cpu {
namespace {

/// Sums of more vectors than this are taken in parts, which keeps their rounding errors small.
constexpr std::int64_t kLongestSum = 4096;

/// The kernels count positions in floats, which are whole up to this.
constexpr std::int64_t kLongestRankedLine = 1 << 24;

void prepare_softmax(Job& job) {
  const op::Softmax& softmax = *job.node.as<op::Softmax>();
  const LinePass pass(softmax.logarithm ? LineFunction::log_softmax : LineFunction::softmax,
                      std::numeric_limits<float>::quiet_NaN(), job.inputs[0], job.outputs[0], softmax.axis,
                      job.machine);
  job.steps.push_back(pass.step(job.machine));
  if (softmax.axis + 1 == job.inputs[0].rank()) {
    job.steps.back().bands =
        bands_of_lines(pass.count(), [pass](Range lines, const Frame& frame) { pass.run(lines, frame); });
  }
}

std::optional<Cost> assess_arg_extreme(const Problem& problem) {
  const auto* extreme = problem.node.as<op::ArgExtreme>();
  if (extreme == nullptr || problem.node.inputs[0]->dtype != DType::f32) {
    return std::nullopt;
  }
  const std::int64_t length = problem.input_shape(0)[extreme->axis];
  return one_pass_if(length > 0 && length <= kLongestRankedLine, problem);
}

void prepare_arg_extreme(Job& job) {
  const op::ArgExtreme& extreme = *job.node.as<op::ArgExtreme>();
  const LinePass pass(extreme.largest ? LineFunction::position_of_maximum : LineFunction::position_of_minimum,
                      extreme.last_of_ties ? -1 : 1, job.inputs[0], job.outputs[0], extreme.axis,
                      job.machine);
  job.steps.push_back(pass.step(job.machine));
}

std::optional<Cost> assess_integer_extreme(const Problem& problem) {
  const Node& node = problem.node;
  const bool accepts = node.as<op::ArgExtreme>() != nullptr && element_count(problem.input_shape(0)) > 0 &&
                       (node.inputs[0]->dtype == DType::i32 || node.inputs[0]->dtype == DType::i64);
  return one_pass_if(accepts, problem);
}

template <class T>
Step integer_extreme_step(const Job& job) {
  const op::ArgExtreme extreme = *job.node.as<op::ArgExtreme>();
  const Layout x = extreme.last_of_ties ? reversed(job.inputs[0], extreme.axis) : job.inputs[0];
  const Layout& y = job.outputs[0];
  const Walk<2> lines({without_axes(x, extreme.axis), without_axes(y, extreme.axis)});
  const auto body = [=, length = x.shape[extreme.axis], stride = x.strides[extreme.axis]](
                        Range share, const Frame& frame) {
    const T flip = extreme.largest ? 0 : ~T{0};  // which reverses the order of integers
    lines.for_each(share, [&](const Walk<2>::Offsets& at) {
      const T* line = frame.at<T>(x.buffer, at[0]);
      T best = *line ^ flip;
      std::int64_t position = 0;
#pragma GCC unroll 4
      for (std::int64_t i = 1; i < length; ++i) {
        if (const T value = line[i * stride] ^ flip; value > best) [[unlikely]] {
          best = value;
          position = i;
        }
      }
      *frame.at<std::int64_t>(y.buffer, at[1]) = extreme.last_of_ties ? length - 1 - position : position;
    });
  };
  return shared_step(job.machine,
                     Machine::seconds_for_vectors(2.0 * static_cast<double>(element_count(x.shape))),
                     {lines.size()}, body);
}

void prepare_integer_extreme(Job& job) {
  const bool wide = job.node.inputs[0]->dtype == DType::i64;
  job.steps.push_back(wide ? integer_extreme_step<std::int64_t>(job)
                           : integer_extreme_step<std::int32_t>(job));
}

LineFunction line_function_of(op::Reduction reduction) {
  switch (reduction) {
    case op::Reduction::product:
      return LineFunction::product;
    case op::Reduction::minimum:
      return LineFunction::minimum;
    case op::Reduction::maximum:
      return LineFunction::maximum;
    default:
      return LineFunction::sum;
  }
}

/// Reduces one axis. Where there are few lines, or they lie side by side, threads share them by length: that
/// also leaves each thread the rows that it wrote itself.
void reduce_axis(Job& job, LineFunction function, float factor, const Layout& x, const Layout& y, int axis) {
  const Machine& machine = job.machine;
  const LinePass whole(function, factor, x, y, axis, machine);
  const std::int64_t length = x.shape[axis];
  const std::int64_t outer = element_count({x.shape.begin(), x.shape.begin() + axis});
  const std::int64_t shares =
      outer < 2 * machine.threads ? machine.task_count(whole.seconds(), length / 32) : 1;
  const std::int64_t parts = std::max(shares, ceil_div(length, kLongestSum * machine.lanes()));
  if (parts == 1) {
    job.steps.push_back(whole.step(machine));
    return;
  }
  Shape partial_shape = x.shape;
  partial_shape[axis] = parts;
  const Layout partials = job.temporary(partial_shape);
  std::vector<LinePass> passes;
  std::size_t scratch_bytes = 0;
  for (std::int64_t part = 0; part < parts; ++part) {
    passes.emplace_back(function, 1, sliced(x, axis, Range{0, length}.piece(part, parts)),
                        sliced(partials, axis, {part, part + 1}), axis, machine);
    scratch_bytes = std::max(scratch_bytes, passes.back().scratch_bytes());
  }
  const auto run = [passes](std::int64_t part, const Frame& frame) {
    passes[part].run({0, passes[part].count()}, frame);
  };
  job.steps.push_back({parts, run, scratch_bytes});
  job.steps.push_back(LinePass(function, factor, partials, y, axis, machine).step(machine));
}

/// Makes one axis of neighbours that are both reduced, where the strides allow; the other gets size one.
void join_reduced_axes(Layout& x, const Axes& axes) {
  for (std::size_t i = 0; i + 1 < axes.size(); ++i) {
    const int outer = axes[i];
    const int inner = axes[i + 1];
    if (x.shape[inner] == 1) {
      x.strides[inner] = x.strides[outer];
    } else if (x.strides[outer] != x.shape[inner] * x.strides[inner]) {
      continue;
    }
    x.shape[inner] *= std::exchange(x.shape[outer], 1);
  }
}

std::optional<Cost> assess_reduce(const Problem& problem) {
  const auto* reduce = problem.node.as<op::Reduce>();
  return reduce != nullptr && !reduce->axes.empty() ? assess_floats<op::Reduce>(problem) : std::nullopt;
}

void prepare_reduce(Job& job) {
  const op::Reduce& reduce = *job.node.as<op::Reduce>();
  const LineFunction function = line_function_of(reduce.reduction);
  Layout x = job.inputs[0];
  const Layout& y = job.outputs[0];
  const auto terms =
      static_cast<double>(element_count(x.shape)) / static_cast<double>(element_count(y.shape));
  join_reduced_axes(x, reduce.axes);

  // The longest axis goes first, since it leaves the least for the others.
  Axes axes = reduce.axes;
  std::ranges::stable_sort(axes, std::greater(), [&](int axis) { return x.shape[axis]; });
  for (const int axis : axes) {
    Shape shape = x.shape;
    shape[axis] = 1;
    if (shape == y.shape) {
      reduce_axis(job, function, reduce.reduction == op::Reduction::mean ? 1 / terms : 1, x, y, axis);
      return;
    }
    const Layout partial = job.temporary(shape);
    reduce_axis(job, function, 1, std::exchange(x, partial), partial, axis);
  }
}

std::optional<Cost> assess_reduce_integers(const Problem& problem) {
  const auto* reduce = problem.node.as<op::Reduce>();
  const DType dtype = problem.node.output()->dtype;
  if (reduce == nullptr || reduce->reduction == op::Reduction::mean) {
    return std::nullopt;
  }
  const bool is_extreme =
      reduce->reduction == op::Reduction::minimum || reduce->reduction == op::Reduction::maximum;
  const bool accepts = dtype == DType::i32 || dtype == DType::i64 || (dtype == DType::boolean && is_extreme);
  return one_pass_if(accepts && element_count(problem.input_shape(0)) > 0, problem);
}

/// One element at a time, into results that start as the identity.
template <class T>
Step reduce_integers_step(const Job& job) {
  const op::Reduction reduction = job.node.as<op::Reduce>()->reduction;
  const Layout& x = job.inputs[0];
  const Layout& y = job.outputs[0];
  const auto identity =
      static_cast<T>(reference::identity<std::int64_t>(reduction, job.node.output()->dtype));
  const Walk<2> elements({x, broadcast_to(y, x.shape)});
  const auto run = [=, count = element_count(y.shape)](std::int64_t /*task*/, const Frame& frame) {
    std::fill_n(frame.at<T>(y), count, identity);
    const bool wraps = reduction == op::Reduction::sum || reduction == op::Reduction::product;
    elements.for_each({0, elements.size()}, [&](const Walk<2>::Offsets& at) {
      const T term = *frame.at<T>(x.buffer, at[0]);
      T& total = *frame.at<T>(y.buffer, at[1]);
      total = wraps ? static_cast<T>(reference::accumulate<std::uint64_t>(reduction, total, term))
                    : reference::accumulate(reduction, total, term);
    });
  };
  return {.run = run};
}

void prepare_reduce_integers(Job& job) {
  switch (job.node.output()->dtype) {
    case DType::i32:
      return job.steps.push_back(reduce_integers_step<std::int32_t>(job));
    case DType::i64:
      return job.steps.push_back(reduce_integers_step<std::int64_t>(job));
    default:
      return job.steps.push_back(reduce_integers_step<std::uint8_t>(job));
  }
}

}  // namespace

void add_reduction_tactics(std::vector<Tactic>& table) {
  table.push_back({"softmax", Access::rows, assess_floats<op::Softmax>, prepare_softmax});
  table.push_back({"arg_extreme", Access::rows, assess_arg_extreme, prepare_arg_extreme});
  table.push_back({"reduce", Access::rows, assess_reduce, prepare_reduce});
  table.push_back({"integer_extreme", Access::any, assess_integer_extreme, prepare_integer_extreme});
  table.push_back({"integer_reduce", Access::dense, assess_reduce_integers, prepare_reduce_integers});
}

}  // namespace strop::cpu
