#include "base/limits.h"

#include "base/error.h"

namespace strop {

void require_node_count(std::int64_t count) {
  require(count <= kMostNodes, "the model has more than {} nodes once its functions are expanded",
          kMostNodes);
}

void require_part_count(std::int64_t count) {
  require(count >= 0 && count <= kMostParts, "it has {} parts, and the most is {}", count, kMostParts);
}

void require_nesting(int depth) {
  require(depth <= kDeepestNesting,
          "functions and subgraphs are nested more than {} deep, or call each other without end",
          kDeepestNesting);
}

}  // namespace strop
