#pragma once

#include <array>
#include <cstdint>

#include "absl/status/status.h"
#include "plan_format/service/service.pb.h"

namespace kiln {

// Times from a microsecond to four minutes, in buckets that are 9% wide. Times outside that count
// as the nearest within.
class TimeHistogram {
 public:
  static constexpr int kBuckets = 224;

  static int BucketOf(double microseconds);
  // Where a bucket starts, or a share of the way through it.
  static double TimeAt(double bucket);
  // Refuses buckets that do not exist.
  static absl::Status Check(const v1::Histogram& wire);

  TimeHistogram() = default;
  // It leaves out what Check refuses.
  explicit TimeHistogram(const v1::Histogram& wire);
  v1::Histogram ToWire() const;

  void Add(int bucket, int64_t count) { counts_[bucket] += count; }
  // With a weight of -1 it takes them out again.
  void Add(const TimeHistogram& other, int64_t weight = 1);

  int64_t count(int bucket) const { return counts_[bucket]; }
  int64_t total() const;
  // The time below which that share lies. 0 if there are none.
  double Quantile(double share) const;
  // The same shape with exactly that total, unless it is empty.
  TimeHistogram ScaledTo(int64_t wanted) const;

 private:
  std::array<int64_t, kBuckets> counts_{};
};

}  // namespace kiln
