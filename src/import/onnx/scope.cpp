#include "import/onnx/scope.h"

#include "base/limits.h"
#include "import/onnx/custom.h"
#include "import/onnx/operators.h"

namespace strop::onnx {

Scope::Scope(Shared& shared) : shared_(shared), opsets_(&shared.model.opsets) {}

void Scope::define(std::string_view name, Operand operand) {
  if (!name.empty()) {
    sequences_.grow(operand.sequence ? operand.sequence->size() * sizeof(void*) : 0);
    operands_.insert({name, std::move(operand)});
  }
}

const Operand& Scope::find(std::string_view name) const {
  for (const Scope* scope = this; scope != nullptr; scope = scope->parent_) {
    if (const auto found = scope->operands_.find(name); found != scope->operands_.end()) {
      return found->second;
    }
  }
  fail("nothing makes the tensor '{}'", name);
}

void Scope::lower(Builder& b, const GraphProto& graph, const Schedule& schedule) {
  // A loop's body may be lowered for every trip, even where it has no nodes.
  shared_.nodes_lowered += std::max<std::int64_t>(std::ssize(graph.nodes), 1);
  require_node_count(shared_.nodes_lowered);
  operands_.reserve(schedule.used.size());
  for (const TensorProto& initializer : graph.initializers) {
    if (schedule.used.contains(initializer.name) && !operands_.contains(initializer.name)) {
      define(initializer.name, constant(b, initializer));
    }
  }
  for (const NodeProto* node : schedule.nodes) {
    const std::string context = fmt::format("node '{}' ({})", node->name, node->op_type);
    Operands outputs = with_context(context, [&] { return lower_node(b, *node); });
    for (std::size_t i = 0; i < node->outputs.size(); ++i) {
      if (i < outputs.size()) {
        define(node->outputs[i], std::move(outputs[i]));
      } else {
        require(!schedule.used.contains(node->outputs[i]), "{}: output {} is not supported", context, i);
      }
    }
  }
}

Operands Scope::lower_subgraph(Builder& b, const GraphProto& graph, const Operands& inputs) const {
  Scope scope = nested();
  scope.parent_ = this;
  scope.arguments_ = arguments_;
  return scope.lower_body(b, graph, inputs);
}

Operand Scope::constant(Builder& b, const TensorProto& tensor) const {
  Value* value = b.constant(shared_.tensors.decode(tensor));
  return {value, element_type(tensor.data_type)};
}

std::string Scope::source_name(const NodeProto& node) const {
  return prefix_ + std::string(node.name);
}

Scope Scope::nested() const {
  require_nesting(depth_ + 1);
  Scope scope(shared_);
  scope.depth_ = depth_ + 1;
  scope.opsets_ = opsets_;
  scope.prefix_ = prefix_;
  return scope;
}

Operands Scope::lower_body(Builder& b, const GraphProto& graph, const Operands& inputs) {
  require(inputs.size() <= graph.inputs.size(), "its body takes {} inputs, not {}", graph.inputs.size(),
          inputs.size());
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    define(graph.inputs[i].name, inputs[i]);
  }
  lower(b, graph, schedule(graph, names_of(graph.outputs)));
  Operands outputs;
  for (const ValueInfoProto& output : graph.outputs) {
    outputs.push_back(find(output.name));
  }
  return outputs;
}

Operands Scope::lower_node(Builder& b, const NodeProto& node) const {
  Operands inputs;
  for (const std::string_view name : node.inputs) {
    inputs.push_back(name.empty() ? Operand() : find(name));
  }
  if (const FunctionProto* function = find_function(shared_.model, node)) {
    return expand(b, node, *function, std::move(inputs));
  }
  b.set_sources({source_name(node)});
  try {
    return lower_operator(b, node, std::move(inputs));
  } catch (const NeedsShapes&) {
    require(!shared_.inputs_are_fixed, "a size that depends on data decides a rank or an attribute");
    throw;
  }
}

Operands Scope::lower_operator(Builder& b, const NodeProto& node, Operands inputs) const {
  const Lowering lowering = find_operator(node.domain, node.op_type);
  if (lowering == nullptr) {
    return lower_custom(b, find_custom(shared_.plugins, node).value(), std::move(inputs), attributes_of(node),
                        shared_.tensors);
  }
  Call call(node, opset_of(node), std::move(inputs), attributes_of(node), *this);
  Operands outputs = lowering(b, call);
  call.ignore({"consumed_inputs"});
  call.fail_on_unread_attributes();
  return outputs;
}

Operands Scope::expand(Builder& b, const NodeProto& node, const FunctionProto& function,
                       Operands inputs) const {
  Scope scope = nested();
  scope.opsets_ = &function.opsets;
  scope.prefix_ = source_name(node) + "/";
  scope.arguments_ = attributes_of(node);
  for (const AttributeProto& fallback : function.defaults) {
    scope.arguments_.emplace(fallback.name, &fallback);
  }
  inputs.resize(std::max(inputs.size(), function.body.inputs.size()));
  return scope.lower_body(b, function.body, inputs);
}

Attributes Scope::attributes_of(const NodeProto& node) const {
  Attributes attributes;
  for (const AttributeProto& attribute : node.attributes) {
    if (attribute.reference.empty()) {
      attributes[attribute.name] = &attribute;
    } else if (const auto argument = arguments_.find(attribute.reference); argument != arguments_.end()) {
      attributes[attribute.name] = argument->second;
    }
  }
  return attributes;
}

std::int64_t Scope::opset_of(const NodeProto& node) const {
  for (const Opsets* opsets : {opsets_, &shared_.model.opsets}) {
    if (const auto found = opsets->find(node.domain); found != opsets->end()) {
      return found->second;
    }
  }
  // Other domains have only ever had one version.
  require(!node.domain.empty(), "the model names no opset for the standard domain");
  return 1;
}

}  // namespace strop::onnx
