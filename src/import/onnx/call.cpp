#include "import/onnx/call.h"

#include <algorithm>
#include <numeric>

#include "base/convert.h"
#include "import/onnx/scope.h"

namespace strop::onnx {

using AttributeType = AttributeProto::Type;

Value* Operand::plain() const {
  require(!sequence, "a sequence stands where only a tensor is supported");
  require(tensor != nullptr, "a required tensor is left out");
  if (narrow != nullptr) {
    fail("type {} is supported only as the input of Cast or DequantizeLinear", narrow->name);
  }
  return tensor;
}

std::vector<Value*> to_values(const Operands& operands) {
  std::vector<Value*> values;
  values.reserve(operands.size());
  for (const Operand& operand : operands) {
    values.push_back(operand.plain());
  }
  return values;
}

Operands to_operands(const std::vector<Value*>& values) {
  return {values.begin(), values.end()};
}

Call::Call(const NodeProto& node, std::int64_t opset, Operands operands, Attributes attributes,
           const Scope& scope)
    : node_(node),
      opset_(opset),
      operands_(std::move(operands)),
      attributes_(std::move(attributes)),
      unread_(attributes_),
      scope_(scope) {}

const Operand& Call::operand(std::size_t index) const {
  static const Operand nothing;
  return index < operands_.size() ? operands_[index] : nothing;
}

Value* Call::input(std::size_t index) const {
  require(operand(index).is_present(), "input {} is missing", index);
  return operand(index).plain();
}

Value* Call::optional_input(std::size_t index) const {
  return operand(index).is_present() ? input(index) : nullptr;
}

Value* Call::filled_input(std::size_t index) const {
  Value* given = optional_input(index);
  return given != nullptr && product(given->shape) != 0 ? given : nullptr;
}

const Sequence& Call::sequence(std::size_t index) const {
  require(operand(index).sequence.has_value(), "input {} is not a sequence", index);
  return *operand(index).sequence;
}

bool Call::wants_output(std::size_t index) const {
  return index < node_.outputs.size() && !node_.outputs[index].empty();
}

void Call::refuse_input(std::size_t index, std::string_view what) const {
  require(!operand(index).is_present(), "the input {} is not supported", what);
}

const AttributeProto& Call::take(std::string_view name, AttributeType type) {
  const auto found = attributes_.find(name);
  require(found != attributes_.end(), "attribute '{}' is missing", name);
  const AttributeProto& attribute = *found->second;
  const bool fits = (attribute.type == type || attribute.type == AttributeType::unknown) &&
                    (type != AttributeType::tensor || attribute.tensor) &&
                    (type != AttributeType::graph || attribute.graph);
  require(fits, "attribute '{}' has the wrong type", name);
  unread_.erase(name);
  return attribute;
}

std::int64_t Call::integer(std::string_view name) {
  return take(name, AttributeType::integer).integer;
}

std::int64_t Call::integer(std::string_view name, std::int64_t fallback) {
  return has(name) ? integer(name) : fallback;
}

std::int64_t Call::positive(std::string_view name, std::optional<std::int64_t> fallback) {
  const std::int64_t value = fallback ? integer(name, *fallback) : integer(name);
  require(value > 0 && std::in_range<std::int32_t>(value), "attribute '{}' cannot be {}", name, value);
  return value;
}

bool Call::flag(std::string_view name, bool fallback) {
  return has(name) ? integer(name) != 0 : fallback;
}

DType Call::dtype(std::string_view name, DType fallback) {
  const std::int64_t data_type = integer(name, 0);
  return data_type != 0 ? dtype_from(data_type) : fallback;
}

float Call::real(std::string_view name, float fallback) {
  return has(name) ? take(name, AttributeType::real).real : fallback;
}

std::string_view Call::text(std::string_view name) {
  return take(name, AttributeType::text).text;
}

Integers Call::integers(std::string_view name, const Integers& fallback) {
  return has(name) ? take(name, AttributeType::integers).integers : fallback;
}

std::vector<float> Call::reals(std::string_view name) {
  return has(name) ? take(name, AttributeType::reals).reals : std::vector<float>();
}

Names Call::texts(std::string_view name) {
  return has(name) ? take(name, AttributeType::texts).texts : Names();
}

Operand Call::constant(Builder& b, std::string_view name) {
  return scope_.constant(b, *take(name, AttributeType::tensor).tensor);
}

const GraphProto& Call::graph(std::string_view name) {
  return *take(name, AttributeType::graph).graph;
}

void Call::ignore(std::initializer_list<std::string_view> names) {
  for (const std::string_view name : names) {
    unread_.erase(name);
  }
}

std::optional<Integers> Call::integers_or_input(Builder& b, std::string_view name, std::size_t index) {
  if (Value* given = optional_input(index)) {
    return b.integers_of(given, name);
  }
  return has(name) ? std::optional(integers(name)) : std::nullopt;
}

std::optional<Dims> Call::dims_or_input(Builder& b, std::string_view name, std::size_t index) {
  if (Value* given = optional_input(index)) {
    return b.dims_of(given);
  }
  return has(name) ? std::optional(to_dims(integers(name))) : std::nullopt;
}

Operands Call::lower(Builder& b, const GraphProto& graph, const Operands& inputs) const {
  Operands outputs = scope_.lower_subgraph(b, graph, inputs);
  b.set_sources({scope_.source_name(node_)});
  return outputs;
}

void Call::fail_on_unread_attributes() const {
  for (const auto& [name, attribute] : unread_) {
    // A leading underscore marks a tool's own note.
    require(name.starts_with('_'), "attribute '{}' is not supported", name);
  }
}

Value* as_scalar(Builder& b, Value* x) {
  return b.reshape(x, {});
}

Dim dim_of(Builder& b, Value* x) {
  return b.dims_of(b.reshape(x, {1})).front();
}

std::int64_t integer_of(Builder& b, Value* x, std::string_view what) {
  return b.integers_of(b.reshape(x, {1}), what).front();
}

double real_of(Builder& b, Value* x, std::string_view what) {
  return to_vector<double>(b.constant_of(as_scalar(b, x), what)).front();
}

void require_rank(const Value* x, int rank, std::string_view what) {
  require(x->rank() == rank, "{} must have {} axes, not {}", what, rank, x->rank());
}

Integers axes_between(std::int64_t first, std::int64_t end) {
  Integers axes(std::max<std::int64_t>(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

Value* at_least_single(Builder& b, Value* x) {
  return x->dtype == DType::f16 || x->dtype == DType::bf16 ? b.cast(x, DType::f32) : x;
}

}  // namespace strop::onnx
