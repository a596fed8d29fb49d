#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <thread>

#include "absl/status/status.h"
#include "client/cache/device_cache.h"

namespace kiln {

// As Device::BuildAhead, for a plan's head. It is called on another thread.
using BuildFunction = std::function<absl::Status(std::string_view head)>;

// Builds a plan's kernels while its weights download. A failure is left for the load to meet.
class EarlyBuild {
 public:
  // `cache` must outlive it.
  EarlyBuild(DeviceCache& cache, BuildFunction build) : cache_(cache), build_(std::move(build)) {}

  // Does nothing if a process has died while it built this head.
  void Start(std::string head);
  void Await() { thread_ = {}; }

 private:
  DeviceCache& cache_;
  const BuildFunction build_;
  std::jthread thread_;
};

}  // namespace kiln
