#include "plan_format/protocol/histogram.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace kiln {
namespace {

constexpr double kBucketsPerDoubling = 8;

}  // namespace

int TimeHistogram::BucketOf(double microseconds) {
  if (!(microseconds > 1)) return 0;
  return static_cast<int>(std::min(kBucketsPerDoubling * std::log2(microseconds), kBuckets - 1.0));
}

double TimeHistogram::TimeAt(double bucket) { return std::exp2(bucket / kBucketsPerDoubling); }

absl::Status TimeHistogram::Check(const v1::Histogram& wire) {
  if (int64_t{wire.first_bucket()} + wire.counts_size() <= kBuckets) return absl::OkStatus();
  return absl::InvalidArgumentError("a histogram has 224 buckets");
}

TimeHistogram::TimeHistogram(const v1::Histogram& wire) {
  if (Check(wire).ok()) std::ranges::copy(wire.counts(), counts_.begin() + wire.first_bucket());
}

v1::Histogram TimeHistogram::ToWire() const {
  int first = 0;
  int end = kBuckets;
  while (end > 0 && counts_[end - 1] <= 0) --end;
  while (first < end && counts_[first] <= 0) ++first;
  v1::Histogram wire;
  wire.set_first_bucket(first);
  for (int i = first; i < end; ++i) wire.add_counts(std::clamp<int64_t>(counts_[i], 0, UINT32_MAX));
  return wire;
}

void TimeHistogram::Add(const TimeHistogram& other, int64_t weight) {
  for (int i = 0; i < kBuckets; ++i) counts_[i] += weight * other.counts_[i];
}

int64_t TimeHistogram::total() const {
  return std::accumulate(counts_.begin(), counts_.end(), int64_t{0});
}

double TimeHistogram::Quantile(double share) const {
  double rank = share * static_cast<double>(total());
  for (int i = 0; i < kBuckets; ++i) {
    const auto count = static_cast<double>(counts_[i]);
    if (count > 0 && rank <= count) return TimeAt(i + rank / count);
    rank -= count;
  }
  return 0;
}

TimeHistogram TimeHistogram::ScaledTo(int64_t wanted) const {
  const int64_t all = total();
  TimeHistogram scaled;
  // It is the running sum that is rounded, so no error builds up.
  int64_t sum = 0;
  int64_t given = 0;
  for (int i = 0; i < kBuckets; ++i) {
    if (counts_[i] <= 0) continue;
    sum += counts_[i];
    scaled.counts_[i] = (sum * wanted + all / 2) / all - given;
    given += scaled.counts_[i];
  }
  return scaled;
}

}  // namespace kiln
