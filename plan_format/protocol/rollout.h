#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "plan_format/protocol/messages.h"
#include "plan_format/protocol/model_name.h"
#include "plan_format/service/service.pb.h"

namespace kiln {

// The version for this device. One that has the candidate keeps it as the percentage grows, and
// each rollout picks other devices first. A device without an identity takes no part.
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
