#pragma once

#include <grpcpp/channel.h>

#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "client/channel.h"
#include "plan_format/service/service.grpc.pb.h"
#include "plan_format/service/wire.h"

// The three shapes of call in service.proto. Only connection.cc includes this.
namespace kiln {

// A call's context, which ends it at its deadline or when it is cancelled.
class CallContext {
 public:
  explicit CallContext(const CallOptions& call)
      : on_stop_(call.stop, [this] { context_.TryCancel(); }) {
    if (call.deadline != absl::InfiniteFuture())
      context_.set_deadline(absl::ToChronoTime(call.deadline));
  }

  grpc::ClientContext* get() { return &context_; }

 private:
  grpc::ClientContext context_;
  std::stop_callback<std::function<void()>> on_stop_;
};

template <typename Stub, typename Request, typename Response>
absl::StatusOr<Response> Call(ServerChannel& server,
                              grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                           Response*),
                              const Request& request, const CallOptions& call = {}) {
  KILN_ASSIGN_OR_RETURN(const std::shared_ptr<grpc::Channel> channel, server.Connect(call));
  CallContext context(call);
  Response response;
  KILN_RETURN_IF_ERROR(
      server.Translate((Stub(channel).*method)(context.get(), request, &response), call));
  return response;
}

using ChunkReader = std::unique_ptr<grpc::ClientReader<v1::Chunk>>;

// Passes on each piece that arrives.
template <typename Stub, typename Request>
absl::Status Download(ServerChannel& server,
                      ChunkReader (Stub::*method)(grpc::ClientContext*, const Request&),
                      const Request& request, const CallOptions& call,
                      absl::FunctionRef<absl::Status(std::string_view)> receive) {
  KILN_ASSIGN_OR_RETURN(const std::shared_ptr<grpc::Channel> channel, server.Connect(call));
  CallContext context(call);
  Stub stub(channel);
  const ChunkReader reader = (stub.*method)(context.get(), request);
  for (v1::Chunk chunk; reader->Read(&chunk);) {
    std::string piece;
    KILN_RETURN_IF_ERROR(AppendChunk(chunk, piece));
    KILN_RETURN_IF_ERROR(receive(piece));
    KILN_RETURN_IF_ERROR(call.Check());
  }
  return server.Translate(reader->Finish(), call);
}

template <typename Method, typename Request>
absl::StatusOr<std::string> DownloadFile(ServerChannel& server, Method method,
                                         const Request& request) {
  std::string file;
  KILN_RETURN_IF_ERROR(Download(server, method, request, {}, [&](std::string_view piece) {
    file.append(piece);
    return file.size() > kMaxFileBytes ? absl::DataLossError("the download exceeds 2 GiB")
                                       : absl::OkStatus();
  }));
  return file;
}

// `pack` makes a message of each piece of the file. An empty file is one empty piece.
template <typename Stub, typename Writer, typename Response, typename Pack>
absl::StatusOr<Response> Upload(ServerChannel& server,
                                Writer (Stub::*method)(grpc::ClientContext*, Response*),
                                std::string_view file, Pack pack, const CallOptions& call = {}) {
  if (file.size() > kMaxFileBytes) return absl::InvalidArgumentError("the file exceeds 2 GiB");
  KILN_ASSIGN_OR_RETURN(const std::shared_ptr<grpc::Channel> channel, server.Connect(call));
  CallContext context(call);
  Stub stub(channel);
  Response response;
  const Writer writer = (stub.*method)(context.get(), &response);
  for (size_t offset = 0; offset <= file.size(); offset += kChunkBytes) {
    if (!writer->Write(pack(file.substr(offset, kChunkBytes)))) break;
  }
  writer->WritesDone();
  KILN_RETURN_IF_ERROR(server.Translate(writer->Finish(), call));
  return response;
}

}  // namespace kiln
