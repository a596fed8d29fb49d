#include "client/net/connection.h"

#include "plan_format/protocol/wire.h"
#include "plan_format/service/admin.pb.h"

namespace kiln {
namespace {

absl::Status Malformed() { return absl::DataLossError("the server's answer is malformed"); }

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
  KILN_ASSIGN_OR_RETURN(connection.transport_, Transport::Open(server));
  return connection;
}

absl::Status Connection::Invoke(const Message& request, std::string_view file,
                                const CallOptions& call,
                                absl::FunctionRef<absl::Status(const std::string&)> receive) const {
  if (!transport_) return absl::UnavailableError("there is no server to ask");
  if (file.size() > kMaxFileBytes) return absl::InvalidArgumentError("the file exceeds 10 GiB");
  const Method& method = MethodOf(request.GetDescriptor());
  // Before the call, since the server does not wait long for a first message.
  const std::string digest = method.client_streaming() ? Digest::Of(file).Hex() : "";
  // Messages that are joined merge.
  const auto make = [&](size_t index) {
    v1::Piece piece;
    piece.set_data(std::string(file.substr(index * kChunkBytes, kChunkBytes)));
    if (index == 0) piece.set_digest(digest);
    return (index == 0 ? request.SerializeAsString() : "") + piece.SerializeAsString();
  };
  return transport_->Invoke(method, {file.size() / kChunkBytes + 1, make, receive}, call);
}

absl::Status Connection::Send(const Message& request, std::string_view file,
                              const CallOptions& call, Message& response) const {
  return Invoke(request, file, call, [&](const std::string& message) {
    return response.ParseFromString(message) ? absl::OkStatus() : Malformed();
  });
}

absl::Status Connection::Download(const Message& request, const CallOptions& call,
                                  const ByteSink& receive) const {
  uint64_t size = 0;
  return Invoke(request, "", call, [&](const std::string& message) {
    v1::Chunk chunk;
    if (!chunk.ParseFromString(message)) return Malformed();
    std::string piece;
    KILN_RETURN_IF_ERROR(AppendChunk(chunk, piece));
    size += piece.size();
    return size > kMaxFileBytes ? absl::DataLossError("the download exceeds 10 GiB")
                                : receive(piece);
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
  return InMemory([&](const ByteSink& sink) { return StreamFile(digest, sink, call); });
}

absl::Status Connection::UploadFile(const std::string& kind, std::string_view file,
                                    const CallOptions& call) const {
  v1::UploadFileRequest request;
  request.set_kind(kind);
  return Upload(request, file, call).status();
}

}  // namespace kiln
