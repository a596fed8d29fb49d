#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/options.h"
#include "compiler/records.h"
#include "compiler/version.h"
#include "plan_format/protocol/tuning_session.h"
#include "plan_format/support/byte_sink.h"
#include "plan_format/support/shared_bytes.h"

namespace kiln {

class Graph;

// Turns a .tflite or .onnx file into a .kplan file. The same arguments give the same bytes.
absl::StatusOr<std::string> Compile(std::string_view model, const GpuInfo& gpu,
                                    const CompileOptions& options,
                                    const TuningRecords& records = {});

// A model partitioned for one device, with its storage, its cuts and its kernels' configs still
// open. Records decide all three, so which kernels there are depends on them. The entry points of a
// model have one storage type, and each its own cuts. Thread-safe.
class Compilation {
 public:
  static absl::StatusOr<Compilation> Create(SharedBytes model, const GpuInfo& gpu,
                                            const CompileOptions& options);
  // `cuts` overrules what the options call for.
  static absl::StatusOr<Compilation> Create(Graph graph, const GpuInfo& gpu,
                                            const InferenceOptions& options,
                                            std::optional<CutPolicy> cuts = std::nullopt);

  // Without the driver's strings.
  const GpuInfo& gpu() const;

  // The .kplan file, in pieces or whole.
  absl::Status WritePlan(const TuningRecords& records, const ByteSink& sink) const;
  absl::StatusOr<std::string> BuildPlan(const TuningRecords& records = {}) const;
  // For no records. It fails as they do, and spares packing the weights.
  absl::StatusOr<Plan> PlanWithoutConstants() const;

  // The check of each kernel of BuildPlan(records): see plan_format/plan/kernel_check.h.
  absl::StatusOr<std::string> BuildKernelCheck(const TuningRecords& records = {}) const;

  // The storage types that give distinct plans. To try one, build the plan with it as the record of
  // the task's key.
  TuningTask StorageTask() const;

  // The distinct cuts that multiples of the launch cost give. To try one, build the plan with it as
  // the record of CutsKey. `graph` counts the entry points that could be imported.
  TuningTask CutsTask(const TuningRecords& records = {}, size_t graph = 0) const;
  std::string CutsKey(const TuningRecords& records = {}, size_t graph = 0) const;
  size_t graph_count() const;

  // One task per distinct kernel, costliest first.
  std::vector<TuningTask> KernelTasks(const TuningRecords& records = {}) const;

  // A trial: an ordinary .kplan in which operation 0 is the kernel in its plainest form and
  // operation i + 1 is the kernel under configs[i]. All of them read the plan's inputs and write
  // its outputs, so each is run alone and must give what operation 0 gives. Any values are valid
  // inputs; parts of an output may be left unwritten, the same parts by each.
  absl::Status WriteTrial(const std::string& key, std::span<const std::string> configs,
                          const TuningRecords& records, const ByteSink& sink) const;

 private:
  class Partitions;
  explicit Compilation(std::shared_ptr<const Partitions> partitions)
      : partitions_(std::move(partitions)) {}

  std::shared_ptr<const Partitions> partitions_;
};

}  // namespace kiln
