#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/tuning/store.h"
#include "plan_format/protocol/messages.h"
#include "plan_format/protocol/tuning_session.h"

namespace kiln {

// What the compiler says about one request, given its device class's records. No answer depends on
// an earlier one, so a server can ask it in another process. TuningSession has the contracts.
class RequestCompiler {
 public:
  virtual ~RequestCompiler() = default;

  virtual absl::Status WritePlan(const TuningRecords& records, const ByteSink& sink) = 0;
  // Whether one check judges all the request's plans. If not, each has a check of its kernels.
  virtual absl::StatusOr<bool> CanInterpretWhole() = 0;
  // The check of the plan that the records give, of either kind.
  virtual absl::StatusOr<std::string> BuildCheck(const TuningRecords& records) = 0;
  virtual absl::StatusOr<std::vector<TuningTask>> Propose(const TuningRecords& records,
                                                          uint32_t max_configs) = 0;
  virtual absl::Status WriteTrial(const TuningRecords& records, const std::string& key,
                                  std::span<const std::string> configs, const ByteSink& sink) = 0;
  // The records that follow from the measurements: that of `key`, and for a kernel one that serves
  // near shapes.
  virtual absl::StatusOr<TuningRecords> Conclude(const TuningRecords& records,
                                                 const std::string& key,
                                                 std::span<const Measurement> measurements) = 0;
};

// `model` is the file whose digest is `query.model`.
absl::StatusOr<std::unique_ptr<RequestCompiler>> NewRequestCompiler(SharedBytes model,
                                                                    const PlanQuery& query);

}  // namespace kiln
