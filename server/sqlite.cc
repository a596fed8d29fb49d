#include "server/sqlite.h"

#include <sqlite3.h>

#include <utility>

#include "absl/cleanup/cleanup.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

// How long to wait for an operator's sqlite3 shell or backup.
constexpr int kBusyTimeoutMs = 5000;

struct Binder {
  int operator()(int64_t value) const { return sqlite3_bind_int64(statement, index, value); }
  int operator()(double value) const { return sqlite3_bind_double(statement, index, value); }
  int operator()(const std::string& value) const {
    return sqlite3_bind_text64(statement, index, value.data(), value.size(), SQLITE_TRANSIENT,
                               SQLITE_UTF8);
  }
  int operator()(const Digest& value) const { return (*this)(value.Hex()); }
  int operator()(absl::Time value) const { return (*this)(absl::ToUnixMicros(value)); }

  sqlite3_stmt* statement;
  int index;
};

}  // namespace

int64_t SqlRow::Integer(int column) const { return sqlite3_column_int64(statement_, column); }

double SqlRow::Real(int column) const { return sqlite3_column_double(statement_, column); }

std::string SqlRow::Text(int column) const {
  const auto* text = static_cast<const char*>(sqlite3_column_blob(statement_, column));
  return {text, text + sqlite3_column_bytes(statement_, column)};
}

SqliteDatabase::SqliteDatabase(sqlite3* connection, std::string file)
    : connection_(connection, sqlite3_close), file_(std::move(file)) {}

absl::StatusOr<std::unique_ptr<SqliteDatabase>> SqliteDatabase::Open(
    const std::filesystem::path& file) {
  sqlite3* connection = nullptr;
  const int code = sqlite3_open(file.c_str(), &connection);
  std::unique_ptr<SqliteDatabase> database(new SqliteDatabase(connection, file.string()));
  if (code != SQLITE_OK) return database->LastError();
  sqlite3_busy_timeout(connection, kBusyTimeoutMs);
  KILN_RETURN_IF_ERROR(database->RunScript(
      "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON"));
  return database;
}

absl::Status SqliteDatabase::RunScript(const std::string& sql) {
  const std::lock_guard lock(mutex_);
  const int code = sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr);
  return code == SQLITE_OK ? absl::OkStatus() : LastError();
}

absl::Status SqliteDatabase::Run(const char* sql, std::initializer_list<SqlValue> arguments,
                                 const std::function<void(const SqlRow&)>& on_row) {
  const std::lock_guard lock(mutex_);
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v2(connection_.get(), sql, -1, &statement, nullptr) != SQLITE_OK) {
    return LastError();
  }
  const absl::Cleanup finalizer = [statement] { sqlite3_finalize(statement); };
  int index = 0;
  for (const SqlValue& argument : arguments) {
    if (std::visit(Binder{statement, ++index}, argument) != SQLITE_OK) return LastError();
  }
  int code = sqlite3_step(statement);
  for (; code == SQLITE_ROW; code = sqlite3_step(statement)) {
    if (on_row) on_row(SqlRow(statement));
  }
  return code == SQLITE_DONE ? absl::OkStatus() : LastError();
}

absl::Status SqliteDatabase::Transact(const std::function<absl::Status()>& body) {
  const std::lock_guard lock(mutex_);
  KILN_RETURN_IF_ERROR(RunScript("BEGIN IMMEDIATE"));
  absl::Status status = body();
  if (status.ok()) status = RunScript("COMMIT");
  // After some errors SQLite has rolled back already, and then this fails.
  if (!status.ok()) RunScript("ROLLBACK").IgnoreError();
  return status;
}

absl::Status SqliteDatabase::LastError() const {
  return absl::InternalError(absl::StrCat(file_, ": ", sqlite3_errmsg(connection_.get())));
}

}  // namespace kiln
