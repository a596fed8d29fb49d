#pragma once

#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "compiler/tuning/store.h"
#include "server/workers/job.pb.h"

// What both ends of a worker's socket need.
namespace kiln {

using WireRecords = google::protobuf::Map<std::string, jobs::Record>;
void RecordsToWire(const TuningRecords& records, WireRecords& wire);
TuningRecords RecordsFromWire(const WireRecords& wire);

// Bytes with their length. `check` is called every few milliseconds, and its error ends the wait.
// Aborted means that the other end has gone.
absl::Status SendFrame(int socket, std::string_view bytes, absl::FunctionRef<absl::Status()> check);
absl::StatusOr<std::string> ReceiveFrame(int socket, absl::FunctionRef<absl::Status()> check);

// A file is any number of frames, and then an empty one. After an error of `sink` the rest is still
// received, so that the socket stays of use. After an error of `file` it is not.
absl::Status SendFile(int socket, const ByteSource& file, absl::FunctionRef<absl::Status()> check);
absl::Status ReceiveFile(int socket, const ByteSink& sink, absl::FunctionRef<absl::Status()> check);

// The one argument that makes kiln-server a worker.
inline constexpr char kWorkerFlag[] = "--worker";

// Does the jobs that arrive on standard input, and exits as soon as the server has gone.
[[noreturn]] void RunWorker();

}  // namespace kiln
