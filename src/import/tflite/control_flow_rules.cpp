// The operators that run subgraphs, and those of variables.

#include <utility>

#include "base/convert.h"
#include "base/error.h"
#include "import/tflite/operators.h"

namespace strop::tflite {
namespace {

/// Runs a subgraph inside a branch or a loop. The variables' values follow its inputs, and then its results.
Values call_carrying(Builder& b, const Call& call, int subgraph, const Values& carried) {
  Variables variables = call.frame().variables();
  const Values results = call.frame().call(subgraph, b, variables, variables.take_from(carried));
  require(variables.all().size() == call.frame().variables().all().size(),
          "a variable that is first set inside a branch or a loop is not supported");
  return variables.appended_to(results);
}

Values run_if(Builder& b, const Call& call) {
  Value* condition = call.input(0);
  Values carried = call.frame().variables().appended_to(call.inputs());
  carried.erase(carried.begin());
  const auto branch = [&](int subgraph) {
    return [&, subgraph](Builder& inner) { return call_carrying(inner, call, subgraph, carried); };
  };
  const std::vector<int>& subgraphs = call.op().subgraphs;
  return call.frame().variables().take_from(b.branch(condition, branch(subgraphs[0]), branch(subgraphs[1])));
}

Values run_while(Builder& b, const Call& call) {
  const std::vector<int>& subgraphs = call.op().subgraphs;
  // The test may itself assign to variables, so it gives their values too.
  const auto test = [&](Builder& inner, Values carried) {
    Variables variables = call.frame().variables();
    const Values verdict = variables.take_from(call_carrying(inner, call, subgraphs[0], carried));
    require(verdict.size() == 1, "the loop's condition must have one output, and has {}", verdict.size());
    carried.resize(carried.size() - variables.all().size());
    return Builder::Trip{verdict.front(), variables.appended_to(std::move(carried))};
  };
  const auto body = [&](Builder& inner, Value* /*trip*/, const Values& carried) {
    return test(inner, call_carrying(inner, call, subgraphs[1], carried));
  };
  Builder::Trip first = test(b, call.frame().variables().appended_to(call.inputs()));
  return call.frame().variables().take_from(b.loop(nullptr, first.condition, std::move(first.carried), body));
}

/// A composite names a pattern for accelerators, and carries the subgraph that defines it.
Values run_composite(Builder& b, const Call& call) {
  return call.frame().call(call.op().subgraphs.front(), b, call.frame().variables(), call.inputs());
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
  using enum Operands;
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
