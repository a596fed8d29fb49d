#pragma once

#include <atomic>
#include <concepts>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "plan_format/support/digest.h"
#include "server/support/gate.h"

// The seam between the catalog and SQLite or PostgreSQL. The catalog's SQL is what both understand,
// with $1, $2 and so on for its arguments.
namespace kiln {

// No step of talking to a database takes longer before it counts as an outage.
inline constexpr absl::Duration kDatabasePatience = absl::Seconds(10);

struct SqlBlob {
  std::string bytes;
};

// Text is UTF-8 without zero bytes; escape what comes from outside.
using SqlValue = std::variant<std::monostate, int64_t, double, std::string, SqlBlob>;

// Digests are stored as hexadecimal text, times as microseconds since 1970, and flags as 0 or 1.
inline SqlValue ToSql(std::integral auto number) { return static_cast<int64_t>(number); }
inline SqlValue ToSql(double number) { return number; }
inline SqlValue ToSql(std::string text) { return text; }
inline SqlValue ToSql(SqlBlob blob) { return blob; }
inline SqlValue ToSql(const Digest& digest) { return digest.Hex(); }
inline SqlValue ToSql(absl::Time time) { return absl::ToUnixMicros(time); }

// NULL reads as zero or empty.
struct SqlRow {
  int64_t Integer(int column) const;
  double Real(int column) const;
  // Of a blob too.
  const std::string& Text(int column) const;
  Digest Hash(int column) const { return Digest::FromHex(Text(column)).value_or(Digest()); }

  std::vector<SqlValue> cells;
};
using SqlRows = std::vector<SqlRow>;

// Used by one thread at a time. After an error it is only destroyed, which rolls back.
class SqlConnection {
 public:
  virtual ~SqlConnection() = default;

  // A reader sees one state throughout. Writers take turns, in whichever process they are.
  virtual absl::Status Begin(bool writes) = 0;
  virtual absl::StatusOr<SqlRows> Run(const std::string& statement,
                                      std::span<const SqlValue> arguments) = 0;
  // Any number of statements.
  virtual absl::Status RunScript(const std::string& script) = 0;
  // Reads all that is stored. An error says what is damaged.
  virtual absl::Status CheckStorage() = 0;
};

using SqlConnector = std::function<absl::StatusOr<std::unique_ptr<SqlConnection>>()>;

// Creates the file if it is missing.
SqlConnector SqliteConnector(const std::filesystem::path& file);
// Takes any URL or environment variable that libpq does. Unless they give an sslmode, a database on
// another machine must have TLS and a certificate that is verified.
SqlConnector PostgresConnector(const std::string& url);

// A transaction. After its first error statements do nothing and give no rows, and that error is
// the transaction's outcome whatever its body returns. So no statement needs checking.
class Sql {
 public:
  explicit Sql(SqlConnection& connection) : connection_(connection) {}

  SqlRows RunWith(const std::string& statement, std::span<const SqlValue> arguments);
  void RunScript(const std::string& script);

  template <typename... Arguments>
  SqlRows Run(const std::string& statement, const Arguments&... arguments) {
    return RunWith(statement, std::vector<SqlValue>{ToSql(arguments)...});
  }

  // The first row.
  template <typename... Arguments>
  std::optional<SqlRow> Row(const std::string& statement, const Arguments&... arguments) {
    SqlRows rows = Run(statement, arguments...);
    return rows.empty() ? std::nullopt : std::optional(std::move(rows.front()));
  }

  // The first cell, or 0.
  template <typename... Arguments>
  int64_t Number(const std::string& statement, const Arguments&... arguments) {
    const std::optional<SqlRow> row = Row(statement, arguments...);
    return row ? row->Integer(0) : 0;
  }

  const absl::Status& status() const { return status_; }

 private:
  SqlConnection& connection_;
  absl::Status status_;
};

enum class Access : uint8_t {
  kRead,
  // A write that this replica's next answers reflect.
  kChange,
  // A write that no answer to a device depends on.
  kBookkeeping,
  // A write that is rolled back.
  kDryRun,
};

inline Access ChangeUnless(bool dry_run) { return dry_run ? Access::kDryRun : Access::kChange; }

// A pool of connections. Thread-safe.
class Database {
 public:
  explicit Database(SqlConnector connect) : connect_(std::move(connect)) {}

  // Runs `body` on a Sql, and keeps its writes, durably, unless it or a statement fails. It may
  // return nothing, a value, a Status or a StatusOr; the result is a Status or a StatusOr. An
  // Unavailable write may have taken effect.
  template <typename Body>
  auto Transact(Access access, Body body) {
    using Result = std::invoke_result_t<Body, Sql&>;
    if constexpr (std::is_void_v<Result>) {
      return Execute(access, [&](Sql& sql) {
        body(sql);
        return absl::OkStatus();
      });
    } else if constexpr (std::is_same_v<Result, absl::Status>) {
      return Execute(access, body);
    } else {
      std::conditional_t<requires(Result r) { r.status(); }, Result, absl::StatusOr<Result>> result;
      const absl::Status status =
          Execute(access, [&](Sql& sql) { return (result = body(sql)).status(); });
      if (!status.ok()) result = status;
      return result;
    }
  }

  auto Read(auto body) { return Transact(Access::kRead, body); }
  auto Change(auto body) { return Transact(Access::kChange, body); }

  // On a new connection, so that no page comes from a cache.
  absl::Status CheckStorage();

  // How many transactions of Access::kChange this object has committed.
  uint64_t changes() const { return changes_; }

 private:
  static constexpr int kMostConnections = 8;

  absl::Status Execute(Access access, absl::FunctionRef<absl::Status(Sql&)> body);
  absl::StatusOr<std::unique_ptr<SqlConnection>> Begin(bool writes);

  const SqlConnector connect_;
  Gate connections_{kMostConnections};
  // Writers wait here, so that they leave the connections to readers.
  Gate writers_{1};
  std::atomic<uint64_t> changes_ = 0;
  std::mutex mutex_;
  std::vector<std::unique_ptr<SqlConnection>> idle_;
};

// Whether storage failed, as opposed to saying no.
inline bool IsStorageFault(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsInternal(status);
}

}  // namespace kiln
