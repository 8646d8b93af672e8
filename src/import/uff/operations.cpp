#include "import/uff/operations.h"

#include <algorithm>
#include <cctype>
#include <map>
#include <utility>

#include "base/convert.h"
#include "import/common/arithmetic.h"
#include "import/common/movement.h"
#include "import/tensorflow/call.h"
#include "import/tensorflow/custom.h"
#include "import/tensorflow/operators.h"
#include "import/tensorflow/signatures.h"

namespace strop::uff {
namespace {

using compose::Channels;
using tensorflow::Call;
using tensorflow::Integers;
using Orders = std::vector<std::string>;

/// TensorFlow's operation on the node's inputs, and then on `more`.
Value* as_tensorflow(Call& call, std::string_view operation, const tensorflow::Attributes& attributes = {},
                     const std::vector<Value*>& more = {}) {
  std::vector<Value*> inputs = call.inputs();
  inputs.insert(inputs.end(), more.begin(), more.end());
  return tensorflow::lower_operation(call.builder(), operation, attributes, inputs).front();
}

Value* integers_field(Call& call, std::string_view name) {
  return call.builder().from_dims(to_dims(call.integers(name)));
}

Value* axis_field(Call& call) {
  return call.builder().from_dim(call.integer("axis", 0));
}

// Layouts --------------------------------------------------------------------------------------------------

std::string order_of(Call& call, std::size_t input) {
  const auto orders = call.get<Orders>("inputs_orders");
  require(input < orders.size(), "it states no layout for input {}", input);
  return orders[input];
}

std::optional<Channels> channels_in(std::string_view order) {
  if (order == "0+1") {
    return Channels::last;
  }
  return order == "01+" ? std::optional(Channels::first) : std::nullopt;
}

Channels data_channels(Call& call) {
  const std::optional<Channels> channels = channels_in(order_of(call, 0));
  require(channels.has_value(), "the layout of its input is neither N+C nor NC+");
  return channels.value_or(Channels::last);
}

/// The weights at input 1, as [window..., inputs, outputs].
Value* weights_of(Call& call) {
  Builder& b = call.builder();
  const std::string order = order_of(call, 1);
  require(order == "+10" || order == "+01", "the layout of its weights is neither +CK nor +KC");
  return order == "+10" ? call.input(1) : b.move_axis(call.input(1), -1, -2);
}

compose::WindowSpec window_fields(Call& call) {
  using enum compose::Padding;
  return {
      .strides = call.integers("strides"),
      .dilations = call.integers("dilation"),
      .padding = call.choice<compose::Padding>("implicit_padding", {{"valid", given}, {"same", same_upper}}),
      .pads_before = call.integers("padding"),
      .pads_after = call.integers("padding")};
}

// Layers ---------------------------------------------------------------------------------------------------

Value* convolution(Call& call) {
  Builder& b = call.builder();
  const std::int64_t groups = call.integer("number_groups", 1);
  const Channels channels = data_channels(call);
  Value* weights = weights_of(call);
  const Dim depth = compose::size_at(call.input(0), channels == Channels::first ? 1 : -1);
  if (groups > 1 && depth == groups && compose::size_at(weights, -2) == groups) {
    Dims shape = weights->shape;  // a depthwise filter keeps TensorFlow's [window..., channels, multiplier]
    shape.back() = shape.back() * std::exchange(shape[shape.size() - 2], 1);
    weights = b.reshape(weights, shape);
  }
  return compose::convolution(b, call.input(0), weights, nullptr, window_fields(call), groups, channels);
}

Value* transposed_convolution(Call& call) {
  require(call.integer("number_groups", 1) == 1, "groups are not supported");
  const Channels channels = data_channels(call);
  const Dims shape = call.sizes(2);
  require(shape.size() == call.input(0)->shape.size() && shape.size() > 2,
          "the output's shape has the wrong rank");
  const auto first = shape.begin() + (channels == Channels::first ? 2 : 1);
  return compose::transposed_convolution(call.builder(), call.input(0), weights_of(call), nullptr,
                                         window_fields(call), Dims(first, first + std::ssize(shape) - 2), 1,
                                         channels);
}

/// `padding` stands for a Pad that the converter absorbed, so its zeros take part.
Value* pool(Call& call) {
  using enum op::Pooling;
  Builder& b = call.builder();
  const Channels channels = data_channels(call);
  const auto pooling = call.choice<op::Pooling>("func", {{"max", maximum}, {"avg", average}});
  compose::WindowSpec spec = window_fields(call);
  spec.sizes = call.integers("kernel");
  Value* x = call.input(0);
  if (!spec.pads_before.empty()) {
    Dims amounts = to_dims(spec.pads_before);
    amounts.insert(channels == Channels::first ? amounts.begin() : amounts.end(), 0);
    amounts.insert(amounts.begin(), 0);
    x = b.emit(op::Pad{amounts, amounts}, {x, b.scalar(0, x->dtype)});
    spec.pads_before = spec.pads_after = {};
  }
  return compose::pool(b, x, pooling, spec, channels);
}

/// An input that was declared with extra axes of size 1 arrives here with them.
Value* fully_connected(Call& call) {
  Builder& b = call.builder();
  const auto matrix = [&](std::size_t input, std::string_view plain_order) {
    const std::string order = order_of(call, input);
    require(order == "01" || order == "10", "the layout of input {} is not a matrix's", input);
    Value* x = compose::flatten(b, call.input(input), 1);
    return order == plain_order ? x : b.transpose(x, {1, 0});
  };
  return b.matmul(matrix(0, "01"), matrix(1, "10"));
}

Value* batch_norm(Call& call) {
  return compose::batch_norm(call.builder(), call.input(0), call.input(1), call.input(2), call.input(3),
                             call.input(4), call.number("epsilon", 0), data_channels(call));
}

/// Like Softmax, it states a layout that means nothing: TensorFlow's operation works on the last axis.
Value* local_response(Call& call) {
  call.ignore({"inputs_orders"});
  return as_tensorflow(call, "LRN",
                       {{"depth_radius", call.integer("window_size", 0)},
                        {"alpha", call.number("alpha", 0)},
                        {"beta", call.number("beta", 0)},
                        {"bias", call.number("k", 0)}});
}

Value* softmax(Call& call) {
  call.ignore({"inputs_orders"});
  require(call.integer("axis", 0) == 0, "the meaning of an axis other than 0 is unknown");
  return as_tensorflow(call, "Softmax");
}

// Arithmetic -----------------------------------------------------------------------------------------------

/// The operation of TensorFlow's that the field `func` names, which must be among `functions`.
std::string named_operation(Call& call, std::initializer_list<std::string_view> functions) {
  auto name = call.get<std::string>("func");
  require(std::ranges::find(functions, name) != functions.end(), "func '{}' is not supported", name);
  name.front() = static_cast<char>(std::toupper(name.front()));
  return name;
}

Value* unary(Call& call) {
  return as_tensorflow(
      call, named_operation(
                call, {"neg",  "exp",  "log",  "abs",  "sqrt", "rsqrt", "square", "sin",   "cos",  "tan",
                       "sinh", "cosh", "asin", "acos", "atan", "asinh", "acosh",  "atanh", "ceil", "floor"}));
}

Value* activation(Call& call) {
  return as_tensorflow(call, named_operation(call, {"relu", "relu6", "tanh", "sigmoid", "elu", "selu",
                                                    "softsign", "softplus"}));
}

Value* binary(Call& call) {
  const std::string name = named_operation(call, {"add", "sub", "mul", "div", "min", "max", "pow"});
  return as_tensorflow(call, name == "Min" || name == "Max" ? name + "imum" : name);
}

Value* reduce(Call& call) {
  return as_tensorflow(call, named_operation(call, {"sum", "mean", "prod", "min", "max"}),
                       {{"keep_dims", call.flag("keepdims")}}, {integers_field(call, "axes")});
}

// Data and movement ----------------------------------------------------------------------------------------

Value* constant(Call& call) {
  const DType dtype = call.dtype("dtype", DType::f32);
  const Shape shape = call.integers("shape");
  const auto blob = call.get<Bytes>("values", Bytes{});
  require(dtype != DType::i64 || shape != Shape{0},
          "the converter lost the value of this int64 constant; read the frozen graph instead");
  return call.builder().constant(tensor_from_bytes(dtype, shape, blob.span, blob.owner));
}

Value* strided_slice(Call& call) {
  tensorflow::Attributes masks;
  for (const char* name : {"begin_mask", "end_mask", "shrink_axis_mask"}) {
    masks[name] = call.integer(name, 0);
  }
  return as_tensorflow(call, "StridedSlice", masks);
}

Value* gather(Call& call) {
  call.ignore({"indices_dtype", "params_dtype", "validate_indices"});
  return as_tensorflow(call, "GatherV2", {}, {axis_field(call)});
}

const std::map<std::string_view, Value* (*)(Call&)>& uff_operations() {
  static const std::map<std::string_view, Value* (*)(Call&)> operations = {
      {"Activation", activation},
      {"ArgMax", [](Call& call) { return as_tensorflow(call, "ArgMax", {}, {axis_field(call)}); }},
      {"ArgMin", [](Call& call) { return as_tensorflow(call, "ArgMin", {}, {axis_field(call)}); }},
      {"BatchNorm", batch_norm},
      {"Binary", binary},
      {"Concat", [](Call& call) { return call.builder().concat(call.inputs(), call.integer("axis", 0)); }},
      {"Const", constant},
      {"Conv", convolution},
      {"ConvTranspose", transposed_convolution},
      {"ExpandDims",
       [](Call& call) { return call.builder().unsqueeze(call.input(0), {call.integer("axis", 0)}); }},
      {"Flatten", [](Call& call) { return compose::flatten(call.builder(), call.input(0), 1); }},
      {"FullyConnected", fully_connected},
      {"Gather", gather},
      {"GatherV2", gather},
      {"Identity", [](Call& call) { return call.input(0); }},
      {"LRN", local_response},
      {"LeakyRelu",
       [](Call& call) {
         return as_tensorflow(call, "LeakyRelu", {{"alpha", call.number("alpha", 0)}});
       }},
      {"MarkOutput", [](Call& call) { return call.input(0); }},
      {"Pad", [](Call& call) { return as_tensorflow(call, "Pad"); }},
      {"Pool", pool},
      {"Reduce", reduce},
      {"Reshape", [](Call& call) { return as_tensorflow(call, "Reshape"); }},
      {"Shape", [](Call& call) { return as_tensorflow(call, "Shape"); }},
      {"Softmax", softmax},
      {"Squeeze",
       [](Call& call) {
         return as_tensorflow(call, "Squeeze", {{"squeeze_dims", call.integers("axes")}});
       }},
      {"Stack",
       [](Call& call) { return compose::stack(call.builder(), call.inputs(), call.integer("axis", 0)); }},
      {"StridedSlice", strided_slice},
      {"Transpose",
       [](Call& call) {
         return as_tensorflow(call, "Transpose", {}, {integers_field(call, "permutation")});
       }},
      {"Unary", unary},
  };
  return operations;
}

bool is_built_in(std::string_view name) {
  return name.starts_with('_') ? tensorflow::has_operation(name.substr(1)) : uff_operations().contains(name);
}

/// The converter puts an underscore before each operation that it does not know.
std::optional<op::Custom> find_custom(const Plugins& plugins, std::string_view name) {
  return plugins.find(name.substr(name.starts_with('_') ? 1 : 0));
}

/// UFF drops the number of the output from each input, so readers of different ones look alike.
Value* only_output(const std::vector<Value*>& outputs) {
  require(outputs.size() == 1, "it has {} outputs, which UFF cannot tell apart", outputs.size());
  return outputs.front();
}

}  // namespace

std::vector<std::string_view> operation_names() {
  std::vector<std::string_view> names;
  for (const auto& row : uff_operations()) {
    names.push_back(row.first);
  }
  return names;
}

bool is_supported(const tensorflow::NodeDef& node, const Plugins& plugins) {
  return is_built_in(node.operation) || find_custom(plugins, node.operation);
}

std::optional<Channels> stated_channels(const tensorflow::NodeDef& node) {
  if (const auto* format = tensorflow::find_attribute<std::string>(node, "data_format")) {
    return format->starts_with("NC") ? Channels::first : Channels::last;
  }
  const auto* orders = tensorflow::find_attribute<Orders>(node, "inputs_orders");
  const bool is_placeholder = node.operation == "Softmax" || node.operation == "LRN";
  return orders == nullptr || orders->empty() || is_placeholder ? std::nullopt : channels_in(orders->front());
}

Value* lower_node(Builder& builder, const tensorflow::NodeDef& node, const std::vector<Value*>& inputs,
                  const Plugins& plugins) {
  const tensorflow::Operands operands(inputs.begin(), inputs.end());
  if (!is_built_in(node.operation)) {
    const op::Custom custom = find_custom(plugins, node.operation).value();
    return only_output(tensorflow::lower_custom(builder, custom, node.attributes, operands));
  }
  if (node.operation.starts_with('_')) {
    return only_output(
        tensorflow::lower_operation(builder, node.operation.substr(1), node.attributes, inputs));
  }
  Call call(builder, node.attributes, operands);
  Value* result = uff_operations().at(node.operation)(call);
  call.require_all_read();
  return result;
}

}  // namespace strop::uff
