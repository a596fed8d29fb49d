#include "server/planning/request_store.h"

#include "plan_format/support/status_macros.h"
#include "server/catalog/records.h"
#include "server/catalog/requests.h"

namespace kiln {
namespace {

class RequestStore : public TuningStore {
 public:
  RequestStore(Database& database, FileStore& files, PlanQuery query)
      : database_(database), files_(files), query_(std::move(query)) {}

  absl::StatusOr<RecordsOfClass> GetRecords() override {
    return database_.Read([&](Sql& sql) { return kiln::GetRecords(sql, DeviceClass(query_.gpu)); });
  }

  absl::Status PutRecords(const RecordsOfClass& records) override {
    return database_.Transact(Access::kBookkeeping, [&](Sql& sql) {
      for (const auto& [key, record] : records)
        PutRecord(sql, {DeviceClass(query_.gpu), key, record});
    });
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

  absl::StatusOr<bool> Promote(const Digest& current, std::string_view file) override {
    KILN_ASSIGN_OR_RETURN(const Plan plan, DecodeIntactPlan(file));
    const Digest digest = Digest::Of(file);
    const absl::Status status = files_.Add(FileKind::kPlan, digest, file, [&](Sql& sql) {
      const std::optional<Pointer> pointer = FindRequest(sql, RequestKey(query_));
      if (pointer && (pointer->plan != current || pointer->is_pinned))
        return absl::AbortedError("");
      PointRequest(sql, query_, digest, plan, /*is_promotion=*/true);
      return absl::OkStatus();
    });
    if (absl::IsAborted(status)) return false;
    KILN_RETURN_IF_ERROR(status);
    return true;
  }

 private:
  Database& database_;
  FileStore& files_;
  const PlanQuery query_;
};

}  // namespace

std::unique_ptr<TuningStore> NewRequestStore(Database& database, FileStore& files,
                                             const PlanQuery& query) {
  return std::make_unique<RequestStore>(database, files, query);
}

}  // namespace kiln
