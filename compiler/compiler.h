#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/options.h"

namespace kiln {

class Graph;

// It changes whenever the same request would give another plan.
inline constexpr char kCompilerVersion[] = "3";

// Turns a .tflite or .onnx file into a .kplan file. The same arguments give the same bytes.
absl::StatusOr<std::string> Compile(std::string_view model, const GpuInfo& gpu,
                                    const CompileOptions& options,
                                    const TuningRecords& records = {});

// The record of what one more launch adds to a run. Its config is microseconds, in decimal.
inline constexpr char kLaunchCostKey[] = "launch";
// Nothing if the record is missing or is no plausible time.
std::optional<double> RecordedLaunchCost(const TuningRecords& records);

// A choice that is worth measuring: a kernel's config, a model's storage, or where to cut it into
// kernels.
struct TuningTask {
  // A digest of the kernel generator's version and of what is computed, never of names or weights.
  std::string key;
  std::string description;
  // The cost model's time for all its uses in the model.
  double estimated_us = 0;
  // The configs worth trying, the cost model's favourite first. Any prefix is a varied choice.
  std::vector<std::string> configs;
  // For a kernel: a key that it shares with those of its kind whose extents round to the same
  // powers of two. Such a record serves where there is none under `key`, if it is among `configs`.
  std::string near_key;
};

// Whether consecutive layers may run as one kernel, where the cost model expects a gain.
enum class Chaining : uint8_t { kOff, kOn };

// A model partitioned for one device, with its storage, its cuts and its kernels' configs still
// open. Records decide all three, so which kernels there are depends on them. Thread-safe.
class Compilation {
 public:
  static absl::StatusOr<Compilation> Create(std::string_view model, const GpuInfo& gpu,
                                            const CompileOptions& options);
  static absl::StatusOr<Compilation> Create(Graph graph, const GpuInfo& gpu,
                                            const InferenceOptions& options,
                                            Chaining chaining = Chaining::kOn);

  // Without the driver's strings.
  const GpuInfo& gpu() const;

  // The .kplan file.
  absl::StatusOr<std::string> BuildPlan(const TuningRecords& records = {}) const;

  // The check of each kernel of BuildPlan(records): see plan_format/kernel_check.h.
  absl::StatusOr<std::string> BuildKernelCheck(const TuningRecords& records = {}) const;

  // The storage types that give distinct plans. To try one, build the plan with it as the record of
  // the task's key.
  TuningTask StorageTask() const;

  // The distinct cuts that multiples of the launch cost give. To try one, build the plan with it as
  // the record of CutsKey.
  TuningTask CutsTask(const TuningRecords& records = {}) const;
  std::string CutsKey(const TuningRecords& records = {}) const;

  // One task per distinct kernel, costliest first.
  std::vector<TuningTask> TuningTasks(const TuningRecords& records = {}) const;

  // A trial: an ordinary .kplan in which operation 0 is the kernel in its plainest form and
  // operation i + 1 is the kernel under configs[i]. All of them read the plan's inputs and write
  // its outputs, so each is run alone and must give what operation 0 gives. Any values are valid
  // inputs; parts of an output may be left unwritten, the same parts by each.
  absl::StatusOr<std::string> BuildTrial(const std::string& key,
                                         std::span<const std::string> configs,
                                         const TuningRecords& records = {}) const;

 private:
  struct State;
  explicit Compilation(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace kiln
