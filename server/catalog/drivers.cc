#include "server/catalog/drivers.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "plan_format/support/environment.h"
#include "plan_format/support/status_macros.h"
#include "server/catalog/requests.h"

namespace kiln {

std::string ShortText(const std::string& text) {
  constexpr size_t kLongestText = 300;
  return absl::CHexEscape(text.substr(0, kLongestText));
}

void RecordDriver(Sql& sql, const GpuInfo& gpu) {
  sql.Run(
      "INSERT INTO drivers VALUES ($1, $2, $3, $4, $5) ON CONFLICT (device_class, driver) "
      "DO UPDATE SET last_seen = $5",
      DriverDigest(gpu), DeviceClass(gpu), DeviceLabel(gpu), SqlBlob{EncodeGpuInfo(gpu)},
      WallTime());
}

DriverLabels LabelsOf(Sql& sql, const DriverKey& key) {
  const auto row =
      sql.Row("SELECT device, gpu_info FROM drivers WHERE device_class = $1 AND driver = $2",
              key.device_class, key.driver);
  if (!row) return {};
  const GpuInfo gpu = DecodeGpuInfo(row->Text(1)).value_or(GpuInfo());
  return {row->Text(0), ShortText(absl::StrJoin(gpu.driver, ", "))};
}

absl::StatusOr<DriverKey> FindDriver(Sql& sql, const DriverKey& starts) {
  KILN_ASSIGN_OR_RETURN(const std::string device_class, ParseDigestPrefix(starts.device_class));
  KILN_ASSIGN_OR_RETURN(const std::string driver, ParseDigestPrefix(starts.driver));
  const SqlRows rows = sql.Run(
      "SELECT device_class, driver FROM drivers WHERE driver >= $1 AND driver < $1 || 'g' "
      "AND device_class LIKE $2 || '%' LIMIT 2",
      driver, device_class);
  if (rows.empty()) return absl::NotFoundError("no driver '" + driver + "' has been seen");
  if (rows.size() == 1) return DriverKey{rows[0].Text(0), rows[0].Text(1)};
  return absl::InvalidArgumentError("several drivers or classes fit '" + driver +
                                    "'; give more of it, or the class too");
}

}  // namespace kiln
