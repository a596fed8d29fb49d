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

inline absl::Status Upload(ServerChannel& server, const Digest& digest, std::string_view file) {
  if (file.size() > kMaxFileBytes) return absl::InvalidArgumentError("the model exceeds 2 GiB");
  KILN_ASSIGN_OR_RETURN(const std::shared_ptr<grpc::Channel> channel, server.Connect());
  grpc::ClientContext context;
  v1::Plans::Stub stub(channel);
  v1::UploadModelResponse response;
  const auto writer = stub.UploadModel(&context, &response);
  v1::UploadModelRequest piece;
  piece.set_model(digest.Hex());
  for (size_t offset = 0; offset <= file.size(); offset += kChunkBytes) {
    piece.set_data(std::string(file.substr(offset, kChunkBytes)));
    if (!writer->Write(piece)) break;
    piece.clear_model();
  }
  writer->WritesDone();
  return server.Translate(writer->Finish());
}

}  // namespace kiln
