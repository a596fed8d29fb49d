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
#include "server/catalog/reports.h"
#include "server/storage/database.h"
#include "server/support/metrics.h"

namespace kiln {

// Adds to one of the catalog's counters.
void AddToCounter(Sql& sql, const std::string& name, int64_t amount);

// Collects what serving devices reveals, so that a hit writes nothing. All of it is advisory: what
// a crash, an outage or a flood loses only disturbs statistics, the order of work and the pace of
// rollouts. Thread-safe.
class Ledger {
 public:
  Ledger(Database& database, Metrics& metrics) : database_(database), metrics_(metrics) {}

  // Also in the metrics.
  void Count(const std::string& name, int64_t amount = 1);
  // `role` is that of whoever asked.
  void NoteOffer(const v1::Offer& offer, const PlanQuery& query, Role role);
  void NoteUse(const Digest& file);
  // An overload if too many wait, so that the device keeps its report.
  absl::Status NoteReport(const GpuInfo& gpu, TakenReport taken);

  absl::Status Save();
  // For an admin's view, which shows the latest unless that means waiting for a busy fleet's.
  void SaveIfFew();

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
    // By device, name and version, each with its place in the order of arrival.
    std::map<std::string, std::pair<uint64_t, TakenReport>> reports;

    size_t size() const { return demand.size() + uses.size() + drivers.size() + reports.size(); }
  };

  absl::Status Write(Notes notes);

  Database& database_;
  Metrics& metrics_;
  // Held by Save, so that all that was noted is in the catalog when one returns.
  std::mutex saving_;
  std::mutex mutex_;
  Notes notes_;
  size_t notes_being_saved_ = 0;
  uint64_t arrivals_ = 0;
};

}  // namespace kiln
