#include "cpu/tactics/narrow_multiplier.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/arithmetic.h"
#include "cpu/kernels/narrow.h"
#include "cpu/tactics/balanced_matrix.h"
#include "cpu/tactics/panels.h"

namespace strop::cpu {
namespace {

/// Multiplies rows that `prepare` has gathered and narrowed into the start of the scratch.
class NarrowMultiplier : public Multiplier {
 public:
  std::int64_t scratch_floats(std::int64_t rows) const override {
    return NarrowRows::words_for(rows, depth());
  }

 protected:
  /// How the weights lie. A panel has `extra_rows`, and then `rows_per_step` for each of the `steps` of a
  /// sum.
  struct Packing {
    std::int64_t steps = 0;
    std::int64_t rows_per_step = 1;
    std::int64_t extra_rows = 0;
    std::int64_t header = 0;  ///< floats before the first panel
  };

  NarrowMultiplier(const std::vector<Segment>& segments, std::int64_t columns, std::int64_t usual_rows,
                   const Machine& machine, const Packing& packing)
      : Multiplier(segments, cut_into_panels(columns, machine),
                   packing.extra_rows + packing.steps * packing.rows_per_step, machine.lanes(),
                   packing.header),
        packing_(packing),
        row_stride_(NarrowRows::stride_for(depth())) {
    for_each_block({0, packing.steps}, ceil_div(block_depth(usual_rows, machine), packing.rows_per_step),
                   [&](Range steps) {
                     blocks_.push_back({steps.begin, steps.size()});
                   });
  }

  const Packing& packing() const { return packing_; }
  NarrowRows rows_in(float* scratch) const { return {scratch, row_stride_}; }

  /// Makes `product`, a copy of `whole`, each block of the sum in turn, and calls `multiply(is_last)`.
  template <class Multiply>
  void for_each_part(Product& product, const Product& whole, std::int64_t panel, const float* packed,
                     const float* scratch, const Multiply& multiply) const {
    product.columns = panels()[panel].size();
    product.a = scratch;
    product.a_stride = row_stride_;
    product.a_offsets = nullptr;
    product.segment_count = 1;
    product.b_stride = width_of(panel);
    for (const Segment& block : blocks_) {
      const bool is_last = &block == &blocks_.back();
      product.segments = &block;
      product.b = packed + start_of(panel) +
                  (packing_.extra_rows + block.offset * packing_.rows_per_step) * product.b_stride;
      select_block(product, whole, block.offset == 0, is_last, block.length * packing_.rows_per_step);
      multiply(is_last);
    }
  }

 private:
  Packing packing_;
  std::int64_t row_stride_;
  std::vector<Segment> blocks_;  ///< of steps
};

class Bf16Multiplier final : public NarrowMultiplier {
 public:
  Bf16Multiplier(const std::vector<Segment>& segments, std::int64_t columns, std::int64_t usual_rows,
                 const Machine& machine)
      : NarrowMultiplier(segments, columns, usual_rows, machine, {ceil_div(depth_of(segments), 2)}),
        kernels_(kernels<Bf16Kernels>(machine.isa)) {}

  void pack(const Columns& columns, float* packed) const override {
    std::vector<float> whole;
    for (std::int64_t panel = 0; panel < std::ssize(panels()); ++panel) {
      const std::int64_t width = width_of(panel);
      whole.resize(depth() * width);
      columns(panels()[panel], width, whole.data());
      kernels_.narrow_panel(whole.data(), width, depth(), width, width, packed + start_of(panel));
    }
  }

  void prepare(const Product& product, const float* /*packed*/, float* scratch) const override {
    kernels_.narrow_rows(with_segments(product), rows_in(scratch));
  }

  void multiply(const Product& whole, std::int64_t panel, const float* packed,
                float* scratch) const override {
    Product product = whole;
    for_each_part(product, whole, panel, packed, scratch,
                  [&](bool /*is_last*/) { kernels_.multiply(product); });
  }

 private:
  const Bf16Kernels& kernels_;
};

/// The packed form is the factor of each term, and then for each panel its scales, its cross terms and its
/// weights. The scratch holds the rows, their scales and their cross terms. Pairing changes no result, so it
/// is no tactic of its own.
class Int16Multiplier final : public NarrowMultiplier {
 public:
  Int16Multiplier(const std::vector<Segment>& segments, std::int64_t columns, std::int64_t usual_rows,
                  const Machine& machine)
      : NarrowMultiplier(segments, columns, usual_rows, machine,
                         packing_for(depth_of(segments), columns, machine)),
        kernels_(kernels<Int16Kernels>(machine.isa)) {}

  void pack(const Columns& columns, float* packed) const override {
    std::fill_n(packed, packed_floats(), 0.0F);
    std::vector<ScaledPanel> balanced = balance(*this, columns, std::span(packed, depth()));
    for (std::int64_t panel = 0; panel < std::ssize(balanced); ++panel) {
      pack_panel(balanced[panel], packed + start_of(panel));
    }
  }

  std::int64_t scratch_floats(std::int64_t rows) const override {
    return NarrowMultiplier::scratch_floats(rows) + 2 * round_up(rows, kFloatsPerLine);
  }

  void prepare(const Product& product, const float* packed, float* scratch) const override {
    kernels_.narrow_rows(with_segments(product), packed, rows_in(scratch), scales_in(scratch, product.rows));
    if (is_paired()) {
      kernels_.sum_cross_terms(rows_in(scratch), product.rows, packing().steps,
                               cross_terms_in(scratch, product.rows));
    }
  }

  void multiply(const Product& whole, std::int64_t panel, const float* packed,
                float* scratch) const override {
    const float* const scales = packed + start_of(panel);
    PairedScaledProduct product = {{whole, nullptr, scales},
                                   packing().steps,
                                   cross_terms_in(scratch, whole.rows),
                                   reinterpret_cast<const std::int32_t*>(scales + width_of(panel))};
    for_each_part(product, whole, panel, packed, scratch, [&](bool is_last) {
      product.row_scales = is_last ? scales_in(scratch, whole.rows) : nullptr;
      if (is_paired()) {
        kernels_.multiply_paired(product);
      } else {
        kernels_.multiply(product);
      }
    });
  }

 private:
  static Packing packing_for(std::int64_t depth, std::int64_t columns, const Machine& machine) {
    const std::int64_t words_per_step = pairs_integers(depth, columns, machine) ? 3 : 1;
    return {ceil_div(depth, 2 * words_per_step), words_per_step, 2, round_up(depth, kFloatsPerLine)};
  }

  bool is_paired() const { return packing().rows_per_step == 3; }

  float* scales_in(float* scratch, std::int64_t rows) const {
    return scratch + NarrowMultiplier::scratch_floats(rows);
  }

  std::int32_t* cross_terms_in(float* scratch, std::int64_t rows) const {
    return reinterpret_cast<std::int32_t*>(scales_in(scratch, rows) + round_up(rows, kFloatsPerLine));
  }

  /// What makes each column as long as the sums allow, while no weight is too large.
  static std::vector<float> gains_of(ScaledPanel& panel) {
    std::vector<float> gains(panel.width, std::numeric_limits<float>::min());
    for (std::int64_t k = 0; k < panel.depth(); ++k) {
      std::ranges::transform(panel.row(k), gains, gains.begin(),
                             [](float weight, float largest) { return std::max(std::abs(weight), largest); });
    }
    std::ranges::transform(panel.column_squares(), gains, gains.begin(), [](double squares, double largest) {
      const double gain =
          std::min(Int16Kernels::kColumnLength / std::sqrt(squares), Int16Kernels::kLargestWeight / largest);
      return squares > 0 ? static_cast<float>(gain) : 1;
    });
    return gains;
  }

  void pack_panel(ScaledPanel& panel, float* to) const {
    const std::int64_t width = panel.width;
    const std::vector<float> gains = gains_of(panel);
    std::ranges::transform(panel.scales, gains, to, std::divides());
    const auto halves_of = [&](std::int64_t step, std::int64_t member) {
      return reinterpret_cast<std::int16_t*>(
          to + (packing().extra_rows + step * packing().rows_per_step + member) * width);
    };
    for (std::int64_t k = 0; k < panel.depth(); ++k) {
      const std::span<const float> row = panel.row(k);
      std::int16_t* const halves = halves_of(k / 2 % packing().steps, k / 2 / packing().steps) + k % 2;
      for (std::int64_t column = 0; column < width; ++column) {
        const float weight = row[column] * gains[column];
        // Winograd's transform may overflow, and a stored choice of tactic was never asked if it suits.
        const bool fits = std::abs(weight) < std::numeric_limits<std::int16_t>::max();
        halves[2 * column] = static_cast<std::int16_t>(fits ? weight + std::copysign(0.5F, weight) : 0);
      }
    }
    std::vector<std::uint32_t> cross_terms(width);
    for (std::int64_t step = 0; is_paired() && step < packing().steps; ++step) {
      const std::int16_t* const first = halves_of(step, 0);
      const std::int16_t* const second = halves_of(step, 1);
      for (std::int64_t half = 0; half < 2 * width; ++half) {
        cross_terms[half / 2] += static_cast<std::uint32_t>(first[half] * second[half]);
      }
    }
    std::memcpy(to + width, cross_terms.data(), width * sizeof(float));
  }

  const Int16Kernels& kernels_;
};

}  // namespace

std::unique_ptr<Multiplier> make_narrow_multiplier(Method method, const std::vector<Segment>& segments,
                                                   std::int64_t columns, std::int64_t usual_rows,
                                                   const Machine& machine) {
  if (method == Method::bf16) {
    return std::make_unique<Bf16Multiplier>(segments, columns, usual_rows, machine);
  }
  return std::make_unique<Int16Multiplier>(segments, columns, usual_rows, machine);
}

}  // namespace strop::cpu
