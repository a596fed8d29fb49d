#pragma once

#include "absl/status/status.h"
#include "plan_format/protocol/model_name.h"
#include "server/catalog/drivers.h"
#include "server/storage/database.h"

// An admin's hand on a rollout: Advance and Halt of admin.proto. `driver` has the starts of
// digests, or is empty for the whole rollout.
namespace kiln {

absl::Status AdvanceRollout(Sql& sql, const ModelName& tag, const DriverKey& driver);
absl::Status HaltRollout(Sql& sql, const ModelName& tag, const DriverKey& driver);

}  // namespace kiln
