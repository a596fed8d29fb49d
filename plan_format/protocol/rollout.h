#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "plan_format/protocol/messages.h"
#include "plan_format/protocol/model_name.h"
#include "plan_format/service/service.pb.h"

namespace kiln {

// Shares of a fleet are counted in millionths.
inline constexpr uint32_t kWholeShare = 1'000'000;
inline constexpr uint32_t kSharePerPercent = kWholeShare / 100;

// A device has the candidate if its place is below the rollout's share. So it keeps it as the share
// grows, and each rollout picks other devices first. `name` is "release:tag".
uint32_t PlaceInRollout(const std::string& name, uint32_t candidate, const std::string& device_id);

// The version for this device. One without an identity takes no part in a rollout.
const v1::Version& VersionFor(const v1::Mapping& mapping, const std::string& device_id);

// NotFound, listing the members that there are.
absl::StatusOr<v1::Member> FindMember(const v1::Version& version, const ModelName& name);

// The digest of the publisher's self-check that serves a load with these options. Empty if none
// does.
std::string GivenCheckFor(const v1::Member& member, const PlanOptions& options);

// Whether it was published with shapes or outputs.
bool HasPublishedOptions(const v1::Member& member);
// What a load of the member asks for: its outputs unless the options name any, and its shapes as
// WithShapesThatServe decides.
PlanOptions OptionsForMember(const v1::Member& member, PlanOptions options);

}  // namespace kiln
