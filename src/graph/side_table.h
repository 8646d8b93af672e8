#pragma once

#include <cstddef>
#include <deque>

namespace strop {

/// An entry for each Node, or each Value, of one graph, and one for null. Each is `Entry()` until it is set,
/// and keeps its address.
///
/// Entries lie in the order of the graph's own, so a walk through a large graph streams through them where
/// it would miss the cache on each look-up in a hash table. The table is as long as the graph, however few
/// entries are set.
template <class Key, class Entry>
class SideTable {
 public:
  Entry& operator[](const Key* key) {
    if (slot_of(key) >= entries_.size()) {
      entries_.resize(slot_of(key) + 1);
    }
    return entries_[slot_of(key)];
  }

  const Entry& operator[](const Key* key) const {
    return slot_of(key) < entries_.size() ? entries_[slot_of(key)] : unset_;
  }

 private:
  static std::size_t slot_of(const Key* key) { return key != nullptr ? key->index + 1 : 0; }

  std::deque<Entry> entries_;
  Entry unset_ = {};
};

}  // namespace strop
