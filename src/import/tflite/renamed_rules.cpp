// The built-in operators that are TensorFlow's under another name.

#include <utility>

#include "import/tensorflow/operators.h"
#include "import/tflite/operators.h"

namespace strop::tflite {
namespace {

using tensorflow::Attributes;

/// Turns an operator's options into TensorFlow's attributes.
using Translation = Attributes (*)(const Call& call);

Lowering as(std::string_view operation, Translation translate = nullptr) {
  return [operation, translate](Builder& b, const Call& call) {
    return tensorflow::lower_operation(b, operation, translate != nullptr ? translate(call) : Attributes{},
                                       call.inputs());
  };
}

Attributes adjoints(const Call& call) {
  const auto& options = call.options<schema::BatchMatMulOptions>();
  return {{"adj_x", options.adj_x()}, {"adj_y", options.adj_y()}};
}

template <class Options>
Attributes axis(const Call& call) {
  return {{"axis", std::int64_t{call.options<Options>().axis()}}};
}

template <class Options>
Attributes block_size(const Call& call) {
  return {{"block_size", std::int64_t{call.options<Options>().block_size()}}};
}

Attributes boundaries(const Call& call) {
  return {{"boundaries", elements_of<double>(call.options<schema::BucketizeOptions>().boundaries())}};
}

Attributes direction(const Call& call) {
  const auto& options = call.options<schema::CumsumOptions>();
  return {{"exclusive", options.exclusive()}, {"reverse", options.reverse()}};
}

Attributes fake_range(const Call& call) {
  const auto& options = call.options<schema::FakeQuantOptions>();
  return {{"min", double{options.min()}},
          {"max", double{options.max()}},
          {"num_bits", std::int64_t{options.num_bits()}},
          {"narrow_range", options.narrow_range()}};
}

Attributes keep_dims(const Call& call) {
  return {{"keep_dims", call.options<schema::ReducerOptions>().keep_dims()}};
}

Attributes mirror_mode(const Call& call) {
  return {{"mode",
           std::string(call.options<schema::MirrorPadOptions>().is_symmetric() ? "SYMMETRIC" : "REFLECT")}};
}

Attributes padded(const Call& /*call*/) {
  return {{"pad_to_max_output_size", true}};
}

Attributes parts(const Call& call) {
  return {{"num_split", std::ssize(call.op().outputs)}};
}

template <class Options>
Attributes sampling(const Call& call) {
  const auto& options = call.options<Options>();
  return {{"align_corners", options.align_corners()}, {"half_pixel_centers", options.half_pixel_centers()}};
}

Attributes sequence_axes(const Call& call) {
  const auto& options = call.options<schema::ReverseSequenceOptions>();
  return {{"seq_dim", std::int64_t{options.seq_dim()}}, {"batch_dim", std::int64_t{options.batch_dim()}}};
}

Attributes squeezed_axes(const Call& call) {
  return {{"squeeze_dims", elements_of<std::int64_t>(call.options<schema::SqueezeOptions>().axes())}};
}

Attributes unpacking(const Call& call) {
  Attributes attributes = axis<schema::UnpackOptions>(call);
  attributes["num"] = std::ssize(call.op().outputs);
  return attributes;
}

std::vector<Rule> renamed_arithmetic() {
  using enum schema::Builtin;
  using enum Elements;
  return {
      {ABS, real, as("Abs")},
      {ADD_N, real, as("AddN")},
      {ARG_MAX, real, as("ArgMax")},
      {ARG_MIN, real, as("ArgMin")},
      {ATAN2, real, as("Atan2")},
      {BATCH_MATMUL, real, as("BatchMatMulV2", adjoints)},
      {BITWISE_XOR, stored, as("BitwiseXor")},
      {BUCKETIZE, real, as("Bucketize", boundaries)},
      {CEIL, real, as("Ceil")},
      {COS, real, as("Cos")},
      {CUMSUM, real, as("Cumsum", direction)},
      {ELU, real, as("Elu")},
      {EQUAL, real, as("Equal")},
      {EXP, real, as("Exp")},
      {FAKE_QUANT, real, as("FakeQuantWithMinMaxArgs", fake_range)},
      {FLOOR, real, as("Floor")},
      {FLOOR_DIV, real, as("FloorDiv")},
      {FLOOR_MOD, real, as("FloorMod")},
      {GREATER, real, as("Greater")},
      {GREATER_EQUAL, real, as("GreaterEqual")},
      {LESS, real, as("Less")},
      {LESS_EQUAL, real, as("LessEqual")},
      {LOG, real, as("Log")},
      {LOG_SOFTMAX, real, as("LogSoftmax")},
      {LOGICAL_AND, real, as("LogicalAnd")},
      {LOGICAL_NOT, real, as("LogicalNot")},
      {LOGICAL_OR, real, as("LogicalOr")},
      {LOGISTIC, real, as("Sigmoid")},
      {MAXIMUM, real, as("Maximum")},
      {MEAN, real, as("Mean", keep_dims)},
      {MINIMUM, real, as("Minimum")},
      {NEG, real, as("Neg")},
      {NON_MAX_SUPPRESSION_V4, real, as("NonMaxSuppressionV4", padded)},
      {NON_MAX_SUPPRESSION_V5, real, as("NonMaxSuppressionV5", padded)},
      {NOT_EQUAL, real, as("NotEqual")},
      {POW, real, as("Pow")},
      {REDUCE_ALL, real, as("All", keep_dims)},
      {REDUCE_ANY, real, as("Any", keep_dims)},
      {REDUCE_MAX, real, as("Max", keep_dims)},
      {REDUCE_MIN, real, as("Min", keep_dims)},
      {REDUCE_PROD, real, as("Prod", keep_dims)},
      {RELU, real, as("Relu")},
      {RELU6, real, as("Relu6")},
      {RESIZE_BILINEAR, real, as("ResizeBilinear", sampling<schema::ResizeBilinearOptions>)},
      {RESIZE_NEAREST_NEIGHBOR, real, as("ResizeNearestNeighbor", sampling<schema::ResizeNearestOptions>)},
      {RIGHT_SHIFT, stored, as("RightShift")},
      {ROUND, real, as("Round")},
      {RSQRT, real, as("Rsqrt")},
      {SEGMENT_SUM, real, as("SegmentSum")},
      {SIGN, real, as("Sign")},
      {SIN, real, as("Sin")},
      {SQRT, real, as("Sqrt")},
      {SQUARE, real, as("Square")},
      {SQUARED_DIFFERENCE, real, as("SquaredDifference")},
      {SUM, real, as("Sum", keep_dims)},
      {TANH, real, as("Tanh")},
      {TOPK_V2, real, as("TopKV2")},
      {UNSORTED_SEGMENT_MAX, real, as("UnsortedSegmentMax")},
      {UNSORTED_SEGMENT_MIN, real, as("UnsortedSegmentMin")},
      {UNSORTED_SEGMENT_PROD, real, as("UnsortedSegmentProd")},
      {UNSORTED_SEGMENT_SUM, real, as("UnsortedSegmentSum")},
  };
}

/// Those that add zeros count as arithmetic, since a quantised zero is not the integer 0.
std::vector<Rule> renamed_movement() {
  using enum schema::Builtin;
  using enum Elements;
  return {
      {BATCH_TO_SPACE_ND, moved, as("BatchToSpaceND")},
      {BROADCAST_ARGS, real, as("BroadcastArgs")},
      {BROADCAST_TO, moved, as("BroadcastTo")},
      {DEPTH_TO_SPACE, moved, as("DepthToSpace", block_size<schema::DepthToSpaceOptions>)},
      {EXPAND_DIMS, moved, as("ExpandDims")},
      {FILL, moved, as("Fill")},
      {GATHER_ND, moved, as("GatherNd")},
      {MATRIX_DIAG, real, as("MatrixDiag")},
      {MATRIX_SET_DIAG, moved, as("MatrixSetDiag")},
      {MIRROR_PAD, moved, as("MirrorPad", mirror_mode)},
      {ONE_HOT, real, as("OneHot", axis<schema::OneHotOptions>)},
      {PACK, moved, as("Pack", axis<schema::PackOptions>)},
      {RANGE, real, as("Range")},
      {RANK, real, as("Rank")},
      {REVERSE_SEQUENCE, moved, as("ReverseSequence", sequence_axes)},
      {REVERSE_V2, moved, as("ReverseV2")},
      {SCATTER_ND, real, as("ScatterNd")},
      {SELECT, moved, as("Select")},
      {SELECT_V2, moved, as("SelectV2")},
      {SLICE, moved, as("Slice")},
      {SPACE_TO_BATCH_ND, real, as("SpaceToBatchND")},
      {SPACE_TO_DEPTH, moved, as("SpaceToDepth", block_size<schema::SpaceToDepthOptions>)},
      {SPARSE_TO_DENSE, moved, as("SparseToDense")},
      {SPLIT, moved, as("Split", parts)},
      {SPLIT_V, moved, as("SplitV", parts)},
      {SQUEEZE, moved, as("Squeeze", squeezed_axes)},
      {TILE, moved, as("Tile")},
      {TRANSPOSE, moved, as("Transpose")},
      {UNIQUE, real, as("Unique")},
      {UNPACK, moved, as("Unpack", unpacking)},
      {WHERE, real, as("Where")},
      {ZEROS_LIKE, real, as("ZerosLike")},
  };
}

}  // namespace

std::vector<Rule> renamed_rules() {
  std::vector<Rule> rules = renamed_arithmetic();
  std::ranges::move(renamed_movement(), std::back_inserter(rules));
  return rules;
}

}  // namespace strop::tflite
