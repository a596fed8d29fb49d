#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/io/image.h"
#include "plan_format/inference_options.h"

namespace kiln {

// The command line of `kiln`. Each command reads the groups that it offers.
struct Flags {
  // Common to all commands.
  std::string server;
  std::optional<Backend> backend;
  std::string device;
  InferenceOptions inference;
  std::string cache_dir;
  bool json = false;

  // The model, and which graph to take from it.
  std::string model;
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
    std::optional<int> runs;
    std::optional<int> warmup;
  } timing;
  struct {
    std::optional<double> budget_seconds;
    std::optional<uint32_t> candidates;
  } tune;
  struct {
    bool source = false;
  } inspect;
};

// That of --backend, or else that of the formats' objects.
inline std::optional<Backend> BackendOf(const Flags& flags) {
  return flags.backend ? flags.backend : BackendOf(flags.inference);
}

}  // namespace kiln
