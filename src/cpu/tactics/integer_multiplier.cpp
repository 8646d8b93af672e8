#include "cpu/tactics/integer_multiplier.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/arithmetic.h"
#include "cpu/amx.h"
#include "cpu/byte_isa.h"
#include "cpu/tactics/panels.h"

namespace strop::cpu {
namespace {

const std::uint8_t* bytes_in(const Value* constant) {
  return reinterpret_cast<const std::uint8_t*>(constant->constant->data());
}

}  // namespace

std::vector<Dots> vector_dots(Isa isa) {
  return has_byte_dots(isa) ? std::vector{Dots::native, Dots::widened} : std::vector{Dots::widened};
}

std::vector<Dots> all_dots(Isa isa) {
  std::vector<Dots> kinds = vector_dots(isa);
  if (isa == Isa::avx512 && has_byte_tiles()) {
    kinds.push_back(Dots::tiles);
  }
  return kinds;
}

void add_for_each_dots(std::vector<Tactic>& table, const std::vector<Dots>& kinds, const std::string& name,
                       Access access, std::optional<Cost> (*assess)(const Problem&, Dots),
                       void (*prepare)(Job&, Dots)) {
  constexpr std::array kEndings = {"", "_widened", "_tiles"};
  for (const Dots dots : kinds) {
    table.push_back({.name = name + kEndings[static_cast<std::size_t>(dots)],
                     .access = access,
                     .assess = [=](const Problem& problem) { return assess(problem, dots); },
                     .prepare = [=](Job& job) { prepare(job, dots); },
                     .precision = Precision::int8});
  }
}

bool is_integer_product_of(const Node& node, DType dtype) {
  return is_integer_product(node.op) && node.inputs[0]->dtype == dtype && IntegerEpilogue::takes(node) &&
         product(node.inputs[0]->shape) != 0 && product(node.inputs[1]->shape) != 0;
}

bool has_fixed_weights(const Node& node) {
  return node.inputs[1]->constant && node.inputs[3]->constant;
}

bool has_symmetric_weights(const Node& node) {
  const Value* zero_points = node.inputs[3];
  const std::uint8_t middle = zero_points->dtype == DType::i8 ? 0 : 128;
  return zero_points->constant &&
         std::all_of(bytes_in(zero_points), bytes_in(zero_points) + zero_points->constant->size(),
                     [=](std::uint8_t zero_point) { return zero_point == middle; });
}

ByteMatrix fixed_weights_of(const Node& node) {
  const std::int64_t columns = node.output()->shape.back().value();
  const std::int64_t rows = node.inputs[1]->constant->size() / columns;
  const auto* matmul = node.as<op::IntegerMatMul>();
  const bool by_columns = matmul != nullptr && matmul->transpose_b;
  return {.data = bytes_in(node.inputs[1]),
          .rows = rows,
          .columns = columns,
          .row_stride = by_columns ? 1 : columns,
          .column_stride = by_columns ? rows : 1,
          .is_signed = node.inputs[1]->dtype == DType::i8,
          .zero_points = bytes_in(node.inputs[3]),
          .zero_point_stride = node.inputs[3]->rank()};
}

std::string panel_form(const Node& node, Dots dots) {
  const std::string form = dots == Dots::tiles ? "tiles" : "quads";
  return has_symmetric_weights(node) ? form : form + " of " + std::to_string(node.id);
}

double integer_seconds(Dots dots, std::int64_t rows, std::int64_t vectors, std::int64_t quads) {
  constexpr std::int64_t kToRequantize = 4;
  std::int64_t instructions = rows * vectors * (quads * (dots == Dots::native ? 1 : 3) + kToRequantize);
  if (dots == Dots::tiles) {
    // Tiles peak at eight times the vectors' rate, and half of that is assumed. Rows are gathered first.
    const std::int64_t steps = ceil_div(quads * kQuad, TileUnit::kTerms);
    instructions =
        round_up(rows, TileUnit::kRows) * vectors * (4 * steps + 2 * kToRequantize) + rows * (4 * steps + 16);
  }
  return Machine::seconds_for_vectors(static_cast<double>(instructions));
}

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
  return round_up(epilogue_.scratch_floats() + kGatheredRows, 16);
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
    const std::int64_t width = round_up(product.columns, 16);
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
