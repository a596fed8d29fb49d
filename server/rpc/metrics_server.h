#pragma once

#include <atomic>
#include <memory>

#include "absl/status/statusor.h"
#include "plan_format/protocol/address.h"
#include "server/support/metrics.h"

struct MHD_Daemon;

namespace kiln {

// Plain HTTP for /metrics and /healthz.
class MetricsServer {
 public:
  static absl::StatusOr<std::unique_ptr<MetricsServer>> Start(const Address& address,
                                                              Metrics& metrics);
  ~MetricsServer();

  int port() const;
  // From now on /healthz answers 503.
  void MarkDraining() { is_draining_ = true; }

 private:
  explicit MetricsServer(Metrics& metrics) : metrics_(metrics) {}

  Metrics& metrics_;
  std::atomic<bool> is_draining_ = false;
  MHD_Daemon* daemon_ = nullptr;
};

}  // namespace kiln
