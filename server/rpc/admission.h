#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "plan_format/protocol/methods.h"
#include "server/catalog/access.h"
#include "server/rpc/call.h"
#include "server/rpc/rpc_options.h"
#include "server/storage/hot_cache.h"

namespace kiln {

// The least role that may call it.
Role RoleFor(const Method& method);

// Decides whether a call is heard: by its rate, its credentials and its role. Thread-safe.
class Admission {
 public:
  Admission(const RpcOptions& options, Database& database);

  // Who calls, if the catalog need not be asked.
  std::optional<Caller> Recall(const Call& call);
  // With what Recall gave, it waits for nothing.
  absl::StatusOr<Caller> Admit(const Method& method, const Call& call,
                               std::optional<Caller> recalled);

 private:
  absl::Status LimitRate(const std::string& host);
  absl::StatusOr<Caller> Identify(const Call& call);
  absl::StatusOr<Caller> IdentifyToken(const std::string& token);
  absl::StatusOr<Caller> IdentifyCertificate(const std::string& pem);

  const RpcOptions& options_;
  Database& database_;
  const Digest admin_token_ = Digest::Of(options_.admin_token);
  // Each by the digest of what was shown.
  HotCache<Caller> tokens_;
  HotCache<Caller> certificates_;
  std::mutex mutex_;
  // By host: when its calls so far would have come, had they kept to the rate.
  Lru<absl::Time> due_;
};

}  // namespace kiln
