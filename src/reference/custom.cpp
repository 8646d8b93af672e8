#include "graph/plugin_call.h"
#include "reference/operators.h"

namespace strop::reference {

Tensors compute(const op::Custom& op, const Call& call) {
  const PluginCall plugin(op, call.inputs);
  std::vector<std::byte*> addresses(call.inputs.size());
  std::ranges::transform(call.inputs, addresses.begin(), &Tensor::data);
  Tensors results;
  for (const Type& type : op.results) {
    addresses.push_back(results.emplace_back(type.dtype, to_shape(type.shape)).data());
  }
  plugin.run(addresses);
  return results;
}

}  // namespace strop::reference
