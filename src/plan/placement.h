#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "graph/graph.h"
#include "graph/side_table.h"
#include "plan/layout.h"

namespace strop {

/// A block of memory that tensors lie in.
struct Buffer {
  enum class Kind : std::uint8_t { input, output, constant, temporary };

  Kind kind = Kind::temporary;
  std::size_t bytes = 0;
  Tensor constant = {};
  DType dtype = DType::f32;  ///< of the tensors that `place` put here
};

/// Elements that have to be moved, between layouts of one shape.
struct Copy {
  DType dtype = DType::f32;
  Layout from;
  Layout to;
};

/// Work that is left once views have been found: a node to compute, or else copies.
struct Placed {
  const Node* node = nullptr;  ///< null for the copies that deliver outputs
  std::vector<Copy> copies;
};

struct Placement {
  /// The inputs and states come first, and then the outputs and next states, in the graph's order.
  std::vector<Buffer> buffers;
  SideTable<Value, std::optional<Layout>> layouts;
  std::vector<Placed> work;

  const Layout& layout_of(const Value* value) const { return layouts[value].value(); }
};

/// What the kernels of a node can take for its inputs and outputs.
using AccessOf = std::function<Access(const Node&)>;

/// Decides where every tensor of a fixed-shape graph lies. Reshape, Transpose, Slice and Expand become views
/// wherever their readers can follow the strides, and nodes write straight into a Concat or an output
/// wherever they can.
Placement place(const Graph& graph, const AccessOf& access_of);

}  // namespace strop
