#include "server/catalog/snapshot.h"

#include <cstdlib>
#include <system_error>

#include "absl/cleanup/cleanup.h"
#include "plan_format/support/files.h"
#include "plan_format/support/status_macros.h"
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
    for (const SqlRow& row : to.Run("SELECT digest, kind, size, digest IN (SELECT model FROM "
                                    "members) FROM files ORDER BY digest")) {
      v1::StoredFile& stored = *snapshot.add_files();
      stored.set_digest(row.Text(0));
      stored.set_kind(row.Text(1));
      stored.set_size(row.Integer(2));
      stored.set_is_published(row.Integer(3) != 0);
    }
    return absl::OkStatus();
  });
}

absl::Status Import(Sql& from, Sql& to) {
  if (to.Row("SELECT 1 FROM members")) {
    return absl::FailedPreconditionError("the server has published models; import into a new one");
  }
  for (const SqlRow& row : from.Run("SELECT digest FROM files")) {
    if (to.Row("SELECT 1 FROM files WHERE digest = $1", row.Text(0))) continue;
    if (from.Row("SELECT 1 FROM members WHERE model = $1", row.Text(0))) {
      return absl::NotFoundError("the server lacks the published model " + row.Text(0) +
                                 "; if it was evicted, raise --cache-size for the import");
    }
    from.Run("DELETE FROM files WHERE digest = $1", row.Text(0));
  }
  // The files' own rows are there, and stay as they are.
  to.Run("DELETE FROM releases");
  to.Run("DELETE FROM requests");
  for (const char* table : kExportedTables) CopyTable(from, to, table);
  return from.status();
}

}  // namespace

absl::StatusOr<v1::Snapshot> ExportCatalog(Database& database) {
  v1::Snapshot snapshot;
  KILN_RETURN_IF_ERROR(WithScratchFile([&](const fs::path& file) {
    KILN_RETURN_IF_ERROR(Export(database, file, snapshot));
    KILN_ASSIGN_OR_RETURN(*snapshot.mutable_catalog(), ReadFile(file));
    return absl::OkStatus();
  }));
  return snapshot;
}

absl::Status ImportCatalog(Database& database, std::string_view catalog) {
  if (!catalog.starts_with("SQLite format 3"))
    return absl::InvalidArgumentError("this is no exported catalog");
  return WithScratchFile([&](const fs::path& file) {
    KILN_RETURN_IF_ERROR(WriteFileAtomically(file, catalog));
    Database copy(SqliteConnector(file));
    KILN_RETURN_IF_ERROR(Migrate(copy));
    return copy.Transact(Access::kDryRun, [&](Sql& from) {
      return database.Change([&](Sql& to) { return Import(from, to); });
    });
  });
}

}  // namespace kiln
