#pragma once

#include <atomic>
#include <cstdint>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/compiler.h"
#include "plan_format/service/messages.h"
#include "plan_format/service/tuning_session.h"
#include "server/keyed_mutex.h"
#include "server/store.h"

namespace kiln {

// The part of the server that needs the compiler. NotFound means that the store lacks the model.
// Thread-safe.
class Planner {
 public:
  explicit Planner(Store& store) : store_(store) {}

  // Refuses a file that is no model.
  absl::Status AddModel(const Digest& digest, std::string_view file);
  absl::StatusOr<std::vector<DeclaredInput>> DescribeModel(const Digest& model);

  // Equal requests that arrive together wait for one compile.
  absl::StatusOr<ServedPlan> GetPlan(const PlanQuery& query);

  // Cheap enough to call for every step of a tuning.
  absl::StatusOr<std::unique_ptr<TuningSession>> StartTuning(const PlanQuery& query);

  absl::StatusOr<ServerStats> GetStats();

 private:
  absl::StatusOr<std::optional<ServedPlan>> FindCached(const Digest& request);
  absl::StatusOr<Compilation> Prepare(const PlanQuery& query);
  absl::StatusOr<Compilation> PrepareForTuning(const PlanQuery& query);

  Store& store_;
  KeyedMutex compiling_;
  std::atomic<uint64_t> hits_ = 0;
  std::atomic<uint64_t> compiles_ = 0;

  std::mutex being_tuned_mutex_;
  // By request key, the newest first.
  std::deque<std::pair<Digest, Compilation>> being_tuned_;
};

}  // namespace kiln
