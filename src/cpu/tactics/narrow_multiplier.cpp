#include "cpu/tactics/narrow_multiplier.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/arithmetic.h"
#include "cpu/kernels/narrow.h"
#include "cpu/tactics/balanced_matrix.h"
#include "cpu/tactics/panels.h"

namespace strop::cpu {
namespace {

constexpr std::int64_t kWordsInLine = 16;

/// Multiplies rows that `prepare` has gathered and narrowed into the start of the scratch.
class NarrowMultiplier : public Multiplier {
 public:
  std::int64_t scratch_floats(std::int64_t rows) const override {
    return NarrowRows::words_for(rows, depth_);
  }

 protected:
  /// Each panel has `extra_rows` before its weights, and all come after `header` floats.
  NarrowMultiplier(const std::vector<Segment>& segments, std::int64_t columns, std::int64_t usual_rows,
                   const Machine& machine, std::int64_t extra_rows = 0, std::int64_t header = 0)
      : Multiplier(cut_into_panels(columns, machine), extra_rows + ceil_div(depth_of(segments), 2),
                   machine.lanes(), header),
        depth_(depth_of(segments)),
        segments_(cut_segments(segments, {0, depth_})),
        row_stride_(NarrowRows::stride_for(depth_)) {
    for_each_block({0, ceil_div(depth_, 2)}, block_depth(usual_rows, machine), [&](Range words) {
      blocks_.push_back({words.begin, words.size()});
    });
  }

  std::int64_t depth() const { return depth_; }
  NarrowRows rows_in(float* scratch) const { return {scratch, row_stride_}; }

  Product with_segments(Product product) const {
    product.segments = segments_.data();
    product.segment_count = std::ssize(segments_);
    return product;
  }

  /// Makes `product`, a copy of `whole`, each block of the sum in turn, and calls `multiply(is_last)`.
  template <class Multiply>
  void for_each_part(Product& product, const Product& whole, std::int64_t panel, const float* weights,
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
      product.b = weights + block.offset * product.b_stride;
      select_block(product, whole, block.offset == 0, is_last, block.length);
      multiply(is_last);
    }
  }

 private:
  std::int64_t depth_;
  std::vector<Segment> segments_;
  std::int64_t row_stride_;
  std::vector<Segment> blocks_;  ///< of a narrowed row
};

class Bf16Multiplier final : public NarrowMultiplier {
 public:
  Bf16Multiplier(const std::vector<Segment>& segments, std::int64_t columns, std::int64_t usual_rows,
                 const Machine& machine)
      : NarrowMultiplier(segments, columns, usual_rows, machine),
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
    for_each_part(product, whole, panel, packed + start_of(panel), scratch,
                  [&](bool /*is_last*/) { kernels_.multiply(product); });
  }

 private:
  const Bf16Kernels& kernels_;
};

/// The packed form is the factor of each term, and then for each panel its scales and its weights. The
/// scratch holds the rows, and then their scales.
class Int16Multiplier final : public NarrowMultiplier {
 public:
  Int16Multiplier(const std::vector<Segment>& segments, std::int64_t columns, std::int64_t usual_rows,
                  const Machine& machine)
      : NarrowMultiplier(segments, columns, usual_rows, machine, 1,
                         round_up(depth_of(segments), kWordsInLine)),
        kernels_(kernels<Int16Kernels>(machine.isa)) {}

  void pack(const Columns& columns, float* packed) const override {
    std::fill_n(packed, packed_floats(), 0.0F);
    std::vector<ScaledPanel> balanced = balance(*this, columns, std::span(packed, depth()));
    for (std::int64_t panel = 0; panel < std::ssize(balanced); ++panel) {
      pack_panel(balanced[panel], packed + start_of(panel));
    }
  }

  std::int64_t scratch_floats(std::int64_t rows) const override {
    return NarrowMultiplier::scratch_floats(rows) + round_up(rows, kWordsInLine);
  }

  void prepare(const Product& product, const float* packed, float* scratch) const override {
    kernels_.narrow_rows(with_segments(product), packed, rows_in(scratch), scales_in(scratch, product.rows));
  }

  void multiply(const Product& whole, std::int64_t panel, const float* packed,
                float* scratch) const override {
    ScaledProduct product = {whole, nullptr, packed + start_of(panel)};
    for_each_part(product, whole, panel, product.column_scales + width_of(panel), scratch, [&](bool is_last) {
      product.row_scales = is_last ? scales_in(scratch, whole.rows) : nullptr;
      kernels_.multiply(product);
    });
  }

 private:
  float* scales_in(float* scratch, std::int64_t rows) const {
    return scratch + NarrowMultiplier::scratch_floats(rows);
  }

  /// What makes each column as long as the sums allow, while its largest weight fits 16 bits.
  static std::vector<float> gains_of(ScaledPanel& panel) {
    std::vector<float> gains(panel.width, std::numeric_limits<float>::min());
    for (std::int64_t k = 0; k < panel.depth(); ++k) {
      std::ranges::transform(panel.row(k), gains, gains.begin(),
                             [](float weight, float largest) { return std::max(std::abs(weight), largest); });
    }
    std::ranges::transform(panel.column_squares(), gains, gains.begin(), [](double squares, double largest) {
      const double gain = std::min(Int16Kernels::kColumnLength / std::sqrt(squares),
                                   std::numeric_limits<std::int16_t>::max() / largest);
      return squares > 0 ? static_cast<float>(gain) : 1;
    });
    return gains;
  }

  static void pack_panel(ScaledPanel& panel, float* to) {
    const std::vector<float> gains = gains_of(panel);
    std::ranges::transform(panel.scales, gains, to, std::divides());
    auto* const pairs = reinterpret_cast<std::int16_t*>(to + panel.width);
    for (std::int64_t k = 0; k < panel.depth(); ++k) {
      const std::span<const float> row = panel.row(k);
      for (std::int64_t column = 0; column < panel.width; ++column) {
        const float weight = row[column] * gains[column];
        pairs[(k / 2 * panel.width + column) * 2 + k % 2] =
            static_cast<std::int16_t>(weight + std::copysign(0.5F, weight));
      }
    }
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
