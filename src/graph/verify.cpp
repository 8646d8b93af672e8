// `verify`, which graph/graph.h declares.

#include <algorithm>
#include <memory_resource>
#include <set>
#include <unordered_set>

#include "base/error.h"
#include "graph/graph.h"
#include "graph/infer.h"
#include "graph/operands.h"

namespace strop {
namespace {

/// Checks one graph, in the order in which it runs.
class Verifier {
 public:
  Verifier(const Graph& graph, std::set<SymbolId> outer_symbols, std::pmr::unordered_set<std::int64_t>& ids)
      : graph_(graph), symbols_(std::move(outer_symbols)), ids_(ids), tallies_(graph.value_count()) {}

  void check_graph() {
    for (const Port& input : graph_.inputs()) {
      define(input.value);
      for (const Dim& size : input.value->shape) {
        std::ranges::copy(size.symbols(), std::inserter(symbols_, symbols_.end()));
      }
    }
    for (const State& state : graph_.states()) {
      define(state.current);
    }
    for (const Node* node : graph_.nodes()) {
      try {
        check_node(*node);
      } catch (const std::exception&) {
        rethrow_with_context(fmt::format("node '{}' ({})", node->name(), name_of(node->op)));
      }
    }
    for (const Port& output : graph_.outputs()) {
      with_context("output '" + output.name + "'", [&] { ++use(output.value).exports; });
    }
    for (const State& state : graph_.states()) {
      with_context("state '" + state.name + "'", [&] { ++use(state.next).exports; });
    }
    std::ranges::sort(uses_);
    auto first_use = uses_.begin();
    for (const Tally& tally : tallies_) {
      if (tally.value != nullptr) {
        check_links(tally, {first_use, tally.uses});
        first_use += static_cast<std::ptrdiff_t>(tally.uses);
      }
    }
  }

 private:
  /// The index of a value, and a node that reads it.
  using Use = std::pair<std::size_t, const Node*>;

  /// The uses of a value that the walk has met.
  struct Tally {
    const Value* value = nullptr;
    std::size_t uses = 0;
    int exports = 0;
  };

  void define(const Value* value) {
    require(graph_.owns(value) && !value->released, "a value is not part of the graph");
    tallies_[value->index].value = value;
  }

  Tally& use(const Value* value) {
    require(graph_.owns(value), "it uses a value of another graph");
    if (value->constant) {
      require(value->producer == nullptr, "it uses a constant that has a producer");
      require_same_type(value->type(), {value->constant->dtype(), to_dims(value->constant->shape())},
                        "a constant");
      define(value);
    }
    require(tallies_[value->index].value == value, "it uses a value that nothing gives");
    return tallies_[value->index];
  }

  void check_node(const Node& node) {
    require(ids_.insert(node.id).second, "another node also has the id {}", node.id);
    for (const Value* input : node.inputs) {
      ++use(input).uses;
      uses_.emplace_back(input->index, &node);
    }
    const std::vector<Type> types = infer_fused(node.op, node.epilogue, types_of(node.inputs));
    require(types.size() == node.outputs.size(), "it has {} outputs, not {}", node.outputs.size(),
            types.size());
    for (std::size_t i = 0; i < types.size(); ++i) {
      require(node.outputs[i]->producer == &node, "output {} has another producer", i);
      require_same_type(node.outputs[i]->type(), types[i], "an output");
      define(node.outputs[i]);
    }
    for (const Graph* subgraph : subgraphs_of(node.op)) {
      require(subgraph->states().empty(), "a subgraph has state");
      Verifier(*subgraph, symbols_, ids_).check_graph();
    }
    std::ranges::copy(symbols_bound_by(node.op), std::inserter(symbols_, symbols_.end()));
    for (const SymbolId symbol : symbols_in(node.op)) {
      if (!symbols_.contains(symbol)) {
        fail("nothing binds a size in {}", describe(node.op));
      }
    }
  }

  /// Nodes that nothing needs may be among a value's users too.
  static void check_links(const Tally& tally, std::span<const Use> uses) {
    std::vector<const Node*> listed(tally.value->users.begin(), tally.value->users.end());
    std::ranges::sort(listed);
    if (!std::ranges::includes(listed, uses, {}, {}, &Use::second) || tally.exports != tally.value->exports) {
      const Node* producer = tally.value->producer;
      fail("{} does not list its uses", producer != nullptr ? "an output of node '" + producer->name() + "'"
                                                            : std::string("an input or constant"));
    }
  }

  const Graph& graph_;
  std::set<SymbolId> symbols_;
  std::pmr::unordered_set<std::int64_t>& ids_;
  std::vector<Tally> tallies_;
  std::vector<Use> uses_;
};

}  // namespace

void verify(const Graph& graph) {
  std::pmr::monotonic_buffer_resource memory;
  std::pmr::unordered_set<std::int64_t> ids(&memory);
  Verifier(graph, {}, ids).check_graph();
}

}  // namespace strop
