#include "client/net/connection.h"

#include <algorithm>

#include "absl/time/clock.h"
#include "client/net/http_transport.h"
#include "plan_format/protocol/messages.h"
#include "plan_format/protocol/overload.h"
#include "plan_format/service/admin.pb.h"

#ifndef KILN_WITHOUT_GRPC
#include "client/net/grpc_transport.h"
#endif

namespace kiln {
namespace {

absl::StatusOr<std::unique_ptr<Transport>> OpenTransport(const ServerOptions& server) {
  if (server.certificate.empty() != server.private_key.empty()) {
    return absl::InvalidArgumentError("a client's certificate and its private key go together");
  }
  if (server.address.find("://") != std::string::npos) return OpenHttpTransport(server);
#ifdef KILN_WITHOUT_GRPC
  return absl::InvalidArgumentError("this library has no gRPC, so its server is an https:// URL");
#else
  return GrpcTransport::Open(server);
#endif
}

absl::StatusOr<std::string> InMemory(const ByteSource& source) {
  std::string file;
  KILN_RETURN_IF_ERROR(source([&](std::string_view piece) {
    file.append(piece);
    return file.size() > kMaxSmallFileBytes ? absl::DataLossError("the download exceeds 2 GiB")
                                            : absl::OkStatus();
  }));
  return file;
}

}  // namespace

absl::StatusOr<Connection> Connection::Open(const ServerOptions& server) {
  Connection connection;
  KILN_ASSIGN_OR_RETURN(connection.transport_, OpenTransport(server));
  return connection;
}

absl::Status Connection::Patiently(const CallOptions& call,
                                   absl::FunctionRef<absl::Status()> ask) const {
  if (!transport_) return absl::UnavailableError("there is no server to ask");
  for (const absl::Time start = absl::Now();;) {
    absl::Status status = ask();
    const std::optional<absl::Duration> wait = RetryAfterOf(status);
    if (!wait || absl::Now() + *wait > std::min(start + call.overload_patience, call.deadline))
      return status;
    KILN_RETURN_IF_ERROR(call.Wait(*wait, *wait));
  }
}

absl::Status Connection::Send(const Message& request, std::string_view file,
                              const CallOptions& call, Message& response) const {
  if (file.size() > kMaxFileBytes) return absl::InvalidArgumentError("the file exceeds 10 GiB");
  return Patiently(call, [&] {
    KILN_ASSIGN_OR_RETURN(const std::string answer, transport_->Send(request, file, call));
    return response.ParseFromString(answer)
               ? absl::OkStatus()
               : absl::DataLossError("the server's answer is malformed");
  });
}

absl::Status Connection::Download(const Message& request, const CallOptions& call,
                                  const ByteSink& receive) const {
  uint64_t size = 0;
  return Patiently(call, [&] {
    absl::Status status = transport_->Download(request, call, [&](std::string_view piece) {
      size += piece.size();
      return size > kMaxFileBytes ? absl::DataLossError("the download exceeds 10 GiB")
                                  : receive(piece);
    });
    // What has arrived must not come again. The caller resumes after it.
    return size > 0 && RetryAfterOf(status) ? absl::UnavailableError(status.message()) : status;
  });
}

absl::StatusOr<std::string> Connection::DownloadAll(const Message& request,
                                                    const CallOptions& call) const {
  return InMemory([&](const ByteSink& sink) { return Download(request, call, sink); });
}

absl::Status Connection::StreamFile(const std::string& digest, const ByteSink& receive,
                                    const CallOptions& call) const {
  v1::ReadFileRequest request;
  request.set_file(digest);
  request.set_accept_zstd(true);
  KILN_ASSIGN_OR_RETURN(const Digest arrived, Digest::OfSource([&](const ByteSink& hash) {
                          return Download(request, call, [&](std::string_view piece) {
                            KILN_RETURN_IF_ERROR(hash(piece));
                            return receive(piece);
                          });
                        }));
  if (arrived.Hex() == digest) return absl::OkStatus();
  return absl::DataLossError("a downloaded file does not match its digest");
}

absl::StatusOr<std::string> Connection::ReadFile(const std::string& digest,
                                                 const CallOptions& call) const {
  const auto stream = [&](const ByteSink& sink) { return StreamFile(digest, sink, call); };
  absl::StatusOr<std::string> file = InMemory(stream);
  if (absl::IsDataLoss(file.status()) && DistrustCopies()) return InMemory(stream);
  return file;
}

absl::Status Connection::UploadFile(const std::string& kind, std::string_view file,
                                    const CallOptions& call) const {
  v1::UploadFileRequest request;
  request.set_kind(kind);
  return Upload(request, file, call).status();
}

}  // namespace kiln
