// What goes through its elements one by one: Cumulate, TopK and Random.

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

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

/// Finds the best `count` floats of lines.
class Selector {
 public:
  Selector(const op::TopK& top, const Layout& x, Isa isa)
      : kernels_(&kernels<LineKernels>(isa)),
        extremes_(kernels_->kernel_for(top.largest ? LineFunction::maximum : LineFunction::minimum)),
        sign_(top.largest ? 1 : -1),
        count_(top.count.value()),
        length_(x.shape[top.axis]),
        stride_(x.strides[top.axis]) {}

  std::size_t scratch_bytes() const { return 2 * count_ * (sizeof(Key) + sizeof(float)); }

  /// Calls `visit(place, position)` for each of the best, in order.
  template <class Visit>
  void select(const float* line, std::byte* scratch, const Visit& visit) const {
    const std::span keys(reinterpret_cast<Key*>(scratch), 2 * count_);
    float bar = first_bar(line, keys, reinterpret_cast<float*>(keys.data() + keys.size()));
    std::int64_t held = 0;
    for (std::int64_t i = 0; i < length_; ++i) {
      const float value = line[i * stride_];
      if (value * sign_ <= bar) {
        i += stride_ == 1 ? kernels_->count_at_most(line + i + 1, length_ - i - 1, sign_, bar) : 0;
        continue;
      }
      keys[held++] = key_of(value, i);
      if (held == 2 * count_) {
        bar = line[last_of_best(keys) * stride_] * sign_;
        held = count_;
      }
    }
    last_of_best(keys.first(held));
    std::ranges::sort(keys.first(count_));
    for (std::int64_t place = 0; place < count_; ++place) {
      visit(place, position_in(keys[place]));
    }
  }

 private:
  /// A rank above a position. The least is the best.
  using Key = std::uint64_t;

  Key key_of(float value, std::int64_t position) const {
    const Key rank = sign_ > 0 ? ~rank_of(value) : rank_of(value);
    return rank << 32 | static_cast<Key>(position);
  }

  static std::int64_t position_in(Key key) { return static_cast<std::int64_t>(key & UINT32_MAX); }

  /// Moves the best keys to the front, and gives the position of the worst of those.
  std::int64_t last_of_best(std::span<Key> keys) const {
    std::ranges::nth_element(keys, keys.begin() + count_ - 1);
    return position_in(keys[count_ - 1]);
  }

  /// What does not beat the bar, times the sign, is out of the running; NaN rules nothing out. The line is
  /// dealt into hands, twice as many as are wanted, and few elements beat the best of the middle hand.
  float first_bar(const float* line, std::span<Key> keys, float* best_of_hand) const {
    constexpr std::int64_t kFewestInHand = 4;
    constexpr float kJustBelow = 0x1p-22F;
    const auto hands = std::ssize(keys);
    if (stride_ != 1 || length_ < kFewestInHand * hands) {
      return NAN;
    }
    extremes_.across({hands, length_ / hands, line, hands, best_of_hand, 1, 1});
    for (std::int64_t hand = 0; hand < hands; ++hand) {
      keys[hand] = key_of(best_of_hand[hand], hand);
    }
    const float assured = best_of_hand[last_of_best(keys)] * sign_;
    const float bar = assured - std::abs(assured) * kJustBelow - 2 * std::numeric_limits<float>::min();
    return bar < assured ? bar : NAN;
  }

  const LineKernels* kernels_;
  LineKernelPair extremes_;
  float sign_;
  std::int64_t count_;
  std::int64_t length_;
  std::int64_t stride_;
};

std::optional<Cost> assess_top(const Problem& problem) {
  const auto* top = problem.node.as<op::TopK>();
  const bool accepts = top != nullptr && problem.node.output()->dtype == DType::f32 &&
                       problem.input_shape(0)[top->axis] <= UINT32_MAX;
  return one_pass_if(accepts, problem);
}

void prepare_top(Job& job) {
  const op::TopK& top = *job.node.as<op::TopK>();
  const int axis = top.axis;
  const Layout& x = job.inputs[0];
  const Layout& values = job.outputs[0];
  const Layout& positions = job.outputs[1];
  const Walk<3> lines({without_axes(x, axis), without_axes(values, axis), without_axes(positions, axis)});
  const Selector selector(top, x, job.machine.isa);
  const auto body = [=](Range share, const Frame& frame) {
    lines.for_each(share, [&](const Walk<3>::Offsets& at) {
      const float* line = frame.at(x.buffer, at[0]);
      selector.select(line, frame.scratch, [&](std::int64_t place, std::int64_t position) {
        *frame.at(values.buffer, at[1] + place * values.strides[axis]) = line[position * x.strides[axis]];
        *frame.at<std::int64_t>(positions.buffer, at[2] + place * positions.strides[axis]) = position;
      });
    });
  };
  const double seconds = Machine::seconds_for_vectors(4.0 * static_cast<double>(element_count(x.shape)));
  job.steps.push_back(shared_step(job.machine, seconds, {lines.size()}, body, selector.scratch_bytes()));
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
