#pragma once

#include <algorithm>
#include <cstddef>
#include <limits>
#include <list>
#include <utility>

namespace strop {

/// Keeps the few most recently used values. Look-up is linear, and allocates nothing.
template <class Key, class Stored>
class LruCache {
 public:
  explicit LruCache(std::size_t most_entries,
                    std::size_t most_bytes = std::numeric_limits<std::size_t>::max())
      : most_entries_(most_entries), most_bytes_(most_bytes) {}

  /// Null if absent. The pointer holds until the next `insert`.
  Stored* find(const Key& key) {
    const auto found = std::ranges::find(entries_, key, &Entry::key);
    if (found == entries_.end()) {
      return nullptr;
    }
    entries_.splice(entries_.begin(), entries_, found);
    return &found->value;
  }

  /// The new entry stays, however large.
  Stored& insert(Key key, Stored value, std::size_t bytes = 0) {
    while (!entries_.empty() && (entries_.size() >= most_entries_ || bytes_ + bytes > most_bytes_)) {
      bytes_ -= entries_.back().bytes;
      entries_.pop_back();
    }
    entries_.push_front({std::move(key), std::move(value), bytes});
    bytes_ += bytes;
    return entries_.front().value;
  }

  const Stored* newest() const { return entries_.empty() ? nullptr : &entries_.front().value; }

 private:
  struct Entry {
    Key key;
    Stored value;
    std::size_t bytes;
  };

  std::size_t most_entries_;
  std::size_t most_bytes_;
  std::size_t bytes_ = 0;
  std::list<Entry> entries_;
};

}  // namespace strop
