#pragma once

#include <cstdint>
#include <list>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <utility>

namespace kiln {

// A map that drops its least recently used values to stay within so many bytes. Thread-safe.
template <typename Value>
class Lru {
 public:
  explicit Lru(uint64_t capacity) : capacity_(capacity) {}

  std::optional<Value> Find(const std::string& key) {
    const std::lock_guard lock(mutex_);
    const auto found = index_.find(key);
    if (found == index_.end()) return std::nullopt;
    entries_.splice(entries_.begin(), entries_, found->second);
    return found->second->value;
  }

  // `bytes` is what the value points to.
  void Put(const std::string& key, Value value, uint64_t bytes = 0) {
    constexpr uint64_t kNodeBytes = 128;
    const std::lock_guard lock(mutex_);
    Remove(key);
    entries_.push_front(
        {key, std::move(value), bytes + 2 * key.size() + sizeof(Entry) + kNodeBytes});
    index_[key] = entries_.begin();
    used_ += entries_.front().bytes;
    while (used_ > capacity_) Remove(entries_.back().key);
  }

  void Erase(const std::string& key) {
    const std::lock_guard lock(mutex_);
    Remove(key);
  }

 private:
  struct Entry {
    std::string key;
    Value value;
    uint64_t bytes = 0;
  };

  void Remove(const std::string& key) {
    auto node = index_.extract(key);
    if (node.empty()) return;
    used_ -= node.mapped()->bytes;
    entries_.erase(node.mapped());
  }

  const uint64_t capacity_;
  std::mutex mutex_;
  std::list<Entry> entries_;
  std::unordered_map<std::string, typename std::list<Entry>::iterator> index_;
  uint64_t used_ = 0;
};

}  // namespace kiln
