#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/memory/packed_constants.h"
#include "compiler/plan_assembler.h"
#include "compiler/proof/kernel_check.h"
#include "compiler/schedules.h"

namespace kiln {

// Builds the plans of one partition: chooses configs, emits launches and assembles them. See
// Compilation for what the functions mean. Thread-safe.
class PlanBuilder {
 public:
  // `gpu` must outlive it.
  PlanBuilder(Partition partition, const GpuInfo& gpu, CutPolicy policy);

  const Partition& partition() const { return partition_; }
  const Schedules& schedules() const { return schedules_; }

  absl::StatusOr<std::string> BuildPlan(const TuningRecords& records) const;
  absl::StatusOr<std::string> BuildKernelCheck(const TuningRecords& records) const;
  absl::StatusOr<std::string> BuildTrial(const std::string& key,
                                         std::span<const std::string> configs,
                                         const TuningRecords& records) const;

 private:
  // A body with its config chosen.
  struct Choice {
    const ScheduledBody* scheduled = nullptr;
    const std::string* key = nullptr;
    Config config;
  };

  // Both with what each launch computes.
  struct Outline : PlanOutline {
    std::vector<OperationContents> contents;
  };
  struct Built : AssembledPlan {
    std::vector<OperationContents> contents;
  };

  absl::StatusOr<Built> Build(const TuningRecords& records) const;
  static Choice Favourite(const Schedule& schedule, size_t index);
  // The body under a config that came from outside, if that is legal.
  std::optional<Choice> Reconfigure(Choice choice, const std::string& text) const;

  Outline EmptyOutline() const;
  Launch Emit(std::span<const Choice> choices) const;
  GPUOperation Describe(std::span<const Choice> choices) const;
  bool MayShareLaunch(std::span<const Choice> choices) const;
  // Adds one launch for the independent bodies, or as many as the device's limits call for.
  absl::Status AddSteps(std::span<const Choice> choices, Outline& outline) const;
  // The plan that runs the choices in this order. Short neighbours of one level share a launch.
  absl::StatusOr<Built> Assemble(std::span<const Choice> choices, double longest_shared_us) const;
  absl::StatusOr<Built> AssembleInBestOrder(std::vector<Choice> choices, double launch_us) const;

  const GpuInfo& gpu_;
  const CutPolicy policy_;
  const Partition partition_;
  const PackedConstants constants_;
  const PricingFacts facts_;
  const Schedules schedules_;
};

}  // namespace kiln
