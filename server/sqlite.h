#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <memory>
#include <mutex>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "plan_format/support/digest.h"

struct sqlite3;
struct sqlite3_stmt;

namespace kiln {

// Digests are stored as hexadecimal text, and times as microseconds since 1970.
using SqlValue = std::variant<int64_t, double, std::string, Digest, absl::Time>;

// One row of a result. A column of another type reads as zero or empty.
class SqlRow {
 public:
  explicit SqlRow(sqlite3_stmt* statement) : statement_(statement) {}

  int64_t Integer(int column) const;
  uint64_t Size(int column) const { return static_cast<uint64_t>(Integer(column)); }
  double Real(int column) const;
  std::string Text(int column) const;
  Digest Hash(int column) const { return Digest::FromHex(Text(column)).value_or(Digest()); }
  absl::Time Time(int column) const { return absl::FromUnixMicros(Integer(column)); }

 private:
  sqlite3_stmt* statement_;
};

// A connection that threads take turns at. Every error names the file.
class SqliteDatabase {
 public:
  static absl::StatusOr<std::unique_ptr<SqliteDatabase>> Open(const std::filesystem::path& file);

  // Any number of statements, without arguments.
  absl::Status RunScript(const std::string& sql);

  // One statement, with `arguments` in place of ?1, ?2 and so on.
  absl::Status Run(const char* sql, std::initializer_list<SqlValue> arguments,
                   const std::function<void(const SqlRow&)>& on_row = {});

  // What `read` makes of each row.
  template <typename Read>
  auto Select(const char* sql, std::initializer_list<SqlValue> arguments, Read read)
      -> absl::StatusOr<std::vector<std::invoke_result_t<Read, SqlRow>>> {
    std::vector<std::invoke_result_t<Read, SqlRow>> rows;
    const absl::Status status =
        Run(sql, arguments, [&](const SqlRow& row) { rows.push_back(read(row)); });
    if (!status.ok()) return status;
    return rows;
  }

  // Keeps what `body` did only if it succeeds. No other thread runs a statement meanwhile.
  absl::Status Transact(const std::function<absl::Status()>& body);

 private:
  SqliteDatabase(sqlite3* connection, std::string file);
  absl::Status LastError() const;

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
  std::string file_;
  std::recursive_mutex mutex_;
};

}  // namespace kiln
