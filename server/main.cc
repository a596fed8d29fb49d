#include <CLI/CLI.hpp>
#include <csignal>
#include <iostream>

#include "server/server.h"

namespace kiln {
namespace {

constexpr int kFailure = 1;
constexpr int kUsageError = 2;

int Serve(const ServerConfig& config) {
  // Blocked before any thread starts, so that only sigwait sees them.
  sigset_t stop_signals;
  sigemptyset(&stop_signals);
  sigaddset(&stop_signals, SIGINT);
  sigaddset(&stop_signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);

  const absl::StatusOr<std::unique_ptr<Server>> server = Server::Start(config);
  if (!server.ok()) {
    std::cerr << "kiln-server: " << server.status().message() << '\n';
    return absl::IsInvalidArgument(server.status()) ? kUsageError : kFailure;
  }
  std::cout << "kiln-server listening on " << (*server)->address() << '\n' << std::flush;
  int received = 0;
  sigwait(&stop_signals, &received);
  return 0;
}

int Main(int argc, char** argv) {
  ServerConfig config;
  CLI::App app("Compiles models for each kind of GPU, and keeps the plans.", "kiln-server");
  app.add_option("--listen", config.listen, "Where to listen; port 0 takes any free one")
      ->type_name("HOST:PORT")
      ->required();
  app.add_option("--data", config.data, "The folder for models, plans and tuning records")
      ->type_name("DIR")
      ->required();
  app.add_option("--cache-size", config.cache_limit_bytes,
                 "The limit on plans and unpublished models (default 10GiB)")
      ->transform(CLI::AsSizeValue(/*kb_is_1000=*/true).description(""))
      ->type_name("SIZE");
  app.add_flag("--insecure", config.insecure,
               "Allow a host other than loopback; nothing is encrypted or authenticated");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageError;
  }
  return Serve(config);
}

}  // namespace
}  // namespace kiln

int main(int argc, char** argv) { return kiln::Main(argc, argv); }
