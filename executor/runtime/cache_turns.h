#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>

#include "executor/runtime/backend.h"
#include "executor/runtime/buffer_contents.h"

namespace kiln {

// The caches of a loaded plan, of which its kernels see one at a time. A cache gets its memory when
// it is first used, so one conversation takes no more than the plan was loaded with.
class CacheTurns {
 public:
  using Id = uint64_t;

  // Both must outlive it.
  CacheTurns(Executable& executable, BufferContents& contents)
      : executable_(executable), contents_(contents) {}

  // It starts as zeros.
  Id Add() { return next_++; }
  void Remove(Id id);
  bool is_in_use(Id id) const { return in_use_ == id && status_.ok(); }
  // The device must be idle.
  absl::Status Use(Id id);

 private:
  Executable& executable_;
  BufferContents& contents_;
  // After a failed exchange, nobody knows which cache the kernels see.
  absl::Status status_;
  Id next_ = 0;
  std::optional<Id> in_use_;
  std::map<Id, std::unique_ptr<SpareCache>> spares_;
};

}  // namespace kiln
