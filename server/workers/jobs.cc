#include "server/workers/jobs.h"

#include <poll.h>
#include <sys/socket.h>

#include <cerrno>

#include "plan_format/protocol/messages.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

// `move` sends or receives from an offset, without waiting.
absl::Status Transfer(int socket, short event, size_t size, absl::FunctionRef<ssize_t(size_t)> move,
                      absl::FunctionRef<absl::Status()> check) {
  constexpr int kSliceMs = 20;
  for (size_t done = 0; done < size;) {
    pollfd watched = {socket, event};
    if (poll(&watched, 1, kSliceMs) <= 0) {
      KILN_RETURN_IF_ERROR(check());
      continue;
    }
    const ssize_t count = move(done);
    if (count == 0 || (count < 0 && errno != EAGAIN && errno != EINTR))
      return absl::AbortedError("");
    if (count > 0) done += count;
  }
  return absl::OkStatus();
}

}  // namespace

void RecordsToWire(const TuningRecords& records, WireRecords& wire) {
  for (const auto& [key, record] : records) {
    jobs::Record& entry = wire[key];
    entry.set_config(record.config);
    entry.set_time_us(record.time_us);
    entry.set_configs_tried(record.configs_tried);
  }
}

TuningRecords RecordsFromWire(const WireRecords& wire) {
  TuningRecords records;
  for (const auto& [key, entry] : wire)
    records[key] = {entry.config(), entry.time_us(), entry.configs_tried()};
  return records;
}

absl::Status SendFrame(int socket, std::string_view bytes,
                       absl::FunctionRef<absl::Status()> check) {
  const uint64_t size = bytes.size();
  for (const std::string_view part :
       {std::string_view(reinterpret_cast<const char*>(&size), sizeof(size)), bytes}) {
    const auto move = [&](size_t done) {
      return send(socket, &part[done], part.size() - done, MSG_DONTWAIT | MSG_NOSIGNAL);
    };
    KILN_RETURN_IF_ERROR(Transfer(socket, POLLOUT, part.size(), move, check));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> ReceiveFrame(int socket, absl::FunctionRef<absl::Status()> check) {
  const auto fill = [&](char* bytes, size_t size) {
    const auto move = [&](size_t done) {
      return recv(socket, bytes + done, size - done, MSG_DONTWAIT);
    };
    return Transfer(socket, POLLIN, size, move, check);
  };
  uint64_t size = 0;
  KILN_RETURN_IF_ERROR(fill(reinterpret_cast<char*>(&size), sizeof(size)));
  if (size > kMaxSmallFileBytes) return absl::ResourceExhaustedError("the result exceeds 2 GiB");
  std::string bytes(size, '\0');
  KILN_RETURN_IF_ERROR(fill(bytes.data(), size));
  return bytes;
}

absl::Status SendFile(int socket, const ByteSource& file, absl::FunctionRef<absl::Status()> check) {
  KILN_RETURN_IF_ERROR(file([&](std::string_view piece) {
    for (size_t offset = 0; offset < piece.size(); offset += kChunkBytes)
      KILN_RETURN_IF_ERROR(SendFrame(socket, piece.substr(offset, kChunkBytes), check));
    return absl::OkStatus();
  }));
  return SendFrame(socket, "", check);
}

absl::Status ReceiveFile(int socket, const ByteSink& sink,
                         absl::FunctionRef<absl::Status()> check) {
  absl::Status taken;
  for (uint64_t size = 0;;) {
    KILN_ASSIGN_OR_RETURN(const std::string piece, ReceiveFrame(socket, check));
    if (piece.empty()) return taken;
    size += piece.size();
    if (size > kMaxFileBytes) return absl::ResourceExhaustedError("the result exceeds 10 GiB");
    if (taken.ok()) taken = sink(piece);
  }
}

}  // namespace kiln
