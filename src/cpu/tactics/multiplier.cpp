#include "cpu/tactics/multiplier.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"
#include "cpu/tactics/paired_multiplier.h"
#include "cpu/tactics/panels.h"

namespace strop::cpu {
namespace {

class PanelMultiplier final : public Multiplier {
 public:
  PanelMultiplier(const std::vector<Segment>& segments, std::int64_t columns, std::int64_t usual_rows,
                  const Machine& machine)
      : Multiplier(cut_into_panels(columns, machine), depth_of(segments), machine.lanes()),
        kernels_(kernels<ProductKernels>(machine.isa)) {
    for_each_block({0, depth_of(segments)}, block_depth(usual_rows, machine), [&](Range terms) {
      blocks_.push_back({cut_segments(segments, terms), terms.size()});
    });
  }

  void pack(const Columns& columns, float* packed) const override {
    for (std::int64_t panel = 0; panel < std::ssize(panels()); ++panel) {
      columns(panels()[panel], width_of(panel), packed + start_of(panel));
    }
  }

  void multiply(const Product& whole, std::int64_t panel, const float* packed,
                float* /*scratch*/) const override {
    Product product = whole;
    product.columns = panels()[panel].size();
    product.b = packed + start_of(panel);
    product.b_stride = width_of(panel);
    for (const Block& block : blocks_) {
      product.segments = block.segments.data();
      product.segment_count = std::ssize(block.segments);
      select_block(product, whole, &block == &blocks_.front(), &block == &blocks_.back(), block.depth);
      kernels_.multiply(product);
      product.b += product.upcoming_floats;
    }
  }

 private:
  struct Block {
    std::vector<Segment> segments;
    std::int64_t depth = 0;
  };

  const ProductKernels& kernels_;
  std::vector<Block> blocks_;
};

class DotMultiplier final : public Multiplier {
 public:
  DotMultiplier(const std::vector<Segment>& segments, std::int64_t columns, const Machine& machine)
      : Multiplier({{0, columns}}, depth_of(segments), 1),
        kernels_(kernels<ProductKernels>(machine.isa)),
        depth_(depth_of(segments)),
        segments_(cut_segments(segments, {0, depth_})) {}

  void pack(const Columns& columns, float* packed) const override {
    for (std::int64_t column = 0; column < panels()[0].end; ++column) {
      columns({column, column + 1}, 1, packed + column * depth_);
    }
  }

  void multiply(const Product& whole, std::int64_t /*panel*/, const float* packed,
                float* /*scratch*/) const override {
    Product product = whole;
    product.columns = panels()[0].size();
    product.segments = segments_.data();
    product.segment_count = std::ssize(segments_);
    product.b = packed;
    product.b_stride = depth_;
    kernels_.multiply_by_dots(product);
  }

 private:
  const ProductKernels& kernels_;
  std::int64_t depth_;
  std::vector<Segment> segments_;
};

}  // namespace

Multiplier::Multiplier(std::vector<Range> panels, std::int64_t rows, std::int64_t lanes, std::int64_t header)
    : panels_(std::move(panels)), starts_{header}, lanes_(lanes) {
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
  return std::make_unique<PanelMultiplier>(segments, columns, usual_rows, machine);
}

double product_seconds(Method method, double rows, std::int64_t depth, std::int64_t segments,
                       std::int64_t columns, const Machine& machine) {
  const auto depth_vectors = static_cast<double>(segments * ceil_div(depth / segments, machine.lanes()));
  if (method == Method::dots) {
    const auto count = static_cast<double>(columns);
    return Machine::seconds_for_vectors(
        rows * (depth_vectors * std::max(1.5 * count, rows < 4 ? 8 : 4.0) + 16 * count));
  }
  const bool paired = method == Method::paired;
  const ProductKernels& product = kernels<ProductKernels>(machine.isa);
  const auto vectors = static_cast<double>(ceil_div(columns, machine.lanes()));
  const double panels = std::ceil(vectors / product.panel_vectors);
  const double tiles =
      std::ceil(rows / (paired ? kernels<PairedKernels>(machine.isa).tile_rows : product.tile_rows));
  const double height = rows / tiles;
  const double width = vectors / panels;
  // A step of a tile is bound by its arithmetic, by its loads, or by the latency of a multiply-add.
  const double step = paired ? std::max(0.61 * (height * width + 0.5 * (height + width)), 7.0)
                             : std::max({height * width, height + width + 1, 8.0});
  const double overhead = (paired ? 5 : 2) * height * width + 16 + 4 * static_cast<double>(segments);
  const double preparing = paired ? rows * (9 * depth_vectors + 70) : 0;
  return Machine::seconds_for_vectors(panels * (tiles * (step * static_cast<double>(depth) + overhead) + 80) +
                                      preparing);
}

bool is_worth_pairing(std::int64_t depth, std::int64_t columns, const Machine& machine) {
  return machine.separate_adders && depth >= 32 && columns >= 3 * machine.lanes();
}

bool suit_pairing(std::span<const float> weights) {
  return tolerate_rounding(weights) && 4 * std::ranges::count(weights, 0.0F) < std::ssize(weights);
}

}  // namespace strop::cpu
