#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/time/clock.h"
#include "server/storage/database.h"
#include "server/support/lru.h"

namespace kiln {

// How long another replica's change may go unseen.
inline constexpr absl::Duration kHotFor = absl::Seconds(1);
// How long into an outage of the catalog an answer is still given.
inline constexpr absl::Duration kStaleFor = absl::Minutes(15);

// Answers from the catalog. They reflect this replica's own changes at once. Thread-safe.
template <typename Value>
class HotCache {
 public:
  using Shared = std::shared_ptr<const Value>;
  // The bytes that a value points to.
  using Measure = size_t (*)(const Value&);

  HotCache(const Database& database, uint64_t capacity, Measure measure = nullptr)
      : database_(database), entries_(capacity), measure_(measure) {}

  // What Get would give without loading, or null.
  Shared Peek(const std::string& key) {
    const std::shared_ptr<Entry> kept = entries_.Find(key).value_or(nullptr);
    const bool is_hot = kept && kept->changes == database_.changes() &&
                        absl::Nanoseconds(Now() - kept->checked) < kHotFor;
    return is_hot ? Shared(kept, &kept->value) : nullptr;
  }

  // Errors are not kept.
  absl::StatusOr<Shared> Get(const std::string& key,
                             absl::FunctionRef<absl::StatusOr<Value>()> load) {
    const uint64_t changes = database_.changes();
    const int64_t now = Now();
    const std::shared_ptr<Entry> kept = entries_.Find(key).value_or(nullptr);
    if (kept && kept->changes == changes) {
      // One caller loads it again, and the others go on with it meanwhile.
      int64_t checked = kept->checked;
      if (absl::Nanoseconds(now - checked) < kHotFor ||
          !kept->checked.compare_exchange_strong(checked, now)) {
        return Shared(kept, &kept->value);
      }
    }
    absl::StatusOr<Value> loaded = load();
    if (loaded.ok()) {
      const auto entry = std::make_shared<Entry>(*std::move(loaded), now, now, changes);
      entries_.Put(key, entry, sizeof(Entry) + (measure_ != nullptr ? measure_(entry->value) : 0));
      return Shared(entry, &entry->value);
    }
    if (kept && IsStorageFault(loaded.status()) &&
        absl::Nanoseconds(now - kept->loaded) < kStaleFor) {
      kept->checked = Now();
      kept->changes = changes;
      return Shared(kept, &kept->value);
    }
    entries_.Erase(key);
    return loaded.status();
  }

 private:
  struct Entry {
    Entry(Value value, int64_t loaded, int64_t checked, uint64_t changes)
        : value(std::move(value)), loaded(loaded), checked(checked), changes(changes) {}

    const Value value;
    const int64_t loaded;
    std::atomic<int64_t> checked;
    std::atomic<uint64_t> changes;
  };

  static int64_t Now() { return std::chrono::steady_clock::now().time_since_epoch().count(); }

  const Database& database_;
  Lru<std::shared_ptr<Entry>> entries_;
  const Measure measure_;
};

}  // namespace kiln
