#include <CLI/CLI.hpp>
#include <algorithm>
#include <csignal>
#include <iostream>
#include <map>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "server/server.h"

namespace kiln {
namespace {

constexpr int kFailure = 1;
constexpr int kUsageError = 2;

// CLI11's own size parser refuses fractions and wraps negative numbers round.
uint64_t ParseSize(const std::string& text) {
  const std::map<std::string, double> units = {
      {"", 1},       {"b", 1},        {"kb", 1e3},     {"mb", 1e6},     {"gb", 1e9},
      {"tb", 1e12},  {"kib", 0x1p10}, {"mib", 0x1p20}, {"gib", 0x1p30}, {"tib", 0x1p40},
      {"k", 0x1p10}, {"m", 0x1p20},   {"g", 0x1p30},   {"t", 0x1p40}};
  const size_t digits = std::min(text.find_first_not_of("0123456789. "), text.size());
  const auto unit = units.find(absl::AsciiStrToLower(text.substr(digits)));
  double number = 0;
  if (unit == units.end() || !absl::SimpleAtod(text.substr(0, digits), &number) ||
      number * unit->second >= 0x1p63) {
    throw CLI::ValidationError("--cache-size", text + " is not a size such as 500MB or 1.5GiB");
  }
  return static_cast<uint64_t>(number * unit->second);
}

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
  app.add_option_function<std::string>(
         "--cache-size",
         [&](const std::string& text) { config.cache_limit_bytes = ParseSize(text); },
         "The limit on plans and unpublished models (default 10GiB)")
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
