// The operators that run subgraphs, and those of variables.

#include <array>
#include <utility>

#include "base/convert.h"
#include "base/error.h"
#include "import/tensorflow/control_flow.h"
#include "import/tflite/operators.h"

namespace strop::tflite {
namespace {

/// Runs a subgraph inside a branch or a loop. The variables' values follow its inputs, and then its results.
Operands call_carrying(Builder& b, const Call& call, int subgraph, const Operands& carried) {
  Variables variables = call.frame().variables();
  const Operands results = call.frame().call(subgraph, b, variables, variables.take_from(carried));
  require(variables.all().size() == call.frame().variables().all().size(),
          "a variable that is first set inside a branch or a loop is not supported");
  return variables.appended_to(results);
}

Operands run_if(Builder& b, const Call& call) {
  Value* condition = call.input(0);
  Operands carried = call.frame().variables().appended_to(call.operands());
  carried.erase(carried.begin());
  const auto branch = [&](int subgraph) -> tensorflow::Selection {
    return {condition, 1,
            [&, subgraph](Builder& inner) { return call_carrying(inner, call, subgraph, carried); }};
  };
  const std::array branches = {branch(call.op().subgraphs[0]), branch(call.op().subgraphs[1])};
  return call.frame().variables().take_from(tensorflow::lower_selection(b, branches));
}

Value* test_condition(Builder& b, const Call& call, const Operands& carried) {
  Variables before = call.frame().variables();
  const Operands inputs = before.take_from(carried);
  Variables after = before;
  const Operands verdict = call.frame().call(call.op().subgraphs[0], b, after, inputs);
  require(verdict.size() == 1 && after.all() == before.all(),
          "the loop's condition must have one output, and assign to no variable");
  return tensorflow::as_tensor(verdict.front());
}

Operands run_while(Builder& b, const Call& call) {
  const Subgraph& body = call.frame().file().subgraphs[call.op().subgraphs[1]];
  tensorflow::WhileLoop loop = {
      .condition = [&](Builder& inner,
                       const Operands& carried) { return test_condition(inner, call, carried); },
      .body = [&](Builder& inner,
                  const Operands& carried) { return call_carrying(inner, call, body.index, carried); },
  };
  for (const Operand& initial : call.frame().variables().appended_to(call.operands())) {
    const std::size_t i = loop.variables.size();
    const bool is_handed_on =
        i < body.inputs.size() && i < body.outputs.size() && body.inputs[i] == body.outputs[i];
    loop.variables.push_back({.initial = initial, .is_invariant = is_handed_on});
  }
  return call.frame().variables().take_from(tensorflow::lower_loop(b, loop));
}

/// A composite names a pattern for accelerators, and carries the subgraph that defines it.
Operands run_composite(Builder& b, const Call& call) {
  return call.frame().call(call.op().subgraphs.front(), b, call.frame().variables(), call.operands());
}

/// What the subgraph assigns becomes the variables' initial values, or constants if nothing updates them.
Values initialize_variables(Builder& b, const Call& call) {
  Frame& frame = call.frame();
  Variables initial(b.graph());
  frame.call(call.op().subgraphs.front(), b, initial, {});
  for (const auto& [name, value] : initial.all()) {
    if (frame.variables().find(name) != nullptr) {
      continue;
    }
    Tensor content = b.constant_of(value, "a variable's initial value");
    if (frame.file().updates_variables) {
      frame.variables().declare(name, std::move(content));
    } else {
      frame.variables().assign(name, b.constant(std::move(content)));
    }
  }
  return {};
}

Values variable_handle(Builder& b, const Call& call) {
  const auto& options = call.options<schema::VarHandleOptions>();
  const std::string name = fmt::format("{}/{}", flatbuffers::GetString(options.container()),
                                       flatbuffers::GetString(options.shared_name()));
  return {b.constant(Tensor::of({std::ssize(name)}, std::vector<std::uint8_t>(name.begin(), name.end())))};
}

std::string variable_name(Builder& b, const Call& call) {
  const auto bytes = to_vector<std::uint8_t>(b.constant_of(call.input(0), "the variable"));
  return {bytes.begin(), bytes.end()};
}

Values read_variable(Builder& b, const Call& call) {
  const std::string name = variable_name(b, call);
  Value* value = call.frame().variables().find(name);
  require(value != nullptr, "variable '{}' is read before it has a value", name);
  return {value};
}

Values assign_variable(Builder& b, const Call& call) {
  call.frame().variables().assign(variable_name(b, call), call.input(1));
  return {};
}

}  // namespace

std::vector<Rule> control_flow_rules() {
  using enum schema::Builtin;
  using enum Elements;
  return {
      {ASSIGN_VARIABLE, stored, assign_variable},
      {CALL_ONCE, stored, initialize_variables},
      {IF, stored, run_if},
      {READ_VARIABLE, stored, read_variable},
      {STABLEHLO_COMPOSITE, stored, run_composite},
      {VAR_HANDLE, stored, variable_handle},
      {WHILE, stored, run_while},
  };
}

}  // namespace strop::tflite
