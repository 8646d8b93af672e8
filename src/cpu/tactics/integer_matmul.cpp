// The integer products that integer_direct.cpp leaves: those of two activations, and those of floats with
// weights that stay in bytes, to spare the memory's bandwidth.

#include <memory>

#include "base/arithmetic.h"
#include "cpu/tactics/integer_multiplier.h"
#include "cpu/tactics/table.h"
#include "cpu/tactics/tasks.h"
#include "graph/query.h"

namespace strop::cpu {
namespace {

constexpr std::int64_t kBatchedByteRows = 128;

/// Packs each matrix of the right side into scratch memory as it comes to it.
class BatchedIntegerProduct {
 public:
  BatchedIntegerProduct(const Job& job, Dots dots)
      : a_(job.inputs[0]),
        b_(job.inputs[1]),
        zero_points_(job.inputs[3]),
        height_(a_.shape[a_.rank() - 2]),
        depth_(a_.shape.back()),
        multiplier_(job, dots, {{0, depth_}}, job.outputs[0].shape.back()) {
    const bool by_columns = has_transposed_weights(job.node.op);
    const std::int64_t stride = b_.strides[b_.rank() - 2];
    weights_ = {.rows = depth_,
                .columns = job.outputs[0].shape.back(),
                .row_stride = by_columns ? 1 : stride,
                .column_stride = by_columns ? stride : 1,
                .is_signed = job.node.inputs[1]->dtype == DType::i8,
                .zero_point_stride = zero_points_.rank()};
    const Shape batch(job.outputs[0].shape.begin(), job.outputs[0].shape.end() - 2);
    matrices_ = Walk<2>({broadcast_to(without_axes(a_, a_.rank() - 2, 2), batch),
                         broadcast_to(without_axes(b_, b_.rank() - 2, 2), batch)});
  }

  std::size_t scratch_bytes() const {
    return (staging_offset() + kBatchedByteRows * multiplier_.depth() / kQuad) * sizeof(float);
  }

  /// Rows are counted through all the matrices.
  void run(Range rows, const Frame& frame) const {
    auto* const packed = reinterpret_cast<float*>(frame.scratch);
    for_each_period(rows, height_, [&](std::int64_t matrix, Range own_rows) {
      matrices_.for_each({matrix, matrix + 1}, [&](const Walk<2>::Offsets& at) {
        ByteMatrix weights = weights_;
        weights.data = frame.at<std::uint8_t>(b_.buffer, at[1]);
        weights.zero_points = frame.at<std::uint8_t>(zero_points_);
        multiplier_.pack(weights, packed);
        for_each_block(own_rows, kBatchedByteRows, [&](Range block) {
          const std::int64_t stride = a_.strides[a_.rank() - 2];
          multiply({frame.at<std::uint8_t>(a_.buffer, at[0] + block.begin * stride), stride, nullptr,
                    shifted(block, matrix * height_)},
                   frame);
        });
      });
    });
  }

 private:
  /// Scratch holds the packed matrix, the multiplier's own, and rows that are padded to whole quads.
  std::int64_t staging_offset() const {
    return multiplier_.packed_floats() + multiplier_.scratch_floats(kBatchedByteRows);
  }

  void multiply(IntegerMultiplier::Rows left, const Frame& frame) const {
    auto* const packed = reinterpret_cast<float*>(frame.scratch);
    if (depth_ % kQuad != 0) {
      auto* const staged = reinterpret_cast<std::uint8_t*>(packed + staging_offset());
      for (std::int64_t row = 0; row < left.rows.size(); ++row) {
        std::copy_n(left.a + row * left.stride, depth_, staged + row * multiplier_.depth());
      }
      left.a = staged;
      left.stride = multiplier_.depth();
    }
    multiplier_.multiply(left, {0, std::ssize(multiplier_.panels())}, packed, packed, frame,
                         packed + multiplier_.packed_floats());
  }

  Layout a_;
  Layout b_;
  Layout zero_points_;
  std::int64_t height_;
  std::int64_t depth_;
  IntegerMultiplier multiplier_;
  ByteMatrix weights_;
  Walk<2> matrices_;
};

/// The time for a product in which each row takes so many rows of bytes.
double matmul_seconds(const Problem& problem, Dots dots, std::int64_t rows_for_each) {
  const Shape shape = problem.output_shape();
  const std::int64_t height = shape[shape.size() - 2];
  const std::int64_t matrices = element_count(shape) / shape.back() / height;
  return static_cast<double>(matrices) * integer_seconds(dots, rows_for_each * height,
                                                         ceil_div(shape.back(), problem.machine.lanes()),
                                                         ceil_div(problem.input_shape(0).back(), kQuad));
}

bool has_one_fixed_matrix(const Problem& problem) {
  const Node& node = problem.node;
  return has_fixed_weights(node) &&
         node.inputs[1]->constant->size() == problem.input_shape(0).back() * problem.output_shape().back();
}

std::optional<Cost> assess_integer_batched(const Problem& problem, Dots dots) {
  const Node& node = problem.node;
  if (node.as<op::IntegerMatMul>() == nullptr || !is_integer_product_of(node, DType::u8) ||
      has_one_fixed_matrix(problem)) {
    return std::nullopt;
  }
  return Cost{matmul_seconds(problem, dots, 1)};
}

void prepare_integer_batched(Job& job, Dots dots) {
  const auto product = std::make_shared<const BatchedIntegerProduct>(job, dots);
  const Shape& shape = job.outputs[0].shape;
  const std::int64_t rows = element_count(shape) / shape.back();
  const auto body = [product](Range band, const Frame& frame) { product->run(band, frame); };
  Step step = shared_step(job.machine, assess_integer_batched(job, dots)->seconds, {rows}, body,
                          product->scratch_bytes());
  if (element_count(job.inputs[0].shape) == rows * job.inputs[0].shape.back()) {
    // Each band packs its matrix again.
    step.bands = bands_of_lines(rows, body);
    step.bands->rows_per_image = shape[shape.size() - 2];
    step.bands->efficient_rows = std::min(step.bands->rows_per_image, kBatchedByteRows);
    step.bands->granule = step.bands->efficient_rows;
  }
  job.steps.push_back(std::move(step));
}

std::optional<Cost> assess_integer_weights(const Problem& problem, Dots dots) {
  const Node& node = problem.node;
  if (!is_integer_product_of(node, DType::f32) || !has_one_fixed_matrix(problem) ||
      node.output()->dtype == DType::i32 || problem.input_shape(0).back() > kMostByteProducts ||
      !node.inputs[2]->constant || node.inputs[2]->constant->values<const float>()[0] != 0) {
    return std::nullopt;
  }
  return Cost{matmul_seconds(problem, dots, kDigits)};
}

void prepare_integer_weights(Job& job, Dots dots) {
  const std::int64_t depth = job.inputs[0].shape.back();
  const std::int64_t rows = element_count(job.inputs[0].shape) / depth;
  const auto multiplier = std::make_shared<const IntegerMultiplier>(
      job, dots, std::vector<Segment>{{0, depth}}, job.outputs[0].shape.back());
  const float* weights =
      job.pack(panel_form(job.node, dots), multiplier->packed_floats(),
               [&](float* packed) { multiplier->pack(fixed_weights_of(job.node), packed); });
  const auto body = [=, x = job.inputs[0], pitch = *job.inputs[0].pitch()](Range panels, const Frame& frame) {
    for (std::int64_t row = 0; row < rows; ++row) {
      multiplier->multiply(frame.at(x) + row * pitch, row, panels, weights, frame,
                           reinterpret_cast<float*>(frame.scratch));
    }
  };
  job.steps.push_back(shared_step(job.machine, assess_integer_weights(job, dots)->seconds,
                                  {std::ssize(multiplier->panels())}, body,
                                  multiplier->scratch_floats_for_digits() * sizeof(float)));
}

}  // namespace

void add_integer_matmul_tactics(std::vector<Tactic>& table, Isa isa) {
  add_for_each_dots(table, all_dots(isa), "integer_batched", Access::rows, assess_integer_batched,
                    prepare_integer_batched);
  add_for_each_dots(table, vector_dots(isa), "integer_weights", Access::pitched, assess_integer_weights,
                    prepare_integer_weights);
}

}  // namespace strop::cpu
