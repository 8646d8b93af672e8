#include "import/tensorflow/signatures.h"

#include <algorithm>

#include "base/error.h"
#include "base/limits.h"

namespace strop::tensorflow {
namespace {

using Names = std::vector<std::string_view>;

/// The names of an operation's outputs, where it has several kinds.
const Names& output_names(std::string_view operation) {
  static const Names batch_norm = {
      "y", "batch_mean", "batch_variance", "reserve_space_1", "reserve_space_2", "reserve_space_3"};
  static const Names lstm = {"i", "cs", "f", "o", "ci", "co", "h"};
  static const std::map<std::string_view, Names> names = {
      {"BlockLSTM", lstm},
      {"BlockLSTMV2", lstm},
      {"CombinedNonMaxSuppression", {"nmsed_boxes", "nmsed_scores", "nmsed_classes", "valid_detections"}},
      {"FusedBatchNorm", batch_norm},
      {"FusedBatchNormV2", batch_norm},
      {"FusedBatchNormV3", batch_norm},
      {"GRUBlockCell", {"r", "u", "c", "h"}},
      {"LSTMBlockCell", lstm},
      {"ListDiff", {"out", "idx"}},
      {"MaxPoolWithArgmax", {"output", "argmax"}},
      {"Merge", {"output", "value_index"}},
      {"NonMaxSuppressionV4", {"selected_indices", "valid_outputs"}},
      {"NonMaxSuppressionV5", {"selected_indices", "selected_scores", "valid_outputs"}},
      {"Switch", {"output_false", "output_true"}},
      {"TensorArrayConcatV3", {"value", "lengths"}},
      {"TensorArrayV3", {"handle", "flow"}},
      {"TensorListConcat", {"tensor", "lengths"}},
      {"TensorListConcatV2", {"tensor", "lengths"}},
      {"TensorListPopBack", {"output_handle", "tensor"}},
      {"TopK", {"values", "indices"}},
      {"TopKV2", {"values", "indices"}},
      {"Unique", {"y", "idx"}},
      {"UniqueWithCounts", {"y", "idx", "count"}},
  };
  static const Names none;
  const auto found = names.find(operation);
  return found != names.end() ? found->second : none;
}

bool is_among(std::string_view operation, std::initializer_list<std::string_view> operations) {
  return std::ranges::find(operations, operation) != operations.end();
}

/// The type of an output that no attribute describes.
std::optional<DType> fixed_output_type(std::string_view operation, int output) {
  if (is_among(operation, {"Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual", "LogicalAnd",
                           "LogicalOr", "LogicalNot", "All", "Any", "IsNan", "IsInf", "IsFinite"})) {
    return DType::boolean;
  }
  if (is_among(operation, {"ResizeBilinear", "ResizeBicubic", "CropAndResize", "Dequantize"})) {
    return DType::f32;
  }
  if (operation == "Where" || (operation == "MaxPoolWithArgmax" && output == 1)) {
    return DType::i64;
  }
  if (operation == "Rank" || (operation.starts_with("NonMaxSuppression") && output == 0) ||
      (is_among(operation, {"TopK", "TopKV2", "DecodeWav"}) && output == 1)) {
    return DType::i32;
  }
  return std::nullopt;
}

}  // namespace

std::string describe(const NodeDef& node) {
  return fmt::format("node '{}' ({})", node.name, node.operation);
}

std::string_view without_ref(std::string_view operation) {
  return operation.starts_with("Ref") ? operation.substr(3) : operation;
}

bool hands_on(std::string_view operation) {
  return is_among(without_ref(operation),
                  {"Identity", "Switch", "_SwitchN", "Enter", "Exit", "NextIteration", "LoopCond"});
}

bool is_placeholder(std::string_view operation) {
  return is_among(operation, {"Placeholder", "PlaceholderV2"});
}

bool is_variable(std::string_view operation) {
  return is_among(operation, {"Variable", "VariableV2", "VarHandleOp", "ReadVariableOp", "ResourceGather"});
}

int output_position(std::string_view operation, std::string_view output) {
  const Names& names = output_names(operation);
  return static_cast<int>(std::ranges::find(names, output) - names.begin());
}

int result_count(const NodeDef& node) {
  const auto* count = find_attribute<std::int64_t>(node, node.operation == "Unpack" ? "num" : "num_split");
  if (count != nullptr) {
    return static_cast<int>(std::clamp<std::int64_t>(*count, 1, kMostParts));
  }
  const Names& names = output_names(node.operation);
  const bool has_by_products = node.operation.starts_with("FusedBatchNorm") || node.operation == "Merge";
  return names.empty() || has_by_products ? 1 : static_cast<int>(names.size());
}

DType output_type(const NodeDef& node, int output) {
  if (const std::optional<DType> fixed = fixed_output_type(node.operation, output)) {
    return *fixed;
  }
  for (const std::string_view name :
       {"dtype", "DstT", "Tout", "out_type", "output_type", "element_dtype", "Tparams", "T", "Tidx"}) {
    if (const auto* dtype = find_attribute<DType>(node, name)) {
      return *dtype;
    }
    if (const auto* opaque = find_attribute<Opaque>(node, name)) {
      fail(
          "{} has {}, which Strop does not support; name a later tensor among the shapes to feed that "
          "instead",
          describe(node), opaque->description);
    }
  }
  return DType::f32;
}

}  // namespace strop::tensorflow
