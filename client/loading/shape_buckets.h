#pragma once

#include "client/fetch/remote_source.h"

namespace kiln {

// The request, with bounds in place of its fixed lengths if it takes buckets. They are those of
// the smallest plan on the device that holds the lengths, or else of a new one from the server.
// It stays as it is if the device has its exact plan, or if the model takes no bounds.
PlanRequest WithBucket(RemoteSource& source, const ModelName& name, const v1::Version& version,
                       PlanRequest request);

}  // namespace kiln
