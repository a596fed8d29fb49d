#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "client/net/server_options.h"
#include "client/net/transport.h"
#include "plan_format/service/service.pb.h"
#include "plan_format/support/byte_sink.h"
#include "plan_format/support/status_macros.h"

namespace kiln {

// The three shapes of call in service.proto and admin.proto. A request's type says which method it
// is for. Cheap to copy, and thread-safe.
class Connection {
 public:
  using Message = Transport::Message;

  // Nothing connects until the first call.
  static absl::StatusOr<Connection> Open(const ServerOptions& server);
  // One whose every call is Unavailable.
  Connection() = default;
  bool has_server() const { return transport_ != nullptr; }

  template <typename Response = v1::Empty>
  absl::StatusOr<Response> Ask(const Message& request, const CallOptions& call = {}) const {
    return Upload<Response>(request, "", call);
  }

  // It fills in the request's data and digest.
  template <typename Response = v1::Empty>
  absl::StatusOr<Response> Upload(const Message& request, std::string_view file,
                                  const CallOptions& call = {}) const {
    Response response;
    KILN_RETURN_IF_ERROR(Send(request, file, call, response));
    return response;
  }

  // Passes on each piece that arrives.
  absl::Status Download(const Message& request, const CallOptions& call,
                        const ByteSink& receive) const;
  // As Transport has it.
  bool DistrustCopies() const { return transport_ && transport_->DistrustCopies(); }
  // For an answer that fits in memory.
  absl::StatusOr<std::string> DownloadAll(const Message& request,
                                          const CallOptions& call = {}) const;

  // These three are for files by their digests. DataLoss if other bytes arrive, which StreamFile
  // knows only after it has passed them on.
  absl::Status StreamFile(const std::string& digest, const ByteSink& receive,
                          const CallOptions& call = {}) const;
  absl::StatusOr<std::string> ReadFile(const std::string& digest,
                                       const CallOptions& call = {}) const;
  absl::Status UploadFile(const std::string& kind, std::string_view file,
                          const CallOptions& call = {}) const;

 private:
  absl::Status Send(const Message& request, std::string_view file, const CallOptions& call,
                    Message& response) const;
  // An overloaded server is given the time that it asks for.
  absl::Status Patiently(const CallOptions& call, absl::FunctionRef<absl::Status()> ask) const;

  std::shared_ptr<Transport> transport_;
};

// Runs `call`, which returns a StatusOr, and again after `upload` while the server lacks the file.
// A busy server with a small cache can evict a file between its upload and its use.
auto WithUpload(auto call, absl::FunctionRef<absl::Status()> upload) -> decltype(call()) {
  constexpr int kMostUploads = 3;
  for (int uploads = 0;; ++uploads) {
    auto result = call();
    if (!absl::IsNotFound(result.status()) || uploads == kMostUploads) return result;
    KILN_RETURN_IF_ERROR(upload());
  }
}

}  // namespace kiln
