#pragma once

#include <CLI/CLI.hpp>
#include <iostream>
#include <new>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/str_split.h"
#include "client/cli/report/report.h"
#include "plan_format/plan/version.h"

// How `kiln` and `kiln-admin` start and end. CLI11 is slow to compile, so only their main files
// include this.
namespace kiln {

inline constexpr int kExitFailure = 1;
inline constexpr int kExitUsage = 2;

// Parses the command line into the variables bound to `app`, calls `run`, and returns the exit
// status. A failure is one message on standard error.
template <typename Run>
int RunProgram(CLI::App& app, int argc, char** argv, const Run& run) {
  absl::Status status;
  try {
    app.set_version_flag("--version", app.get_name() + " " + kVersion);
    app.parse(argc, argv);
    status = run();
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    // CLI11 reports what is missing before the misspelt word that caused it.
    const std::vector<std::string> unknown = app.remaining(/*recurse=*/true);
    std::cerr << app.get_name() << ": "
              << (unknown.empty() ? error.what() : "unexpected argument " + unknown.front())
              << " (see --help)\n";
    return kExitUsage;
  } catch (const std::bad_alloc&) {
    status = absl::ResourceExhaustedError("out of memory");
  }
  if (!std::cout.flush()) status.Update(absl::DataLossError("cannot write to standard output"));
  if (status.ok()) return 0;
  std::cerr << app.get_name() << ": ";
  for (const absl::string_view line : absl::StrSplit(status.message(), '\n'))
    std::cerr << Printable(std::string(line)) << "\n";
  return kExitFailure;
}

}  // namespace kiln
