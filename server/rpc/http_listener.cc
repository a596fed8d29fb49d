#include "server/rpc/http_listener.h"

#include <microhttpd.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_replace.h"
#include "absl/time/clock.h"
#include "server/support/log.h"

namespace kiln {
namespace {

// A body is held before its caller is known.
constexpr size_t kLongestBody = 256 << 10;
// Between requests.
constexpr unsigned kIdleSeconds = 10;
constexpr uint64_t kSendingBytes = 64 << 10;
// It must hold a request's headers and its answer's, and is cleared after every request.
constexpr intptr_t kConnectionBytes = 16 << 10;

std::string HostOf(MHD_Connection* connection) {
  const sockaddr* peer =
      MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
  const bool is_ipv6 = peer->sa_family == AF_INET6;
  std::array<char, NI_MAXHOST> host{};
  getnameinfo(peer, is_ipv6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in), host.data(), host.size(),
              nullptr, 0, NI_NUMERICHOST);
  return is_ipv6 ? absl::StrCat("[", host.data(), "]") : host.data();
}

// A connection's context is its host, which is thus printed once for all its requests.
void KeepHost(void* /*self*/, MHD_Connection* connection, void** host,
              MHD_ConnectionNotificationCode code) {
  if (code == MHD_CONNECTION_NOTIFY_STARTED) {
    *host = new std::string(HostOf(connection));
  } else {
    delete static_cast<std::string*>(*host);
  }
}

const std::string& KeptHost(MHD_Connection* connection) {
  return *static_cast<const std::string*>(
      MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context);
}

// Runs what may wait on a thread of its own, with its connection suspended meanwhile.
class Errands {
 public:
  // The library calls back again once `work` is done. No thread means that it was not started.
  std::jthread Start(MHD_Connection* connection, std::function<void()> work) {
    const std::lock_guard lock(mutex_);
    if (is_closed_) return {};
    std::jthread thread;
    try {
      thread = std::jthread([this, connection, work = std::move(work)] {
        work();
        const std::lock_guard finishing(mutex_);
        MHD_resume_connection(connection);
        if (--running_ == 0) all_done_.notify_all();
      });
    } catch (const std::system_error& error) {
      LogIfFailed("http", absl::ResourceExhaustedError(error.what()));
      return {};
    }
    ++running_;
    MHD_suspend_connection(connection);
    return thread;
  }

  // The library must not be stopped while a connection is suspended.
  void Close() {
    std::unique_lock lock(mutex_);
    is_closed_ = true;
    all_done_.wait(lock, [this] { return running_ == 0; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable all_done_;
  int running_ = 0;
  bool is_closed_ = false;
};

struct StreamedBody {
  ssize_t Read(uint64_t offset, char* to, size_t room) {
    const uint64_t most = std::min<uint64_t>(room, size - offset);
    if (errand.joinable()) {
      errand.join();
    } else if (piece = read(offset, most, /*may_wait=*/false); piece.ok() && piece->size() == 0) {
      errand =
          errands.Start(connection, [=, this] { piece = read(offset, most, /*may_wait=*/true); });
      if (errand.joinable()) return 0;
    }
    LogIfFailed("download", piece.status());
    if (!piece.ok() || piece->size() == 0) return MHD_CONTENT_READER_END_WITH_ERROR;
    return static_cast<ssize_t>(piece->view().copy(to, room));
  }

  Errands& errands;
  MHD_Connection* connection;
  uint64_t size;
  HttpResponse::Reader read;
  absl::StatusOr<SharedBytes> piece = SharedBytes();
  std::jthread errand;
};

// Null if there is no memory.
MHD_Response* StreamedResponse(StreamedBody body) {
  auto* kept = new StreamedBody(std::move(body));
  MHD_Response* response = MHD_create_response_from_callback(
      kept->size, std::clamp<uint64_t>(kept->size, 1, kSendingBytes),
      [](void* state, uint64_t offset, char* to, size_t room) {
        return static_cast<StreamedBody*>(state)->Read(offset, to, room);
      },
      kept, [](void* state) { delete static_cast<StreamedBody*>(state); });
  if (response == nullptr) delete kept;
  return response;
}

struct OpenRequest {
  HttpRequest request;
  std::optional<HttpResponse> answer;
  bool is_streaming = false;
  std::jthread errand;
};

class RunningListener final : public HttpListener {
 public:
  RunningListener(Address address, HttpListenerOptions options, Handler handler)
      : address_(std::move(address)), options_(std::move(options)), handler_(std::move(handler)) {}
  ~RunningListener() override { errands_.Close(); }

  bool Listen() {
    const std::string host = absl::StrReplaceAll(address_.host, {{"[", ""}, {"]", ""}});
    addrinfo* found = nullptr;
    if (getaddrinfo(host.c_str(), std::to_string(address_.port).c_str(), nullptr, &found) != 0)
      return false;
    const absl::Cleanup freeing = [found] { freeaddrinfo(found); };
    const bool has_tls = !options_.certificate.empty();
    std::vector<MHD_OptionItem> items = {{MHD_OPTION_SOCK_ADDR, 0, found->ai_addr},
                                         {MHD_OPTION_CONNECTION_TIMEOUT, kIdleSeconds},
                                         {MHD_OPTION_CONNECTION_MEMORY_LIMIT, kConnectionBytes},
                                         {MHD_OPTION_CONNECTION_LIMIT, options_.connections}};
    if (options_.threads > 1) items.push_back({MHD_OPTION_THREAD_POOL_SIZE, options_.threads});
    if (has_tls) {
      items.push_back({MHD_OPTION_HTTPS_MEM_CERT, 0, options_.certificate.data()});
      items.push_back({MHD_OPTION_HTTPS_MEM_KEY, 0, options_.private_key.data()});
      items.push_back({MHD_OPTION_HTTPS_PRIORITIES, 0, tls_versions_.data()});
    }
    items.push_back({MHD_OPTION_END});
    const MHD_RequestCompletedCallback forget = [](void* self, MHD_Connection* connection,
                                                   void** state, MHD_RequestTerminationCode) {
      if (*state == nullptr) return;
      const std::unique_ptr<OpenRequest> open(
          static_cast<OpenRequest*>(std::exchange(*state, nullptr)));
      if (open->is_streaming)
        MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, kIdleSeconds);
      --static_cast<RunningListener*>(self)->under_way_;
    };
    daemon_.reset(
        MHD_start_daemon(MHD_USE_EPOLL_INTERNAL_THREAD | MHD_ALLOW_SUSPEND_RESUME |
                             (has_tls ? MHD_USE_TLS : MHD_NO_FLAG) |
                             (found->ai_family == AF_INET6 ? MHD_USE_DUAL_STACK : MHD_NO_FLAG),
                         0, nullptr, nullptr, &Answer, this, MHD_OPTION_NOTIFY_COMPLETED, forget,
                         this, MHD_OPTION_NOTIFY_CONNECTION, &KeepHost, this, MHD_OPTION_ARRAY,
                         items.data(), MHD_OPTION_END));
    return daemon_ != nullptr;
  }

  Address address() const override {
    return {address_.host, MHD_get_daemon_info(daemon_.get(), MHD_DAEMON_INFO_BIND_PORT)->port};
  }

  void Drain(absl::Time deadline) override {
    is_draining_ = true;
    while (under_way_ > 0 && absl::Now() < deadline) absl::SleepFor(absl::Milliseconds(10));
  }

 private:
  // Called for the headers, for each piece of the body, at its end, and after an errand.
  static MHD_Result Answer(void* self, MHD_Connection* connection, const char* path,
                           const char* method, const char* /*version*/, const char* piece,
                           size_t* size, void** state) {
    auto& listener = *static_cast<RunningListener*>(self);
    if (*state == nullptr) {
      if (listener.is_draining_) return MHD_NO;
      const auto header = [connection](const char* name) {
        const char* value = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, name);
        return std::string(absl::NullSafeStringView(value));
      };
      *state = new OpenRequest{{method, path, "", KeptHost(connection), header}};
      ++listener.under_way_;
      return MHD_YES;
    }
    OpenRequest& open = *static_cast<OpenRequest*>(*state);
    if (*size == 0) return listener.Handle(connection, open);
    open.request.body.append(piece, std::exchange(*size, 0));
    return open.request.body.size() <= kLongestBody ? MHD_YES : MHD_NO;
  }

  MHD_Result Handle(MHD_Connection* connection, OpenRequest& open) {
    if (open.errand.joinable()) {
      open.errand.join();
    } else if (options_.answer_at_once) {
      open.answer = options_.answer_at_once(open.request);
    }
    if (open.answer) {
      open.is_streaming = open.answer->read != nullptr;
      return Respond(connection, *std::move(open.answer));
    }
    open.errand =
        errands_.Start(connection, [&open, this] { open.answer = handler_(open.request); });
    return open.errand.joinable() ? MHD_YES : MHD_NO;
  }

  MHD_Result Respond(MHD_Connection* connection, HttpResponse answer) {
    MHD_Response* response = nullptr;
    if (answer.read) {
      const auto stall = static_cast<unsigned>(absl::ToInt64Seconds(options_.stall));
      MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT, std::max(stall, 1U));
      response = StreamedResponse({errands_, connection, answer.size, std::move(answer.read)});
    } else {
      response = MHD_create_response_from_buffer(answer.body.size(), answer.body.data(),
                                                 MHD_RESPMEM_MUST_COPY);
    }
    if (response == nullptr) return MHD_NO;
    const absl::Cleanup destroyer = [response] { MHD_destroy_response(response); };
    for (const auto& [name, value] : answer.headers)
      MHD_add_response_header(response, name.c_str(), value.c_str());
    return MHD_queue_response(connection, answer.status, response);
  }

  const Address address_;
  HttpListenerOptions options_;
  const Handler handler_;
  std::atomic<bool> is_draining_ = false;
  std::atomic<int> under_way_ = 0;
  Errands errands_;
  std::string tls_versions_ = "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2";
  std::unique_ptr<MHD_Daemon, void (*)(MHD_Daemon*)> daemon_{nullptr, MHD_stop_daemon};
};

}  // namespace

HttpResponse HttpResponse::Of(int status, const char* type, std::string body) {
  return {.status = status,
          .headers = {{"Content-Type", type},
                      {"Cache-Control", "no-store"},
                      {"X-Content-Type-Options", "nosniff"}},
          .body = std::move(body)};
}

absl::StatusOr<std::unique_ptr<HttpListener>> HttpListener::Start(const Address& address,
                                                                  HttpListenerOptions options,
                                                                  Handler handler) {
  auto listener =
      std::make_unique<RunningListener>(address, std::move(options), std::move(handler));
  if (listener->Listen()) return listener;
  return absl::UnavailableError("cannot listen on " + address.ToString() + " for HTTP");
}

}  // namespace kiln
