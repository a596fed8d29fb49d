// Runs folders of ONNX test cases on one engine. Exits with 1 if any case fails.
#include <iostream>
#include <optional>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "plan_format/support/status_macros.h"
#include "tests/conformance/suite.h"

namespace kiln::conformance {
namespace {

constexpr char kUsage[] =
    "usage: run_suites interpreter|cl|gl|vk SHARD/SHARDS FOLDER...\n"
    "Shards count from 0, so 0/1 runs every case.\n";

std::optional<Shard> ParseShard(const std::string& text) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(text, '/');
  Shard shard;
  const bool is_valid = absl::SimpleAtoi(parts.first, &shard.index) &&
                        absl::SimpleAtoi(parts.second, &shard.count) && shard.index >= 0 &&
                        shard.index < shard.count;
  return is_valid ? std::optional(shard) : std::nullopt;
}

absl::Status Run(const std::string& engine_name, Shard shard,
                 std::span<const std::string> folders) {
  KILN_ASSIGN_OR_RETURN(const Engine engine, OpenEngine(engine_name));
  size_t failures = 0;
  for (const std::string& folder : folders) {
    KILN_ASSIGN_OR_RETURN(const Tally tally, RunSuite(folder, engine, shard, std::cout));
    std::cout << "== " << folder << " on " << engine.description << ": " << tally.passed
              << " passed, " << tally.random << " random, " << tally.refused << " refused, "
              << tally.failures.size() << " failed\n";
    failures += tally.failures.size();
  }
  return failures == 0 ? absl::OkStatus() : absl::InternalError("some cases failed");
}

}  // namespace
}  // namespace kiln::conformance

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const auto shard =
      arguments.size() < 3 ? std::nullopt : kiln::conformance::ParseShard(arguments[1]);
  if (!shard) {
    std::cerr << kiln::conformance::kUsage;
    return 2;
  }
  const absl::Status status =
      kiln::conformance::Run(arguments[0], *shard, std::span(arguments).subspan(2));
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
