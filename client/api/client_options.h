#pragma once

#include "client/loading/plan_loader.h"
#include "kiln/client.h"

// The two halves of kiln_client_options, validated.
namespace kiln {

absl::StatusOr<RemoteOptions> ReadRemoteOptions(const kiln_client_options& given);
absl::StatusOr<LoaderOptions> ReadLoaderOptions(const kiln_client_options& given);

}  // namespace kiln
