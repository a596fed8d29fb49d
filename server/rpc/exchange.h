#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "plan_format/support/digest.h"
#include "server/catalog/access.h"
#include "server/rpc/call.h"

namespace kiln {

// The answer to a request that comes again byte for byte, from any caller who is admitted. Its
// functions are thread-safe, and wait for nothing.
struct Repeat {
  std::string response;
  // If not, the handler must run again.
  std::function<bool()> holds;
  // As the handler would.
  std::function<void(const Caller&)> count;
};

// What a handler has beside its request.
struct Exchange {
  // As Chunks.
  absl::Status SendFile(std::string_view file);
  // One plain Chunk, of `part` of `owner`, without a copy.
  absl::Status SendPlain(const SharedBytes& owner, std::string_view part);

  Call& call;
  Caller caller;
  // A streamed request's file, whole and checked against its digest.
  SharedBytes upload;
  Digest upload_digest;
  // A handler may set it, for a request that many devices send alike.
  std::optional<Repeat> repeat;
};

}  // namespace kiln
