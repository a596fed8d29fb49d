#include <libpq-fe.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "plan_format/protocol/address.h"
#include "plan_format/support/status_macros.h"
#include "server/storage/database.h"

namespace kiln {
namespace {

// From pg_type.dat.
constexpr Oid kBytea = 17;
constexpr Oid kBigint = 20;
constexpr Oid kText = 25;
constexpr Oid kDouble = 701;

// A replica that hangs in a transaction must not keep the others from writing. A NOT IN that
// outgrows work_mem takes quadratic time.
constexpr char kSessionSettings[] =
    "SET idle_in_transaction_session_timeout = '8s'; SET bytea_output = hex; "
    "SET statement_timeout = '9s'; SET work_mem = '128MB'; "
    "SET client_min_messages = warning; SET synchronous_commit = on; SET jit = off";
// The number is "KILN" in ASCII. Each later statement must see what the last writer committed.
constexpr char kBeginWriting[] =
    "BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock(1263094862)";
constexpr char kBeginReading[] = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";

constexpr char kTlsHint[] =
    " (a database on another machine needs verified TLS: give its authority as sslrootcert, or "
    "choose an sslmode)";

// Empty means libpq's own Unix socket, and '/' and '@' start the names of others.
bool IsLocalHost(absl::string_view name) {
  const std::string host(name);
  return host.empty() || host[0] == '/' || host[0] == '@' || Address{host}.IsLoopback() ||
         Address{"[" + host + "]"}.IsLoopback();
}

// Whether nobody has chosen an sslmode, and any host may be another machine.
bool DemandsVerifiedTls(const std::string& url) {
  const std::unique_ptr<PQconninfoOption, void (*)(PQconninfoOption*)> options(
      PQconninfoParse(url.c_str(), nullptr), PQconninfoFree);
  std::map<std::string, std::string> given;
  for (const PQconninfoOption* each = options.get(); each != nullptr && each->keyword != nullptr;
       ++each) {
    const char* value = each->val;
    if (value == nullptr && each->envvar != nullptr) value = std::getenv(each->envvar);
    if (value != nullptr) given[each->keyword] = value;
  }
  if (!given["sslmode"].empty()) return false;
  const std::vector<absl::string_view> hosts = absl::StrSplit(given["host"], ',');
  const std::vector<absl::string_view> addresses = absl::StrSplit(given["hostaddr"], ',');
  // A service file can name any host.
  return !given["service"].empty() || !std::ranges::all_of(hosts, IsLocalHost) ||
         !std::ranges::all_of(addresses, IsLocalHost);
}

// The arguments of PQsendQueryParams.
class Parameters {
 public:
  explicit Parameters(std::span<const SqlValue> arguments) {
    numbers_.reserve(arguments.size());
    for (const SqlValue& value : arguments) std::visit([&](const auto& each) { Add(each); }, value);
  }

  int Send(PGconn* connection, const std::string& statement) const {
    return PQsendQueryParams(connection, statement.c_str(), static_cast<int>(types_.size()),
                             types_.data(), values_.data(), lengths_.data(), formats_.data(), 0);
  }

 private:
  void Add(std::monostate) { Add(0, nullptr); }
  void Add(int64_t number) { Add(kBigint, &numbers_.emplace_back(absl::StrCat(number))); }
  void Add(double number) {
    Add(kDouble, &numbers_.emplace_back(absl::StrFormat("%.17g", number)));
  }
  void Add(const std::string& text) { Add(kText, &text); }
  void Add(const SqlBlob& blob) { Add(kBytea, &blob.bytes); }
  void Add(Oid type, const std::string* value) {
    types_.push_back(type);
    values_.push_back(value == nullptr ? nullptr : value->c_str());
    lengths_.push_back(value == nullptr ? 0 : static_cast<int>(value->size()));
    formats_.push_back(type == kBytea);
  }

  std::vector<std::string> numbers_;
  std::vector<Oid> types_;
  std::vector<const char*> values_;
  std::vector<int> lengths_;
  std::vector<int> formats_;
};

SqlValue ReadCell(const PGresult* result, int row, int column) {
  if (PQgetisnull(result, row, column) != 0) return {};
  const absl::string_view text = PQgetvalue(result, row, column);
  const Oid type = PQftype(result, column);
  if (type == kBytea) return SqlBlob{absl::HexStringToBytes(text.substr(sizeof("\\x") - 1))};
  int64_t integer = 0;
  double real = 0;
  if (type != kText && type != kDouble && absl::SimpleAtoi(text, &integer)) return integer;
  if (type != kText && absl::SimpleAtod(text, &real)) return real;
  return std::string(text);
}

// libpq's blocking calls would wait for ever on a database that hangs.
class PostgresConnection : public SqlConnection {
 public:
  absl::Status Open(const std::string& url) {
    // What the URL says overrules these, and an empty value counts as none.
    const bool demands_tls = DemandsVerifiedTls(url);
    const std::array keys = {"connect_timeout", "fallback_application_name",
                             "client_encoding", "sslmode",
                             "dbname",          static_cast<const char*>(nullptr)};
    const std::array values = {"3", "kiln-server", "UTF8", demands_tls ? "verify-full" : "",
                               url.c_str()};
    connection_.reset(PQconnectdbParams(keys.data(), values.data(), /*expand_dbname=*/1));
    if (PQstatus(get()) != CONNECTION_OK || PQsetnonblocking(get(), 1) != 0) {
      return demands_tls ? absl::UnavailableError(absl::StrCat(Lost().message(), kTlsHint))
                         : Lost();
    }
    PQsetNoticeProcessor(
        get(), [](void*, const char*) {}, nullptr);
    return RunScript(kSessionSettings);
  }

  absl::Status Begin(bool writes) override {
    return RunScript(writes ? kBeginWriting : kBeginReading);
  }

  absl::StatusOr<SqlRows> Run(const std::string& statement,
                              std::span<const SqlValue> arguments) override {
    if (Parameters(arguments).Send(get(), statement) == 0) return Lost();
    return Collect();
  }

  absl::Status RunScript(const std::string& script) override {
    return PQsendQuery(get(), script.c_str()) == 0 ? Lost() : Collect().status();
  }

  absl::Status CheckStorage() override {
    KILN_ASSIGN_OR_RETURN(
        const SqlRows tables,
        Run("SELECT quote_ident(tablename) FROM pg_tables WHERE schemaname = current_schema()",
            {}));
    for (const SqlRow& table : tables) {
      KILN_RETURN_IF_ERROR(RunScript(
          absl::StrCat("SELECT sum(length(whole::text)) FROM ", table.Text(0), " AS whole")));
    }
    return absl::OkStatus();
  }

 private:
  PGconn* get() const { return connection_.get(); }

  absl::Status Failure(absl::StatusCode code) const {
    const absl::string_view message = PQerrorMessage(get());
    return {code, absl::StrCat("PostgreSQL: ", message.substr(0, message.find('\n')))};
  }
  absl::Status Lost() const { return Failure(absl::StatusCode::kUnavailable); }

  absl::Status AwaitResult(absl::Time deadline) {
    for (;;) {
      const int unsent = PQflush(get());
      if (unsent < 0) return Lost();
      if (unsent == 0 && PQisBusy(get()) == 0) return absl::OkStatus();
      pollfd socket = {PQsocket(get()), static_cast<short>(unsent > 0 ? POLLIN | POLLOUT : POLLIN)};
      const auto left = static_cast<int>(absl::ToInt64Milliseconds(deadline - absl::Now()));
      if (poll(&socket, 1, std::max(left, 0)) == 0) {
        return absl::UnavailableError("PostgreSQL does not answer");
      }
      if (PQconsumeInput(get()) == 0) return Lost();
    }
  }

  absl::StatusOr<SqlRows> Collect() {
    const absl::Time deadline = absl::Now() + kDatabasePatience;
    for (SqlRows rows;;) {
      KILN_RETURN_IF_ERROR(AwaitResult(deadline));
      const std::unique_ptr<PGresult, void (*)(PGresult*)> result(PQgetResult(get()), PQclear);
      if (!result) return rows;
      const ExecStatusType status = PQresultStatus(result.get());
      if (status != PGRES_TUPLES_OK && status != PGRES_COMMAND_OK) {
        // These classes are faults of the statement or its data, and prove that nothing was done.
        const char* state = PQresultErrorField(result.get(), PG_DIAG_SQLSTATE);
        const bool is_refusal = state != nullptr && (state[0] == '2' || state[0] == '4');
        return is_refusal ? Failure(absl::StatusCode::kInternal) : Lost();
      }
      rows.assign(PQntuples(result.get()), {});
      for (int row = 0; row < std::ssize(rows); ++row) {
        for (int column = 0; column < PQnfields(result.get()); ++column) {
          rows[row].cells.push_back(ReadCell(result.get(), row, column));
        }
      }
    }
  }

  std::unique_ptr<PGconn, void (*)(PGconn*)> connection_{nullptr, PQfinish};
};

}  // namespace

SqlConnector PostgresConnector(const std::string& url) {
  return [url]() -> absl::StatusOr<std::unique_ptr<SqlConnection>> {
    auto connection = std::make_unique<PostgresConnection>();
    KILN_RETURN_IF_ERROR(connection->Open(url));
    return connection;
  };
}

}  // namespace kiln
