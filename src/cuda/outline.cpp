#include "cuda/outline.h"

#include <algorithm>

namespace strop::cuda {

void resolve(const Step& step, std::span<std::byte* const> bases, std::vector<std::byte*>& addresses) {
  addresses.clear();
  for (const Address& address : step.addresses) {
    addresses.push_back(bases[address.memory] + address.offset);
  }
}

void append(Fragment fragment, Outline& outline, const std::function<int(int)>& translate) {
  const auto first_own = static_cast<int>(outline.memories.size());
  std::ranges::move(fragment.memories, std::back_inserter(outline.memories));
  const auto renumber = [&](int& memory) {
    memory = memory < 0 ? first_own - 1 - memory : translate(memory);
  };
  for (Step& step : fragment.steps) {
    std::ranges::for_each(step.addresses, renumber, &Address::memory);
    std::ranges::for_each(step.use.reads, renumber);
    std::ranges::for_each(step.use.writes, renumber);
    step.layer = static_cast<int>(outline.layers.size()) - 1;
    outline.steps.push_back(std::move(step));
  }
}

}  // namespace strop::cuda
