#include "server/server.h"

#include <utility>

#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

absl::StatusOr<std::unique_ptr<Store>> OpenStore(const ServerConfig& config) {
  KILN_ASSIGN_OR_RETURN(auto catalog, OpenSqliteCatalog(config.data / "catalog.sqlite"));
  KILN_ASSIGN_OR_RETURN(auto blobs, OpenFolderBlobStore(config.data / "blobs"));
  return Store::Open(std::move(catalog), std::move(blobs), config.cache_limit_bytes);
}

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(const ServerConfig& config) {
  KILN_ASSIGN_OR_RETURN(const Address address, Address::Parse(config.listen));
  if (!address.IsLoopback() && !config.insecure) {
    return absl::InvalidArgumentError(
        address.host +
        " is not a loopback address, and anyone who reaches the server can change the code that "
        "devices run; give --insecure to listen there anyway");
  }
  if (config.data.empty()) return absl::InvalidArgumentError("the data folder's name is empty");

  std::unique_ptr<Server> server(new Server);
  KILN_ASSIGN_OR_RETURN(server->lock_, FileLock::TryAcquire(config.data / "lock"));
  if (!server->lock_) {
    return absl::FailedPreconditionError("another server is using " + config.data.string());
  }
  KILN_ASSIGN_OR_RETURN(server->store_, OpenStore(config));
  server->planner_ = std::make_unique<Planner>(*server->store_);
  KILN_ASSIGN_OR_RETURN(server->grpc_,
                        GrpcServer::Start(address, *server->store_, *server->planner_));
  server->address_ = {address.host, server->grpc_->port()};
  return server;
}

}  // namespace kiln
