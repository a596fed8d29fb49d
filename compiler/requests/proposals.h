#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "absl/status/statusor.h"
#include "compiler/compiler.h"
#include "compiler/requests/tuning_store.h"
#include "plan_format/service/tuning_session.h"

// What to measure for one kernel, and what to conclude.
namespace kiln {

// The first `max_configs` configs that no record covers, after the record's own. Nothing if that
// leaves no choice.
std::optional<KernelProposal> ProposeKernel(const TuningTask& task, const RecordsOfClass& records,
                                            uint32_t max_configs);

// The fastest correct config wins. The first is the one in use, and is beaten only by more than
// noise.
absl::StatusOr<TuningRecord> ChooseWinner(const TuningTask& task,
                                          std::span<const Measurement> measurements);

}  // namespace kiln
