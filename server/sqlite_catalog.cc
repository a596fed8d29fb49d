#include <utility>

#include "plan_format/support/names.h"
#include "plan_format/support/status_macros.h"
#include "server/catalog.h"
#include "server/sqlite.h"
#include "server/sqlite_schema.h"

namespace kiln {
namespace {

int64_t Signed(uint64_t value) { return static_cast<int64_t>(value); }

Digest ReadDigest(const SqlRow& row) { return row.Hash(0); }
FileEntry ReadFileEntry(const SqlRow& row) { return {row.Hash(0), row.Size(1)}; }
// Column 0 is the key.
TuningRecord ReadRecord(const SqlRow& row) {
  return {row.Text(1), row.Real(2), static_cast<uint32_t>(row.Size(3))};
}

template <typename T>
absl::StatusOr<std::optional<T>> First(const absl::StatusOr<std::vector<T>>& rows) {
  if (!rows.ok()) return rows.status();
  return rows->empty() ? std::optional<T>() : rows->front();
}

class SqliteCatalog : public Catalog {
 public:
  explicit SqliteCatalog(std::unique_ptr<SqliteDatabase> database) : db_(std::move(database)) {}

  absl::Status AddModel(const FileEntry& model, absl::Time now) override {
    return AddFile(model, "model", now);
  }

  absl::StatusOr<std::optional<FileEntry>> FindModel(const Digest& model) override {
    return First(db_->Select("SELECT digest, size FROM files WHERE digest = ?1 AND kind = 'model'",
                             {model}, ReadFileEntry));
  }

  absl::StatusOr<Dropped> AddPlan(const Digest& request, const CachedPlan& plan,
                                  const std::vector<FileSegment>& segments) override {
    return Drop([&](Dropped& dropped) {
      KILN_RETURN_IF_ERROR(AddFile({plan.digest, plan.size}, "plan", plan.last_used));
      int64_t position = 0;
      for (const FileSegment& segment : segments) {
        KILN_RETURN_IF_ERROR(db_->Run("REPLACE INTO segments VALUES (?1, ?2, ?3, ?4, ?5)",
                                      {plan.digest, position++, Signed(segment.offset),
                                       Signed(segment.size), segment.digest}));
      }
      KILN_ASSIGN_OR_RETURN(
          const std::vector<Digest> replaced,
          db_->Select("DELETE FROM requests WHERE key = ?1 RETURNING plan", {request}, ReadDigest));
      KILN_RETURN_IF_ERROR(
          db_->Run("INSERT INTO requests VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)",
                   {request, plan.digest, plan.model, plan.device_class, plan.device,
                    Name(plan.precision), Signed(plan.tuned_kernels)}));
      return DropIfUnused(replaced, dropped);
    });
  }

  absl::StatusOr<std::optional<PlanManifest>> FindPlan(const Digest& plan) override {
    return FindManifest(
        "SELECT plan, start, size, digest FROM segments WHERE plan = ?1 ORDER BY position", plan);
  }

  absl::StatusOr<std::optional<PlanManifest>> FindPlanOfRequest(const Digest& request) override {
    return FindManifest(
        "SELECT plan, start, size, digest FROM requests JOIN segments USING (plan) "
        "WHERE key = ?1 ORDER BY position",
        request);
  }

  absl::StatusOr<std::vector<CachedPlan>> ListPlans() override {
    return db_->Select(
        "SELECT plan, model, size, device_class, device, precision, tuned_kernels, last_used "
        "FROM requests JOIN files ON digest = plan ORDER BY last_used DESC, key",
        {}, [](const SqlRow& row) {
          return CachedPlan{
              .digest = row.Hash(0),
              .model = row.Hash(1),
              .size = row.Size(2),
              .device_class = row.Text(3),
              .device = row.Text(4),
              .precision = ParseName(row.Text(5), Precision::kF16Fast).value_or(Precision::kF32),
              .tuned_kernels = static_cast<uint32_t>(row.Size(6)),
              .last_used = row.Time(7)};
        });
  }

  absl::Status SetName(const PublishedModel& model) override {
    return db_->Run("REPLACE INTO names VALUES (?1, ?2, ?3, ?4)",
                    {model.name.name, model.name.tag, model.digest, model.published});
  }

  absl::StatusOr<std::optional<Digest>> FindName(const ModelName& name) override {
    return First(db_->Select("SELECT model FROM names WHERE name = ?1 AND tag = ?2",
                             {name.name, name.tag}, ReadDigest));
  }

  absl::StatusOr<std::vector<PublishedModel>> ListNames() override {
    return db_->Select(
        "SELECT name, tag, model, size, published FROM names JOIN files ON digest = model "
        "ORDER BY name, tag",
        {}, [](const SqlRow& row) {
          return PublishedModel{{row.Text(0), row.Text(1)}, row.Hash(2), row.Size(3), row.Time(4)};
        });
  }

  absl::StatusOr<Dropped> RemoveName(const ModelName& name) override {
    return Drop([&](Dropped& dropped) {
      KILN_ASSIGN_OR_RETURN(const std::optional<Digest> model, FindName(name));
      if (!model) return absl::OkStatus();
      KILN_RETURN_IF_ERROR(
          db_->Run("DELETE FROM names WHERE name = ?1 AND tag = ?2", {name.name, name.tag}));
      KILN_ASSIGN_OR_RETURN(
          std::vector<Digest> files,
          db_->Select("DELETE FROM requests WHERE model = ?1 "
                      "AND NOT EXISTS (SELECT 1 FROM names WHERE model = ?1) RETURNING plan",
                      {*model}, ReadDigest));
      files.push_back(*model);
      return DropIfUnused(files, dropped);
    });
  }

  absl::StatusOr<std::vector<Digest>> ListFiles() override {
    return db_->Select("SELECT digest FROM files", {}, ReadDigest);
  }

  absl::Status SetLastUsed(const std::map<Digest, absl::Time>& files) override {
    return db_->Transact([&] {
      for (const auto& [digest, time] : files) {
        KILN_RETURN_IF_ERROR(db_->Run(
            "UPDATE files SET last_used = max(last_used, ?2) WHERE digest = ?1", {digest, time}));
      }
      return absl::OkStatus();
    });
  }

  absl::Status RemoveFile(const Digest& file) override {
    return db_->Run("DELETE FROM files WHERE digest = ?1", {file});
  }

  absl::StatusOr<Dropped> Evict(uint64_t limit_bytes, const Digest& spare) override {
    return Drop([&](Dropped& dropped) {
      uint64_t bytes = 0;
      KILN_RETURN_IF_ERROR(db_->Run("SELECT sum(size) FROM evictable_files", {},
                                    [&](const SqlRow& row) { bytes = row.Size(0); }));
      while (bytes > limit_bytes) {
        KILN_ASSIGN_OR_RETURN(const std::optional<FileEntry> oldest,
                              First(db_->Select("SELECT digest, size FROM evictable_files "
                                                "WHERE digest != ?1 ORDER BY last_used LIMIT 1",
                                                {spare}, ReadFileEntry)));
        if (!oldest) break;
        KILN_RETURN_IF_ERROR(RemoveFile(oldest->digest));
        dropped.push_back(oldest->digest);
        bytes -= oldest->size;
      }
      return absl::OkStatus();
    });
  }

  absl::StatusOr<RecordsOfClass> GetRecords(const std::string& device_class) override {
    RecordsOfClass records;
    KILN_RETURN_IF_ERROR(db_->Run(
        "SELECT key, config, time_us, configs_tried FROM tuning_records WHERE device_class = ?1",
        {device_class}, [&](const SqlRow& row) { records[row.Text(0)] = ReadRecord(row); }));
    return records;
  }

  absl::StatusOr<std::vector<RecordLine>> ListRecords() override {
    return db_->Select(
        "SELECT key, config, time_us, configs_tried, device_class FROM tuning_records", {},
        [](const SqlRow& row) {
          return RecordLine{row.Text(4), row.Text(0), ReadRecord(row)};
        });
  }

  absl::Status PutRecords(const std::vector<RecordLine>& lines) override {
    return db_->Transact([&] {
      for (const auto& [device_class, key, record] : lines) {
        KILN_RETURN_IF_ERROR(db_->Run(
            "REPLACE INTO tuning_records VALUES (?1, ?2, ?3, ?4, ?5)",
            {device_class, key, record.config, record.time_us, Signed(record.configs_tried)}));
      }
      return absl::OkStatus();
    });
  }

  absl::StatusOr<bool> IsWrong(const Digest& plan) override {
    KILN_ASSIGN_OR_RETURN(
        const std::vector<Digest> found,
        db_->Select("SELECT digest FROM wrong_plans WHERE digest = ?1", {plan}, ReadDigest));
    return !found.empty();
  }

  absl::Status MarkWrong(const Digest& plan) override {
    return db_->Run("REPLACE INTO wrong_plans VALUES (?1)", {plan});
  }

  absl::StatusOr<ServerStats> Count() override {
    ServerStats stats;
    KILN_RETURN_IF_ERROR(
        db_->Run("SELECT * FROM (SELECT count(*), sum(size) FROM files WHERE kind = 'model'), "
                 "(SELECT count(*), sum(size) FROM files WHERE kind = 'plan'), "
                 "(SELECT count(*) FROM tuning_records)",
                 {}, [&](const SqlRow& row) {
                   stats = {.models = row.Size(0),
                            .model_bytes = row.Size(1),
                            .plans = row.Size(2),
                            .plan_bytes = row.Size(3),
                            .tuning_records = row.Size(4)};
                 }));
    return stats;
  }

 private:
  absl::Status AddFile(const FileEntry& file, const std::string& kind, absl::Time now) {
    return db_->Run(
        "INSERT INTO files VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET last_used = ?4",
        {file.digest, kind, Signed(file.size), now});
  }

  // A transaction that lists the files that it drops.
  absl::StatusOr<Dropped> Drop(const std::function<absl::Status(Dropped&)>& body) {
    Dropped dropped;
    KILN_RETURN_IF_ERROR(db_->Transact([&] { return body(dropped); }));
    return dropped;
  }

  absl::Status DropIfUnused(const std::vector<Digest>& files, Dropped& dropped) {
    for (const Digest& file : files) {
      KILN_RETURN_IF_ERROR(
          db_->Run("DELETE FROM files WHERE digest = ?1 "
                   "AND NOT EXISTS (SELECT 1 FROM requests WHERE plan = ?1) "
                   "AND NOT EXISTS (SELECT 1 FROM names WHERE model = ?1) RETURNING digest",
                   {file}, [&](const SqlRow& row) { dropped.push_back(row.Hash(0)); }));
    }
    return absl::OkStatus();
  }

  absl::StatusOr<std::optional<PlanManifest>> FindManifest(const char* sql, const Digest& key) {
    std::optional<PlanManifest> manifest;
    KILN_RETURN_IF_ERROR(db_->Run(sql, {key}, [&](const SqlRow& row) {
      if (!manifest) manifest = PlanManifest{row.Hash(0)};
      manifest->segments.push_back({row.Size(1), row.Size(2), row.Hash(3)});
    }));
    return manifest;
  }

  std::unique_ptr<SqliteDatabase> db_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Catalog>> OpenSqliteCatalog(const std::filesystem::path& file) {
  KILN_ASSIGN_OR_RETURN(std::unique_ptr<SqliteDatabase> database, SqliteDatabase::Open(file));
  KILN_RETURN_IF_ERROR(MigrateCatalog(*database));
  return std::make_unique<SqliteCatalog>(std::move(database));
}

}  // namespace kiln
