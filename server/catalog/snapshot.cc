#include "server/catalog/snapshot.h"

#include <algorithm>
#include <cstdlib>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "plan_format/support/environment.h"
#include "plan_format/support/files.h"
#include "plan_format/support/status_macros.h"
#include "server/catalog/consistency.h"
#include "server/catalog/reports.h"
#include "server/catalog/sequence.h"
#include "server/storage/schema.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

// Calls `use` with the path of a file that only this user can reach, and removes that afterwards.
absl::Status WithScratchFile(absl::FunctionRef<absl::Status(const fs::path&)> use) {
  std::error_code ignored;
  std::string folder = fs::temp_directory_path(ignored) / "kiln-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr)
    return absl::ErrnoToStatus(errno, "cannot create " + folder);
  const absl::Cleanup remover = [&] { fs::remove_all(folder, ignored); };
  return use(fs::path(folder) / "catalog.sqlite");
}

// Calls `use` in a transaction on a migrated copy of an exported catalog.
absl::Status WithExported(std::string_view catalog, absl::FunctionRef<absl::Status(Sql&)> use) {
  if (!catalog.starts_with("SQLite format 3"))
    return absl::InvalidArgumentError("this is no exported catalog");
  return WithScratchFile([&](const fs::path& file) {
    KILN_RETURN_IF_ERROR(WriteFileAtomically(file, catalog));
    Database copy(SqliteConnector(file));
    KILN_RETURN_IF_ERROR(Annotate(copy.CheckStorage(), "the exported catalog is damaged"));
    KILN_RETURN_IF_ERROR(Migrate(copy));
    return copy.Transact(Access::kDryRun, use);
  });
}

void CopyTable(Sql& from, Sql& to, const std::string& table) {
  for (const SqlRow& row : from.Run("SELECT * FROM " + table)) {
    std::string places = "$1";
    for (size_t i = 1; i < row.cells.size(); ++i) absl::StrAppend(&places, ", $", i + 1);
    to.RunWith(absl::StrCat("INSERT INTO ", table, " VALUES (", places, ") ON CONFLICT DO NOTHING"),
               row.cells);
  }
}

absl::Status Export(Database& database, const fs::path& file, v1::Snapshot& snapshot) {
  Database copy(SqliteConnector(file));
  KILN_RETURN_IF_ERROR(Migrate(copy));
  return copy.Change([&](Sql& to) {
    KILN_RETURN_IF_ERROR(database.Read([&](Sql& from) {
      for (const char* table : kExportedTables) CopyTable(from, to, table);
    }));
    for (const SqlRow& row : to.Run("SELECT digest, kind, size, digest IN (SELECT digest FROM "
                                    "published_files) FROM files ORDER BY digest")) {
      v1::StoredFile& stored = *snapshot.add_files();
      stored.set_digest(row.Text(0));
      stored.set_kind(row.Text(1));
      stored.set_size(row.Integer(2));
      stored.set_is_published(row.Integer(3) != 0);
    }
    return absl::OkStatus();
  });
}

// Takes out of `from` the files that `to` lacks. A published one stays as damaged, so that its
// version is listed, its plans are served, and publishing it again mends it.
absl::Status LeaveOutMissingFiles(Sql& from, Sql& to, const v1::ImportCatalogRequest& request) {
  for (const SqlRow& row :
       from.Run("SELECT digest, kind, digest IN (SELECT digest FROM published_files) FROM files")) {
    const std::string& digest = row.Text(0);
    if (to.Row("SELECT 1 FROM files WHERE digest = $1", digest)) continue;
    if (row.Integer(2) == 0) {
      from.Run("DELETE FROM files WHERE digest = $1", digest);
    } else if (row.Text(1) != "model" || std::ranges::count(request.lost_files(), digest) > 0) {
      from.Run("UPDATE files SET damaged = 1, blob = digest || '.lost' WHERE digest = $1", digest);
    } else {
      return absl::NotFoundError("the server lacks the published model " + digest +
                                 "; if it was evicted, raise --cache-size for the import");
    }
  }
  return absl::OkStatus();
}

// The exported catalog may have gone on for any time, and nothing tells what it did. Only the clock
// is known to have moved on further than its sequences.
void AllowForLaterChanges(Sql& from, const Caller& importer) {
  for (const char* table : {"tags", "requests"}) {
    from.Run(absl::StrCat("UPDATE ", table, " SET sequence = max(sequence + 1, $1)"), WallTime());
  }
  SkipVersionNumbers(from);
  from.Run(
      "UPDATE restores SET suspends_certificates = 1, importer = $1 "
      "WHERE time = (SELECT max(time) FROM restores)",
      importer.name);
  from.Run("UPDATE tokens SET suspended = 1");
}

absl::Status Import(Sql& from, Sql& to, const v1::ImportCatalogRequest& request,
                    const Caller& importer) {
  if (to.Row("SELECT 1 FROM members")) {
    return absl::FailedPreconditionError("the server has published models; import into a new one");
  }
  KILN_RETURN_IF_ERROR(LeaveOutMissingFiles(from, to, request));
  if (!request.is_up_to_date()) AllowForLaterChanges(from, importer);
  // The numbers of versions that this server has had and removed stay used.
  for (const SqlRow& row : to.Run("DELETE FROM releases RETURNING name, last_version")) {
    from.Run(
        "INSERT INTO releases VALUES ($1, $2) "
        "ON CONFLICT (name) DO UPDATE SET last_version = max(last_version, $2)",
        row.Text(0), row.Integer(1));
  }
  // The files' own rows are there, and stay as they are.
  for (const char* table : {"requests", "device_reports", "device_histories", "tallies"})
    to.Run(absl::StrCat("DELETE FROM ", table));
  for (const char* table : kExportedTables) CopyTable(from, to, table);
  return from.status();
}

}  // namespace

// The clock has outrun the lost state, unless that gave more than one number a second.
void SkipVersionNumbers(Sql& sql) {
  constexpr int64_t kLeastSkip = 1000;
  const int64_t least_version =
      std::max(absl::ToUnixSeconds(WallTime()),
               sql.Number("SELECT max(last_version) FROM releases") + kLeastSkip);
  sql.Run("INSERT INTO restores VALUES ($1, $2, 0, '')",
          NextSequence(sql.Number("SELECT max(time) FROM restores")), least_version);
}

absl::StatusOr<v1::Snapshot> ExportCatalog(Database& database) {
  v1::Snapshot snapshot;
  KILN_RETURN_IF_ERROR(WithScratchFile([&](const fs::path& file) {
    KILN_RETURN_IF_ERROR(Export(database, file, snapshot));
    KILN_ASSIGN_OR_RETURN(*snapshot.mutable_catalog(), ReadFile(file));
    return absl::OkStatus();
  }));
  snapshot.set_catalog_digest(Digest::Of(snapshot.catalog()).Hex());
  return snapshot;
}

absl::Status CheckAncestry(Database& database, std::string_view catalog) {
  KILN_ASSIGN_OR_RETURN(const std::vector<std::string> faults, FindCatalogFaults(database));
  if (!faults.empty())
    return absl::FailedPreconditionError("the server's catalog is damaged: " + faults[0]);
  // The audit log only grows, an export ends with its own entry, and an import brings that along.
  return WithExported(catalog, [&](Sql& earlier) {
    const int64_t last = earlier.Number("SELECT max(time) FROM audit_log");
    return database.Read([&](Sql& sql) {
      if (sql.Row("SELECT 1 FROM audit_log WHERE time = $1", last)) return absl::OkStatus();
      return absl::FailedPreconditionError(
          "it is of another catalog, or of a later state than the server has");
    });
  });
}

absl::Status ImportCatalog(Database& database, std::string_view catalog,
                           const v1::ImportCatalogRequest& request, const Caller& importer) {
  KILN_RETURN_IF_ERROR(WithExported(catalog, [&](Sql& from) {
    return database.Change([&](Sql& to) { return Import(from, to, request, importer); });
  }));
  return TallyEarlierReports(database);
}

}  // namespace kiln
