#pragma once

// A graph as a structured program: the nodes that some tensors need, in order, with the branches and loops
// that Switch and Merge spell made explicit.

#include <set>
#include <variant>
#include <vector>

#include "import/tensorflow/wiring.h"

namespace strop::tensorflow {

struct Step;

/// The steps that compute `results` from what enclosing blocks have computed.
struct Block {
  std::vector<Step> steps;
  std::vector<Edge> results;
};

/// Runs the first alternative whose selector has its value, or else the last. Its results are the Merges'.
struct Choice {
  struct Alternative {
    Edge selector;
    int value = 0;
    Block block;
  };

  std::vector<int> merges;
  std::vector<Alternative> alternatives;
};

/// A while frame. Inside it, each Merge holds a variable, of which the body gives the next value.
struct Cycle {
  struct Variable {
    int merge = 0;
    Edge initial;
    std::vector<int> exits;  ///< the nodes that give its final value
  };

  std::vector<Variable> variables;
  Block condition;
  Block body;
};

struct Step {
  std::variant<int, Choice, Cycle> action;  ///< a number is an ordinary node
};

struct Schedule {
  Block block;
  /// The nodes whose values are needed. Control inputs only place a node in its branch or loop: Strop's
  /// graphs have no side effects to order.
  std::set<int> needed;
  /// The origins of the lists whose items are joined end to end, and so may differ in length.
  std::set<Edge> concatenated;
};

Schedule make_schedule(const Wiring& wiring, const std::vector<Edge>& wanted);

}  // namespace strop::tensorflow
