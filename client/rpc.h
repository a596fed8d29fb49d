#pragma once

#include <grpcpp/channel.h>

#include <memory>
#include <string>
#include <string_view>

#include "client/channel.h"
#include "plan_format/service/service.grpc.pb.h"
#include "plan_format/service/wire.h"

// The three shapes of call in service.proto. Only connection.cc includes this.
namespace kiln {

template <typename Stub, typename Request, typename Response>
absl::StatusOr<Response> Call(ServerChannel& server,
                              grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                           Response*),
                              const Request& request) {
  KILN_ASSIGN_OR_RETURN(const std::shared_ptr<grpc::Channel> channel, server.Connect());
  grpc::ClientContext context;
  Response response;
  KILN_RETURN_IF_ERROR(server.Translate((Stub(channel).*method)(&context, request, &response)));
  return response;
}

using ChunkReader = std::unique_ptr<grpc::ClientReader<v1::Chunk>>;

// Appends to `bytes` whatever arrives.
template <typename Stub, typename Request>
absl::Status Download(ServerChannel& server,
                      ChunkReader (Stub::*method)(grpc::ClientContext*, const Request&),
                      const Request& request, std::string& bytes) {
  KILN_ASSIGN_OR_RETURN(const std::shared_ptr<grpc::Channel> channel, server.Connect());
  grpc::ClientContext context;
  Stub stub(channel);
  const ChunkReader reader = (stub.*method)(&context, request);
  for (v1::Chunk chunk; reader->Read(&chunk);) KILN_RETURN_IF_ERROR(AppendChunk(chunk, bytes));
  return server.Translate(reader->Finish());
}

// `pack` makes a message of each piece of the file. An empty file is one empty piece.
template <typename Stub, typename Writer, typename Response, typename Pack>
absl::StatusOr<Response> Upload(ServerChannel& server,
                                Writer (Stub::*method)(grpc::ClientContext*, Response*),
                                std::string_view file, Pack pack) {
  if (file.size() > kMaxFileBytes) return absl::InvalidArgumentError("the file exceeds 2 GiB");
  KILN_ASSIGN_OR_RETURN(const std::shared_ptr<grpc::Channel> channel, server.Connect());
  grpc::ClientContext context;
  Stub stub(channel);
  Response response;
  const Writer writer = (stub.*method)(&context, &response);
  for (size_t offset = 0; offset <= file.size(); offset += kChunkBytes) {
    if (!writer->Write(pack(file.substr(offset, kChunkBytes)))) break;
  }
  writer->WritesDone();
  KILN_RETURN_IF_ERROR(server.Translate(writer->Finish()));
  return response;
}

}  // namespace kiln
