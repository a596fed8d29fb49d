#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>
#include <iostream>
#include <string_view>

#include "server/flags.h"
#include "server/server.h"
#include "server/support/log.h"
#include "server/workers/jobs.h"

namespace kiln {
namespace {

constexpr int kFailure = 1;

void PrepareProcess() {
  // The catalog holds the signing keys.
  umask(S_IRWXG | S_IRWXO);
  // Both then show as errors of the write.
  std::ignore = std::signal(SIGPIPE, SIG_IGN);
  std::ignore = std::signal(SIGXFSZ, SIG_IGN);
  // Each device is a socket, and the usual soft limit is 1,024.
  if (rlimit files = {}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
}

int Serve(const ServerConfig& config) {
  // Blocked before any thread starts, so that only sigwait sees them.
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGINT);
  sigaddset(&stop_signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);
  PrepareProcess();

  const absl::StatusOr<std::unique_ptr<Server>> server = Server::Start(config);
  if (!server.ok()) {
    std::cerr << "kiln-server: " << server.status().message() << '\n';
    return absl::IsInvalidArgument(server.status()) ? kUsageError : kFailure;
  }
  Log("info", "started",
      {{"address", (*server)->address()},
       {"metrics", (*server)->metrics_address()},
       {"http", (*server)->http_address()},
       {"dashboard", (*server)->dashboard_address()}});
  std::cout << "kiln-server listening on " << (*server)->address() << '\n' << std::flush;
  int received = 0;
  sigwait(&stop_signals, &received);
  Log("info", "draining");
  return 0;
}

}  // namespace
}  // namespace kiln

int main(int argc, char** argv) {
  if (argc == 2 && std::string_view(argv[1]) == kiln::kWorkerFlag) kiln::RunWorker();
  const auto parsed = kiln::ParseFlags(argc, argv);
  const auto* config = std::get_if<kiln::ServerConfig>(&parsed);
  return config != nullptr ? kiln::Serve(*config) : *std::get_if<int>(&parsed);
}
