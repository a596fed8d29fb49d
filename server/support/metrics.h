#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace kiln {

// What one replica has done since it started. Thread-safe.
class Metrics {
 public:
  // To the counter kiln_NAME_total.
  void Add(const std::string& name, double amount);
  void AddCall(const std::string& method, absl::StatusCode code, absl::Duration time);
  // kiln_NAME. What `read` uses must outlive the last Render.
  void AddGauge(const std::string& name, std::function<double()> read);

  // In Prometheus's text format.
  std::string Render();

 private:
  struct Calls {
    std::map<absl::StatusCode, uint64_t> by_code;
    std::vector<uint64_t> within_bound;
    double seconds = 0;
  };

  std::mutex mutex_;
  std::map<std::string, double> counters_;
  std::map<std::string, Calls> calls_;
  std::map<std::string, std::function<double()>> gauges_;
};

}  // namespace kiln
