#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "plan_format/protocol/model_name.h"
#include "plan_format/service/admin.pb.h"
#include "server/catalog/drivers.h"
#include "server/storage/database.h"

// What a tag gives each driver: the state of an automatic rollout, and the drivers that one has
// held back. server/rollouts decides how that changes.
namespace kiln {

// The names are those of admin.proto.
enum class RolloutState : uint8_t { kRunning, kHalted, kStopped };
std::string Name(RolloutState state);
enum class DriverState : uint8_t { kHeld, kWaiting, kPassed, kSmall };
std::string Name(DriverState state);

struct AutomaticRollout {
  ModelName tag;
  uint32_t version = 0;
  uint32_t candidate = 0;
  RolloutState state = RolloutState::kRunning;
  // Each is set.
  v1::RolloutRules rules;
};

// As RolloutDriver of admin.proto.
struct DriverProgress {
  DriverKey key;
  DriverState state = DriverState::kWaiting;
  uint32_t stage = 0;
  // Of kWholeShare.
  uint32_t share = 0;
  uint32_t devices = 0;
  uint32_t admitted = 0;
  uint32_t stays_on = 0;
  // When its state or its share last did.
  absl::Time changed;
  v1::Evidence evidence;
};

// Fills in the defaults, and refuses what makes no sense.
absl::StatusOr<v1::RolloutRules> CompleteRules(const v1::RolloutRules& given);

// MoveTag and RollBack, which here also start and end automatic rollouts. A tag that is moved for
// all devices holds no driver back any more.
absl::StatusOr<v1::TagState> ChangeTag(Sql& sql, const ModelName& tag, uint32_t version,
                                       const v1::TagChange& change);
absl::StatusOr<v1::TagState> TakeTagBack(Sql& sql, const ModelName& tag,
                                         const v1::RollBackRequest& request);
// The tag takes the candidate, and the drivers that are held stay where they are.
absl::Status FinishRollout(Sql& sql, const AutomaticRollout& rollout);

std::optional<AutomaticRollout> FindRollout(Sql& sql, const ModelName& tag);
std::vector<AutomaticRollout> ListRunningRollouts(Sql& sql);
std::vector<DriverProgress> ReadProgress(Sql& sql, const ModelName& tag);
std::optional<DriverProgress> FindProgress(Sql& sql, const ModelName& tag, const DriverKey& key);

// Devices take a change of these only after RenewTag.
void SetRolloutState(Sql& sql, const ModelName& tag, RolloutState state);
void WriteProgress(Sql& sql, const ModelName& tag, const DriverProgress& progress);
void EraseProgress(Sql& sql, const ModelName& tag, const DriverKey& key);
// Ends its hold for good: a rollback to the tag's present version does not bring it back.
void ReleaseDriver(Sql& sql, const ModelName& tag, const DriverKey& key);

// ResolveName for the devices of one driver, or for those that name none.
absl::StatusOr<v1::Mapping> MappingFor(Sql& sql, const ModelName& name,
                                       const std::optional<DriverKey>& driver);

v1::RolloutDriver DescribeProgress(Sql& sql, const DriverProgress& progress);
absl::StatusOr<v1::Rollouts> ListRollouts(Sql& sql, const std::string& page);
absl::StatusOr<v1::RolloutDetails> ShowRollout(Sql& sql, const ModelName& tag,
                                               const std::string& page = "");

}  // namespace kiln
