#include "plan/producers.h"

#include <algorithm>

namespace strop {

void link_producers(std::span<Layer> layers, std::span<const BufferUse> uses, std::size_t buffer_count) {
  std::vector<std::vector<int>> writers(buffer_count);
  for (int index = 0; index < std::ssize(layers); ++index) {
    std::vector<int>& producers = layers[index].producers;
    for (const int buffer : uses[index].reads) {
      const std::span<const int> all = writers[buffer];
      const std::span<const int> latest = all.last(std::min(all.size(), kMostLinkedWriters));
      producers.insert(producers.end(), latest.begin(), latest.end());
    }
    std::ranges::sort(producers);
    producers.erase(std::unique(producers.begin(), producers.end()), producers.end());
    for (const int buffer : uses[index].writes) {
      if (writers[buffer].empty() || writers[buffer].back() != index) {
        writers[buffer].push_back(index);
      }
    }
  }
}

}  // namespace strop
