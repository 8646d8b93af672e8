#include "cpu/tactics/integer_multiplier.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "cpu/tactics/panels.h"

namespace strop::cpu {

IntegerMultiplier::IntegerMultiplier(const Job& job, Dots dots, std::vector<Segment> segments,
                                     std::int64_t columns)
    : kernels_(&kernels<IntegerProductKernels>(job.machine.isa)),
      multiply_(kernels_->multiply[static_cast<int>(dots == Dots::tiles ? Dots::native : dots)]),
      terms_(depth_of(segments)),
      segments_(std::move(segments)),
      panels_(cut_into_panels(columns, job.machine)),
      width_(round_up(columns, job.machine.lanes())),
      widest_(round_up(std::ranges::max(panels_, {}, &Range::size).size(), job.machine.lanes())),
      zero_point_(job.inputs[2]),
      epilogue_(job, std::min(widest_, columns), job.node.inputs[0]->dtype == DType::f32) {
  for (Segment& segment : segments_) {
    segment.length = round_up(segment.length, kQuad);
    quads_ += segment.length / kQuad;
  }
  if (dots == Dots::tiles) {
    quads_ = round_up(quads_, TileUnit::kTerms / kQuad);
    gathered_segments_ = std::exchange(segments_, {{0, depth()}});
  }
  if (!has_symmetric_weights(job.node)) {
    const std::vector<std::uint8_t> column(depth(), 1);
    const std::uint8_t zero = 0;
    ones_.resize((kPanelHeaderRows + quads_) * job.machine.lanes());
    kernels_->pack({column.data(), depth(), 1, 1, 1, true, &zero}, quads_, ones_.data());
    std::fill_n(ones_.begin(), job.machine.lanes(), 0.0F);  // so that no zero point counts
  }
}

void IntegerMultiplier::pack(const ByteMatrix& weights, float* packed) const {
  for (std::int64_t panel = 0; panel < std::ssize(panels_); ++panel) {
    kernels_->pack(weights.columns_in(panels_[panel].begin, panels_[panel].size()), quads_,
                   packed + start_of(panel));
  }
}

// Scratch holds the epilogue's own and the sums of the rows; and for tiles, their sums and the gathered rows.

std::int64_t IntegerMultiplier::tile_sums_offset() const {
  return round_up(epilogue_.scratch_floats() + kGatheredRows, kFloatsPerLine);
}

std::int64_t IntegerMultiplier::scratch_floats(std::int64_t rows) const {
  if (gathered_segments_.empty()) {
    return epilogue_.scratch_floats() + rows;
  }
  return tile_sums_offset() + TileUnit::kMostRows * widest_ + kGatheredRows * gathered_stride() / kFloatBytes;
}

void IntegerMultiplier::multiply_in_tiles(const Rows& left, Range panels, const float* packed,
                                          const Frame& frame, float* scratch) const {
  auto* const sums = reinterpret_cast<std::int32_t*>(scratch + tile_sums_offset());
  auto* const gathered = reinterpret_cast<std::uint8_t*>(sums + TileUnit::kMostRows * widest_);
  const std::int64_t stride = gathered_stride();
  for (std::int64_t row = 0; row < left.rows.size(); ++row) {
    std::uint8_t* to = gathered + row * stride;
    for (const Segment& segment : gathered_segments_) {
      to = std::copy_n(left.row(row) + segment.offset, segment.length, to);
    }
  }
  IntegerProduct product =
      begin({gathered, stride, nullptr, left.rows}, *frame.at<std::uint8_t>(zero_point_), scratch);
  const std::int32_t* const row_sums = product.row_sums;
  const TileUnit unit;
  for (std::int64_t panel = panels.begin; panel < panels.end; ++panel) {
    product.columns = panels_[panel].size();
    product.b = packed + start_of(panel);
    const std::int64_t width = round_up(product.columns, TileUnit::kColumns);
    for (std::int64_t done = 0; done < left.rows.size(); done += TileUnit::kMostRows) {
      product.rows = std::min(TileUnit::kMostRows, left.rows.size() - done);
      product.row_sums = row_sums != nullptr ? row_sums + done : nullptr;
      unit.multiply({product.rows, depth(), width, gathered + done * stride, stride,
                     product.b + kPanelHeaderRows * width, sums});
      epilogue_.run(shifted({0, product.rows}, left.rows.begin + done),
                    shifted(panels_[panel], left.first_column), frame, scratch,
                    [&](const Requantization& requantization) {
                      product.requantization = &requantization;
                      kernels_->finish(product, sums);
                    });
    }
  }
}

IntegerProduct IntegerMultiplier::begin(const Rows& left, std::uint8_t zero_point, float* scratch) const {
  IntegerProduct product = {.rows = left.rows.size(),
                            .a = left.a,
                            .a_stride = left.stride,
                            .a_offsets = left.offsets,
                            .segments = segments_.data(),
                            .segment_count = std::ssize(segments_),
                            .quads = quads_,
                            .zero_point = zero_point};
  if (!ones_.empty()) {
    auto* const sums = reinterpret_cast<std::int32_t*>(scratch + epilogue_.scratch_floats());
    product.columns = 1;
    product.b = ones_.data();
    const Requantization plain = {.result = sums, .result_stride = 1};
    product.requantization = &plain;
    multiply_(product);
    product.requantization = nullptr;
    product.row_sums = sums;
  }
  return product;
}

void IntegerMultiplier::multiply(const Rows& left, Range panels, const float* packed, const float* afterwards,
                                 const Frame& frame, float* scratch) const {
  if (!gathered_segments_.empty()) {
    for (std::int64_t row = left.rows.begin; row < left.rows.end; row += kGatheredRows) {
      multiply_in_tiles(left.only({row, std::min(row + kGatheredRows, left.rows.end)}), panels, packed, frame,
                        scratch);
    }
    return;
  }
  IntegerProduct product = begin(left, *frame.at<std::uint8_t>(zero_point_), scratch);
  const std::int32_t* const row_sums = product.row_sums;
  for (std::int64_t panel = panels.begin; panel < panels.end; ++panel) {
    const Range columns = shifted(panels_[panel], left.first_column);
    product.columns = columns.size();
    product.b = packed + start_of(panel);
    product.upcoming = panel + 1 < panels.end ? packed + start_of(panel + 1) : afterwards;
    product.upcoming_floats = start_of(panel + 1) - start_of(panel);
    for_each_block(left.rows, epilogue_.most_rows(), [&](Range rows) {
      const Rows part = left.only(rows);
      product.rows = rows.size();
      product.a = part.a;
      product.a_offsets = part.offsets;
      product.row_sums = row_sums != nullptr ? row_sums + (rows.begin - left.rows.begin) : nullptr;
      epilogue_.run(rows, columns, frame, scratch, [&](const Requantization& requantization) {
        product.requantization = &requantization;
        multiply_(product);
      });
    });
  }
}

void IntegerMultiplier::multiply(const float* x, std::int64_t row, Range panels, const float* packed,
                                 const Frame& frame, float* scratch) const {
  auto* const sums = reinterpret_cast<std::int32_t*>(scratch + scratch_floats(kDigits));
  auto* const digits = reinterpret_cast<std::uint8_t*>(sums + kDigits * widest_);
  const float power = kernels_->split(x, terms_, digits, depth());
  IntegerProduct product = begin({digits, depth(), nullptr, {0, kDigits}}, kDigitZeroPoint, scratch);
  const Requantization plain = {.result = sums, .result_stride = widest_};
  product.requantization = &plain;
  for (std::int64_t panel = panels.begin; panel < panels.end; ++panel) {
    product.columns = panels_[panel].size();
    product.b = packed + start_of(panel);
    multiply_(product);
    epilogue_.run({row, row + 1}, panels_[panel], frame, scratch, [&](const Requantization& requantization) {
      kernels_->join(sums, widest_, product.columns, power, requantization);
    });
  }
}

}  // namespace strop::cpu
