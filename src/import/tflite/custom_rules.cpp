// Custom operators, whose options are bytes in a form of their own, and Flex operators among them.

#include <flatbuffers/flexbuffers.h>

#include <array>
#include <cstring>

#include "base/error.h"
#include "import/common/windows.h"
#include "import/tensorflow/call.h"
#include "import/tensorflow/operators.h"
#include "import/tflite/detection.h"
#include "import/tflite/operators.h"
#include "import/tflite/tensors.h"

namespace strop::tflite {
namespace {

constexpr std::string_view kFlexPrefix = "Flex";

/// Options in the form of a FlexBuffer. They are copied, since the file need not align them.
class FlexOptions {
 public:
  explicit FlexOptions(const Call& call) {
    const std::string_view text = call.op().custom_options.text();
    bytes_.assign(text.begin(), text.end());
    std::vector<std::uint8_t> visited;
    require(flexbuffers::VerifyBuffer(bytes_.data(), bytes_.size(), &visited), "its options are damaged");
  }

  flexbuffers::Reference root() const { return flexbuffers::GetRoot(bytes_); }
  flexbuffers::Reference optional(const char* name) const { return root().AsMap()[name]; }

  flexbuffers::Reference required(const char* name) const {
    require(!optional(name).IsNull(), "the option '{}' is missing", name);
    return optional(name);
  }

 private:
  std::vector<std::uint8_t> bytes_;
};

/// The options are a list of the operation's name and its NodeDef.
Operands flex_operation(Builder& b, const Call& call) {
  const FlexOptions options(call);
  const flexbuffers::String message = options.root().AsVector()[1].AsString();
  const auto copy = std::make_shared<std::string>(message.str());
  const tensorflow::NodeDef node = tensorflow::parse_node_def({std::as_bytes(std::span(*copy)), copy});
  Operands operands = call.operands();
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (is_complex(call.input_entry(i))) {
      require(call.input(i)->rank() > 0, "input {} does not hold complex numbers", i);
      operands[i] = tensorflow::Complex{call.input(i)};
    }
  }
  Operands results =
      tensorflow::lower_operands(b, call.op().type.substr(kFlexPrefix.size()), node.attributes, operands);
  for (Operand& result : results) {
    if (std::holds_alternative<tensorflow::Complex>(result)) {
      result = tensorflow::as_pairs(result);
    }
  }
  return results;
}

Values audio_spectrogram(Builder& b, const Call& call) {
  const FlexOptions options(call);
  return tensorflow::lower_operation(b, "AudioSpectrogram",
                                     {{"window_size", options.required("window_size").AsInt64()},
                                      {"stride", options.required("stride").AsInt64()},
                                      {"magnitude_squared", options.optional("magnitude_squared").AsBool()}},
                                     call.inputs());
}

Values cepstrum(Builder& b, const Call& call) {
  const FlexOptions options(call);
  tensorflow::Attributes attributes;
  for (const char* limit : {"lower_frequency_limit", "upper_frequency_limit"}) {
    attributes[limit] = static_cast<double>(options.required(limit).AsInt64());
  }
  for (const char* count : {"filterbank_channel_count", "dct_coefficient_count"}) {
    attributes[count] = options.required(count).AsInt64();
  }
  return tensorflow::lower_operation(b, "Mfcc", attributes, call.inputs());
}

Values detection_post_process(Builder& b, const Call& call) {
  constexpr std::int64_t kUsualPerClass = 100;
  const FlexOptions given(call);
  const flexbuffers::Reference per_class = given.optional("detections_per_class");
  const DetectionOptions options = {
      .class_count = given.required("num_classes").AsInt32(),
      .most_detections = given.required("max_detections").AsInt32(),
      .by_class = given.optional("use_regular_nms").AsBool(),
      .most_per_class = per_class.IsNull() ? kUsualPerClass : per_class.AsInt32(),
      .classes_per_detection = given.required("max_classes_per_detection").AsInt32(),
      .score_threshold = given.required("nms_score_threshold").AsFloat(),
      .overlap_threshold = given.required("nms_iou_threshold").AsFloat(),
      .scales = {given.required("y_scale").AsFloat(), given.required("x_scale").AsFloat(),
                 given.required("h_scale").AsFloat(), given.required("w_scale").AsFloat()},
  };
  Value* encodings = call.input_of_rank(0, 3);
  Value* scores = call.input_of_rank(1, 3);
  return detect(b, encodings, scores, call.input_of_rank(2, 2), options);
}

/// MediaPipe's. The options are three integers: the padding, and the strides of the width and the height.
Values transposed_convolution_with_bias(Builder& b, const Call& call) {
  constexpr std::int32_t kSame = 1;
  std::array<std::int32_t, 3> options = {};
  require(call.op().custom_options.span.size() >= sizeof options, "its options are damaged");
  std::memcpy(options.data(), call.op().custom_options.span.data(), sizeof options);
  const compose::WindowSpec spec = {
      .strides = {options[2], options[1]},
      .padding = options[0] == kSame ? compose::Padding::same_upper : compose::Padding::given,
  };
  Value* x = call.input_of_rank(0, 4);
  Value* weights = b.move_axis(call.parameter(1, x, 4), 0, -1);
  return {compose::transposed_convolution(b, x, weights, call.parameter(2, x, 1), spec, {}, 1,
                                          compose::Channels::last)};
}

}  // namespace

bool is_flex(const Operator& op) {
  return op.code == schema::Builtin::CUSTOM && op.type.starts_with(kFlexPrefix);
}

const Rule* flex_rule(const Operator& op) {
  static const Rule rule = {.elements = Elements::complex, .lower = flex_operation};
  return tensorflow::has_operation(op.type.substr(kFlexPrefix.size())) ? &rule : nullptr;
}

std::vector<Rule> custom_rules() {
  return {
      {.lower = audio_spectrogram, .custom_name = "AudioSpectrogram"},
      {.lower = transposed_convolution_with_bias, .custom_name = "Convolution2DTransposeBias"},
      {.lower = cepstrum, .custom_name = "Mfcc"},
      {.lower = detection_post_process, .custom_name = "TFLite_Detection_PostProcess"},
  };
}

}  // namespace strop::tflite
