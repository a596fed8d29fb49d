#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/io/image.h"
#include "client/cli/server_flags.h"
#include "plan_format/plan/inference_options.h"

namespace kiln {

// The command line of `kiln`. Each command reads the groups that it offers.
struct Flags {
  // Common to all commands.
  ServerFlags remote;
  struct {
    std::vector<std::string> pinned_keys;
    std::string bundle;
    std::string device_id;
    bool sends_reports = false;
  } fleet;
  std::optional<Backend> backend;
  std::string device;
  InferenceOptions inference;
  std::string cache_dir;
  bool json = false;

  // The model, and which graph to take from it.
  std::string model;
  // The shapes, the outputs, the formats and the inputs are this one's. Empty means the first.
  std::string signature;
  std::vector<std::string> shapes;
  std::vector<std::string> outputs;

  std::vector<std::string> inputs;
  Normalization normalization;

  // GpuInfo files or names of profiles.
  std::vector<std::string> gpus;
  // What the command writes, or the records that it imports.
  std::string path;

  struct {
    bool all = false;
  } info;
  struct {
    bool png = false;
  } run;
  struct {
    std::vector<int32_t> tokens;
    int count = 32;
    int repeats = 1;
  } generate;
  struct {
    std::optional<int> runs;
    std::optional<int> warmup;
  } timing;
  struct {
    std::optional<double> budget_seconds;
    std::optional<uint32_t> candidates;
  } tune;
  struct {
    bool once = false;
    double poll_seconds = 30;
    unsigned hang_seconds = 300;
  } agent;
  struct {
    bool source = false;
  } inspect;

  bool is_remote() const { return !remote.server.empty() || !fleet.bundle.empty(); }
};

// That of --backend, or else that of the formats' objects.
inline std::optional<Backend> BackendOf(const Flags& flags) {
  return flags.backend ? flags.backend : BackendOf(flags.inference);
}

}  // namespace kiln
