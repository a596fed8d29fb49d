#include "server/server.h"

#include <algorithm>
#include <atomic>
#include <thread>
#include <utility>

#include "absl/strings/match.h"
#include "absl/time/clock.h"
#include "plan_format/support/file_lock.h"
#include "plan_format/support/files.h"
#include "server/dashboard/dashboard.h"
#include "server/planning/replica_lease.h"
#include "server/rollouts/watcher.h"
#include "server/rpc/grpc_server.h"
#include "server/rpc/http_routes.h"
#include "server/services/replica.h"
#include "server/storage/schema.h"
#include "server/support/log.h"

namespace kiln {
namespace {

absl::Status CheckConfig(const ServerConfig& config, const Address& address) {
  const RpcOptions& rpc = config.rpc;
  if (rpc.certificate.empty() != rpc.private_key.empty() ||
      (rpc.certificate.empty() && !rpc.client_authority.empty())) {
    return absl::InvalidArgumentError(
        "--tls-cert and --tls-key go together, and --client-ca needs them");
  }
  if (!address.IsLoopback() && !rpc.insecure &&
      (rpc.certificate.empty() || !rpc.RequiresCredentials())) {
    return absl::InvalidArgumentError(
        address.host +
        " is not a loopback address, and anyone who reaches the server could change the code that "
        "devices run; give --tls-cert, --tls-key and --admin-token-file, or else --insecure");
  }
  if (!config.catalog.empty() && !absl::StartsWith(config.catalog, "postgres://") &&
      !absl::StartsWith(config.catalog, "postgresql://")) {
    return absl::InvalidArgumentError("--catalog takes a URL that starts with postgres://");
  }
  if (config.data.empty() && (config.catalog.empty() || config.s3.url.empty())) {
    return absl::InvalidArgumentError(
        "--data is needed, unless both --catalog and --blobs are given");
  }
  return absl::OkStatus();
}

// Returns the catalog's identity.
absl::StatusOr<std::string> PrepareCatalog(Database& database, bool is_only_replica) {
  KILN_RETURN_IF_ERROR(Migrate(database));
  KILN_RETURN_IF_ERROR(TallyEarlierReports(database));
  return database.Change([&](Sql& sql) -> absl::StatusOr<std::string> {
    if (is_only_replica) ReplicaLease::BreakAll(sql);
    if (const auto identity = sql.Row("SELECT id FROM identity")) return identity->Text(0);
    const std::string id = RandomHex(8);
    sql.Run("INSERT INTO identity VALUES ($1)", id);
    KILN_RETURN_IF_ERROR(AddKey(sql));
    return id;
  });
}

struct Storage {
  std::unique_ptr<FileLock> lock;
  std::unique_ptr<Database> database;
  std::unique_ptr<FileStore> files;
};

absl::StatusOr<Storage> OpenStorage(const ServerConfig& config) {
  Storage storage;
  const bool has_sqlite = config.catalog.empty();
  if (has_sqlite) {
    KILN_ASSIGN_OR_RETURN(storage.lock, FileLock::TryAcquire(config.data / "lock"));
    if (!storage.lock)
      return absl::FailedPreconditionError("another server is using " + config.data.string());
  }
  storage.database =
      std::make_unique<Database>(has_sqlite ? SqliteConnector(config.data / "catalog.sqlite")
                                            : PostgresConnector(config.catalog));
  KILN_ASSIGN_OR_RETURN(auto blobs, config.s3.url.empty()
                                        ? OpenFolderBlobStore(config.data / "blobs")
                                        : OpenS3BlobStore(config.s3));
  KILN_ASSIGN_OR_RETURN(const std::string id, PrepareCatalog(*storage.database, has_sqlite));
  storage.files =
      std::make_unique<FileStore>(*storage.database, std::move(blobs), id, config.hot_bytes,
                                  config.data.empty() ? TemporaryFolder() : config.data);
  return storage;
}

// Null if there is no address.
absl::StatusOr<std::unique_ptr<HttpListener>> ListenForHttp(const std::string& address,
                                                            HttpListenerOptions options,
                                                            HttpListener::Handler handler) {
  if (address.empty()) return nullptr;
  KILN_ASSIGN_OR_RETURN(const Address parsed, Address::Parse(address));
  return HttpListener::Start(parsed, std::move(options), std::move(handler));
}

std::string AddressOf(const HttpListener* listener) {
  return listener == nullptr ? "" : listener->address().ToString();
}

class RunningServer : public Server {
 public:
  RunningServer(ServerConfig config, Storage storage)
      : config_(std::move(config)), storage_(std::move(storage)) {
    const Replica replica = {config_,  database_, files_,   ledger_, workers_,
                             planner_, checker_,  janitor_, census_};
    AddPlansService(replica, router_);
    AddTuningService(replica, router_);
    AddReleaseMethods(replica, router_);
    AddFleetMethods(replica, router_);
    AddCacheMethods(replica, router_);
    AddAccessMethods(database_, router_);
  }

  ~RunningServer() override {
    is_draining_ = true;
    // gRPC waits for handlers, so those that wait for a compile must end when the drain does.
    const Periodic deadline(config_.rpc.drain, [this] { stop_.request_stop(); });
    const absl::Time end = absl::Now() + config_.rpc.drain;
    grpc_.reset();
    dashboard_.reset();
    if (http_) http_->Drain(end);
    http_.reset();
    LogIfFailed("ledger", ledger_.Save());
  }

  absl::Status Listen(const Address& address) {
    const RpcOptions& rpc = config_.rpc;
    const HttpListenerOptions for_devices = {
        .certificate = rpc.certificate,
        .private_key = rpc.private_key,
        .stall = rpc.stall,
        // As many again as may download can wait for a compile, or lie idle.
        .connections = 2 * rpc.downloads,
        .threads = std::min(static_cast<int>(std::thread::hardware_concurrency()), rpc.downloads),
        .answer_at_once = std::bind_front(AnswerDeviceAtOnce, std::ref(router_))};
    KILN_ASSIGN_OR_RETURN(http_, ListenForHttp(config_.http, for_devices,
                                               std::bind_front(AnswerDevice, std::ref(router_))));
    KILN_ASSIGN_OR_RETURN(dashboard_,
                          ListenForHttp(config_.dashboard, {rpc.certificate, rpc.private_key},
                                        std::bind_front(AnswerBrowser, std::ref(router_))));
    KILN_ASSIGN_OR_RETURN(
        grpc_, GrpcServer::Start(address, config_.rpc, std::bind_front(&Router::Serve, &router_)));
    address_ = {address.host, grpc_->port()};
    // Last, since whoever finds /healthz sends calls to the other ports.
    KILN_ASSIGN_OR_RETURN(monitor_, ListenForHttp(config_.metrics, {}, [this](const auto& request) {
                            return AnswerMonitor(metrics_, is_draining_, request);
                          }));
    return absl::OkStatus();
  }

  std::string address() const override { return address_.ToString(); }
  std::string metrics_address() const override { return AddressOf(monitor_.get()); }
  std::string http_address() const override { return AddressOf(http_.get()); }
  std::string dashboard_address() const override { return AddressOf(dashboard_.get()); }

 private:
  const ServerConfig config_;
  const Storage storage_;
  Database& database_ = *storage_.database;
  FileStore& files_ = *storage_.files;
  std::stop_source stop_;
  Metrics metrics_;
  Ledger ledger_{database_, metrics_};
  WorkerPool workers_{config_.workers, stop_.get_token()};
  Planner planner_{database_, files_, workers_, metrics_, stop_.get_token()};
  Checker checker_{database_, files_, config_.workers};
  Janitor janitor_{database_, files_, ledger_, config_.cache_limit_bytes};
  Census census_{database_};
  RolloutWatcher watcher_{database_, ledger_, config_.watch_interval, config_.webhook};
  Router router_{config_.rpc, database_, metrics_, files_.spool_folder()};
  Address address_;
  std::atomic<bool> is_draining_ = false;
  std::unique_ptr<HttpListener> monitor_;
  std::unique_ptr<HttpListener> http_;
  std::unique_ptr<HttpListener> dashboard_;
  std::unique_ptr<GrpcServer> grpc_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const ServerConfig& config) {
  KILN_ASSIGN_OR_RETURN(const Address address, Address::Parse(config.listen));
  KILN_RETURN_IF_ERROR(CheckConfig(config, address));
  for (const std::string& other : {config.http, config.dashboard}) {
    if (other.empty()) continue;
    KILN_ASSIGN_OR_RETURN(const Address http, Address::Parse(other));
    KILN_RETURN_IF_ERROR(CheckConfig(config, http));
  }
  if (!config.webhook.empty())
    KILN_RETURN_IF_ERROR(Webhook::CheckUrl(config.webhook, config.rpc.insecure));
  KILN_ASSIGN_OR_RETURN(Storage storage, OpenStorage(config));
  auto server = std::make_unique<RunningServer>(config, std::move(storage));
  KILN_RETURN_IF_ERROR(server->Listen(address));
  return server;
}

}  // namespace kiln
