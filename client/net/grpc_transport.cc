#include "client/net/grpc_transport.h"

#include <google/protobuf/message.h>

#include <list>

#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "plan_format/protocol/chunks.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

// How long a replica that has not answered is the only one to be tried.
constexpr absl::Duration kHeadStart = absl::Seconds(1);

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcTransport>> GrpcTransport::Open(const ServerOptions& server) {
  if (server.http || !server.files_url.empty()) {
    return absl::InvalidArgumentError("an HTTP stack or a URL for files needs a server's URL");
  }
  std::vector<Address> addresses;
  for (const absl::string_view text : absl::StrSplit(server.address, ',')) {
    KILN_ASSIGN_OR_RETURN(addresses.emplace_back(), Address::Parse(std::string(text)));
  }
  return std::make_unique<GrpcTransport>(server, addresses);
}

GrpcTransport::GrpcTransport(ServerOptions server, const std::vector<Address>& addresses)
    : server_(std::move(server)) {
  for (const Address& address : addresses) links_.emplace_back(server_, address);
}

absl::StatusOr<std::string> GrpcTransport::Send(const Message& request, std::string_view file,
                                                const CallOptions& call) {
  std::string response;
  KILN_RETURN_IF_ERROR(Stream(request, file, call, [&](const std::string& message) {
    response = message;
    return absl::OkStatus();
  }));
  return response;
}

absl::Status GrpcTransport::Download(const Message& request, const CallOptions& call,
                                     const ByteSink& receive) {
  return Stream(request, "", call, [&](const std::string& message) {
    v1::Chunk chunk;
    if (!chunk.ParseFromString(message)) return absl::DataLossError("a download is malformed");
    std::string piece;
    KILN_RETURN_IF_ERROR(AppendChunk(chunk, piece));
    return receive(piece);
  });
}

absl::Status GrpcTransport::Stream(const Message& request, std::string_view file,
                                   const CallOptions& call,
                                   absl::FunctionRef<absl::Status(const std::string&)> receive) {
  const Method& method =
      MethodOf(static_cast<const google::protobuf::Message&>(request).GetDescriptor());
  // Before the call, since the server does not wait long for a first message.
  const std::string digest = method.client_streaming() ? Digest::Of(file).Hex() : "";
  // Messages that are joined merge.
  const auto make = [&](size_t index) {
    v1::Piece piece;
    piece.set_data(std::string(file.substr(index * kChunkBytes, kChunkBytes)));
    if (index == 0) piece.set_digest(digest);
    return (index == 0 ? request.SerializeAsString() : "") + piece.SerializeAsString();
  };
  return Invoke(method, {file.size() / kChunkBytes + 1, make, receive}, call);
}

absl::StatusOr<GrpcTransport::Candidate> GrpcTransport::Connect(const CallOptions& call) {
  const size_t first = chosen_;
  std::list<Candidate> waiting;
  absl::Time next_start;
  absl::Status failure;
  for (size_t begun = 0; begun < links_.size() || !waiting.empty();) {
    KILN_RETURN_IF_ERROR(call.Check());
    if (begun < links_.size() && (waiting.empty() || absl::Now() >= next_start)) {
      waiting.push_back({first + begun, LinkOf(first + begun).Begin()});
      next_start = waiting.back().attempt.start + kHeadStart;
      ++begun;
    }
    for (auto each = waiting.begin(); each != waiting.end();) {
      const absl::StatusOr<bool> is_ready =
          LinkOf(each->turn).Poll(each->attempt, call.connect_patience);
      if (is_ready.value_or(false)) {
        size_t expected = first;
        chosen_.compare_exchange_strong(expected, each->turn);
        return std::move(*each);
      }
      if (!is_ready.ok()) failure = is_ready.status();
      each = is_ready.ok() ? std::next(each) : waiting.erase(each);
    }
  }
  return failure;
}

absl::Status GrpcTransport::Invoke(const Method& method, const Link::Messages& messages,
                                   const CallOptions& call) {
  bool has_answer = false;
  const auto receive = [&](const std::string& message) {
    has_answer = true;
    return messages.receive(message);
  };
  absl::Status status;
  // One try more than there are addresses, since one may stand for many replicas.
  for (size_t tries = 0; tries <= links_.size(); ++tries) {
    KILN_ASSIGN_OR_RETURN(Candidate connected, Connect(call));
    Link& link = LinkOf(connected.turn);
    status = link.Exchange(*connected.attempt.channel, method,
                           {messages.count, messages.make, receive}, call);
    // A server of this user has started between the look for its local socket and the call.
    if (absl::IsUnauthenticated(status) && link.ConnectLocally()) continue;
    if (!absl::IsUnavailable(status)) break;
    chosen_.compare_exchange_strong(connected.turn, connected.turn + 1);
    if (has_answer || IsAdminAction(method)) break;
  }
  return status;
}

}  // namespace kiln
