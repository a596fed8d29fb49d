#pragma once

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <iostream>
#include <string>

#include "absl/strings/str_format.h"
#include "client/cli/report/report.h"

namespace kiln {

// On standard error: one line that is redrawn on a terminal, and a line per step in a log.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { std::cerr << erase_; }

  void Show(uint64_t done, uint64_t total, const std::string& activity) const {
    constexpr int kWidth = 24;
    std::string bar(kWidth * std::min(done, total) / std::max<uint64_t>(total, 1), '#');
    bar.resize(kWidth, '.');
    std::cerr << absl::StreamFormat("%s[%s] %d/%d %.42s%s", erase_, bar, done, total,
                                    Printable(activity), erase_.empty() ? "\n" : "");
  }

 private:
  std::string erase_ = isatty(STDERR_FILENO) != 0 ? "\r\x1b[K" : "";
};

}  // namespace kiln
