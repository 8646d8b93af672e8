#pragma once

#include <algorithm>
#include <cstddef>
#include <list>
#include <utility>

namespace strop {

/// Keeps the few most recently used values. Look-up is linear, and allocates nothing.
template <class Key, class Stored>
class LruCache {
 public:
  explicit LruCache(std::size_t capacity) : capacity_(capacity) {}

  /// Null if absent. The pointer holds until the next `insert`.
  Stored* find(const Key& key) {
    const auto found = std::ranges::find(entries_, key, &Entry::first);
    if (found == entries_.end()) {
      return nullptr;
    }
    entries_.splice(entries_.begin(), entries_, found);
    return &found->second;
  }

  Stored& insert(Key key, Stored value) {
    if (entries_.size() == capacity_) {
      entries_.pop_back();
    }
    return entries_.emplace_front(std::move(key), std::move(value)).second;
  }

  const Stored* newest() const { return entries_.empty() ? nullptr : &entries_.front().second; }

 private:
  using Entry = std::pair<Key, Stored>;

  std::size_t capacity_;
  std::list<Entry> entries_;
};

}  // namespace strop
