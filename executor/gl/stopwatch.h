#pragma once

#include <vector>

#include "absl/time/time.h"
#include "executor/gl/api.h"

namespace kiln::gl {

// Notes when the device gets to points in the stream of commands: with timer queries if the driver
// has them, and otherwise by waiting at each. It needs its context current throughout.
class Stopwatch {
 public:
  Stopwatch();
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;
  ~Stopwatch();

  // Marks the moment at which all commands so far are complete.
  void Mark();
  // The marks in order. Only their differences mean anything.
  std::vector<absl::Duration> Read() const;

 private:
  bool has_timers_;
  std::vector<GLuint> queries_;
  std::vector<absl::Duration> host_marks_;
};

}  // namespace kiln::gl
