#pragma once

#include <optional>
#include <string>
#include <vector>

#include "client/fetch/remote_source.h"

namespace kiln {

// What a device knows of its back ends' speed for one name. Its usual back end is the one that it
// takes when nothing is known. What cannot be written is lost.
class BackendRanking {
 public:
  // `source` must outlive it.
  BackendRanking(RemoteSource& source, const ModelName& name, const InferenceOptions& options);

  std::optional<GpuInfo> UsualDevice() const;
  bool is_usual_device_cpu() const { return UsualDevice().value_or(GpuInfo()).is_cpu; }
  void SetUsualDevice(const GpuInfo& gpu);

  // Asks the server about a request for one of the name's models, whose device is ignored. Without
  // an answer, as for a version that nobody has measured yet, the ranking stays.
  void Refresh(const PlanRequest& request);

  // Those that the fleet found faster than the usual one, the fastest first.
  std::vector<Backend> Faster() const;
  // All that are neither those nor the usual one, the best first.
  std::vector<Backend> Slower() const;

 private:
  // Every back end. Those that are not ranked come last, with the usual one first.
  std::vector<Backend> Order(Backend usual) const;
  void Save();

  RemoteSource& source_;
  const std::string key_;
  notes::Backends note_;
};

}  // namespace kiln
