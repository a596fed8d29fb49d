#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "plan_format/protocol/messages.h"
#include "plan_format/service/service.pb.h"
#include "server/catalog/access.h"
#include "server/storage/database.h"
#include "server/support/metrics.h"

namespace kiln {

// Adds to one of the catalog's counters.
void AddToCounter(Sql& sql, const std::string& name, int64_t amount);

// Collects what serving devices reveals, so that a hit writes nothing. All of it is advisory: what
// a crash, an outage or a flood loses only disturbs statistics and the order of work. Thread-safe.
class Ledger {
 public:
  Ledger(Database& database, Metrics& metrics) : database_(database), metrics_(metrics) {}

  // Also in the metrics.
  void Count(const std::string& name, int64_t amount = 1);
  // `role` is that of whoever asked.
  void NoteOffer(const v1::Offer& offer, const PlanQuery& query, Role role);
  void NoteUse(const Digest& file);
  void NoteReport(GpuInfo gpu, const v1::DeviceReport& report);

  absl::Status Save();

 private:
  struct Demand {
    absl::Time first_asked;
    int64_t count = 0;
    bool is_vouched = false;
  };
  struct Notes {
    std::map<std::string, int64_t> counters;
    std::map<std::string, Demand> demand;
    std::map<std::string, absl::Time> uses;
    std::map<std::string, GpuInfo> drivers;
    std::map<std::string, std::pair<GpuInfo, v1::DeviceReport>> reports;
  };

  Database& database_;
  Metrics& metrics_;
  // Held by Save, so that all that was noted is in the catalog when one returns.
  std::mutex saving_;
  std::mutex mutex_;
  Notes notes_;
};

}  // namespace kiln
