#pragma once

#include <cstdint>
#include <unordered_map>
#include <vector>

namespace strop {

/// Tells how large a model is once its functions are expanded, without expanding them. Functions that each
/// call the next twice make a small file stand for a graph of any size.
class Expansion {
 public:
  /// The address of a graph, a subgraph or a function.
  using Body = const void*;

  void add_nodes(Body body, std::size_t count);
  void add_call(Body caller, Body callee);

  /// Fails where `root` passes the limit on nodes or on nesting.
  void require_within_limits(Body root);

 private:
  struct Entry {
    std::int64_t nodes = 0;  ///< its own, and once it is measured, those of all its calls too
    std::vector<Body> calls;
    int height = 0;  ///< how deeply its calls nest
    bool is_measured = false;
  };

  const Entry& measure(Body body, int depth);

  std::unordered_map<Body, Entry> entries_;
};

}  // namespace strop
