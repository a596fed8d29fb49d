#include <curl/curl.h>

#include <algorithm>
#include <cmath>
#include <mutex>
#include <random>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "plan_format/support/digest.h"
#include "plan_format/support/status_macros.h"
#include "server/storage/blob_store.h"

namespace kiln {
namespace {

constexpr long kConnectSeconds = 10;
constexpr long kSilenceSeconds = 10;
constexpr long kPartialContent = 206;
// One request carries at most 5 GiB, and an upload has at most 10,000 parts.
constexpr size_t kPartBytes = 64 << 20;
constexpr int kAttempts = 5;
// It doubles each time, and a random part of its second half is left out.
constexpr absl::Duration kFirstPause = absl::Milliseconds(200);
// No attempt starts later than this after the first failure.
constexpr absl::Duration kRetryFor = absl::Seconds(15);

struct HttpRequest {
  const char* method;
  std::string path_and_query;
  std::string_view body;
  std::string range;
};

struct HttpResponse {
  // Unless it is CURLE_OK, the rest is incomplete.
  CURLcode transport = CURLE_OK;
  long status = 0;
  std::string body;
  std::string etag;
};

// The contents of each <name> element. They are never nested or escaped in what is read here.
std::vector<std::string> Elements(const std::string& xml, const std::string& name) {
  std::vector<std::string> texts = absl::StrSplit(xml, "<" + name + ">");
  texts.erase(texts.begin());
  for (std::string& text : texts) text.resize(std::min(text.find('<'), text.size()));
  return texts;
}

bool HasCode(const HttpResponse& response, const char* code) {
  return response.status >= 400 && std::ranges::count(Elements(response.body, "Code"), code) > 0;
}

// What S3 and the way to it do in the ordinary course of things. Every request here may be
// repeated.
bool IsTransient(const HttpResponse& response) {
  switch (response.transport) {
    case CURLE_OK:
      return (response.status >= 500 && response.status != 501) || response.status == 408 ||
             response.status == 429 || HasCode(response, "RequestTimeout") ||
             HasCode(response, "OperationAborted");
    case CURLE_UNSUPPORTED_PROTOCOL:
    case CURLE_URL_MALFORMAT:
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CACERT_BADFILE:
      return false;
    default:
      return true;
  }
}

std::string EscapeForQuery(const std::string& text) {
  const std::unique_ptr<char, void (*)(void*)> escaped(curl_easy_escape(nullptr, text.c_str(), 0),
                                                       curl_free);
  return escaped.get();
}

size_t AppendTo(char* bytes, size_t /*one*/, size_t count, void* body) {
  static_cast<std::string*>(body)->append(bytes, count);
  return count;
}

class S3BlobStore : public BlobStore {
 public:
  S3BlobStore(S3Options options, const std::string& bucket, std::string prefix)
      : options_(std::move(options)),
        base_(S3BucketUrl(options_, bucket)),
        prefix_(std::move(prefix)) {}

  absl::Status Put(const std::string& key, std::string_view bytes) override {
    if (bytes.size() > kPartBytes) return PutInParts(prefix_ + key, bytes);
    KILN_ASSIGN_OR_RETURN(const HttpResponse response, Send({"PUT", prefix_ + key, bytes}));
    return Check(response);
  }

  absl::StatusOr<std::string> Read(const std::string& key, uint64_t offset,
                                   uint64_t size) override {
    const std::string range = absl::StrCat(offset, "-", offset + std::max<uint64_t>(size, 1) - 1);
    KILN_ASSIGN_OR_RETURN(HttpResponse response, Send({"GET", prefix_ + key, {}, range}));
    if (HasCode(response, "NoSuchKey")) return absl::NotFoundError("S3 has no " + key);
    if (response.status == 416) return "";
    KILN_RETURN_IF_ERROR(Check(response));
    if (response.status != kPartialContent) response.body.erase(0, offset);
    response.body.resize(std::min(size, response.body.size()));
    return std::move(response.body);
  }

  absl::Status Remove(const std::string& key) override {
    KILN_ASSIGN_OR_RETURN(const HttpResponse response, Send({"DELETE", prefix_ + key}));
    return HasCode(response, "NoSuchKey") ? absl::OkStatus() : Check(response);
  }

  absl::StatusOr<std::vector<std::string>> List() override {
    for (std::vector<std::string> keys;;) {
      KILN_ASSIGN_OR_RETURN(const bool has_more, ListNextPage(keys));
      if (!has_more) return keys;
    }
  }

  absl::StatusOr<bool> ListNextPage(std::vector<std::string>& keys) {
    // Curl signs the query as it is given, so it is sorted and escaped here.
    std::string query = "?list-type=2";
    if (!prefix_.empty()) query += "&prefix=" + EscapeForQuery(prefix_);
    if (!keys.empty()) query += "&start-after=" + EscapeForQuery(prefix_ + keys.back());
    KILN_ASSIGN_OR_RETURN(const HttpResponse response, Send({"GET", query}));
    KILN_RETURN_IF_ERROR(Check(response));
    const size_t before = keys.size();
    for (const std::string& key : Elements(response.body, "Key")) {
      keys.emplace_back(absl::StripPrefix(key, prefix_));
    }
    return keys.size() > before &&
           std::ranges::count(Elements(response.body, "IsTruncated"), "true") > 0;
  }

 private:
  using Handle = std::unique_ptr<CURL, void (*)(CURL*)>;

  absl::Status PutInParts(const std::string& path, std::string_view bytes) {
    KILN_ASSIGN_OR_RETURN(const HttpResponse begun, Send({"POST", path + "?uploads=", ""}));
    KILN_RETURN_IF_ERROR(Check(begun));
    const std::vector<std::string> ids = Elements(begun.body, "UploadId");
    if (ids.empty()) return absl::UnavailableError(options_.url + " starts no upload in parts");
    const std::string upload = "uploadId=" + EscapeForQuery(ids[0]);
    const absl::Status status = SendParts(path, upload, bytes);
    if (!status.ok()) Send({"DELETE", path + "?" + upload}).IgnoreError();
    return status;
  }

  absl::Status SendParts(const std::string& path, const std::string& upload,
                         std::string_view bytes) {
    std::string list = "<CompleteMultipartUpload>";
    for (size_t offset = 0; offset < bytes.size(); offset += kPartBytes) {
      const size_t number = offset / kPartBytes + 1;
      KILN_ASSIGN_OR_RETURN(const HttpResponse part,
                            Send({"PUT", absl::StrCat(path, "?partNumber=", number, "&", upload),
                                  bytes.substr(offset, kPartBytes)}));
      KILN_RETURN_IF_ERROR(Check(part));
      absl::StrAppend(&list, "<Part><PartNumber>", number, "</PartNumber><ETag>", part.etag,
                      "</ETag></Part>");
    }
    list += "</CompleteMultipartUpload>";
    KILN_ASSIGN_OR_RETURN(const HttpResponse done, Send({"POST", path + "?" + upload, list}));
    // S3 answers 200 before it has joined the parts, and puts a failure to do so in the body.
    return Elements(done.body, "Code").empty() ? Check(done) : Refusal(done);
  }

  absl::Status Check(const HttpResponse& response) const {
    return response.status / 100 == 2 ? absl::OkStatus() : Refusal(response);
  }

  absl::Status Refusal(const HttpResponse& response) const {
    const std::vector<std::string> codes = Elements(response.body, "Code");
    return absl::UnavailableError(absl::StrCat(options_.url, " answers ", response.status, " ",
                                               codes.empty() ? "" : codes[0]));
  }

  absl::StatusOr<HttpResponse> Send(const HttpRequest& request) {
    Handle handle(nullptr, curl_easy_cleanup);
    if (const std::lock_guard lock(mutex_); !idle_.empty()) {
      handle = std::move(idle_.back());
      idle_.pop_back();
    }
    if (!handle) handle.reset(curl_easy_init());
    HttpResponse response = Perform(handle.get(), request);
    const absl::Time give_up = absl::Now() + kRetryFor;
    for (int failures = 1; failures < kAttempts && IsTransient(response); ++failures) {
      std::random_device random;
      const absl::Duration pause =
          kFirstPause * std::exp2(failures - 1) * std::uniform_real_distribution(0.5, 1.0)(random);
      if (absl::Now() + pause > give_up) break;
      absl::SleepFor(pause);
      response = Perform(handle.get(), request);
    }
    if (response.transport != CURLE_OK) {
      return absl::UnavailableError(
          absl::StrCat(options_.url, ": ", curl_easy_strerror(response.transport)));
    }
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(handle));
    return response;
  }

  HttpResponse Perform(CURL* curl, const HttpRequest& request) const {
    curl_slist* headers = nullptr;
    const absl::Cleanup freer = [&] { curl_slist_free_all(headers); };
    const auto add_header = [&](const std::string& line) {
      headers = curl_slist_append(headers, line.c_str());
    };
    add_header("x-amz-content-sha256: " + Digest::Of(request.body).Hex());
    if (!options_.session_token.empty())
      add_header("x-amz-security-token: " + options_.session_token);

    HttpResponse response;
    curl_easy_reset(curl);
    curl_easy_setopt(curl, CURLOPT_URL, (base_ + request.path_and_query).c_str());
    curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request.method);
    if (request.body.data() != nullptr) {
      add_header("Content-Type: application/octet-stream");
      curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE,
                       static_cast<curl_off_t>(request.body.size()));
      curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request.body.data());
    }
    if (!request.range.empty()) curl_easy_setopt(curl, CURLOPT_RANGE, request.range.c_str());
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, ("aws:amz:" + options_.region + ":s3").c_str());
    curl_easy_setopt(curl, CURLOPT_USERNAME, options_.access_key.c_str());
    curl_easy_setopt(curl, CURLOPT_PASSWORD, options_.secret_key.c_str());
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, kSilenceSeconds);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, AppendTo);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &response.body);
    response.transport = curl_easy_perform(curl);
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response.status);
    if (curl_header* etag = nullptr;
        curl_easy_header(curl, "ETag", 0, CURLH_HEADER, -1, &etag) == CURLHE_OK)
      response.etag = etag->value;
    return response;
  }

  const S3Options options_;
  const std::string base_;
  // Empty, or ends with a slash.
  const std::string prefix_;
  std::mutex mutex_;
  // Each keeps its connection open.
  std::vector<Handle> idle_;
};

}  // namespace

std::string S3BucketUrl(const S3Options& options, const std::string& bucket) {
  if (!options.endpoint.empty())
    return absl::StrCat(absl::StripSuffix(options.endpoint, "/"), "/", bucket, "/");
  const std::string host = absl::StrCat("s3.", options.region, ".amazonaws.com/");
  // Amazon's wildcard certificate covers one label, so any other name has to go in the path.
  const bool is_label = std::ranges::all_of(
      bucket, [](char c) { return absl::ascii_islower(c) || absl::ascii_isdigit(c) || c == '-'; });
  return is_label ? absl::StrCat("https://", bucket, ".", host)
                  : absl::StrCat("https://", host, bucket, "/");
}

absl::StatusOr<std::unique_ptr<BlobStore>> OpenS3BlobStore(const S3Options& options) {
  absl::string_view path = absl::StripSuffix(options.url, "/");
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || c == '/' || c == '.' || c == '_' || c == '-';
  };
  if (!absl::ConsumePrefix(&path, "s3://") || !std::ranges::all_of(path, is_plain)) {
    return absl::InvalidArgumentError(
        "--blobs is not s3://BUCKET[/PREFIX], with letters, digits, '.', '_' and '-'");
  }
  if (options.access_key.empty() || options.secret_key.empty()) {
    return absl::InvalidArgumentError("S3 needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
  }
  const auto [bucket, prefix] =
      std::pair<std::string, std::string>(absl::StrSplit(path, absl::MaxSplits('/', 1)));
  auto store = std::make_unique<S3BlobStore>(options, bucket, prefix.empty() ? "" : prefix + "/");
  std::vector<std::string> keys;
  KILN_RETURN_IF_ERROR(store->ListNextPage(keys).status());
  return store;
}

}  // namespace kiln
