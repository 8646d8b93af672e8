#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <vector>

#include "import/tensorflow/wiring.h"

namespace strop::tensorflow {

/// A part of a graph whose nodes run together: the whole graph, one side of a Switch, or a while frame.
struct Region {
  enum class Kind : std::uint8_t { whole, branch, frame };

  Kind kind = Kind::whole;
  const Region* parent = nullptr;
  int depth = 0;
  Edge selector = {};  ///< a branch's predicate or index
  int side = 0;        ///< the selector's value, as a number, at which a branch runs
};

/// Finds the nested branches and loops that TensorFlow's dataflow primitives spell: a node lies in the
/// innermost region of any of its inputs. Switch and Enter lead into a region, and Merge and Exit out.
class Regions {
 public:
  /// Covers the nodes that `wanted` depend on, by data or by control.
  Regions(const Wiring& wiring, const std::vector<Edge>& wanted);

  const Region* whole() const { return &regions_.front(); }
  const Region* of(int node) const { return places_.at(node).region; }

  /// Differs from the node's region for the outputs of a Switch that chooses a branch.
  const Region* of(Edge edge);

  /// The most branch-ending Merges on any path to the node, itself included. Merges of one generation
  /// cannot depend on each other.
  int generation(int node) const { return places_.at(node).generation; }

  /// Whether the node is a Merge that ends branches, or one that holds a variable of a loop.
  bool is_branch_merge(int node) const;
  bool is_loop_merge(int node) const;

 private:
  struct Place {
    const Region* region = nullptr;
    int generation = 0;
  };

  bool is(int node, std::string_view operation) const;
  std::vector<int> predecessors(int node) const;
  const std::string& frame_name(int enter) const;
  Place place_of_inputs(int node);
  Place locate(int node);
  const Region* add(Region region);

  const Wiring& wiring_;
  std::deque<Region> regions_ = {Region{}};
  std::unordered_map<int, Place> places_;
  std::map<std::tuple<const Region*, Edge, int>, const Region*> branches_;
  std::map<std::string, std::vector<int>> enters_;  ///< by frame
};

}  // namespace strop::tensorflow
