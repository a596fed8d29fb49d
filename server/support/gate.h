#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>

#include "absl/time/time.h"

namespace kiln {

// Lets so many threads through at a time.
class Gate {
  struct Leave {
    void operator()(Gate* gate) const {
      const std::lock_guard lock(gate->mutex_);
      --gate->inside_;
      gate->left_.notify_one();
    }
  };

 public:
  using Pass = std::unique_ptr<Gate, Leave>;

  explicit Gate(int places) : places_(places) {}

  // Null if no place came free in that time.
  [[nodiscard]] Pass Enter(absl::Duration patience = absl::ZeroDuration()) {
    std::unique_lock lock(mutex_);
    if (!left_.wait_for(lock, absl::ToChronoNanoseconds(patience),
                        [&] { return inside_ < places_; })) {
      return nullptr;
    }
    ++inside_;
    return Pass(this);
  }

  int inside() {
    const std::lock_guard lock(mutex_);
    return inside_;
  }

 private:
  const int places_;
  std::mutex mutex_;
  std::condition_variable left_;
  int inside_ = 0;
};

}  // namespace kiln
