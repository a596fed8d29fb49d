#include "server/sqlite_schema.h"

#include <array>

#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

// Entry i turns version i into version i + 1. Append; never edit one that was released.
constexpr std::array kMigrations = {R"sql(
  CREATE TABLE files (
    digest TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    size INTEGER NOT NULL,
    last_used INTEGER NOT NULL
  ) STRICT;
  CREATE INDEX files_by_use ON files (last_used);

  CREATE TABLE segments (
    plan TEXT NOT NULL REFERENCES files ON DELETE CASCADE,
    position INTEGER NOT NULL,
    start INTEGER NOT NULL,
    size INTEGER NOT NULL,
    digest TEXT NOT NULL,
    PRIMARY KEY (plan, position)
  ) STRICT, WITHOUT ROWID;

  -- A request outlives its model's file: a hit does not need that.
  CREATE TABLE requests (
    key TEXT PRIMARY KEY,
    plan TEXT NOT NULL REFERENCES files ON DELETE CASCADE,
    model TEXT NOT NULL,
    device_class TEXT NOT NULL,
    device TEXT NOT NULL,
    precision TEXT NOT NULL,
    tuned_kernels INTEGER NOT NULL
  ) STRICT;
  CREATE INDEX requests_by_plan ON requests (plan);
  CREATE INDEX requests_by_model ON requests (model);

  CREATE TABLE names (
    name TEXT NOT NULL,
    tag TEXT NOT NULL,
    model TEXT NOT NULL REFERENCES files,
    published INTEGER NOT NULL,
    PRIMARY KEY (name, tag)
  ) STRICT;
  CREATE INDEX names_by_model ON names (model);

  CREATE VIEW evictable_files AS SELECT * FROM files WHERE digest NOT IN (SELECT model FROM names);

  CREATE TABLE tuning_records (
    device_class TEXT NOT NULL,
    key TEXT NOT NULL,
    config TEXT NOT NULL,
    time_us REAL NOT NULL,
    configs_tried INTEGER NOT NULL,
    PRIMARY KEY (device_class, key)
  ) STRICT, WITHOUT ROWID;

  CREATE TABLE wrong_plans (digest TEXT PRIMARY KEY) STRICT;
)sql"};

}  // namespace

absl::Status MigrateCatalog(SqliteDatabase& database) {
  return database.Transact([&] {
    uint64_t version = 0;
    KILN_RETURN_IF_ERROR(
        database.Run("PRAGMA user_version", {}, [&](const SqlRow& row) { version = row.Size(0); }));
    if (version > kMigrations.size()) {
      return absl::FailedPreconditionError(absl::StrCat("the catalog has schema version ", version,
                                                        ", but this server knows versions up to ",
                                                        kMigrations.size()));
    }
    for (; version < kMigrations.size(); ++version) {
      KILN_RETURN_IF_ERROR(database.RunScript(
          absl::StrCat(kMigrations[version], "PRAGMA user_version = ", version + 1)));
    }
    return absl::OkStatus();
  });
}

}  // namespace kiln
