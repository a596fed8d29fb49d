#include "server/planning/request_store.h"

#include "plan_format/support/status_macros.h"
#include "server/catalog/records.h"
#include "server/storage/spool.h"
#include "server/workers/compiler.h"

namespace kiln {
namespace {

class RequestStore : public TuningStore {
 public:
  RequestStore(Database& database, FileStore& files, WorkerPool& workers, PlanQuery query)
      : database_(database), files_(files), workers_(workers), query_(std::move(query)) {}

  absl::StatusOr<TuningRecords> GetRecords() override {
    return database_.Read([&](Sql& sql) { return kiln::GetRecords(sql, DeviceClass(query_.gpu)); });
  }

  absl::Status PutRecords(const TuningRecords& records) override {
    return database_.Transact(Access::kBookkeeping, [&](Sql& sql) {
      for (const auto& [key, record] : records)
        PutRecord(sql, {DeviceClass(query_.gpu), key, record});
    });
  }

  absl::StatusOr<SharedBytes> Collect(const ByteSource& file) override {
    return SpoolOnServer(files_.spool_folder(), file);
  }

  absl::StatusOr<Grant> Claim(const std::string& /*work*/) override {
    return absl::InternalError("a server's tuners claim work by a call of their own");
  }

  absl::StatusOr<bool> IsWrong(const Digest& plan) override {
    return database_.Read([&](Sql& sql) {
      return sql.Row("SELECT 1 FROM wrong_plans WHERE digest = $1", plan).has_value();
    });
  }

  absl::Status MarkWrong(const Digest& plan) override {
    return database_.Change([&](Sql& sql) {
      sql.Run("INSERT INTO wrong_plans VALUES ($1) ON CONFLICT DO NOTHING", plan);
    });
  }

  absl::StatusOr<bool> IsCurrent(const Digest& plan) override {
    return database_.Read([&](Sql& sql) {
      const std::optional<Pointer> pointer = FindRequest(sql, RequestKey(query_));
      return pointer && (pointer->plan == plan || pointer->is_pinned);
    });
  }

  absl::StatusOr<bool> Promote(const Digest& current, const BuiltPlan& built) override {
    KILN_ASSIGN_OR_RETURN(const NewPlan added, DescribePlan(files_, workers_, query_, built));
    const absl::Status status =
        files_.Add(FileKind::kPlan, added.digest, built.file.view(), [&](Sql& sql) {
          const std::optional<Pointer> pointer = FindRequest(sql, RequestKey(query_));
          if (pointer && (pointer->plan != current || pointer->is_pinned))
            return absl::AbortedError("");
          PointRequest(sql, query_, added, /*is_promotion=*/true);
          return absl::OkStatus();
        });
    if (absl::IsAborted(status)) return false;
    KILN_RETURN_IF_ERROR(status);
    return true;
  }

 private:
  Database& database_;
  FileStore& files_;
  WorkerPool& workers_;
  const PlanQuery query_;
};

}  // namespace

std::unique_ptr<TuningStore> NewRequestStore(Database& database, FileStore& files,
                                             WorkerPool& workers, const PlanQuery& query) {
  return std::make_unique<RequestStore>(database, files, workers, query);
}

absl::StatusOr<NewPlan> DescribePlan(FileStore& files, WorkerPool& workers, const PlanQuery& query,
                                     const BuiltPlan& built) {
  NewPlan added = {built.digest};
  KILN_ASSIGN_OR_RETURN(added.plan, DecodeIntactPlan(built.file.view()));
  KILN_ASSIGN_OR_RETURN(const bool is_whole,
                        NewWorkerCompiler(workers, files, query)->CanInterpretWhole());
  if (is_whole) return added;
  const std::string device_class = DeviceClass(query.gpu);
  std::vector<RecordLine> lines;
  for (const auto& [key, record] : built.records) lines.push_back({device_class, key, record});
  added.records = FormatRecords(lines);
  return added;
}

}  // namespace kiln
