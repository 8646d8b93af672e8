// Matrix products that read their right side as it lies: those where it is not constant, and those with a
// vector so sparse that most of the matrix need not be read.

#include <cmath>
#include <memory>

#include "base/arithmetic.h"
#include "cpu/kernels/narrow.h"
#include "cpu/tactics/epilogue.h"
#include "cpu/tactics/geometry.h"
#include "cpu/tactics/method.h"
#include "cpu/tactics/panels.h"
#include "cpu/tactics/table.h"
#include "cpu/tactics/weight_format.h"
#include "graph/permutation.h"
#include "graph/query.h"
#include "plan/sparsity.h"

namespace strop::cpu {
namespace {

/// Below this many rows, packing the right side costs more than it saves.
constexpr std::int64_t kFewRows = 12;

/// c = a b over any leading axes. Each task packs the panels that it needs.
class BatchedProduct {
 public:
  /// `b` has the shape [..., K, N], with any strides; `readable_columns` may be read in each of its rows.
  /// Where the method is for weights of 16 bits, it lies by padded rows, and its strides count words.
  BatchedProduct(const Job& job, const Layout& a, const Layout& b, const Layout& c,
                 std::int64_t readable_columns, Method method)
      : kernels_(kernels<ProductKernels>(job.machine.isa)),
        bf16_(kernels<Bf16Kernels>(job.machine.isa)),
        format_(method == Method::bf16 ? Precision::fp32 : precision_of(method), job.machine.isa),
        lanes_(job.machine.lanes()),
        rows_(c.shape[c.rank() - 2]),
        depth_(a.shape.back()),
        panels_(cut_into_panels(c.shape.back(), job.machine)),
        block_depth_(
            round_up(ceil_div(job.machine.l2_bytes / 8 / kFloatBytes, kernels_.panel_vectors * lanes_), 2)),
        block_rows_(std::max<std::int64_t>(job.machine.l2_bytes / 2 / kFloatBytes / depth_, 256)),
        epilogue_(job) {
    for (const Layout* operand : {&a, &b, &c}) {
      Shape shape = c.shape;
      std::copy(operand->shape.end() - 2, operand->shape.end(), shape.end() - 2);
      operands_.push_back(broadcast_to(*operand, shape));
    }
    const bool by_columns = depth_ == 1 || b.strides[b.rank() - 2] == 1;
    const bool by_rows = b.strides.back() == 1 && readable_columns >= round_up(c.shape.back(), lanes_);
    if (method == Method::bf16) {
      reading_ = Reading::narrowed;
    } else if (method == Method::panels && by_columns && depth_ >= lanes_ &&
               (rows_ < 4 || c.shape.back() < 4)) {
      reading_ = Reading::dots;
    } else if (by_rows && (rows_ <= kFewRows || b.strides[b.rank() - 2] <= kernels_.panel_vectors * lanes_)) {
      reading_ = Reading::in_place;
    }
  }

  std::int64_t panel_count() const { return std::ssize(panels_); }

  /// Scratch holds a packed block of b and then, for bf16, that block and the rows of a once narrowed.
  std::size_t scratch_bytes() const {
    if (reading_ == Reading::narrowed) {
      return (2 * block_floats() + NarrowRows::words_for(std::min(rows_, block_rows_), depth_)) * kFloatBytes;
    }
    return reading_ == Reading::packed ? block_floats() * kFloatBytes : 0;
  }

  /// The rows are counted through all the matrices.
  void run(Range rows, Range panels, const Frame& frame) const {
    for_each_period(rows, rows_, [&](std::int64_t matrix, Range part) {
      for_each_block(part, block_rows_, [&](Range block) { run_block(matrix, block, panels, frame); });
    });
    epilogue_.run_rest(rows, {panels_[panels.begin].begin, panels_[panels.end - 1].end}, frame);
  }

 private:
  enum class Reading : std::uint8_t { packed, in_place, dots, narrowed };

  std::int64_t block_floats() const {
    return std::min(depth_, block_depth_) * kernels_.panel_vectors * lanes_;
  }

  static MatrixView matrix_of(const Layout& layout, std::int64_t matrix, const Frame& frame) {
    std::int64_t offset = layout.offset;
    for (int axis = layout.rank() - 3; axis >= 0 && matrix > 0; --axis) {
      offset += matrix % layout.shape[axis] * layout.strides[axis];
      matrix /= layout.shape[axis];
    }
    return {frame.at(layout.buffer, offset), layout.strides[layout.rank() - 2], layout.strides.back()};
  }

  void run_block(std::int64_t matrix, Range rows, Range panels, const Frame& frame) const {
    const MatrixView a = matrix_of(operands_[0], matrix, frame);
    const MatrixView b = matrix_of(operands_[1], matrix, frame);
    const MatrixView c = matrix_of(operands_[2], matrix, frame);
    auto* const scratch = reinterpret_cast<float*>(frame.scratch);
    Product product = {.rows = rows.size(),
                       .a = a.data + rows.begin * a.row_stride,
                       .a_stride = a.row_stride,

                       .segment_count = 1,
                       .c_stride = c.row_stride};
    const bool narrows = reading_ == Reading::narrowed;
    if (narrows) {
      bf16_.narrow_left_side(product, depth_, scratch + 2 * block_floats());
    }
    const Items terms = {depth_, narrows ? 2 : 1};
    const Range words = terms.granules();
    const std::int64_t words_in_block = reading_ == Reading::dots ? depth_ : block_depth_ / terms.granule;
    for (std::int64_t index = panels.begin; index < panels.end; ++index) {
      const Range columns = panels_[index];
      const Finish finish = epilogue_.finish(matrix * rows_ + rows.begin, columns.begin, frame);
      product.columns = columns.size();
      product.c = const_cast<float*>(c.data) + rows.begin * c.row_stride + columns.begin;
      for_each_block(words, words_in_block, [&](Range part) {
        const Segment segment = {part.begin, part.size()};
        product.segments = &segment;
        product.accumulate = part.begin > 0;
        product.finish = part.end == words.end ? &finish : nullptr;
        multiply(product, b, terms.in(part), columns, scratch);
      });
    }
  }

  /// Completes the product with a block of b, and runs it.
  void multiply(Product& product, const MatrixView& b, Range terms, Range columns, float* scratch) const {
    const Range words = {format_.words_for(columns.begin), format_.words_for(columns.end)};
    const std::int64_t width = format_.words_for(round_up(columns.size(), lanes_));
    product.b = b.data + terms.begin * b.row_stride + words.begin * b.column_stride;
    product.b_stride = reading_ == Reading::dots ? b.column_stride : b.row_stride;
    if (reading_ == Reading::packed || (reading_ == Reading::narrowed && b.column_stride != 1)) {
      pack_block(b, terms, words, width, scratch);
      product.b = scratch;
      product.b_stride = width;
    }
    if (reading_ == Reading::narrowed) {
      float* const panel = scratch + block_floats();
      bf16_.narrow_panel(product.b, product.b_stride, terms.size(), columns.size(), width, panel);
      product.b = panel;
      product.b_stride = width;
      bf16_.multiply(product);
    } else {
      (reading_ == Reading::dots ? kernels_.multiply_by_dots : format_.kernels().multiply)(product);
    }
  }

  const ProductKernels& kernels_;
  const Bf16Kernels& bf16_;
  WeightFormat format_;
  std::int64_t lanes_;
  std::int64_t rows_;
  std::int64_t depth_;
  std::vector<Range> panels_;
  std::int64_t block_depth_;
  std::int64_t block_rows_;
  Epilogue epilogue_;
  std::vector<Layout> operands_;  ///< a, b and c, with the same leading axes
  Reading reading_ = Reading::packed;
};

double batched_seconds(const Problem& problem, Method method) {
  const Shape shape = problem.output_shape();
  const std::int64_t rows = shape[shape.size() - 2];
  const std::int64_t depth = problem.input_shape(0).back();
  const double one =
      product_seconds(method, static_cast<double>(rows), depth, 1, shape.back(), problem.machine) +
      problem.machine.seconds_for(8.0 * static_cast<double>(depth * shape.back()));
  const std::int64_t matrices = element_count(shape) / (rows * shape.back());
  return one * static_cast<double>(matrices);
}

void add_batched_step(Job& job, const Layout& a, const Layout& b, const Layout& c,
                      std::int64_t readable_columns, Method method) {
  const auto product = std::make_shared<const BatchedProduct>(job, a, b, c, readable_columns, method);
  const std::int64_t rows = element_count(c.shape) / c.shape.back();
  const bool one_matrix = rows == c.shape[c.rank() - 2];
  const TaskGrid grid = TaskGrid::over(rows, product->panel_count(), one_matrix && 4 * c.shape.back() > rows,
                                       batched_seconds(job, method), job.machine);
  const auto body = [=](Range some, Range panels, const Frame& frame) { product->run(some, panels, frame); };
  job.steps.push_back(grid.step(body, product->scratch_bytes()));
}

bool is_constant_matrix(const Node& node) {
  return node.inputs[1]->constant && Geometry::of(node);
}

std::optional<Cost> assess_batched(const Problem& problem, Method method) {
  const Node& node = problem.node;
  if (node.as<op::MatMul>() == nullptr || !is_plain_float(node) || is_constant_matrix(node)) {
    return std::nullopt;
  }
  const Shape shape = problem.output_shape();
  if (method == Method::bf16 && shape[shape.size() - 2] <= kFewRows) {
    return std::nullopt;
  }
  return Cost{batched_seconds(problem, method)};
}

void prepare_batched(Job& job, Method method) {
  const Layout& stored = job.inputs[1];
  const Layout b =
      has_transposed_weights(job.node.op) ? stored.transposed(matrix_transposition(stored.rank())) : stored;
  add_batched_step(job, job.inputs[0], b, job.outputs[0], b.shape.back(), method);
}

/// Rows of weights shorter than this are not worth skipping: memory is fetched in longer runs anyway.
constexpr std::int64_t kShortestSkippedRow = 256;

std::optional<Cost> assess_sparse(const Problem& problem, Method method) {
  const Node& node = problem.node;
  if (node.as<op::MatMul>() == nullptr || !is_constant_matrix(node) || !is_rectified(*node.inputs[0]) ||
      problem.output_shape().back() < kShortestSkippedRow) {
    return std::nullopt;
  }
  const auto bytes = static_cast<double>(node.inputs[1]->constant->size() * weight_bytes(method));
  const double streaming = problem.machine.seconds_to_stream(bytes, problem.model_bytes);
  const Shape shape = problem.output_shape();
  return Cost{element_count(shape) == shape.back() ? 0.75 * streaming + 1e-6
                                                   : batched_seconds(problem, method) + 2 * streaming};
}

/// The weights row by row, and after them a 1 if all are finite: only then may a zero's products be left out.
const float* pack_rows(Job& job, Precision stored, std::int64_t depth, std::int64_t columns,
                       std::int64_t width) {
  constexpr std::int64_t kRowsAtOnce = 16;
  const WeightFormat format(stored, job.machine.isa);
  const std::int64_t stride = format.words_for(width);
  return job.pack(format.qualify("rows"), depth * stride + 1, [&](float* packed) {
    const std::span<const float> weights = job.node.inputs[1]->constant->values<const float>();
    for_each_period({0, depth}, kRowsAtOnce, [&](std::int64_t block, Range part) {
      const Range rows = shifted(part, block * kRowsAtOnce);
      const auto fill = [&](float* to) {
        pack_block(weight_matrix(job.node), rows, {0, columns}, width, to);
      };
      format.store(rows.size() * width, fill, packed + rows.begin * stride);
    });
    packed[depth * stride] =
        std::ranges::all_of(weights, [](float weight) { return std::isfinite(weight); }) ? 1 : 0;
  });
}

/// Each task sums the rows of weights for its share of the vector; a second step adds up the shares.
void prepare_sparse(Job& job, Method method) {
  const std::int64_t depth = job.inputs[0].shape.back();
  const std::int64_t columns = job.outputs[0].shape.back();
  const std::int64_t rows = element_count(job.outputs[0].shape) / columns;
  const std::int64_t width = round_up(columns, job.machine.lanes());
  const WeightFormat format(precision_of(method), job.machine.isa);
  const std::int64_t stride = format.words_for(width);
  const float* weights = pack_rows(job, precision_of(method), depth, columns, width);
  if (rows > 1) {
    Layout b = job.adopt(weights, {depth, stride});
    b.shape.back() = columns;
    add_batched_step(job, *job.inputs[0].reshaped({rows, depth}), b,
                     *job.outputs[0].reshaped({rows, columns}), width, method);
    return;
  }

  const ProductKernels& product = kernels<ProductKernels>(job.machine.isa);
  const std::int64_t tasks = job.machine.task_count(assess_sparse(job, method)->seconds, depth);
  const Layout shares = job.temporary({tasks, width});
  const bool skips_zeros = weights[depth * stride] == 1;
  const auto sum_share = [=, input = job.inputs[0]](std::int64_t task, const Frame& frame) {
    const Range share = Range{0, depth}.piece(task, tasks);
    auto* starts = reinterpret_cast<const float**>(frame.scratch);
    auto* values = reinterpret_cast<float*>(starts + share.size());
    RowSum sum = {starts, values, 0, width, frame.at(shares) + task * width};
    for (std::int64_t k = share.begin; k < share.end; ++k) {
      starts[sum.count] = weights + k * stride;
      values[sum.count] = frame.at(input)[k];
      sum.count += values[sum.count] != 0 || !skips_zeros ? 1 : 0;
    }
    std::fill_n(sum.sums, width, 0.0F);
    format.kernels().add_rows(sum);
  };
  job.steps.push_back({tasks, sum_share, ceil_div(depth, tasks) * (sizeof(float*) + sizeof(float))});

  const auto add_shares = [=, &product, panels = cut_into_panels(columns, job.machine),
                           output = job.outputs[0], ones = std::vector<float>(tasks, 1),
                           epilogue = Epilogue(job)](std::int64_t, const Frame& frame) {
    const Segment all = {0, tasks};
    Product total = {.rows = 1, .a = ones.data(), .segments = &all, .segment_count = 1, .b_stride = width};
    for (const Range& panel : panels) {
      const Finish finish = epilogue.finish(0, panel.begin, frame);
      total.columns = panel.size();
      total.b = frame.at(shares) + panel.begin;
      total.c = frame.at(output) + panel.begin;
      total.finish = &finish;
      product.multiply(total);
    }
    epilogue.run_rest({0, 1}, {0, columns}, frame);
  };
  job.steps.push_back({.run = add_shares});
}

}  // namespace

void add_matmul_tactics(std::vector<Tactic>& table, Isa isa) {
  add_weightless_tactics(table, "matmul_batched", isa, assess_batched, prepare_batched);
  for (const Method method : kWeightFormats) {
    table.push_back(tactic_by(method, "matmul_sparse", assess_sparse, prepare_sparse));
  }
}

}  // namespace strop::cpu
