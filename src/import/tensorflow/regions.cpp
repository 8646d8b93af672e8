#include "import/tensorflow/regions.h"

#include <algorithm>

#include "base/error.h"
#include "base/limits.h"
#include "import/tensorflow/signatures.h"

namespace strop::tensorflow {
namespace {

const Region* deeper(const Region* a, const Region* b) {
  return b->depth > a->depth ? b : a;
}

}  // namespace

Regions::Regions(const Wiring& wiring, const std::vector<Edge>& wanted) : wiring_(wiring) {
  const std::vector<int> reached = post_order(
      nodes_of(wanted), [&](int node) { return predecessors(node); }, [](int /*node*/) {});
  for (const int node : reached) {
    if (is(node, "Enter")) {
      enters_[frame_name(node)].push_back(node);
    }
  }

  // A frame's place follows from all its Enters together, so the first of them waits for the inputs of the
  // rest, which wait for it. The edges that lead back to the start of a loop are left out.
  const auto dependencies = [&](int node) {
    if (!is(node, "Enter")) {
      std::vector<int> nodes = predecessors(node);
      if (is_loop_merge(node)) {
        std::erase_if(nodes, [&](int source) { return is(source, "NextIteration"); });
      }
      return nodes;
    }
    const std::vector<int>& enters = enters_[frame_name(node)];
    if (node != enters.front()) {
      return std::vector{enters.front()};
    }
    std::vector<int> nodes;
    for (const int enter : enters) {
      std::ranges::copy(predecessors(enter), std::back_inserter(nodes));
    }
    return nodes;
  };
  const auto on_cycle = [&](int node) { fail("{} depends on itself", describe(wiring.node(node))); };
  for (const int node : post_order(reached, dependencies, on_cycle)) {
    places_[node] = with_context(describe(wiring.node(node)), [&] { return locate(node); });
  }
}

const Region* Regions::of(Edge edge) {
  const Region* region = of(edge.node);
  if (!is(edge.node, "Switch") && !is(edge.node, "_SwitchN")) {
    return region;
  }
  Edge selector = wiring_.input(edge.node, 1);
  if (is(selector.node, "LoopCond")) {
    return region;
  }
  // The Switches of one branch may read their predicate through different copies.
  while (is(selector.node, "Identity")) {
    selector = wiring_.input(selector.node, 0);
  }
  const Region*& branch = branches_[{region, selector, edge.output}];
  if (branch == nullptr) {
    branch = add({Region::Kind::branch, region, region->depth + 1, selector, edge.output});
  }
  return branch;
}

bool Regions::is_branch_merge(int node) const {
  return is(node, "Merge") && !is_loop_merge(node);
}

bool Regions::is_loop_merge(int node) const {
  const auto comes_round = [&](Edge input) { return is(input.node, "NextIteration"); };
  return is(node, "Merge") && std::ranges::any_of(wiring_.inputs(node), comes_round);
}

bool Regions::is(int node, std::string_view operation) const {
  return without_ref(wiring_.node(node).operation) == operation;
}

std::vector<int> Regions::predecessors(int node) const {
  std::vector<int> nodes = wiring_.control_inputs(node);
  for (const Edge input : wiring_.inputs(node)) {
    nodes.push_back(input.node);
  }
  return nodes;
}

const std::string& Regions::frame_name(int enter) const {
  const auto* name = find_attribute<std::string>(wiring_.node(enter), "frame_name");
  if (name == nullptr) {
    fail("{} names no frame", describe(wiring_.node(enter)));
  }
  return *name;
}

Regions::Place Regions::place_of_inputs(int node) {
  Place place = {whole()};
  const bool is_variable = is_loop_merge(node);
  for (const Edge input : wiring_.inputs(node)) {
    if (!is_variable || !is(input.node, "NextIteration")) {
      place = {deeper(place.region, of(input)), std::max(place.generation, generation(input.node))};
    }
  }
  if (!is(node, "Merge")) {
    for (const int control : wiring_.control_inputs(node)) {
      place = {deeper(place.region, of(control)), std::max(place.generation, generation(control))};
    }
  }
  return place;
}

Regions::Place Regions::locate(int node) {
  if (is(node, "Enter")) {
    const std::vector<int>& enters = enters_[frame_name(node)];
    if (node != enters.front()) {
      return places_.at(enters.front());
    }
    Place outside = {whole()};
    for (const int enter : enters) {
      const Place place = place_of_inputs(enter);
      outside = {deeper(outside.region, place.region), std::max(outside.generation, place.generation)};
    }
    return {add({Region::Kind::frame, outside.region, outside.region->depth + 1}), outside.generation};
  }

  const Place place = place_of_inputs(node);
  if (is(node, "Exit")) {
    require(place.region->kind == Region::Kind::frame, "it ends no loop");
    return {place.region->parent, place.generation};
  }
  if (is_branch_merge(node)) {
    require(!wiring_.inputs(node).empty(), "it has no inputs");
    for (const Edge input : wiring_.inputs(node)) {
      require(of(input)->kind == Region::Kind::branch, "input '{}' comes from no Switch",
              wiring_.node(input.node).name);
    }
    return {place.region->parent, place.generation + 1};
  }
  require(!is_loop_merge(node) || place.region->kind == Region::Kind::frame, "it lies in no loop");
  return place;
}

const Region* Regions::add(Region region) {
  require_nesting(region.depth);
  return &regions_.emplace_back(region);
}

}  // namespace strop::tensorflow
