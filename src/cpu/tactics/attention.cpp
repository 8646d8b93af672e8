// Attention, for one head and one band of queries at a time, so that the scores never leave the cache.

#include <algorithm>
#include <limits>

#include "base/arithmetic.h"
#include "cpu/kernels/copy.h"
#include "cpu/kernels/elementwise.h"
#include "cpu/kernels/lines.h"
#include "cpu/kernels/narrow.h"
#include "cpu/tactics/method.h"
#include "cpu/tactics/table.h"
#include "cpu/tactics/tasks.h"
#include "cpu/tactics/walk.h"

namespace strop::cpu {
namespace {

/// With fewer queries than this, packing the keys and values costs more than it saves.
constexpr std::int64_t kFewQueries = 4;

/// The values of so many keys are weighed at a time, while they are in the first-level cache.
constexpr std::int64_t kKeysAtOnce = 128;

class Attender {
 public:
  Attender(const Job& job, Precision precision)
      : products_(&kernels<ProductKernels>(job.machine.isa)),
        bf16_(precision == Precision::bf16 ? &kernels<Bf16Kernels>(job.machine.isa) : nullptr),
        copies_(&kernels<CopyKernels>(job.machine.isa)),
        multiply_(kernels<ElementwiseKernels>(job.machine.isa).kernel_for(Function::multiply)),
        add_(job.inputs.size() == 4 ? kernels<ElementwiseKernels>(job.machine.isa).kernel_for(Function::add)
                                    : nullptr),
        softmax_(kernels<LineKernels>(job.machine.isa).kernel_for(LineFunction::softmax)),
        op_(*job.node.as<op::Attention>()),
        queries_(job.outputs[0].shape.end()[-2]),
        keys_(job.inputs[1].shape.end()[-2]),
        depth_(job.inputs[1].shape.back()),
        width_(job.outputs[0].shape.back()) {
    locate_matrices(job);
    const std::int64_t lanes = job.machine.lanes();
    const std::int64_t tile = products_->tile_rows;
    panel_ = products_->panel_vectors * lanes;
    value_panel_ = std::min(panel_, round_up(width_, lanes));
    score_pitch_ = odd_pitch(keys_, lanes);
    const std::int64_t tiles_in_cache = job.machine.l2_bytes / 8 / (tile * score_pitch_ * kFloatBytes);
    band_ = std::min(std::clamp<std::int64_t>(tiles_in_cache, 4, 8) * tile, queries_);
    packs_ = queries_ >= kFewQueries || depth_ % lanes != 0 || width_ % lanes != 0;

    const auto reserve = [&](std::int64_t floats) {
      return std::exchange(scratch_floats_, scratch_floats_ + round_up(floats, kFloatsPerLine));
    };
    scaled_at_ = reserve(band_ * depth_);
    scores_at_ = reserve(band_ * score_pitch_);
    keys_at_ = reserve(packs_ ? round_up(keys_, panel_) * words(depth_) : 0);
    values_at_ = reserve(packs_ ? round_up(width_, value_panel_) * words(keys_) : 0);
    if (bf16_ != nullptr) {
      narrowed_at_ = reserve(NarrowRows::words_for(std::max(band_, panel_), std::max(depth_, keys_)));
    }
  }

  /// Queries are counted through all the heads.
  Items queries() const {
    return {heads_.size() * queries_, queries_ <= band_ ? queries_ : products_->tile_rows};
  }
  std::size_t scratch_bytes() const { return scratch_floats_ * sizeof(float); }

  void run(Range queries, const Frame& frame) const {
    auto* scratch = reinterpret_cast<float*>(frame.scratch);
    const Range heads = {queries.begin / queries_, ceil_div(queries.end, queries_)};
    std::int64_t first_query = heads.begin * queries_;
    const float* packed_keys = nullptr;  // neighbouring heads may share their keys and values
    const float* packed_values = nullptr;
    heads_.for_each(heads, [&](const Heads::Offsets& at) {
      Head head;
      for (int i = 0; i < kMatrices; ++i) {
        head[i] = frame.at(buffers_[i], at[i]);
      }
      if (packs_ && std::exchange(packed_keys, head[kKey]) != head[kKey]) {
        pack_keys(head[kKey], scratch);
      }
      if (packs_ && std::exchange(packed_values, head[kValue]) != head[kValue]) {
        pack_values(head[kValue], scratch + values_at_);
      }
      const std::int64_t end = std::min(queries.end - first_query, queries_);
      for (std::int64_t row = std::max<std::int64_t>(queries.begin - first_query, 0); row < end;
           row += band_) {
        const Range band = {row, std::min(row + band_, end)};
        score(head, band, scratch);
        weigh_values(head, band, scratch);
      }
      first_query += queries_;
    });
  }

 private:
  enum Matrix : std::uint8_t { kQuery, kKey, kValue, kMask, kResult, kMatrices };
  using Head = std::array<float*, kMatrices>;
  using Heads = Walk<kMatrices>;

  void locate_matrices(const Job& job) {
    const Layout& result = job.outputs[0];
    std::vector<Layout> layouts = job.inputs;
    layouts.resize(kMatrices, result);
    const int rank = result.rank();
    for (int i = 0; i < kMatrices; ++i) {
      Shape shape = result.shape;
      if (i == kMask && add_ != nullptr) {
        shape.back() = keys_;
      } else {
        std::copy(layouts[i].shape.end() - 2, layouts[i].shape.end(), shape.end() - 2);
      }
      const Layout whole = broadcast_to(layouts[i], shape);
      buffers_[i] = whole.buffer;
      row_strides_[i] = whole.strides[rank - 2];
      mask_is_one_per_row_ = i == kMask ? whole.strides.back() == 0 : mask_is_one_per_row_;
      layouts[i] = without_axes(whole, rank - 2, 2);
    }
    heads_ = Heads(layouts);
  }

  /// The words of 32 bits that hold so many terms of a sum.
  std::int64_t words(std::int64_t terms) const { return bf16_ != nullptr ? ceil_div(terms, 2) : terms; }

  /// Has a product read its left side, of so many terms, in the precision of the kernel.
  void narrow(Product& product, std::int64_t terms, float* scratch) const {
    if (bf16_ != nullptr) {
      bf16_->narrow_left_side(product, terms, scratch + narrowed_at_);
    }
  }

  void multiply(const Product& product) const {
    (bf16_ != nullptr ? bf16_->multiply : products_->multiply)(product);
  }

  void pack_keys(const float* keys, float* scratch) const {
    for (std::int64_t first = 0; first < keys_; first += panel_) {
      Product some = {.rows = std::min(panel_, keys_ - first),
                      .a = keys + first * row_strides_[kKey],
                      .a_stride = row_strides_[kKey]};
      narrow(some, depth_, scratch);
      copies_->copy({{some.rows, some.a_stride, 1}, {words(depth_), 1, panel_}}, some.a,
                    scratch + keys_at_ + first * words(depth_));
    }
  }

  void pack_values(const float* values, float* panels) const {
    for (std::int64_t first = 0; first < width_; first += value_panel_) {
      const std::int64_t columns = std::min(value_panel_, width_ - first);
      float* const panel = panels + first * words(keys_);
      if (bf16_ != nullptr) {
        bf16_->narrow_panel(values + first, row_strides_[kValue], keys_, columns, value_panel_, panel);
      } else {
        copies_->copy({{columns, 1, 1}, {keys_, row_strides_[kValue], value_panel_}}, values + first, panel);
      }
    }
  }

  /// Leaves the band's weights in the scratch memory.
  void score(const Head& head, Range band, float* scratch) const {
    float* scaled = scratch + scaled_at_;
    float* scores = scratch + scores_at_;
    const auto rows_of = [&](Matrix matrix) {
      return BlockOperation::Operand{head[matrix] + band.begin * row_strides_[matrix], row_strides_[matrix],
                                     matrix == kMask && mask_is_one_per_row_};
    };
    multiply_({band.size(), depth_, {rows_of(kQuery), {&op_.scale, 0, true}}, scaled, depth_});

    const Segment whole = {0, words(depth_)};
    Product product = {.rows = band.size(),
                       .columns = keys_,
                       .a = scaled,
                       .a_stride = depth_,
                       .segments = &whole,
                       .segment_count = 1,
                       .b = head[kKey],
                       .b_stride = row_strides_[kKey],
                       .c = scores,
                       .c_stride = score_pitch_};
    narrow(product, depth_, scratch);
    if (!packs_) {
      products_->multiply_by_dots(product);
    }
    for (std::int64_t first = 0; packs_ && first < keys_; first += panel_) {
      product.columns = std::min(panel_, keys_ - first);
      product.b = scratch + keys_at_ + first * words(depth_);
      product.b_stride = panel_;
      product.c = scores + first;
      multiply(product);
    }
    if (add_ != nullptr) {
      add_({band.size(), keys_, {{scores, score_pitch_}, rows_of(kMask)}, scores, score_pitch_});
    }
    const float where_masked = op_.zero_masked_rows ? 0 : std::numeric_limits<float>::quiet_NaN();
    softmax_.along({band.size(), keys_, scores, score_pitch_, scores, score_pitch_, where_masked});
  }

  void weigh_values(const Head& head, Range band, float* scratch) const {
    const std::int64_t value_stride = packs_ ? value_panel_ : row_strides_[kValue];
    Segment keys;
    Product product = {.rows = band.size(),
                       .a = scratch + scores_at_,
                       .a_stride = score_pitch_,
                       .segments = &keys,
                       .segment_count = 1,
                       .b_stride = value_stride,
                       .c_stride = row_strides_[kResult]};
    narrow(product, keys_, scratch);
    for (std::int64_t key = 0; key < words(keys_); key += kKeysAtOnce) {
      keys = {key, std::min(kKeysAtOnce, words(keys_) - key)};
      product.accumulate = key > 0;
      for (std::int64_t first = 0; first < width_; first += value_panel_) {
        product.columns = std::min(value_panel_, width_ - first);
        product.b = (packs_ ? scratch + values_at_ + first * words(keys_) : head[kValue] + first) +
                    key * value_stride;
        product.c = head[kResult] + band.begin * product.c_stride + first;
        multiply(product);
      }
    }
  }

  const ProductKernels* products_;
  const Bf16Kernels* bf16_;  ///< null in float32
  const CopyKernels* copies_;
  BlockKernel multiply_;
  BlockKernel add_;  ///< null without a mask
  LineKernelPair softmax_;
  op::Attention op_;
  std::int64_t queries_;  ///< of each head
  std::int64_t keys_;
  std::int64_t depth_;  ///< of a query or a key
  std::int64_t width_;  ///< of a value

  Heads heads_;
  std::array<int, kMatrices> buffers_ = {};
  Heads::Offsets row_strides_ = {};
  bool mask_is_one_per_row_ = false;

  bool packs_ = false;
  std::int64_t band_ = 0;
  std::int64_t panel_ = 0;
  std::int64_t value_panel_ = 0;
  std::int64_t score_pitch_ = 0;

  // Places in the scratch memory, in floats.
  std::int64_t scaled_at_ = 0;
  std::int64_t scores_at_ = 0;
  std::int64_t keys_at_ = 0;
  std::int64_t values_at_ = 0;
  std::int64_t narrowed_at_ = 0;
  std::int64_t scratch_floats_ = 0;
};

std::optional<Cost> assess_attention(const Problem& problem, Method method) {
  if (problem.node.as<op::Attention>() == nullptr || !is_plain_float(problem.node)) {
    return std::nullopt;
  }
  const Shape result = problem.output_shape();
  const Shape keys = problem.input_shape(1);
  if (method == Method::bf16 && result.end()[-2] < kFewQueries) {
    return std::nullopt;
  }
  const std::int64_t queries = element_count(result) / result.back();
  const auto scores = static_cast<double>(queries * keys.end()[-2]);
  const auto terms = static_cast<double>(keys.back() + result.back());
  return Cost{problem.machine.seconds_for(scores * (method == Method::bf16 ? terms / 2 + 24 : terms + 20))};
}

void prepare_attention(Job& job, Method method) {
  const Attender attender(job, precision_of(method));
  const auto body = [attender](Range queries, const Frame& frame) { attender.run(queries, frame); };
  job.steps.push_back(shared_step(job.machine, assess_attention(job, method)->seconds, attender.queries(),
                                  body, attender.scratch_bytes()));
}

}  // namespace

void add_attention_tactics(std::vector<Tactic>& table, Isa isa) {
  add_weightless_tactics(table, "attention", isa, assess_attention, prepare_attention);
}

}  // namespace strop::cpu
