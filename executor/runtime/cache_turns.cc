#include "executor/runtime/cache_turns.h"

#include <utility>

#include "plan_format/support/status_macros.h"

namespace kiln {

void CacheTurns::Remove(Id id) {
  spares_.erase(id);
  if (in_use_ == id) in_use_.reset();
}

absl::Status CacheTurns::Use(Id id) {
  KILN_RETURN_IF_ERROR(status_);
  const bool is_new = !spares_.contains(id);
  if (is_new && in_use_) {
    KILN_ASSIGN_OR_RETURN(std::unique_ptr<SpareCache> made, executable_.NewCache());
    spares_[id] = std::move(made);
  }
  if (auto spare = spares_.extract(id)) {
    status_ = executable_.SwapCache(*spare.mapped());
    if (in_use_) spares_[*in_use_] = std::move(spare.mapped());
  }
  in_use_ = id;
  if (is_new && status_.ok()) status_ = contents_.ClearCache();
  return status_;
}

}  // namespace kiln
