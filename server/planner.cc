#include "server/planner.h"

#include <string>

#include "compiler/requests/request.h"
#include "compiler/requests/tuning.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

// Each holds its model's weights in memory.
constexpr size_t kCompilationsKept = 4;

class ServerTuningStore : public TuningStore {
 public:
  ServerTuningStore(Store& store, const PlanQuery& query)
      : store_(store),
        request_(RequestKey(query)),
        model_(query.model),
        device_class_(DeviceClass(query.gpu)) {}

  absl::StatusOr<RecordsOfClass> GetRecords() override {
    return store_.catalog().GetRecords(device_class_);
  }
  absl::Status PutRecord(const std::string& key, const TuningRecord& record) override {
    return store_.catalog().PutRecords({{device_class_, key, record}});
  }

  // The server does not keep devices from measuring the same kernel; the later report stands.
  absl::StatusOr<bool> Claim(const std::string& /*work*/) override { return true; }

  absl::StatusOr<bool> IsWrong(const Digest& plan) override {
    return store_.catalog().IsWrong(plan);
  }
  absl::Status MarkWrong(const Digest& plan) override { return store_.catalog().MarkWrong(plan); }

  absl::StatusOr<bool> IsCurrent(const Digest& plan) override {
    KILN_ASSIGN_OR_RETURN(const std::optional<PlanManifest> current, store_.FindPlan(request_));
    return current && current->digest == plan;
  }
  absl::StatusOr<bool> Promote(const Digest& current, std::string_view file) override {
    KILN_ASSIGN_OR_RETURN(const PlanManifest now, store_.AddPlan(request_, model_, file, current));
    return now.digest == Digest::Of(file);
  }

 private:
  Store& store_;
  Digest request_;
  Digest model_;
  std::string device_class_;
};

}  // namespace

absl::Status Planner::AddModel(const Digest& digest, std::string_view file) {
  KILN_RETURN_IF_ERROR(DescribeModelInputs(file).status());
  return store_.AddModel(digest, file);
}

absl::StatusOr<std::vector<DeclaredInput>> Planner::DescribeModel(const Digest& model) {
  KILN_ASSIGN_OR_RETURN(const std::string file, store_.ReadModel(model));
  return DescribeModelInputs(file);
}

absl::StatusOr<ServedPlan> Planner::GetPlan(const PlanQuery& query) {
  const Digest request = RequestKey(query);
  KILN_ASSIGN_OR_RETURN(std::optional<ServedPlan> cached, FindCached(request));
  if (cached) return *std::move(cached);

  const auto lock = compiling_.Lock(request);
  KILN_ASSIGN_OR_RETURN(cached, FindCached(request));
  if (cached) return *std::move(cached);

  KILN_ASSIGN_OR_RETURN(const Compilation compilation, Prepare(query));
  ServerTuningStore tuning(store_, query);
  KILN_ASSIGN_OR_RETURN(const std::string file, BuildFirstPlan(compilation, tuning));
  ++compiles_;
  KILN_ASSIGN_OR_RETURN(PlanManifest manifest, store_.AddPlan(request, query.model, file));
  return ServedPlan{.manifest = std::move(manifest), .compiled = true};
}

absl::StatusOr<std::unique_ptr<TuningSession>> Planner::StartTuning(const PlanQuery& query) {
  KILN_ASSIGN_OR_RETURN(Compilation compilation, PrepareForTuning(query));
  return NewTuningSession(std::move(compilation),
                          std::make_unique<ServerTuningStore>(store_, query));
}

absl::StatusOr<ServerStats> Planner::GetStats() {
  KILN_ASSIGN_OR_RETURN(ServerStats stats, store_.GetStats());
  stats.hits = hits_;
  stats.compiles = compiles_;
  return stats;
}

absl::StatusOr<std::optional<ServedPlan>> Planner::FindCached(const Digest& request) {
  KILN_ASSIGN_OR_RETURN(std::optional<PlanManifest> manifest, store_.FindPlan(request));
  if (!manifest) return std::nullopt;
  ++hits_;
  return ServedPlan{*std::move(manifest)};
}

absl::StatusOr<Compilation> Planner::Prepare(const PlanQuery& query) {
  KILN_ASSIGN_OR_RETURN(const std::string model, store_.ReadModel(query.model));
  return StartCompilation(model, query);
}

absl::StatusOr<Compilation> Planner::PrepareForTuning(const PlanQuery& query) {
  const Digest request = RequestKey(query);
  std::unique_lock lock(being_tuned_mutex_);
  for (const auto& [key, compilation] : being_tuned_) {
    if (key == request) return compilation;
  }
  lock.unlock();
  KILN_ASSIGN_OR_RETURN(Compilation compilation, Prepare(query));
  lock.lock();
  being_tuned_.emplace_front(request, compilation);
  if (being_tuned_.size() > kCompilationsKept) being_tuned_.pop_back();
  return compilation;
}

}  // namespace kiln
