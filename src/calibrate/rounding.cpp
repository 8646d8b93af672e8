#include "calibrate/rounding.h"

#include <algorithm>

#include "graph/builder.h"
#include "graph/permutation.h"
#include "passes/query.h"
#include "reference/evaluate.h"

namespace strop::calibration {
namespace {

/// Whether each element of the result is one of the inputs', and would be the same one after rounding.
bool picks_elements(const Op& op) {
  return picks_pixels(op) || holds_any<op::Transpose, op::Reshape, op::Concat, op::Pad>(op);
}

/// Whether a node may read a tensor's bytes in place of its floats. A layer that stays in float may not.
bool bears_rounding(const Node* reader) {
  const auto computes_smoothly = [](const Node* node) {
    return holds_any<op::Apply, op::Concat, op::Pool, op::Reduce, op::Resize>(node->op) &&
           node->output()->dtype == DType::f32 && !passes::feeds_discontinuity(node->output());
  };
  if (reader->as<op::Transpose>() != nullptr) {
    return reader->output()->exports == 0 && std::ranges::all_of(reader->output()->users, computes_smoothly);
  }
  return computes_smoothly(reader);
}

/// The floats of an input, or of a part of another tensor, are in memory whoever reads them.
bool is_computed(const Value* value) {
  return value->producer != nullptr && value->producer->as<op::Slice>() == nullptr;
}

class Rounder {
 public:
  Rounder(Graph& graph, std::span<Node* const> layers, const Encoding& encoding)
      : layers_(layers),
        encoding_(encoding),
        builder_(graph, reference::evaluate),
        x_(layers.front()->inputs[0]),
        transpose_(passes::produced_by<op::Transpose>(x_)),
        scale_(builder_.scalar(encoding.scale, DType::f32)),
        zero_point_(builder_.scalar(encoding.zero_point, DType::u8)) {}

  Value* run() {
    // A channels-first model reads the tensor from before the Transpose that its convolutions need.
    Value* const planar = transpose_ != nullptr ? transpose_->inputs[0] : nullptr;
    const std::vector<Node*> readers = other_readers(x_);
    const std::vector<Node*> planar_readers = other_readers(planar);
    const bool shares = is_computed(planar != nullptr ? planar : x_) && can_share(x_, readers) &&
                        (planar == nullptr || can_share(planar, planar_readers));
    if (shares) {
      given_up_ = {x_, planar};
    }

    builder_.set_sources(layers_.front()->sources);
    Value* const gains = encoding_.gains.empty() ? nullptr : gains_for(x_);
    Value* const rounded = builder_.emit(op::Dequantize{}, {codes_of(x_, gains, 0), scale_, zero_point_});
    if (shares && readers.size() + planar_readers.size() > 0) {
      builder_.set_sources((readers.empty() ? planar_readers : readers).front()->sources);
      Value* const restored =
          gains != nullptr ? builder_.multiply(rounded, builder_.divide(1.0, gains)) : rounded;
      if (planar != nullptr) {
        redirect(planar_readers, planar, untransposed(restored, *transpose_));
      }
      redirect(readers, x_, restored);
    }
    return rounded;
  }

 private:
  std::vector<Node*> other_readers(const Value* value) const {
    std::vector<Node*> readers = value != nullptr ? value->users : std::vector<Node*>();
    std::erase_if(readers, [&](const Node* node) {
      return node == transpose_ || std::ranges::count(layers_, node) > 0;
    });
    return readers;
  }

  /// Outputs get floats. So does the sum around a matrix product, whose tensors are small beside its weights.
  bool can_share(const Value* value, const std::vector<Node*>& readers) const {
    return value->exports == 0 && (readers.empty() || layers_.front()->as<op::Conv>() != nullptr) &&
           std::ranges::all_of(readers, bears_rounding);
  }

  Value* gains_for(const Value* x) {
    Shape shape(x->shape.size(), 1);
    shape.back() = std::ssize(encoding_.gains);
    return builder_.constant(Tensor::of(shape, encoding_.gains));
  }

  Value* untransposed(Value* value, const Node& transpose) {
    return builder_.transpose(value, inverse(transpose.as<op::Transpose>()->permutation));
  }

  /// Whether the bytes of a value are better made from those of its producer's inputs.
  bool can_look_behind(const Value* value, const Value* gains) const {
    const Node* const producer = value->producer;
    if (producer == nullptr || !picks_elements(producer->op) ||
        !(value->has_one_use() || std::ranges::count(given_up_, value) > 0)) {
      return false;
    }
    return gains == nullptr || producer->as<op::Transpose>() != nullptr ||
           (producer->as<op::Pool>() != nullptr && passes::is_per_channel(gains, value));
  }

  /// `gains` is null, or has the value's rank.
  Value* codes_of(Value* value, Value* gains, int depth) {
    constexpr int kDeepest = 12;
    if (depth == kDeepest || !can_look_behind(value, gains)) {
      Value* const scaled = gains != nullptr ? builder_.multiply(value, gains) : value;
      return builder_.emit(op::Quantize{}, {scaled, scale_, zero_point_});
    }
    const Node& producer = *value->producer;
    if (gains != nullptr && producer.as<op::Transpose>() != nullptr) {
      gains = untransposed(gains, producer);
    }
    std::vector<Value*> inputs;
    for (Value* input : producer.inputs) {
      inputs.push_back(codes_of(input, gains, depth + 1));
    }
    return builder_.graph().add_node(producer.op, inputs, producer.sources)->output();
  }

  void redirect(const std::vector<Node*>& readers, Value* from, Value* to) {
    Graph& graph = builder_.graph();
    for (const Node* reader : readers) {
      if (!reader->released) {
        std::vector<Value*> inputs = reader->inputs;
        std::ranges::replace(inputs, from, to);
        graph.replace(reader->output(), graph.add_node(reader->op, inputs, reader->sources)->output());
      }
    }
  }

  std::span<Node* const> layers_;
  const Encoding& encoding_;
  Builder builder_;
  Value* x_;
  const Node* transpose_;
  Value* scale_;
  Value* zero_point_;
  std::vector<const Value*> given_up_;  ///< floats that nothing will read any more
};

}  // namespace

Value* round_input(Graph& graph, std::span<Node* const> layers, const Encoding& encoding) {
  return Rounder(graph, layers, encoding).run();
}

}  // namespace strop::calibration
