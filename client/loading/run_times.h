#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "plan_format/protocol/histogram.h"

namespace kiln {

// The times of one version's runs, until a report takes them. Adding one neither allocates nor
// waits. Thread-safe.
class RunTimes {
 public:
  // The next run completes the time to the first result, and is no latency.
  void AddLoad(double microseconds) { load_us_ = microseconds; }
  void AddRun(double microseconds) {
    if (const double load_us = load_us_.exchange(0); load_us > 0) {
      first_result_us_ = load_us + microseconds;
    } else {
      AddLatency(microseconds);
    }
  }
  void AddLatency(double microseconds) { ++counts_[TimeHistogram::BucketOf(microseconds)]; }

  // 0 if there has been none since the last call.
  double TakeFirstResult() { return first_result_us_.exchange(0); }
  TimeHistogram TakeLatencies() {
    TimeHistogram taken;
    for (int i = 0; i < TimeHistogram::kBuckets; ++i) taken.Add(i, counts_[i].exchange(0));
    return taken;
  }

 private:
  std::atomic<double> load_us_ = 0;
  std::atomic<double> first_result_us_ = 0;
  std::array<std::atomic<uint32_t>, TimeHistogram::kBuckets> counts_{};
};

}  // namespace kiln
