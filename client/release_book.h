#pragma once

#include <optional>
#include <vector>

#include "client/cache/shelf.h"
#include "client/net/connection.h"
#include "plan_format/service/model_name.h"

namespace kiln {

// A signed mapping, and the version that it gives this device.
struct Release {
  v1::Signed sealed;
  v1::Mapping mapping;
  v1::Version version;
};

// What a device knows of each name, in the states of notes::Release. A name's member is ignored.
// A change that cannot be written is lost. Thread-safe.
class ReleaseBook {
 public:
  // An empty `device_id` means the shelf's.
  ReleaseBook(Connection connection, Shelf& shelf, std::string device_id)
      : connection_(std::move(connection)), shelf_(shelf), device_id_(std::move(device_id)) {}

  std::string DeviceId() const { return device_id_.empty() ? shelf_.DeviceId() : device_id_; }

  // Asks the server. One that is behind what the device has seen does not move it back.
  absl::StatusOr<Release> Resolve(const ModelName& name, const CallOptions& call);

  // The bundle's counts as the latest and as ready if it is newer than what was seen.
  std::optional<Release> Latest(const ModelName& name) const;
  std::optional<Release> Ready(const ModelName& name) const;
  std::optional<Release> Active(const ModelName& name) const;
  // Where to turn if this one does not run, the best first. None was rolled back, except the
  // active.
  std::vector<Release> Fallbacks(const ModelName& name, const Release& release) const;

  // Unless its version was refused and no plan of it is new.
  void MarkReady(const ModelName& name, const Release& release, bool has_new_plan);
  void MarkActive(const ModelName& name, const Release& release);
  void Refuse(const ModelName& name, uint32_t version);

  void NoteUse(const ModelName& name, const notes::Use& use);
  std::vector<notes::Use> Uses(const ModelName& name) const;

 private:
  absl::StatusOr<Release> Unseal(const ModelName& name, const v1::Signed& sealed) const;
  std::optional<Release> Find(const ModelName& name, const v1::Signed& sealed) const;
  std::optional<Release> NewerInBundle(const ModelName& name) const;
  bool HasSeenPast(const notes::Release& note, const Release& release) const;
  notes::Release Read(const ModelName& name) const;
  void Change(const ModelName& name, absl::FunctionRef<void(notes::Release&)> change);

  const Connection connection_;
  Shelf& shelf_;
  const std::string device_id_;
};

}  // namespace kiln
