// Custom operators, whose options are bytes in a form of their own, and Flex operators among them.

#include <flatbuffers/flexbuffers.h>

#include <array>
#include <cstring>

#include "base/error.h"
#include "base/memory.h"
#include "import/common/windows.h"
#include "import/tensorflow/call.h"
#include "import/tensorflow/custom.h"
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
    is_sound_ = flexbuffers::VerifyBuffer(bytes_.data(), bytes_.size(), &visited);
  }

  bool is_map() const { return is_sound_ && root().IsMap(); }

  flexbuffers::Reference root() const {
    require(is_sound_, "its options are damaged");
    return flexbuffers::GetRoot(bytes_);
  }

  flexbuffers::Reference optional(const char* name) const { return root().AsMap()[name]; }

  flexbuffers::Reference required(const char* name) const {
    require(!optional(name).IsNull(), "the option '{}' is missing", name);
    return optional(name);
  }

 private:
  std::vector<std::uint8_t> bytes_;
  bool is_sound_ = false;
};

/// The options are a list of the operation's name and its NodeDef.
tensorflow::NodeDef flex_node(const Call& call) {
  const FlexOptions options(call);
  const flexbuffers::String message = options.root().AsVector()[1].AsString();
  const auto copy = std::make_shared<std::string>(message.str());
  return tensorflow::parse_node_def({std::as_bytes(std::span(*copy)), copy});
}

Operands flex_operation(Builder& b, const Call& call) {
  const tensorflow::NodeDef node = flex_node(call);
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

template <class Vector>
std::vector<flexbuffers::Reference> items_of(const Vector& vector) {
  std::vector<flexbuffers::Reference> items(vector.size());
  for (std::size_t i = 0; i < items.size(); ++i) {
    items[i] = vector[i];
  }
  return items;
}

/// A single value is a list of one.
std::vector<flexbuffers::Reference> as_list(const flexbuffers::Reference& value) {
  if (value.IsFixedTypedVector()) {
    return items_of(value.AsFixedTypedVector());
  }
  if (value.IsTypedVector()) {
    return items_of(value.AsTypedVector());
  }
  return value.IsUntypedVector() ? items_of(value.AsVector()) : std::vector{value};
}

tensorflow::Attribute attribute_from(const flexbuffers::Reference& value, Reservation& copies) {
  std::vector<std::int64_t> integers;
  std::vector<double> reals;
  std::vector<std::string> texts;
  for (const flexbuffers::Reference& item : as_list(value)) {
    if (item.IsString()) {
      texts.push_back(item.AsString().str());
    } else if (item.IsKey()) {
      texts.emplace_back(item.AsKey());
    } else if (item.IsBlob()) {
      texts.emplace_back(reinterpret_cast<const char*>(item.AsBlob().data()), item.AsBlob().size());
    } else if (item.IsFloat()) {
      reals.push_back(item.AsDouble());
    } else if (item.IsIntOrUint() || item.IsBool()) {
      reals.push_back(static_cast<double>(integers.emplace_back(item.AsInt64())));
    } else {
      return tensorflow::Opaque{"a nested or empty value"};
    }
    // Any number of entries may refer to one value, and each gets a copy.
    copies.grow(sizeof(std::string) + (texts.empty() ? 0 : texts.back().size()));
  }
  if (!texts.empty()) {
    return reals.empty() ? tensorflow::Attribute(texts) : tensorflow::Opaque{"a mixed list"};
  }
  return integers.size() == reals.size() ? tensorflow::Attribute(integers) : reals;
}

/// The options' bytes and, where those are a map, its entries.
tensorflow::Attributes custom_attributes(const Call& call) {
  tensorflow::Attributes attributes;
  if (const FlexOptions options(call); options.is_map()) {
    const flexbuffers::Map map = options.root().AsMap();
    Reservation copies;
    for (std::size_t i = 0; i < std::min(map.size(), map.Keys().size()); ++i) {
      attributes[map.Keys()[i].AsKey()] = attribute_from(map.Values()[i], copies);
    }
  }
  attributes.try_emplace("custom_options", call.op().custom_options);
  return attributes;
}

std::optional<op::Custom> find_custom(const Plugins& plugins, const Operator& op) {
  return plugins.find(op.type.substr(is_flex(op) ? kFlexPrefix.size() : 0));
}

Values plugin_operation(Builder& b, const Call& call) {
  return tensorflow::lower_custom(b, find_custom(call.frame().plugins(), call.op()).value(),
                                  is_flex(call.op()) ? flex_node(call).attributes : custom_attributes(call),
                                  call.operands());
}

}  // namespace

bool is_flex(const Operator& op) {
  return op.code == schema::Builtin::CUSTOM && op.type.starts_with(kFlexPrefix);
}

const Rule* flex_rule(const Operator& op) {
  static const Rule rule = {.elements = Elements::complex, .lower = flex_operation};
  return tensorflow::has_operation(op.type.substr(kFlexPrefix.size())) ? &rule : nullptr;
}

const Rule* plugin_rule(const Operator& op, const Plugins& plugins) {
  static const Rule rule = {.lower = plugin_operation};
  return op.code == schema::Builtin::CUSTOM && find_custom(plugins, op) ? &rule : nullptr;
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
