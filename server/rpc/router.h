#pragma once

#include <google/protobuf/message.h>

#include <filesystem>
#include <functional>
#include <map>
#include <type_traits>
#include <utility>

#include "absl/functional/function_ref.h"
#include "plan_format/support/status_macros.h"
#include "server/rpc/admission.h"
#include "server/rpc/exchange.h"
#include "server/rpc/http_listener.h"
#include "server/support/gate.h"
#include "server/support/metrics.h"

namespace kiln {

// A file that its reader pulls, piece by piece.
struct OpenedFile {
  uint64_t size = 0;
  HttpResponse::Reader read;
  // Among the server's downloads.
  Gate::Pass place;
};

// All that calls have in common: admission, uploads, the audit log, metrics and logs.
class Router {
 public:
  Router(const RpcOptions& options, Database& database, Metrics& metrics,
         std::filesystem::path spool_folder);

  // `handler` takes a request, whose type says which method it serves, and an Exchange. It returns
  // a StatusOr of the response, or a Status if the response is Empty or a stream.
  void On(auto handler) { Add(std::function(std::move(handler))); }

  // For functions that take a copy of `state` before those two.
  template <typename State, typename... Result, typename... Request>
  void OnEach(const State& state, Result (*... handlers)(const State&, const Request&, Exchange&)) {
    (Add(std::function<Result(const Request&, Exchange&)>(std::bind_front(handlers, state))), ...);
  }

  // Thread-safe, once every method has its handler.
  absl::Status Serve(const Method& method, Call& call);
  // The same for a request that a Repeat answers, from a caller who is known without the catalog.
  // Any other is left untouched.
  std::optional<absl::Status> ServeAtOnce(const Method& method, const std::string& encoded,
                                          Call& call);

  // ReadFile for HTTP, whose server pulls what it sends.
  using FileOpener = std::function<absl::StatusOr<OpenedFile>(const Digest&, const Caller&)>;
  void OnOpenFile(FileOpener opener) { opener_ = std::move(opener); }
  absl::StatusOr<OpenedFile> OpenFile(const std::string& digest, Call& call);

 private:
  using Message = google::protobuf::Message;
  struct Route {
    const Message* prototype = nullptr;
    std::function<absl::Status(const Message&, Exchange&)> handle;
  };

  template <typename Result, typename Request>
  void Add(std::function<Result(const Request&, Exchange&)> handler) {
    const Method& method = MethodOf(Request::descriptor());
    const bool streams = method.server_streaming();
    routes_[&method] = {
        &Request::default_instance(), [=](const Message& request, Exchange& exchange) {
          const Result result = handler(static_cast<const Request&>(request), exchange);
          if constexpr (std::is_same_v<Result, absl::Status>) {
            return result.ok() && !streams ? exchange.call.Send("") : result;
          } else {
            return result.ok() ? exchange.call.Send(result->SerializeAsString()) : result.status();
          }
        }};
  }

  absl::Status Admitted(const Method& method, Call& call,
                        absl::FunctionRef<absl::Status(Exchange&, Gate::Pass&)> handle,
                        std::optional<Caller> recalled = std::nullopt);
  // Null unless there is one that holds.
  std::shared_ptr<const Repeat> FindRepeat(const Method& method, const std::string& encoded);
  absl::Status Handle(const Method& method, Exchange& exchange);
  absl::Status ReceiveUpload(const Message& request, const std::string& first,
                             Exchange& exchange) const;
  absl::Status Audited(const Method& method, Message& request, Exchange& exchange);

  const RpcOptions& options_;
  const std::filesystem::path spool_folder_;
  Database& database_;
  Metrics& metrics_;
  Admission admission_;
  Gate uploads_;
  Gate downloads_;
  std::map<const Method*, Route> routes_;
  FileOpener opener_;
  // By the encoded request.
  Lru<std::shared_ptr<const std::pair<const Method*, Repeat>>> repeats_{8 << 20};
};

}  // namespace kiln
