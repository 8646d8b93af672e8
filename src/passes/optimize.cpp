#include "passes/optimize.h"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "base/error.h"
#include "passes/query.h"
#include "passes/rules.h"
#include "reference/evaluate.h"

namespace strop::passes {
namespace {

/// The rules that every pass leaves satisfied, followed by its own.
Rules basic_rules_and(std::initializer_list<Rules> own) {
  return joined({redundancy_rules(), algebra_rules(), affine_rules(), movement_rules(), product_rules(),
                 slicing_rules(), joined(own)});
}

void widen(Rewriter& rewriter) {
  rewriter.sweep(widening_rules());
}

void find_integer_layers(Rewriter& rewriter) {
  rewriter.settle(integer_rules());
  if (multiplies_bytes(rewriter.graph())) {
    rewriter.sweep(unsigned_code_rules());
  }
}

/// Recognition runs alongside, so that it sees a formula before a factor of it merges with what follows.
/// Sinking a Reshape may tear a formula apart or bring one together, so recognition looks before and after.
void simplify(Rewriter& rewriter) {
  rewriter.settle(basic_rules_and({recognition_rules(), attention_rules()}));
  rewriter.settle(basic_rules_and({reshape_sinking_rules(), recognition_rules(), attention_rules()}));
}

void choose_layout(Rewriter& rewriter) {
  constexpr int kMostRounds = 6;
  for (int round = 0; round < kMostRounds && rewriter.sweep(layout_rules(rewriter.graph())); ++round) {
    simplify(rewriter);
  }
}

void fold(Rewriter& rewriter) {
  rewriter.settle(basic_rules_and(
      {weight_rules(), convolution_rules(), pooling_rules(), narrowing_rules(), reshape_sinking_rules()}));
}

void spell_out_quantization(Rewriter& rewriter) {
  if (multiplies_bytes(rewriter.graph())) {
    rewriter.settle(basic_rules_and({byte_movement_rules()}));
  }
  rewriter.settle(basic_rules_and({quantization_rules(rewriter.graph()), reshape_sinking_rules()}));
}

void merge(Rewriter& rewriter) {
  rewriter.settle(basic_rules_and({sibling_rules(), weight_rules(), padding_rules(), narrowing_rules()}));
}

void fuse(Rewriter& rewriter) {
  if (multiplies_bytes(rewriter.graph())) {
    rewriter.sweep(unsharing_rules());
  }
  rewriter.sweep(fusion_rules(rewriter.graph()));
}

struct Pass {
  std::string_view name;
  void (*run)(Rewriter& rewriter);
};

constexpr std::array<Pass, 8> kPasses = {{
    {"widen", widen},
    {"integers", find_integer_layers},
    {"simplify", simplify},
    {"layout", choose_layout},
    {"quantisation", spell_out_quantization},
    {"fold", fold},
    {"merge", merge},
    {"fuse", fuse},
}};

/// One source node often becomes several nodes, which then fuse again.
void drop_repeated_sources(Node& node) {
  std::unordered_set<std::string> seen;
  std::erase_if(node.sources, [&](const std::string& source) { return !seen.insert(source).second; });
}

/// A subgraph may use the symbols of the graphs around it, so it can be verified only as a part of those.
enum class Level : std::uint8_t { whole, subgraph };

Graph run_passes(Graph graph, const Log& log, Level level);

/// The subgraph's last inputs are the captures. Those that have become constant, as dequantised weights do,
/// are copied in.
void optimize_subgraph(std::shared_ptr<const Graph>& subgraph, std::span<Value* const> captures) {
  Graph copy = specialize(*subgraph, {}, reference::evaluate);
  const std::span<const Port> ports = std::span(copy.inputs()).last(captures.size());
  for (std::size_t i = 0; i < captures.size(); ++i) {
    if (captures[i]->constant && captures[i]->type() == ports[i].value->type()) {
      copy.replace(ports[i].value, copy.add_constant(*captures[i]->constant));
    }
  }
  subgraph = std::make_shared<const Graph>(run_passes(std::move(copy), {}, Level::subgraph));
}

void optimize_subgraphs(Node& node) {
  const std::span<Value* const> inputs = node.inputs;
  if (auto* branch = std::get_if<op::If>(&node.op)) {
    optimize_subgraph(branch->then_branch, inputs.subspan(1));
    optimize_subgraph(branch->else_branch, inputs.subspan(1));
  } else if (auto* loop = std::get_if<op::Loop>(&node.op)) {
    optimize_subgraph(loop->body, inputs.subspan(2 + loop->carried_count));
  }
}

Graph run_passes(Graph graph, const Log& log, Level level) {
  graph.remove_unused();
  log("imported: {} layers", graph.nodes().size());
  Rewriter rewriter(graph);
  for (const Pass& pass : kPasses) {
    with_context(fmt::format("pass {}", pass.name), [&] {
      const std::size_t earlier_rewrites = rewriter.rewrite_count();
      pass.run(rewriter);
      if (level == Level::whole && rewriter.rewrite_count() > earlier_rewrites) {
        verify(graph);
      }
    });
    if (log.enabled()) {
      log("after {}: {} layers", pass.name, graph.nodes().size());
      rewriter.report(log);
    }
  }
  for (Node* node : graph.nodes()) {
    optimize_subgraphs(*node);
    drop_repeated_sources(*node);
    if (!node->epilogue.empty()) {
      log("  {}: {} with {}", node->name(), name_of(node->op), to_string(node->epilogue));
    } else if (const auto* elementwise = node->as<op::Elementwise>()) {
      log("  {}: {}", node->name(), to_string(elementwise->program));
    }
  }
  return graph;
}

}  // namespace
}  // namespace strop::passes

namespace strop {

Graph optimize(Graph graph, const Log& log) {
  with_context("the imported graph", [&] { verify(graph); });
  Graph optimized = passes::run_passes(std::move(graph), log, passes::Level::whole);
  const auto has_subgraphs = [](const Node* node) { return !subgraphs_of(node->op).empty(); };
  if (std::ranges::any_of(optimized.nodes(), has_subgraphs)) {
    with_context("the passes over subgraphs", [&] { verify(optimized); });
  }
  return optimized;
}

}  // namespace strop
