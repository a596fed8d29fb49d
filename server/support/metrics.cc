#include "server/support/metrics.h"

#include <array>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace kiln {
namespace {

constexpr std::array<double, 10> kBounds = {0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 30, INFINITY};

}  // namespace

void Metrics::Add(const std::string& name, double amount) {
  const std::lock_guard lock(mutex_);
  counters_[name] += amount;
}

void Metrics::AddCall(const std::string& method, absl::StatusCode code, absl::Duration time) {
  const double seconds = absl::ToDoubleSeconds(time);
  const std::lock_guard lock(mutex_);
  Calls& calls = calls_[method];
  ++calls.by_code[code];
  calls.seconds += seconds;
  calls.within_bound.resize(kBounds.size());
  for (size_t i = 0; i < kBounds.size(); ++i) calls.within_bound[i] += seconds <= kBounds[i];
}

void Metrics::AddGauge(const std::string& name, std::function<double()> read) {
  const std::lock_guard lock(mutex_);
  gauges_[name] = std::move(read);
}

std::string Metrics::Render() {
  const std::lock_guard lock(mutex_);
  std::string text;
  for (const auto& [name, value] : counters_) {
    absl::StrAppendFormat(&text, "# TYPE kiln_%1$s_total counter\nkiln_%1$s_total %2$.17g\n", name,
                          value);
  }
  for (const auto& [name, read] : gauges_) {
    absl::StrAppendFormat(&text, "# TYPE kiln_%1$s gauge\nkiln_%1$s %2$.17g\n", name, read());
  }
  text += "# TYPE kiln_calls_total counter\n";
  for (const auto& [method, calls] : calls_) {
    for (const auto& [code, count] : calls.by_code) {
      absl::StrAppendFormat(&text, "kiln_calls_total{method=\"%s\",code=\"%s\"} %d\n", method,
                            absl::StatusCodeToString(code), count);
    }
  }
  text += "# TYPE kiln_call_seconds histogram\n";
  for (const auto& [method, calls] : calls_) {
    for (size_t i = 0; i < kBounds.size(); ++i) {
      absl::StrAppendFormat(&text, "kiln_call_seconds_bucket{method=\"%s\",le=\"%s\"} %d\n", method,
                            std::isinf(kBounds[i]) ? "+Inf" : absl::StrCat(kBounds[i]),
                            calls.within_bound[i]);
    }
    absl::StrAppendFormat(&text,
                          "kiln_call_seconds_sum{method=\"%1$s\"} "
                          "%2$f\nkiln_call_seconds_count{method=\"%1$s\"} %3$d\n",
                          method, calls.seconds, calls.within_bound.back());
  }
  return text;
}

}  // namespace kiln
