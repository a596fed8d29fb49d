#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "plan_format/protocol/model_name.h"
#include "server/catalog/drivers.h"
#include "server/catalog/stored.pb.h"
#include "server/storage/database.h"

// What devices have reported: each one's word on its latest versions, and tallies of those that
// change with them.
namespace kiln {

struct TakenReport {
  DriverKey from;
  ModelName name;
  v1::DeviceReport report;
};

// Whether the version's latest load met a fault, even if a fallback ran.
bool IsFailing(const v1::DeviceReport& report);

// One on a version that is not published is dropped. A plan that is said to have failed moves to
// the front of ListWork, unless it has a verdict.
void RecordReports(Sql& sql, std::span<const TakenReport> reports);
// Moves into the histories what an earlier server wrote, which may be a replica that still runs.
absl::Status TallyEarlierReports(Database& database);
// Some thousands at a call.
void ForgetReportsBefore(Sql& sql, absl::Time time);

stored::Tally FindTally(Sql& sql, const std::string& name, uint32_t version, const DriverKey& from);

struct DeviceHistory {
  std::string device_id;
  std::string member;
  stored::History history;
};
// Of the devices that have reported on any member of the tag since that time.
std::vector<DeviceHistory> ReadHistories(Sql& sql, const ModelName& tag, const DriverKey& from,
                                         absl::Time since);

struct ReportingDriver {
  DriverKey key;
  // It changes when a report does.
  int64_t revision = 0;
};
// Those from which a device has reported on a member of the tag.
std::vector<ReportingDriver> ListReportingDrivers(Sql& sql, const ModelName& tag);

}  // namespace kiln
