#include "import/tensorflow/lowering.h"

#include <algorithm>

#include "base/limits.h"
#include "import/common/expansion.h"
#include "import/common/unsupported.h"
#include "import/tensorflow/call.h"
#include "import/tensorflow/control_flow.h"
#include "import/tensorflow/custom.h"
#include "import/tensorflow/operators.h"
#include "import/tensorflow/regions.h"
#include "import/tensorflow/signatures.h"

namespace strop::tensorflow {
namespace {

constexpr std::size_t kMostAlternatives = 256;

/// The operations that run functions of the library.
enum class Functional : std::uint8_t { none, call, if_else, switch_case, while_loop };

const std::map<std::string_view, Functional>& functional_kinds() {
  static const std::map<std::string_view, Functional> kinds = {
      {"PartitionedCall", Functional::call}, {"StatefulPartitionedCall", Functional::call},
      {"If", Functional::if_else},           {"StatelessIf", Functional::if_else},
      {"Case", Functional::switch_case},     {"StatelessCase", Functional::switch_case},
      {"While", Functional::while_loop},     {"StatelessWhile", Functional::while_loop},
  };
  return kinds;
}

Functional functional_kind(std::string_view operation) {
  const auto found = functional_kinds().find(operation);
  return found != functional_kinds().end() ? found->second : Functional::none;
}

struct ScheduledFunction {
  explicit ScheduledFunction(const FunctionDef& function)
      : parameter_count(function.parameters.size()), wiring(function.nodes, function.parameters) {
    std::vector<Edge> results;
    for (const std::string& result : function.results) {
      results.push_back(wiring.find(result));
    }
    schedule = make_schedule(wiring, results);
  }

  std::size_t parameter_count;
  Wiring wiring;
  Schedule schedule;
};

/// What all of a lowering shares: above all the graph's functions, each scheduled when it is first called.
class Library {
 public:
  Library(const GraphDef& graph, const Plugins& plugins, std::vector<Value*> inputs = {})
      : graph_(graph), plugins_(plugins), inputs_(std::move(inputs)) {}

  bool has(const std::string& name) const { return graph_.functions.contains(name); }

  const ScheduledFunction& function(const std::string& name) {
    require(has(name), "the graph has no function '{}'", name);
    return functions_.try_emplace(name, graph_.functions.at(name)).first->second;
  }

  void require_supported(const Wiring& wiring, const Block& block) {
    UnsupportedNodes unsupported;
    Expansion expansion;
    std::set<std::string> seen;
    std::vector<std::pair<const Wiring*, const Block*>> pending = {{&wiring, &block}};
    while (!pending.empty()) {
      const auto [nodes, current] = pending.back();
      pending.pop_back();
      expansion.add_nodes(nodes, current->steps.size());
      for (const Step& step : current->steps) {
        if (const auto* cycle = std::get_if<Cycle>(&step.action)) {
          pending.insert(pending.end(), {{nodes, &cycle->condition}, {nodes, &cycle->body}});
        } else if (const int* number = std::get_if<int>(&step.action)) {
          const NodeDef& node = nodes->node(*number);
          check(node, unsupported);
          for (const std::string& name : functions_always_run(node)) {
            expansion.add_call(nodes, &function(name).wiring);
            if (seen.insert(name).second) {
              pending.emplace_back(&function(name).wiring, &function(name).schedule.block);
            }
          }
        }
      }
    }
    unsupported.fail_if_any();
    expansion.require_within_limits(&wiring);
  }

  bool is_supported(const NodeDef& node) const { return is_known(node.operation) || custom(node); }

  /// A plug-in's operator, for a node that Strop does not know.
  std::optional<op::Custom> custom(const NodeDef& node) const {
    return is_known(node.operation) ? std::nullopt : plugins_.find(node.operation);
  }

  /// A flag that is an input, such as `is_training`, is worth an engine for each of its values: the branches
  /// that it chooses between would keep every layer apart.
  Value* settled(Builder& b, Value* selector) const {
    const bool is_flag = selector->dtype == DType::boolean && std::ranges::count(inputs_, selector) > 0;
    return is_flag ? b.constant(b.constant_of(selector, "the flag")) : selector;
  }

  void count_step() { require_node_count(++steps_); }

  /// A call makes room for all of a function's nodes, even those that nothing needs.
  void count_call(const Wiring& wiring) { require_node_count(nodes_called_ += wiring.size()); }

 private:
  bool is_known(const std::string& name) const {
    return has_operation(name) || hands_on(name) || functional_kind(name) != Functional::none || has(name);
  }

  void check(const NodeDef& node, UnsupportedNodes& unsupported) const {
    require(
        !is_variable(node.operation),
        "the graph is not frozen: {} stands for a variable, whose value is not in the file. Freeze it with "
        "convert_variables_to_constants_v2, or tf.compat.v1.graph_util.convert_variables_to_constants",
        describe(node));
    if (!is_supported(node)) {
      const bool reads_data = node.operation.starts_with("Decode") ||
                              node.operation.starts_with("Iterator") || node.operation.starts_with("Parse") ||
                              node.operation.starts_with("Queue");
      unsupported.add(node.name, node.operation, "",
                      reads_data ? "it reads data; give a shape for its output, and feed that" : "");
    }
  }

  std::vector<std::string> functions_always_run(const NodeDef& node) const {
    std::vector<std::string> names;
    if (has(node.operation)) {
      names.push_back(node.operation);
    } else if (functional_kind(node.operation) != Functional::none) {
      for (const std::string_view attribute : {"f", "cond", "body"}) {
        if (const auto* function = find_attribute<FunctionName>(node, attribute)) {
          names.push_back(function->name);
        }
      }
    }
    return names;
  }

  const GraphDef& graph_;
  const Plugins& plugins_;
  std::vector<Value*> inputs_;
  std::map<std::string, ScheduledFunction> functions_;
  std::int64_t steps_ = 0;
  std::int64_t nodes_called_ = 0;
};

/// One run through the graph, or through a function: the outputs of the nodes lowered so far. A loop's nodes
/// are overwritten on each trip.
class Activation {
 public:
  Activation(Library& library, const Wiring& wiring, const Schedule& schedule, std::string prefix, int depth)
      : library_(library),
        wiring_(wiring),
        schedule_(schedule),
        prefix_(std::move(prefix)),
        depth_(depth),
        outputs_(wiring.size()) {
    library.count_call(wiring);
  }

  Operands run(Builder& b, const Operands& given) {
    for (std::size_t i = 0; i < given.size(); ++i) {
      outputs_[wiring_.given(i)] = {given[i]};
    }
    return run(b, schedule_.block);
  }

 private:
  Operands run(Builder& b, const Block& block) {
    require_nesting(depth_++);
    for (const Step& step : block.steps) {
      library_.count_step();
      if (const int* node = std::get_if<int>(&step.action);
          node && !library_.is_supported(wiring_.node(*node))) {
        library_.require_supported(wiring_, block);
      }
      std::visit([&](const auto& action) { lower(b, action); }, step.action);
    }
    --depth_;
    return read(block.results);
  }

  const Operand& read(Edge edge) const {
    const NodeDef& node = wiring_.node(edge.node);
    const std::size_t index = hands_on(node.operation) ? 0 : edge.output;
    if (index >= outputs_[edge.node].size()) {
      fail("{} has no output {} that Strop computes", describe(node), edge.output);
    }
    return outputs_[edge.node][index];
  }

  Operands read(const std::vector<Edge>& edges) const {
    Operands operands;
    for (const Edge edge : edges) {
      operands.push_back(read(edge));
    }
    return operands;
  }

  void set_source(Builder& b, int node) const { b.set_sources({prefix_ + wiring_.node(node).name}); }

  void lower(Builder& b, int number) {
    const NodeDef& node = wiring_.node(number);
    if (hands_on(node.operation)) {
      outputs_[number] = {read(wiring_.input(number, 0))};
      return;
    }
    set_source(b, number);
    outputs_[number] = with_context(describe(node), [&] {
      const Operands operands = read(wiring_.inputs(number));
      if (has_operation(node.operation)) {
        return lower_operands(b, node.operation, node.attributes, operands);
      }
      if (const std::optional<op::Custom> custom = library_.custom(node)) {
        return Outputs(lower_custom(b, *custom, node.attributes, operands)).operands;
      }
      Call call(b, node.attributes, operands);
      Operands results = lower_functional(number, call);
      call.require_all_read();
      return results;
    });
  }

  void lower(Builder& b, const Choice& choice) {
    std::vector<Selection> selections;
    for (const Choice::Alternative& alternative : choice.alternatives) {
      const auto lower_block = [&](Builder& inner) { return run(inner, alternative.block); };
      selections.push_back(
          {library_.settled(b, as_tensor(read(alternative.selector))), alternative.value, lower_block});
    }
    const int first = choice.merges.front();
    set_source(b, first);
    const Operands results =
        with_context(describe(wiring_.node(first)), [&] { return select(b, selections); });
    for (std::size_t i = 0; i < choice.merges.size(); ++i) {
      outputs_[choice.merges[i]] = {results[i]};
    }
  }

  void lower(Builder& b, const Cycle& cycle) {
    const auto run_with = [&](Builder& inner, const Operands& values, const Block& block) {
      for (std::size_t i = 0; i < values.size(); ++i) {
        outputs_[cycle.variables[i].merge] = {values[i]};
      }
      return run(inner, block);
    };
    WhileLoop loop;
    for (std::size_t i = 0; i < cycle.variables.size(); ++i) {
      const Edge held = {cycle.variables[i].merge, 0};
      loop.variables.push_back({read(cycle.variables[i].initial),
                                wiring_.origin(cycle.body.results[i]) == held,
                                schedule_.concatenated.contains(held)});
    }
    loop.condition = [&](Builder& inner, const Operands& values) {
      return truth_of(inner, as_tensor(run_with(inner, values, cycle.condition).front()));
    };
    loop.body = [&](Builder& inner, const Operands& values) { return run_with(inner, values, cycle.body); };

    const Operands results = with_context(describe(wiring_.node(cycle.condition.results.front().node)),
                                          [&] { return lower_loop(b, loop); });
    for (std::size_t i = 0; i < results.size(); ++i) {
      for (const int exit : cycle.variables[i].exits) {
        outputs_[exit] = {results[i]};
      }
    }
  }

  static Operands select(Builder& b, const std::vector<Selection>& selections) {
    require(!selections.empty() && selections.size() <= kMostAlternatives,
            "it has {} branches; Strop takes 1 to {}", selections.size(), kMostAlternatives);
    return lower_selection(b, selections);
  }

  Operands invoke(Builder& b, int caller, const std::string& name, const Operands& arguments) {
    const ScheduledFunction& function = library_.function(name);
    require(arguments.size() == function.parameter_count, "the function '{}' takes {} inputs, not {}", name,
            function.parameter_count, arguments.size());
    const std::string prefix = prefix_ + wiring_.node(caller).name + "/";
    return Activation(library_, function.wiring, function.schedule, prefix, depth_).run(b, arguments);
  }

  Operands lower_functional(int node, Call& call) {
    call.ignore({"config", "config_proto", "executor_type", "output_shapes", "parallel_iterations"});
    Builder& b = call.builder();
    const Operands operands(call.operands().begin(), call.operands().end());
    switch (functional_kind(wiring_.node(node).operation)) {
      case Functional::call:
        return invoke(b, node, call.get<FunctionName>("f").name, operands);
      case Functional::if_else:
        return lower_case(node, call,
                          b.apply(Function::bit_not, truth_of(b, library_.settled(b, call.input(0)))),
                          {call.get<FunctionName>("then_branch"), call.get<FunctionName>("else_branch")});
      case Functional::switch_case:
        return lower_case(node, call, call.input(0), call.get<std::vector<FunctionName>>("branches"));
      case Functional::while_loop:
        return lower_while(node, call);
      case Functional::none:
        break;
    }
    return invoke(b, node, wiring_.node(node).operation, operands);
  }

  Operands lower_case(int node, Call& call, Value* index, const std::vector<FunctionName>& branches) {
    const Operands arguments(call.operands().begin() + 1, call.operands().end());
    std::vector<Selection> selections;
    for (const FunctionName& branch : branches) {
      const auto lower_branch = [&](Builder& inner) { return invoke(inner, node, branch.name, arguments); };
      selections.push_back({index, std::ssize(selections), lower_branch});
    }
    return select(call.builder(), selections);
  }

  Operands lower_while(int node, Call& call) {
    const std::string condition = call.get<FunctionName>("cond").name;
    const std::string body = call.get<FunctionName>("body").name;
    const ScheduledFunction& function = library_.function(body);
    const std::vector<Edge>& next = function.schedule.block.results;
    require(next.size() == call.operands().size(), "the body gives {} values for {} variables", next.size(),
            call.operands().size());

    WhileLoop loop;
    for (std::size_t i = 0; i < next.size(); ++i) {
      loop.variables.push_back({call.operand(i),
                                function.wiring.origin(next[i]) == Edge{function.wiring.given(i), 0},
                                schedule_.concatenated.contains({node, static_cast<int>(i)})});
    }
    loop.condition = [&](Builder& inner, const Operands& values) {
      const Operands results = invoke(inner, node, condition, values);
      require(results.size() == 1, "the condition gives {} values, not one", results.size());
      return truth_of(inner, as_tensor(results.front()));
    };
    loop.body = [&](Builder& inner, const Operands& values) { return invoke(inner, node, body, values); };
    return lower_loop(call.builder(), loop);
  }

  Library& library_;
  const Wiring& wiring_;
  const Schedule& schedule_;
  std::string prefix_;  ///< of the names of sources: the calls that led here
  int depth_;
  std::vector<Operands> outputs_;
};

}  // namespace

std::vector<std::string_view> functional_operation_names() {
  std::vector<std::string_view> names;
  for (const auto& entry : functional_kinds()) {
    names.push_back(entry.first);
  }
  return names;
}

void require_supported(const GraphDef& graph, const Wiring& wiring, const Schedule& schedule,
                       const Plugins& plugins) {
  Library(graph, plugins).require_supported(wiring, schedule.block);
}

std::vector<Value*> lower_schedule(Builder& builder, const GraphDef& graph, const Wiring& wiring,
                                   const Schedule& schedule, const std::vector<Value*>& given,
                                   const Plugins& plugins) {
  Library library(graph, plugins, given);
  std::vector<Value*> results;
  for (const Operand& result :
       Activation(library, wiring, schedule, "", 0).run(builder, {given.begin(), given.end()})) {
    results.push_back(with_context("an output of the graph", [&] { return as_tensor(result); }));
  }
  return results;
}

}  // namespace strop::tensorflow
