#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "plan_format/protocol/messages.h"
#include "plan_format/service/service.pb.h"

// The pieces in which gRPC streams a file.
namespace kiln {

// `bytes` has at most kChunkBytes. It is compressed only if that is allowed and pays.
v1::Chunk PackChunk(std::string_view bytes, bool allow_zstd);
// Fails rather than let `file` outgrow kMaxFileBytes.
absl::Status AppendChunk(const v1::Chunk& chunk, std::string& file);

}  // namespace kiln
