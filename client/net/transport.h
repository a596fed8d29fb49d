#pragma once

#include <google/protobuf/message_lite.h>

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/net/call_options.h"
#include "plan_format/support/byte_sink.h"

namespace kiln {

// The seam between gRPC or HTTP and the rest of the client. A request's type says which method it
// is for. Unavailable names the server. Thread-safe.
class Transport {
 public:
  using Message = google::protobuf::MessageLite;

  virtual ~Transport() = default;

  // Gives the encoded response. `file` is for a method that takes one.
  virtual absl::StatusOr<std::string> Send(const Message& request, std::string_view file,
                                           const CallOptions& call) = 0;
  // Passes on each piece of the file that the method answers with.
  virtual absl::Status Download(const Message& request, const CallOptions& call,
                                const ByteSink& receive) = 0;
  // After a download that was damaged. Returns whether later ones come from somewhere else.
  virtual bool DistrustCopies() { return false; }
};

}  // namespace kiln
