#include "server/rpc/exchange.h"

#include <google/protobuf/io/coded_stream.h>

#include <array>

#include "plan_format/protocol/chunks.h"
#include "plan_format/support/status_macros.h"

namespace kiln {

absl::Status Exchange::SendFile(std::string_view file) {
  for (size_t offset = 0; offset < file.size(); offset += kChunkBytes) {
    KILN_RETURN_IF_ERROR(call.Send(
        PackChunk(file.substr(offset, kChunkBytes), /*allow_zstd=*/false).SerializeAsString()));
  }
  return absl::OkStatus();
}

absl::Status Exchange::SendPlain(const SharedBytes& owner, std::string_view part) {
  constexpr uint8_t kLengthDelimited = 2;
  std::array<uint8_t, 6> head = {v1::Chunk::kPlainFieldNumber << 3 | kLengthDelimited};
  uint8_t* end =
      google::protobuf::io::CodedOutputStream::WriteVarint32ToArray(part.size(), &head[1]);
  return call.Send({head.data(), end}, owner, part);
}

}  // namespace kiln
