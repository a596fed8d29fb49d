#include "server/rpc/router.h"

#include <algorithm>
#include <memory>

#include "absl/time/clock.h"
#include "plan_format/protocol/overload.h"
#include "plan_format/service/admin.pb.h"
#include "server/storage/spool.h"
#include "server/support/log.h"

namespace kiln {
namespace {

constexpr absl::Duration kStreamRetry = absl::Seconds(1);
constexpr size_t kBareOfferBytes = 1 << 10;

absl::Status Malformed() {
  return absl::InvalidArgumentError("the request is missing or malformed");
}

uint64_t LargestUpload(const google::protobuf::Message& request) {
  const auto* file = dynamic_cast<const v1::UploadFileRequest*>(&request);
  const bool is_mapped = file != nullptr && (file->kind() == "model" || file->kind() == "plan");
  return is_mapped ? kMaxFileBytes : kMaxSmallFileBytes;
}

// A miss and an overload are part of the protocol, and may come in floods.
bool IsWorthALine(const absl::Status& status) {
  return !status.ok() && !absl::IsNotFound(status) && !absl::IsCancelled(status) &&
         !RetryAfterOf(status);
}

absl::Status SendRepeat(const Repeat& repeat, Exchange& exchange) {
  repeat.count(exchange.caller);
  return exchange.call.Send(repeat.response);
}

}  // namespace

Router::Router(const RpcOptions& options, Database& database, Metrics& metrics,
               std::filesystem::path spool_folder)
    : options_(options),
      spool_folder_(std::move(spool_folder)),
      database_(database),
      metrics_(metrics),
      admission_(options, database),
      uploads_(options.uploads),
      downloads_(options.downloads) {
  metrics.AddGauge("uploads", [this] { return uploads_.inside(); });
  metrics.AddGauge("downloads", [this] { return downloads_.inside(); });
}

absl::Status Router::Serve(const Method& method, Call& call) {
  return Admitted(method, call,
                  [&](Exchange& exchange, Gate::Pass&) { return Handle(method, exchange); });
}

std::optional<absl::Status> Router::ServeAtOnce(const Method& method, const std::string& encoded,
                                                Call& call) {
  const std::shared_ptr<const Repeat> repeat = FindRepeat(method, encoded);
  std::optional<Caller> caller = repeat ? admission_.Recall(call) : std::nullopt;
  if (!caller) return std::nullopt;
  const auto send = [&](Exchange& exchange, Gate::Pass&) { return SendRepeat(*repeat, exchange); };
  return Admitted(method, call, send, std::move(caller));
}

absl::StatusOr<OpenedFile> Router::OpenFile(const std::string& digest, Call& call) {
  OpenedFile file;
  const auto open = [&](Exchange& exchange, Gate::Pass& place) {
    KILN_ASSIGN_OR_RETURN(const Digest parsed, Digest::FromHex(digest));
    KILN_ASSIGN_OR_RETURN(file, opener_(parsed, exchange.caller));
    file.place = std::move(place);
    return absl::OkStatus();
  };
  KILN_RETURN_IF_ERROR(Admitted(MethodOf(v1::ReadFileRequest::descriptor()), call, open));
  return file;
}

absl::Status Router::Admitted(const Method& method, Call& call,
                              absl::FunctionRef<absl::Status(Exchange&, Gate::Pass&)> handle,
                              std::optional<Caller> recalled) {
  const absl::Time start = absl::Now();
  const absl::StatusOr<Caller> caller = admission_.Admit(method, call, std::move(recalled));
  Exchange exchange = {call, caller.value_or(Caller())};
  absl::Status status = caller.status();
  Gate::Pass place;
  if (status.ok() && (method.client_streaming() || method.server_streaming())) {
    place = (method.client_streaming() ? uploads_ : downloads_).Enter();
    if (!place)
      status = OverloadError("the server has as many transfers as it takes", kStreamRetry);
  }
  if (status.ok()) status = handle(exchange, place);
  const absl::Duration time = absl::Now() - start;
  metrics_.AddCall(method.name(), status.code(), time);
  if (options_.logs_every_call || IsAdminAction(method) || IsWorthALine(status)) {
    Log(IsWorthALine(status) ? "warning" : "info", "call",
        {{"method", method.name()},
         {"caller", exchange.caller.name},
         {"host", call.host()},
         {"code", absl::StatusCodeToString(status.code())},
         {"error", std::string(status.message())},
         {"seconds", absl::ToDoubleSeconds(time)}});
  }
  return status;
}

std::shared_ptr<const Repeat> Router::FindRepeat(const Method& method, const std::string& encoded) {
  const auto known = repeats_.Find(encoded).value_or(nullptr);
  if (!known || known->first != &method || !known->second.holds()) return nullptr;
  return {known, &known->second};
}

absl::Status Router::Handle(const Method& method, Exchange& exchange) {
  std::string encoded;
  if (!exchange.call.Receive(encoded)) return Malformed();
  if (const auto repeat = FindRepeat(method, encoded)) return SendRepeat(*repeat, exchange);
  const Route& route = routes_.at(&method);
  const std::unique_ptr<Message> request(route.prototype->New());
  if (!request->ParseFromString(encoded)) return Malformed();
  if (method.client_streaming()) KILN_RETURN_IF_ERROR(ReceiveUpload(*request, encoded, exchange));
  if (IsAdminAction(method)) return Audited(method, *request, exchange);
  KILN_RETURN_IF_ERROR(route.handle(*request, exchange));
  if (exchange.repeat) {
    // It holds about as much as the request said, and an offer without its segments.
    repeats_.Put(
        encoded,
        std::make_shared<std::pair<const Method*, Repeat>>(&method, *std::move(exchange.repeat)),
        2 * encoded.size() + kBareOfferBytes);
  }
  return absl::OkStatus();
}

absl::Status Router::ReceiveUpload(const Message& request, const std::string& first,
                                   Exchange& exchange) const {
  v1::Piece piece;
  if (!piece.ParseFromString(first)) return Malformed();
  KILN_ASSIGN_OR_RETURN(exchange.upload_digest, Digest::FromHex(piece.digest()));
  const uint64_t limit = std::min(options_.upload_bytes, LargestUpload(request));
  const auto receive = [&](const ByteSink& sink) {
    uint64_t size = 0;
    for (std::string next;;) {
      size += piece.data().size();
      if (size > limit) {
        return absl::ResourceExhaustedError(
            absl::StrCat("the file exceeds the server's limit of ", limit, " bytes"));
      }
      KILN_RETURN_IF_ERROR(sink(piece.data()));
      if (!exchange.call.Receive(next)) return absl::OkStatus();
      if (!piece.ParseFromString(next)) return Malformed();
    }
  };
  KILN_ASSIGN_OR_RETURN(exchange.upload, SpoolOnServer(spool_folder_, receive));
  if (Digest::Of(exchange.upload.view()) == exchange.upload_digest) return absl::OkStatus();
  return absl::DataLossError("the upload does not match its digest");
}

absl::Status Router::Audited(const Method& method, Message& request, Exchange& exchange) {
  if (method.client_streaming()) {
    request.GetReflection()->ClearField(
        &request, request.GetDescriptor()->FindFieldByNumber(v1::Piece::kDataFieldNumber));
  }
  KILN_ASSIGN_OR_RETURN(
      const int64_t entry, database_.Transact(Access::kBookkeeping, [&](Sql& sql) {
        return BeginAuditEntry(sql, exchange.caller, method.name(), request.ShortDebugString());
      }));
  absl::Status status = routes_.at(&method).handle(request, exchange);
  LogIfFailed("audit", database_.Transact(Access::kBookkeeping,
                                          [&](Sql& sql) { FinishAuditEntry(sql, entry, status); }));
  return status;
}

}  // namespace kiln
