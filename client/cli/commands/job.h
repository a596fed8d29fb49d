#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "client/cli/commands/flags.h"
#include "client/cli/commands/stopwatch.h"
#include "client/cli/local/local_source.h"
#include "client/loading/plan_loader.h"
#include "compiler/options.h"
#include "executor/device.h"
#include "plan_format/support/shared_bytes.h"

namespace kiln {

// A decoded plan, with the file that its constants point into.
struct ReadyPlan {
  // For a file that was just compiled or checked. `fetching` was started before the file was
  // sought.
  static absl::StatusOr<ReadyPlan> Decode(PlanFile file, PlanOrigin origin,
                                          const Stopwatch& fetching = {});

  PlanFile file;
  Plan plan;
  PlanOrigin origin = PlanOrigin::kLocalCache;
  // To get, verify and decode it.
  double fetch_ms = 0;
  // To compute its check here, or to read that from the cache.
  double check_ms = 0;
};

// A job's plan on a device.
struct LoadedJob {
  ReadyPlan ready;
  std::unique_ptr<Device> device;
  std::unique_ptr<Model> model;
  double load_ms = 0;
  // To find the drivers and open the device.
  double context_ms = 0;
  PlanChoice choice = PlanChoice::kOffered;
  // False only for a plan file that carries no check.
  bool is_proven = true;
  // For a published name.
  std::optional<NameStatus> release;
};

// Opens a device of that back end, or without one the device that the flags ask for.
using DeviceOpener = std::function<absl::StatusOr<std::unique_ptr<Device>>(std::optional<Backend>)>;

// The server and the bundle that the flags name.
absl::StatusOr<std::shared_ptr<RemoteSource>> OpenRemoteSource(const Flags& flags);

// The MODEL argument with its options and inputs. It hides whether MODEL is a model file, a plan
// file or a published name, and whether a server or this process compiles it.
class Job {
 public:
  // Reads the model and the inputs, and refuses those that do not fit each other. Needs no GPU.
  static absl::StatusOr<Job> Open(const Flags& flags);
  // Lets a name's plan have bounds, if only the input files give its lengths and each input has at
  // most one. Buckets of a height and a width would cost several times the work.
  void AllowBuckets(const Flags& flags);

  // One for each of the model's inputs, or none if the flags name none.
  const std::vector<Tensor>& inputs() const { return inputs_; }
  // Fails, listing the model's inputs, unless there is a tensor for each.
  absl::Status RequireInputs() const;
  // For timing: inputs(), or if there are none, seeded values for the plan's inputs.
  absl::StatusOr<std::vector<Tensor>> InputsOrNoise(const Plan& plan) const;
  // Runs on those, and leaves them on the device. Noise may hold a bad index or divisor. That is no
  // error, since such a run does all its work.
  absl::Status RunOnce(Model& model, std::span<const Tensor> inputs_or_noise) const;

  // Set if MODEL is a plan file.
  const std::optional<ReadyPlan>& given_plan() const { return given_plan_; }

  // These two are for a job without a given plan.
  PlanSource& source() const { return *source_; }
  PlanRequest Request(const GpuInfo& gpu) const {
    return {.model = *model_, .gpu = gpu, .options = options_, .takes_buckets = takes_buckets_};
  }

  // The given plan, whatever its target, or else the source's plan for `gpu`.
  absl::StatusOr<ReadyPlan> GetPlan(const GpuInfo& gpu) const;
  // The same as a file that carries its check.
  absl::StatusOr<ReadyPlan> GetPlanWithCheck(const GpuInfo& gpu) const;
  // Leaves the decoded plan with only the entry point of --signature, if that is given, and fails
  // if that cannot run. The file keeps them all.
  absl::StatusOr<ReadyPlan> Select(ReadyPlan ready) const;
  // The graph of that entry point.
  ImportOptions import_options() const { return import_options_; }

  // It proves the plan and falls back, as an app does. With `chooses_backend`, a name takes the
  // best that it can open. The result is selected.
  absl::StatusOr<LoadedJob> Load(const DeviceOpener& open, bool chooses_backend = false) const;
  // Waits until a loaded name has its fallback kept, and its report sent if the flags ask for one.
  // That takes the times of the runs since the last call, in microseconds.
  void FinishFetching(const std::vector<double>& runs_us = {}) const;

 private:
  Job() = default;

  absl::Status OpenModel(const Flags& flags);
  absl::Status OpenSource(const Flags& flags);
  // Returns whether --signature names another entry point than the first.
  absl::StatusOr<bool> DeclareInputs();
  void SetOptions(const Flags& flags, std::vector<Shape> shapes, bool is_later_signature);
  absl::StatusOr<LoadedJob> LoadWhole(const DeviceOpener& open_device, bool chooses_backend) const;
  absl::StatusOr<FetchedPlan> FetchRemotely(PlanRequest request) const;
  absl::Status OpenPlanFile(const SharedBytes& file, const Flags& flags);
  absl::Status ReadInputs(const Flags& flags, std::vector<Shape>& shapes);
  absl::Status WrongInputCount(size_t given) const;

  std::optional<ReadyPlan> given_plan_;
  std::optional<ModelRef> model_;
  std::shared_ptr<PlanSource> source_;
  // Set only without a server or a bundle.
  std::shared_ptr<LocalSource> local_;
  // These two are set only with a server or a bundle.
  std::shared_ptr<RemoteSource> remote_;
  std::unique_ptr<PlanLoader> loader_;
  bool takes_buckets_ = false;
  std::string signature_;
  PlanOptions options_;
  ImportOptions import_options_;
  std::vector<DeclaredInput> declared_inputs_;
  // What the flags say of those, unless formats may reorder their axes.
  std::vector<Shape> shapes_;
  std::vector<Tensor> inputs_;
};

}  // namespace kiln
