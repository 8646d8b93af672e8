#include "cpu/tactics/multiplier.h"

#include "base/arithmetic.h"
#include "cpu/tactics/narrow_multiplier.h"
#include "cpu/tactics/paired_multiplier.h"
#include "cpu/tactics/panels.h"
#include "cpu/tactics/weight_format.h"

namespace strop::cpu {
namespace {

class PanelMultiplier final : public Multiplier {
 public:
  PanelMultiplier(Method method, const std::vector<Segment>& segments, std::int64_t columns,
                  std::int64_t usual_rows, const Machine& machine)
      : Multiplier(segments, cut_into_panels(columns, machine),
                   ceil_div(depth_of(segments) * weight_bytes(method), kFloatBytes), machine.lanes()),
        format_(precision_of(method), machine.isa) {
    for_each_block({0, depth()}, block_depth(usual_rows, machine), [&](Range terms) {
      blocks_.push_back({cut_segments(segments, terms), terms.size()});
    });
  }

  void pack(const Columns& columns, float* packed) const override {
    for (std::int64_t panel = 0; panel < std::ssize(panels()); ++panel) {
      const auto fill = [&](float* to) { columns(panels()[panel], width_of(panel), to); };
      const std::int64_t weights = depth() * width_of(panel);
      std::fill(packed + start_of(panel) + format_.words_for(weights), packed + start_of(panel + 1), 0.0F);
      format_.store(weights, std::cref(fill), packed + start_of(panel));
    }
  }

  void multiply(const Product& whole, std::int64_t panel, const float* packed,
                float* /*scratch*/) const override {
    Product product = whole;
    product.columns = panels()[panel].size();
    product.b = packed + start_of(panel);
    product.b_stride = format_.words_for(width_of(panel));
    for (const Block& block : blocks_) {
      product.segments = block.segments.data();
      product.segment_count = std::ssize(block.segments);
      select_block(product, whole, &block == &blocks_.front(), &block == &blocks_.back(), block.depth);
      format_.kernels().multiply(product);
      product.b += product.upcoming_floats;
    }
  }

 private:
  struct Block {
    std::vector<Segment> segments;
    std::int64_t depth = 0;
  };

  WeightFormat format_;
  std::vector<Block> blocks_;
};

class DotMultiplier final : public Multiplier {
 public:
  DotMultiplier(const std::vector<Segment>& segments, std::int64_t columns, const Machine& machine)
      : Multiplier(segments, {{0, columns}}, depth_of(segments), 1),
        kernels_(kernels<ProductKernels>(machine.isa)) {}

  void pack(const Columns& columns, float* packed) const override {
    for (std::int64_t column = 0; column < panels()[0].end; ++column) {
      columns({column, column + 1}, 1, packed + column * depth());
    }
  }

  void multiply(const Product& whole, std::int64_t /*panel*/, const float* packed,
                float* /*scratch*/) const override {
    Product product = with_segments(whole);
    product.columns = panels()[0].size();
    product.b = packed;
    product.b_stride = depth();
    kernels_.multiply_by_dots(product);
  }

 private:
  const ProductKernels& kernels_;
};

}  // namespace

Multiplier::Multiplier(const std::vector<Segment>& segments, std::vector<Range> panels, std::int64_t rows,
                       std::int64_t lanes, std::int64_t header)
    : depth_(depth_of(segments)),
      segments_(cut_segments(segments, {0, depth_})),
      panels_(std::move(panels)),
      starts_{header},
      lanes_(lanes) {
  for (std::int64_t panel = 0; panel < std::ssize(panels_); ++panel) {
    starts_.push_back(starts_.back() + rows * width_of(panel));
  }
}

std::unique_ptr<Multiplier> Multiplier::make(Method method, const std::vector<Segment>& segments,
                                             std::int64_t columns, std::int64_t usual_rows,
                                             const Machine& machine) {
  if (method == Method::dots) {
    return std::make_unique<DotMultiplier>(segments, columns, machine);
  }
  if (method == Method::paired) {
    return make_paired_multiplier(segments, columns, usual_rows, machine);
  }
  if (method == Method::bf16 || method == Method::int16) {
    return make_narrow_multiplier(method, segments, columns, usual_rows, machine);
  }
  return std::make_unique<PanelMultiplier>(method, segments, columns, usual_rows, machine);
}

}  // namespace strop::cpu
