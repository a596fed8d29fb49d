#pragma once

#include <cstdlib>
#include <iostream>

#include "absl/status/status.h"

namespace kiln {

// Aborts, which libFuzzer reports with the input, if a promise is broken.
inline void Require(bool holds, const char* promise, const absl::Status& status = {}) {
  if (holds) return;
  std::cerr << "Broken promise: " << promise << ". " << status << "\n";
  std::abort();
}

}  // namespace kiln
