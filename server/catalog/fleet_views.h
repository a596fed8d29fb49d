#pragma once

#include "absl/status/statusor.h"
#include "plan_format/service/admin.pb.h"
#include "server/catalog/census.h"
#include "server/storage/database.h"

// The fleet as an admin sees it. Each reads a bounded number of rows, however many there are.
namespace kiln {

absl::StatusOr<v1::ListDevicesResponse> ListDevices(Sql& sql, const CatalogTotals& totals,
                                                    const v1::ListDevicesRequest& request);
absl::StatusOr<v1::Grid> ShowGrid(Sql& sql, const v1::ShowGridRequest& request);
absl::StatusOr<v1::ReportSums> ShowReports(Sql& sql, const v1::ShowReportsRequest& request);

}  // namespace kiln
