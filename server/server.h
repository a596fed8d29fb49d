#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "plan_format/service/address.h"
#include "plan_format/support/file_lock.h"
#include "server/grpc_server.h"
#include "server/planner.h"
#include "server/store.h"

namespace kiln {

struct ServerConfig {
  // HOST:PORT. Port 0 takes any free one.
  std::string listen;
  std::filesystem::path data;
  // For plans and unpublished models together.
  uint64_t cache_limit_bytes = uint64_t{10} << 30;
  // Allows a host other than loopback, although nothing is encrypted or authenticated.
  bool insecure = false;
};

// A whole server on one data folder. It serves until it is destroyed.
class Server {
 public:
  static absl::StatusOr<std::unique_ptr<Server>> Start(const ServerConfig& config);

  // With the port that was taken.
  std::string address() const { return address_.ToString(); }

 private:
  Server() = default;

  Address address_;
  std::unique_ptr<FileLock> lock_;
  std::unique_ptr<Store> store_;
  std::unique_ptr<Planner> planner_;
  std::unique_ptr<GrpcServer> grpc_;
};

}  // namespace kiln
