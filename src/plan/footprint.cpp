#include "plan/footprint.h"

#include "base/error.h"
#include "base/units.h"
#include "strop/memory.h"

namespace strop {
namespace {

void require_fits(const Value& value) {
  const std::size_t bytes = element_count(to_shape(value.shape)) * size_of(value.dtype);
  if (bytes > memory_limit()) {
    fail("out of memory: a tensor of {} takes {}, and the limit is {}; STROP_MEMORY_MB sets it",
         to_string(value.type()), format_bytes(bytes), format_bytes(memory_limit()));
  }
}

}  // namespace

void require_tensors_fit_memory(const Graph& graph) {
  for (const Port& input : graph.inputs()) {
    with_context("input '" + input.name + "'", [&] { require_fits(*input.value); });
  }
  for (const Node* node : graph.nodes()) {
    for (const Value* output : node->outputs) {
      with_context("node '" + node->name() + "'", [&] { require_fits(*output); });
    }
  }
}

}  // namespace strop
