#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "client/cache/device_cache.h"
#include "client/net/connection.h"
#include "plan_format/device/gpu_info.h"
#include "plan_format/protocol/model_name.h"

namespace kiln {

// A signed mapping, and the version that it gives this device.
struct Release {
  v1::Signed sealed;
  v1::Mapping mapping;
  v1::Version version;
};

// Whether the name has been taken back from that release's version by the time of `latest`.
bool IsWithdrawn(const Release& release, const Release& latest);

// What a device knows of each name, in the states of notes::Release. A name's member is ignored.
// A change that cannot be written is lost. Thread-safe.
class ReleaseBook {
 public:
  // An empty `device_id` means the cache's.
  ReleaseBook(Connection connection, DeviceCache& cache, std::string device_id)
      : connection_(std::move(connection)), cache_(cache), device_id_(std::move(device_id)) {}

  std::string DeviceId() const { return device_id_.empty() ? cache_.DeviceId() : device_id_; }

  // Asks the server. One that is behind what the device has seen does not move it back. If its keys
  // have changed, the versions that the device holds back get their signatures too.
  absl::StatusOr<Release> Resolve(const ModelName& name, const CallOptions& call);

  // The bundle's counts as the latest and as ready if it is newer than what was seen.
  std::optional<Release> Latest(const ModelName& name) const;
  std::optional<Release> Ready(const ModelName& name) const;
  std::optional<Release> Active(const ModelName& name) const;
  // Where to turn if this one does not run, the best first. Some may have been withdrawn.
  std::vector<Release> Fallbacks(const ModelName& name, const Release& release) const;

  // Unless its version was refused for one of `proofs`, which are those of its plans.
  void MarkReady(const ModelName& name, const Release& release,
                 const std::set<std::string>& proofs);
  void MarkActive(const ModelName& name, const Release& release);
  // `proof` names the plan and the check that failed. It is empty if there was no plan.
  void Refuse(const ModelName& name, uint32_t version, const std::string& proof);

  // The device whose driver the server is told, since a rollout may give each its own version.
  // Returns whether it differs from the one before.
  bool NoteDevice(const ModelName& name, const GpuInfo& gpu);
  std::optional<GpuInfo> DeviceOf(const ModelName& name) const;

  void NoteUse(const ModelName& name, const notes::Use& use);
  std::vector<notes::Use> Uses(const ModelName& name) const;

 private:
  Release ForThisDevice(const v1::Signed& sealed, const v1::Mapping& mapping) const;
  absl::StatusOr<Release> Ask(const ModelName& name, const CallOptions& call);
  std::optional<Release> Find(const ModelName& name, const v1::Signed& sealed) const;
  // The same, or else for a mapping of one version of the name's release.
  std::optional<Release> FindHeld(const ModelName& name, const v1::Signed& sealed) const;
  void RenewSignatures(const ModelName& name, const Release& served, const CallOptions& call);
  std::optional<Release> NewerInBundle(const ModelName& name) const;
  bool HasSeenPast(const notes::Release& note, const Release& release) const;
  notes::Release Read(const ModelName& name) const;
  void Change(const ModelName& name, absl::FunctionRef<void(notes::Release&)> change);

  const Connection connection_;
  DeviceCache& cache_;
  const std::string device_id_;
};

}  // namespace kiln
