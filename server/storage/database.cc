#include "server/storage/database.h"

#include <utility>

#include "plan_format/support/status_macros.h"

namespace kiln {

int64_t SqlRow::Integer(int column) const {
  const auto* integer = std::get_if<int64_t>(&cells.at(column));
  return integer != nullptr ? *integer : 0;
}

double SqlRow::Real(int column) const {
  const auto* real = std::get_if<double>(&cells.at(column));
  return real != nullptr ? *real : static_cast<double>(Integer(column));
}

const std::string& SqlRow::Text(int column) const {
  static const std::string kEmpty;
  if (const auto* blob = std::get_if<SqlBlob>(&cells.at(column))) return blob->bytes;
  const auto* text = std::get_if<std::string>(&cells[column]);
  return text != nullptr ? *text : kEmpty;
}

SqlRows Sql::RunWith(const std::string& statement, std::span<const SqlValue> arguments) {
  if (!status_.ok()) return {};
  absl::StatusOr<SqlRows> rows = connection_.Run(statement, arguments);
  status_ = rows.status();
  return std::move(rows).value_or(SqlRows());
}

void Sql::RunScript(const std::string& script) {
  if (status_.ok()) status_ = connection_.RunScript(script);
}

absl::Status Database::Execute(Access access, absl::FunctionRef<absl::Status(Sql&)> body) {
  const bool writes = access != Access::kRead;
  const Gate::Pass turn = writes ? writers_.Enter(kDatabasePatience) : nullptr;
  const Gate::Pass place = turn || !writes ? connections_.Enter(kDatabasePatience) : nullptr;
  if (!place) return absl::UnavailableError("the catalog does not keep up");
  KILN_ASSIGN_OR_RETURN(std::unique_ptr<SqlConnection> connection, Begin(writes));
  Sql sql(*connection);
  absl::Status outcome = body(sql);
  const bool commits = outcome.ok() && access != Access::kDryRun;
  sql.RunScript(commits ? "COMMIT" : "ROLLBACK");
  KILN_RETURN_IF_ERROR(sql.status());
  if (commits && access == Access::kChange) ++changes_;
  const std::lock_guard lock(mutex_);
  idle_.push_back(std::move(connection));
  return outcome;
}

absl::Status Database::CheckStorage() {
  KILN_ASSIGN_OR_RETURN(const std::unique_ptr<SqlConnection> connection, connect_());
  return connection->CheckStorage();
}

absl::StatusOr<std::unique_ptr<SqlConnection>> Database::Begin(bool writes) {
  std::unique_ptr<SqlConnection> connection;
  if (const std::lock_guard lock(mutex_); !idle_.empty()) {
    connection = std::move(idle_.back());
    idle_.pop_back();
  }
  // An idle connection does not outlive a restart of its database.
  if (connection && connection->Begin(writes).ok()) return connection;
  connection.reset();
  KILN_ASSIGN_OR_RETURN(connection, connect_());
  KILN_RETURN_IF_ERROR(connection->Begin(writes));
  return connection;
}

}  // namespace kiln
