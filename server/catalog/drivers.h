#pragma once

#include <compare>
#include <string>

#include "absl/status/statusor.h"
#include "plan_format/device/gpu_info.h"
#include "server/storage/database.h"

// The classes and drivers that have been seen.
namespace kiln {

// The devices of one class that have one driver. Both are digests.
struct DriverKey {
  static DriverKey Of(const GpuInfo& gpu) { return {DeviceClass(gpu), DriverDigest(gpu).Hex()}; }
  auto operator<=>(const DriverKey&) const = default;

  std::string device_class;
  std::string driver;
};

// For people. Both are empty if the driver has been forgotten.
struct DriverLabels {
  std::string device;
  std::string driver;
};

// What a device or a model says, cut short and escaped so that it can be stored and shown as text.
std::string ShortText(const std::string& text);

void RecordDriver(Sql& sql, const GpuInfo& gpu);
DriverLabels LabelsOf(Sql& sql, const DriverKey& key);
// The one whose digests start so. The class may be empty.
absl::StatusOr<DriverKey> FindDriver(Sql& sql, const DriverKey& starts);

}  // namespace kiln
