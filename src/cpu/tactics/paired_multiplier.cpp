#include "cpu/tactics/paired_multiplier.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "cpu/kernels/paired.h"
#include "cpu/tactics/balanced_matrix.h"
#include "cpu/tactics/panels.h"

namespace strop::cpu {
namespace {

constexpr Finish kNothing;

/// The packed form is the factor of each term, and then for each panel its cross terms, scales and triples.
class PairedMultiplier final : public Multiplier {
 public:
  PairedMultiplier(const std::vector<Segment>& segments, std::int64_t columns, std::int64_t usual_rows,
                   const Machine& machine)
      : Multiplier(segments, cut_into_panels(columns, machine), 2 + round_up(depth_of(segments), 3),
                   machine.lanes(), round_up(depth_of(segments), Triples::kPerGroup)),
        kernels_(kernels<PairedKernels>(machine.isa)),
        plain_kernels_(kernels<ProductKernels>(machine.isa)),
        row_stride_(round_up(depth(), Triples::kGroupFloats) + Triples::kPerGroup) {
    for (std::int64_t group = 0; group < depth(); group += Triples::kGroupFloats) {
      first_thirds_.push_back({group, std::min(Triples::kPerGroup, ceil_div(depth() - group, 3))});
    }
    const Range groups = {0, ceil_div(depth(), Triples::kGroupFloats)};
    for_each_block(groups, ceil_div(block_depth(usual_rows, machine), Triples::kGroupFloats),
                   [&](Range block) {
                     blocks_.push_back({block.begin * Triples::kPerGroup,
                                        std::min(block.end * Triples::kPerGroup, ceil_div(depth(), 3))});
                   });
  }

  void pack(const Columns& columns, float* packed) const override {
    std::fill_n(packed, start_of(0), 0.0F);
    std::vector<ScaledPanel> balanced = balance(*this, columns, std::span(packed, depth()));
    for (std::int64_t panel = 0; panel < std::ssize(balanced); ++panel) {
      pack_panel(balanced[panel], packed + start_of(panel));
    }
  }

  /// After the rows come their scales, their cross terms, and the list of those that are lopsided.
  std::int64_t scratch_floats(std::int64_t rows) const override {
    return rows * row_stride_ + round_up(4 * rows + 2, kFloatsPerLine);
  }

  void prepare(const Product& product, const float* packed, float* scratch) const override {
    kernels_.prepare_rows(with_segments(product), packed, rows_in(scratch, product.rows));
  }

  void multiply(const Product& whole, std::int64_t panel, const float* packed,
                float* scratch) const override {
    const PairedRows rows = rows_in(scratch, whole.rows);
    const std::int64_t width = width_of(panel);
    const float* header = packed + start_of(panel);
    PairedProduct product = {whole, 0, rows.scales, rows.cross_terms, header + width, header};
    product.columns = panels()[panel].size();
    product.a_stride = row_stride_;
    product.b_stride = width;
    for (const Range& triples : blocks_) {
      const bool is_last = &triples == &blocks_.back();
      product.triples = triples.size();
      product.a = rows.data + 3 * triples.begin;
      product.b = header + (2 + 3 * triples.begin) * width;
      select_block(product, whole, triples.begin == 0, is_last, 3 * triples.size());
      product.finish = is_last && whole.finish == nullptr ? &kNothing : product.finish;
      kernels_.multiply(product);
    }
    for (const std::int64_t row : std::span(rows.lopsided + 1, rows.lopsided[0])) {
      redo_unpaired(product, row, rows, header + 2 * width);
    }
  }

 private:
  PairedRows rows_in(float* scratch, std::int64_t rows) const {
    float* after = scratch + rows * row_stride_;
    return {scratch, row_stride_, after, after + rows, reinterpret_cast<std::int64_t*>(after + 2 * rows)};
  }

  /// Computes a row of a finished product again as a plain sum, over each member of the triples in turn.
  void redo_unpaired(PairedProduct product, std::int64_t row, const PairedRows& rows,
                     const float* triples) const {
    const std::int64_t c_row = product.c_rows != nullptr ? product.c_rows[row] : row;
    product.rows = 1;
    product.c_rows = &c_row;
    Product plain = product;
    plain.segments = first_thirds_.data();
    plain.segment_count = std::ssize(first_thirds_);
    plain.a_offsets = nullptr;
    plain.b_stride = 3 * product.b_stride;
    plain.finish = nullptr;
    for (int member = 0; member < 3; ++member) {
      plain.a = rows.data + row * rows.stride + member * Triples::kPerGroup;
      plain.b = triples + member * product.b_stride;
      plain.accumulate = member > 0;
      plain_kernels_.multiply(plain);
    }
    product.triples = 0;
    product.accumulate = true;
    product.row_scales += row;
    kernels_.multiply(product);
  }

  void pack_panel(ScaledPanel& panel, float* to) const {
    const std::int64_t width = panel.width;
    std::vector<double> cross_terms(width);
    float* row = std::ranges::copy(panel.scales, to + width).out;
    for (const auto& [group, triples] : first_thirds_) {
      for (std::int64_t first = group; first < group + triples; ++first) {
        const float* pair = row;
        for (std::int64_t k = first; k < first + 3 * triples; k += triples) {
          row = k < depth() ? std::ranges::copy(panel.row(k), row).out : std::fill_n(row, width, 0.0F);
        }
        for (std::int64_t column = 0; column < width; ++column) {
          cross_terms[column] += static_cast<double>(pair[column]) * pair[width + column];
        }
      }
    }
    std::ranges::copy(cross_terms, to);
  }

  const PairedKernels& kernels_;
  const ProductKernels& plain_kernels_;
  std::int64_t row_stride_;
  std::vector<Segment> first_thirds_;  ///< of the groups of a prepared row
  std::vector<Range> blocks_;          ///< of triples
};

}  // namespace

std::unique_ptr<Multiplier> make_paired_multiplier(const std::vector<Segment>& segments, std::int64_t columns,
                                                   std::int64_t usual_rows, const Machine& machine) {
  return std::make_unique<PairedMultiplier>(segments, columns, usual_rows, machine);
}

}  // namespace strop::cpu
