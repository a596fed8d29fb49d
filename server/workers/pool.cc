#include "server/workers/pool.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <fstream>

#include "absl/time/clock.h"
#include "plan_format/protocol/messages.h"
#include "plan_format/protocol/overload.h"
#include "plan_format/support/status_macros.h"
#include "server/support/log.h"
#include "server/workers/jobs.h"

namespace kiln {
namespace {

// An idle worker holds a model's weights, for the next step of a tuning.
constexpr absl::Duration kLongestIdle = absl::Seconds(30);
// How many times the limit a job on the largest file may take.
constexpr int64_t kMostTimes = 1 + (kMaxFileBytes >> 30);

absl::Status QueueIsFull() {
  return OverloadError("the server's compile queue is full", absl::Seconds(1));
}
absl::Status Stopping() { return absl::UnavailableError("the server is stopping"); }

}  // namespace

class WorkerPool::Process {
 public:
  static absl::StatusOr<std::unique_ptr<Process>> Start(const std::filesystem::path& program) {
    std::array<int, 2> ends{};
    int error = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0 ? 0 : errno;
    auto process = std::make_unique<Process>();
    if (error == 0) {
      process->socket_ = ends[0];
      posix_spawn_file_actions_t actions;
      posix_spawn_file_actions_init(&actions);
      posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
      // gRPC leaves some sockets open across exec.
      posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
      const std::array<const char*, 3> arguments = {"kiln-server", kWorkerFlag};
      error = posix_spawn(&process->id_, program.c_str(), &actions, nullptr,
                          const_cast<char**>(arguments.data()), environ);
      posix_spawn_file_actions_destroy(&actions);
      close(ends[1]);
    }
    if (error == 0) return process;
    return absl::UnavailableError(absl::ErrnoToStatus(error, "cannot start a compiler").message());
  }

  ~Process() {
    if (id_ > 0 && kill(id_, SIGKILL) == 0) waitpid(id_, nullptr, 0);
    if (socket_ >= 0) close(socket_);
  }

  bool IsAlive() {
    if (id_ > 0 && waitpid(id_, nullptr, WNOHANG) != 0) id_ = 0;
    return id_ > 0;
  }

  // After an error the process is of no more use.
  absl::StatusOr<jobs::Result> Run(const jobs::Job& job, const ByteSource& model,
                                   const ByteSink& output, const WorkerLimits& limits,
                                   const std::stop_token& stop, Watch watch) {
    absl::Duration time = limits.time;
    absl::Time start = absl::Now();
    const auto check = [&] {
      if (stop.stop_requested()) return Stopping();
      if (absl::Now() > start + time) {
        return absl::ResourceExhaustedError("the compile took longer than the server's limit of " +
                                            absl::FormatDuration(time));
      }
      if (PrivateBytes() <= limits.memory_bytes) return watch();
      return absl::ResourceExhaustedError(
          absl::StrCat("the compile took more memory than the server's limit of ",
                       limits.memory_bytes >> 20, " MiB"));
    };
    // The time that the blob store takes does not count.
    const auto timed_model = [&](const ByteSink& sink) {
      uint64_t sent = 0;
      return model([&](std::string_view piece) {
        model_bytes_ = sent += piece.size();
        start = absl::Now();
        return stop.stop_requested() ? Stopping() : sink(piece);
      });
    };
    KILN_RETURN_IF_ERROR(SendFrame(socket_, job.SerializeAsString(), check));
    KILN_RETURN_IF_ERROR(SendFile(socket_, timed_model, check));
    time *= static_cast<int64_t>(1 + (model_bytes_ >> 30));
    KILN_RETURN_IF_ERROR(ReceiveFile(socket_, output, check));
    KILN_ASSIGN_OR_RETURN(const std::string encoded, ReceiveFrame(socket_, check));
    jobs::Result result;
    result.ParseFromString(encoded);
    return result;
  }

  // The request whose compilation it holds.
  Digest request;
  absl::Time idle_since;

 private:
  // What is resident, without mapped files. A limit on the address space would count those, and
  // what threads and allocators merely reserve.
  uint64_t PrivateBytes() const {
    uint64_t resident = 0;
    uint64_t of_files = 0;
    std::ifstream(absl::StrCat("/proc/", id_, "/statm")) >> resident >> resident >> of_files;
    return (resident - std::min(resident, of_files)) * getpagesize();
  }

  // Of the last model that it was sent.
  uint64_t model_bytes_ = 0;
  pid_t id_ = 0;
  int socket_ = -1;
};

WorkerPool::WorkerPool(WorkerLimits limits, std::stop_token stop)
    : limits_(std::move(limits)),
      stop_(std::move(stop)),
      admitted_(limits_.workers + limits_.queue),
      running_(limits_.workers),
      reaper_(kLongestIdle / 2, [this] {
        const std::lock_guard lock(mutex_);
        std::erase_if(idle_, [](const auto& process) {
          return absl::Now() - process->idle_since > kLongestIdle;
        });
      }) {}

WorkerPool::~WorkerPool() = default;

absl::Status WorkerPool::CheckRoom() {
  return jobs() < limits_.workers + limits_.queue ? absl::OkStatus() : QueueIsFull();
}

absl::StatusOr<jobs::Result> WorkerPool::Run(const jobs::Job& job, const Digest& request,
                                             const ByteSource& model, const ByteSink& output,
                                             Watch watch) {
  const Gate::Pass admission = admitted_.Enter();
  if (!admission) return QueueIsFull();
  // Those that run end at the stop, and so in turn do those that wait.
  const Gate::Pass turn = running_.Enter(limits_.time * kMostTimes * (limits_.queue + 1));
  if (!turn || stop_.stop_requested()) return Stopping();
  KILN_ASSIGN_OR_RETURN(std::unique_ptr<Process> process, Take(request));
  const bool has_model = request != Digest() && process->request == request;
  absl::StatusOr<jobs::Result> result =
      process->Run(job, has_model ? SourceOf("") : model, output, limits_, stop_, watch);
  // Only a watch or the model's source gives these.
  if (absl::IsCancelled(result.status()) || absl::IsNotFound(result.status())) return result;
  if (absl::IsAborted(result.status()))
    result = absl::FailedPreconditionError("the compiler crashed on this request");
  if (!result.ok()) {
    Log("error", "worker_lost",
        {{"model", job.query().model()}, {"error", std::string(result.status().message())}});
    return result;
  }
  process->request = result->keeps_compilation() ? request : Digest();
  process->idle_since = absl::Now();
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(process));
  KILN_RETURN_IF_ERROR(
      absl::Status(static_cast<absl::StatusCode>(result->code()), result->message()));
  return result;
}

absl::StatusOr<std::unique_ptr<WorkerPool::Process>> WorkerPool::Take(const Digest& request) {
  const std::lock_guard lock(mutex_);
  std::erase_if(idle_, [](const auto& process) { return !process->IsAlive(); });
  if (idle_.empty()) return Process::Start(limits_.program);
  auto chosen =
      std::ranges::find_if(idle_, [&](const auto& process) { return process->request == request; });
  if (chosen == idle_.end()) {
    if (std::ssize(idle_) + running_.inside() <= limits_.workers)
      return Process::Start(limits_.program);
    chosen = idle_.begin();
  }
  std::unique_ptr<Process> process = std::move(*chosen);
  idle_.erase(chosen);
  return process;
}

}  // namespace kiln
