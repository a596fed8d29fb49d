#include "server/rollouts/webhook.h"

#include <curl/curl.h>

#include <memory>

#include "plan_format/protocol/address.h"
#include "plan_format/support/status_macros.h"
#include "server/planning/replica_lease.h"
#include "server/support/json.h"
#include "server/support/log.h"

namespace kiln {
namespace {

constexpr int64_t kDecisionsPerPost = 100;
constexpr long kPostSeconds = 10;

// Empty if the URL has none.
std::string PartOfUrl(CURLU* url, CURLUPart part) {
  char* text = nullptr;
  if (curl_url_get(url, part, &text, 0) != CURLUE_OK) return "";
  return std::unique_ptr<char, void (*)(void*)>(text, curl_free).get();
}

size_t IgnoreAnswer(char* /*bytes*/, size_t size, size_t count, void* /*state*/) {
  return size * count;
}

// It follows no redirect and uses no proxy.
absl::Status PostJson(const std::string& url, const std::string& body) {
  const std::unique_ptr<CURL, void (*)(CURL*)> curl(curl_easy_init(), curl_easy_cleanup);
  const std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers(
      curl_slist_append(nullptr, "Content-Type: application/json"), curl_slist_free_all);
  if (!curl || !headers) return absl::ResourceExhaustedError("cannot start a request");
  curl_easy_setopt(curl.get(), CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl.get(), CURLOPT_POSTFIELDS, body.c_str());
  curl_easy_setopt(curl.get(), CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl.get(), CURLOPT_PROXY, "");
  curl_easy_setopt(curl.get(), CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl.get(), CURLOPT_TIMEOUT, kPostSeconds);
  curl_easy_setopt(curl.get(), CURLOPT_WRITEFUNCTION, IgnoreAnswer);
  if (const CURLcode code = curl_easy_perform(curl.get()); code != CURLE_OK)
    return absl::UnavailableError(curl_easy_strerror(code));
  long status = 0;
  curl_easy_getinfo(curl.get(), CURLINFO_RESPONSE_CODE, &status);
  if (status / 100 == 2) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat("the answer is HTTP ", status));
}

SqlRows ReadNotices(Sql& sql) {
  return sql.Run("SELECT time, decision FROM notices ORDER BY time LIMIT $1", kDecisionsPerPost);
}

}  // namespace

absl::Status Webhook::CheckUrl(const std::string& url, bool insecure) {
  const std::unique_ptr<CURLU, void (*)(CURLU*)> parsed(curl_url(), curl_url_cleanup);
  const bool is_url = curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) == CURLUE_OK;
  const std::string scheme = is_url ? PartOfUrl(parsed.get(), CURLUPART_SCHEME) : "";
  if (scheme == "https" ||
      (scheme == "http" &&
       (insecure || Address{PartOfUrl(parsed.get(), CURLUPART_HOST)}.IsLoopback()))) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      "--webhook takes an https:// URL, or an http:// one on loopback or with --insecure");
}

void Webhook::Enqueue(Sql& sql, const v1::Decision& decision) {
  sql.Run("INSERT INTO notices VALUES ($1, $2)", decision.time_unix_us(),
          SqlBlob{decision.SerializeAsString()});
}

Webhook::Webhook(Database& database, std::string url, absl::Duration interval)
    : database_(database),
      url_(std::move(url)),
      thread_(interval, [this] { LogIfFailed("webhook", SendSome()); }) {}

absl::Status Webhook::SendSome() {
  KILN_ASSIGN_OR_RETURN(SqlRows notices, database_.Read(ReadNotices));
  if (notices.empty()) return absl::OkStatus();
  KILN_ASSIGN_OR_RETURN(const auto lease, ReplicaLease::TryTake(database_, "webhook"));
  if (!lease) return absl::OkStatus();
  // Another replica may have sent those meanwhile.
  KILN_ASSIGN_OR_RETURN(notices, database_.Read(ReadNotices));
  if (notices.empty()) return absl::OkStatus();
  v1::Decisions batch;
  for (const SqlRow& row : notices) batch.add_decisions()->ParseFromString(row.Text(1));
  KILN_ASSIGN_OR_RETURN(const std::string body, MessageToJson(batch));
  KILN_RETURN_IF_ERROR(PostJson(url_, body));
  KILN_RETURN_IF_ERROR(database_.Transact(Access::kBookkeeping, [&](Sql& sql) {
    sql.Run("DELETE FROM notices WHERE time <= $1", notices.back().Integer(0));
  }));
  thread_.Wake();
  return absl::OkStatus();
}

}  // namespace kiln
