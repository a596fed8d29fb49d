#include "client/net/curl_stack.h"

#ifdef __ANDROID__

namespace kiln {

absl::StatusOr<HttpStack> OpenCurlStack(const ServerOptions& /*server*/) {
  return absl::FailedPreconditionError("Android has no libcurl, so the app gives its HTTP stack");
}

}  // namespace kiln

#else

// Its macros would hide the functions whose addresses are taken.
#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>
#include <dlfcn.h>

#include <array>
#include <cmath>
#include <memory>
#include <mutex>
#include <optional>

#include "absl/cleanup/cleanup.h"

namespace kiln {
namespace {

struct Curl {
  void* library;
#define KILN_CURL_FUNCTION(name) \
  decltype(&curl_##name) name =  \
      reinterpret_cast<decltype(&curl_##name)>(dlsym(library, "curl_" #name))
  KILN_CURL_FUNCTION(global_init);
  KILN_CURL_FUNCTION(easy_init);
  KILN_CURL_FUNCTION(easy_reset);
  KILN_CURL_FUNCTION(easy_setopt);
  KILN_CURL_FUNCTION(easy_perform);
  KILN_CURL_FUNCTION(easy_getinfo);
  KILN_CURL_FUNCTION(easy_strerror);
  KILN_CURL_FUNCTION(easy_cleanup);
  KILN_CURL_FUNCTION(slist_append);
  KILN_CURL_FUNCTION(slist_free_all);
#undef KILN_CURL_FUNCTION
};

const std::optional<Curl>& LoadCurl() {
  static const auto curl = []() -> std::optional<Curl> {
    void* const library = dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL);
    if (library == nullptr) return std::nullopt;
    const Curl functions = {library};
    if (functions.global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK) return std::nullopt;
    return functions;
  }();
  return curl;
}

// One call under way.
struct Transfer {
  bool Deliver(std::string_view piece) const {
    long status = 0;  // NOLINT(google-runtime-int): libcurl's type.
    curl.easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &status);
    return call.receive(static_cast<int>(status), piece);
  }
  static size_t OnBytes(const char* bytes, size_t /*one*/, size_t count, void* self) {
    return static_cast<Transfer*>(self)->Deliver({bytes, count}) ? count : 0;
  }
  static int OnProgress(void* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    return static_cast<Transfer*>(self)->call.is_wanted() ? 0 : 1;
  }

  const Curl& curl;
  CURL* handle;
  const HttpCall& call;
};

class CurlStack {
 public:
  CurlStack(const Curl& curl, ServerOptions server) : curl_(curl), server_(std::move(server)) {}

  absl::Status Perform(const HttpCall& call) {
    Handle handle = TakeHandle();
    curl_slist* headers = nullptr;
    for (const std::string& line : call.headers)
      headers = curl_.slist_append(headers, line.c_str());
    const absl::Cleanup freeing = [&] { curl_.slist_free_all(headers); };
    Transfer transfer = {curl_, handle.get(), call};
    std::array<char, CURL_ERROR_SIZE> reason{};

    // An option that an old libcurl lacks, such as the authority, must not pass unnoticed.
    CURLcode code = CURLE_OK;
    const auto set = [&](CURLoption option, auto value) {
      if (code == CURLE_OK) code = curl_.easy_setopt(handle.get(), option, value);
    };
    const auto set_pem = [&](CURLoption option, const std::string& pem) {
      curl_blob blob = {const_cast<char*>(pem.data()), pem.size(), CURL_BLOB_NOCOPY};
      if (!pem.empty()) set(option, &blob);
    };
    set(CURLOPT_URL, call.url.c_str());
    set(CURLOPT_PROXY, "");
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_HTTPHEADER, headers);
    set(CURLOPT_CONNECTTIMEOUT_MS, std::lround(call.connect_seconds * 1000));
    set(CURLOPT_ERRORBUFFER, reason.data());
    set(CURLOPT_WRITEFUNCTION, &Transfer::OnBytes);
    set(CURLOPT_WRITEDATA, &transfer);
    set(CURLOPT_XFERINFOFUNCTION, &Transfer::OnProgress);
    set(CURLOPT_XFERINFODATA, &transfer);
    set(CURLOPT_NOPROGRESS, 0L);
    if (std::string_view(call.method) == "POST") {
      set(CURLOPT_POSTFIELDS, call.body.data());
      set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(call.body.size()));
    }
    if (!server_.authority.empty()) set(CURLOPT_CAPATH, nullptr);
    set_pem(CURLOPT_CAINFO_BLOB, server_.authority);
    set_pem(CURLOPT_SSLCERT_BLOB, server_.certificate);
    set_pem(CURLOPT_SSLKEY_BLOB, server_.private_key);
    if (code == CURLE_OK) code = curl_.easy_perform(handle.get());
    if (code == CURLE_OK) transfer.Deliver({});
    KeepHandle(std::move(handle));
    if (code == CURLE_OK) return absl::OkStatus();
    return absl::UnavailableError(reason[0] != '\0' ? reason.data() : curl_.easy_strerror(code));
  }

 private:
  using Handle = std::unique_ptr<CURL, decltype(&curl_easy_cleanup)>;

  Handle TakeHandle() {
    const std::lock_guard lock(mutex_);
    if (idle_.empty()) return {curl_.easy_init(), curl_.easy_cleanup};
    Handle handle = std::move(idle_.back());
    idle_.pop_back();
    return handle;
  }

  void KeepHandle(Handle handle) {
    if (!handle) return;
    curl_.easy_reset(handle.get());
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(handle));
  }

  const Curl& curl_;
  const ServerOptions server_;
  std::mutex mutex_;
  // They keep their connections open.
  std::vector<Handle> idle_;
};

}  // namespace

absl::StatusOr<HttpStack> OpenCurlStack(const ServerOptions& server) {
  const std::optional<Curl>& curl = LoadCurl();
  if (!curl) return absl::FailedPreconditionError("a URL needs libcurl.so.4, or an HTTP stack");
  return std::bind_front(&CurlStack::Perform, std::make_shared<CurlStack>(*curl, server));
}

}  // namespace kiln

#endif
