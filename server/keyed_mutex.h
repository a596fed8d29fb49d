#pragma once

#include <condition_variable>
#include <mutex>
#include <set>

#include "absl/cleanup/cleanup.h"
#include "plan_format/support/digest.h"

namespace kiln {

// A mutex for each digest.
class KeyedMutex {
 public:
  // Waits for the key, and holds it for as long as the result lives.
  [[nodiscard]] auto Lock(const Digest& key) {
    std::unique_lock lock(mutex_);
    released_.wait(lock, [&] { return held_.insert(key).second; });
    return absl::Cleanup([this, key] {
      const std::lock_guard relock(mutex_);
      held_.erase(key);
      released_.notify_all();
    });
  }

 private:
  std::mutex mutex_;
  std::condition_variable released_;
  std::set<Digest> held_;
};

}  // namespace kiln
