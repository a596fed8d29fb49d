#include <sqlite3.h>

#include <map>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "plan_format/support/status_macros.h"
#include "server/storage/database.h"
#include "server/storage/sqlite_vfs.h"

namespace kiln {
namespace {

// The values outlive the statement's run.
struct Binder {
  int operator()(std::monostate) const { return sqlite3_bind_null(statement, index); }
  int operator()(int64_t value) const { return sqlite3_bind_int64(statement, index, value); }
  int operator()(double value) const { return sqlite3_bind_double(statement, index, value); }
  int operator()(const std::string& text) const {
    return sqlite3_bind_text64(statement, index, text.data(), text.size(), nullptr, SQLITE_UTF8);
  }
  int operator()(const SqlBlob& blob) const {
    return sqlite3_bind_blob64(statement, index, blob.bytes.data(), blob.bytes.size(), nullptr);
  }

  sqlite3_stmt* statement;
  int index;
};

SqlValue ReadCell(sqlite3_stmt* statement, int column) {
  const int type = sqlite3_column_type(statement, column);
  if (type == SQLITE_NULL) return {};
  if (type == SQLITE_INTEGER) return int64_t{sqlite3_column_int64(statement, column)};
  if (type == SQLITE_FLOAT) return sqlite3_column_double(statement, column);
  const auto* first = static_cast<const char*>(sqlite3_column_blob(statement, column));
  std::string bytes(first, first + sqlite3_column_bytes(statement, column));
  return type == SQLITE_BLOB ? SqlValue(SqlBlob{std::move(bytes)}) : SqlValue(std::move(bytes));
}

class SqliteConnection : public SqlConnection {
 public:
  absl::Status Open(const std::filesystem::path& file) {
    file_ = file;
    sqlite3* opened = nullptr;
    const int code = sqlite3_open_v2(file.c_str(), &opened,
                                     SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, SqliteVfs());
    connection_.reset(opened);
    if (code != SQLITE_OK) return LastError();
    sqlite3_busy_timeout(opened, static_cast<int>(absl::ToInt64Milliseconds(kDatabasePatience)));
    return RunScript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON");
  }

  absl::Status Begin(bool writes) override {
    return RunScript(writes ? "BEGIN IMMEDIATE" : "BEGIN");
  }

  absl::StatusOr<SqlRows> Run(const std::string& text,
                              std::span<const SqlValue> arguments) override {
    KILN_ASSIGN_OR_RETURN(sqlite3_stmt* const statement, Prepare(text));
    const absl::Cleanup resetter = [statement] { sqlite3_reset(statement); };
    for (size_t i = 0; i < arguments.size(); ++i) {
      // To SQLite "$2" is a name, and names are numbered in the order in which they appear.
      const int index = sqlite3_bind_parameter_index(statement, absl::StrCat("$", i + 1).c_str());
      if (std::visit(Binder{statement, index}, arguments[i]) != SQLITE_OK) return LastError();
    }
    SqlRows rows;
    int code = sqlite3_step(statement);
    for (; code == SQLITE_ROW; code = sqlite3_step(statement)) {
      SqlRow& row = rows.emplace_back();
      for (int i = 0; i < sqlite3_column_count(statement); ++i) {
        row.cells.push_back(ReadCell(statement, i));
      }
    }
    if (code != SQLITE_DONE) return LastError();
    return rows;
  }

  absl::Status RunScript(const std::string& script) override {
    const int code = sqlite3_exec(connection_.get(), script.c_str(), nullptr, nullptr, nullptr);
    return code == SQLITE_OK ? absl::OkStatus() : LastError();
  }

  absl::Status CheckStorage() override {
    KILN_ASSIGN_OR_RETURN(const SqlRows rows, Run("PRAGMA integrity_check(1)", {}));
    if (rows.at(0).Text(0) == "ok") return absl::OkStatus();
    return absl::DataLossError(absl::StrCat(file_, ": ", rows[0].Text(0)));
  }

 private:
  using Statement = std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>;

  absl::StatusOr<sqlite3_stmt*> Prepare(const std::string& text) {
    if (const auto known = statements_.find(text); known != statements_.end()) {
      return known->second.get();
    }
    sqlite3_stmt* statement = nullptr;
    if (sqlite3_prepare_v2(connection_.get(), text.c_str(), -1, &statement, nullptr) != SQLITE_OK) {
      return LastError();
    }
    statements_.emplace(text, Statement(statement, sqlite3_finalize));
    return statement;
  }

  absl::Status LastError() const {
    return absl::InternalError(absl::StrCat(file_, ": ", sqlite3_errmsg(connection_.get())));
  }

  std::string file_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_{nullptr, sqlite3_close};
  std::map<std::string, Statement> statements_;
};

}  // namespace

SqlConnector SqliteConnector(const std::filesystem::path& file) {
  return [file]() -> absl::StatusOr<std::unique_ptr<SqlConnection>> {
    auto connection = std::make_unique<SqliteConnection>();
    KILN_RETURN_IF_ERROR(connection->Open(file));
    return connection;
  };
}

}  // namespace kiln
