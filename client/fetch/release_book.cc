#include "client/fetch/release_book.h"

#include <algorithm>

#include "client/fetch/retries.h"
#include "plan_format/protocol/rollout.h"

namespace kiln {
namespace {

constexpr int kMostUses = 32;

ModelName AtVersion(const ModelName& name, uint32_t version) {
  return {.release = name.release, .version = version};
}

bool HaveSameKeys(const v1::Signed& a, const v1::Signed& b) {
  return std::ranges::equal(a.signatures(), b.signatures(), {}, &v1::Signature::key,
                            &v1::Signature::key);
}

bool HaveSameModels(const v1::Version& a, const v1::Version& b) {
  return std::ranges::equal(a.members(), b.members(), {}, &v1::Member::model, &v1::Member::model);
}

}  // namespace

bool IsWithdrawn(const Release& release, const Release& latest) {
  if (release.mapping.sequence() > latest.mapping.sequence()) return false;
  const uint32_t number = release.version.number();
  // A server that has been set up anew gives the numbers out again.
  if (number == latest.version.number()) return !HaveSameModels(release.version, latest.version);
  if (number == latest.mapping.current().number()) return false;
  return number > latest.version.number() ||
         std::ranges::count(latest.mapping.withdrawn(), number) > 0;
}

Release ReleaseBook::ForThisDevice(const v1::Signed& sealed, const v1::Mapping& mapping) const {
  return {sealed, mapping, VersionFor(mapping, mapping.has_candidate() ? DeviceId() : "")};
}

absl::StatusOr<Release> ReleaseBook::Ask(const ModelName& name, const CallOptions& call) {
  v1::ResolveNameRequest request;
  request.set_name(name.Whole().ToString());
  if (const std::optional<GpuInfo> gpu = DeviceOf(name)) {
    request.set_device_class(DeviceClass(*gpu));
    request.set_driver(DriverDigest(*gpu).Hex());
  }
  KILN_ASSIGN_OR_RETURN(const v1::Signed sealed, WithRetries(call, [&] {
                          return connection_.Ask<v1::Signed>(request, call);
                        }));
  v1::Mapping mapping;
  KILN_RETURN_IF_ERROR(cache_.UnsealServed(sealed, mapping));
  if (mapping.name() != request.name())
    return absl::DataLossError("the server's mapping is for another name");
  return ForThisDevice(sealed, mapping);
}

std::optional<Release> ReleaseBook::Find(const ModelName& name, const v1::Signed& sealed) const {
  v1::Mapping mapping;
  if (!cache_.Unseal(sealed, mapping).ok() || mapping.name() != name.Whole().ToString())
    return std::nullopt;
  return ForThisDevice(sealed, mapping);
}

std::optional<Release> ReleaseBook::FindHeld(const ModelName& name,
                                             const v1::Signed& sealed) const {
  v1::Mapping claimed;
  if (!claimed.ParseFromString(sealed.statement())) return std::nullopt;
  const ModelName numbered = AtVersion(name, claimed.current().number());
  return Find(claimed.name() == numbered.ToString() ? numbered : name, sealed);
}

// The tag's mapping no longer names such a version, so only the version's own can be signed anew.
// What fails here is tried again with the next answer.
void ReleaseBook::RenewSignatures(const ModelName& name, const Release& served,
                                  const CallOptions& call) {
  const notes::Release before = Read(name);
  for (const v1::Signed& held : {before.active(), before.previous()}) {
    v1::Mapping claimed;
    if (held.signatures().empty() || HaveSameKeys(held, served.sealed) ||
        !claimed.ParseFromString(held.statement()))
      continue;
    const v1::Version version = ForThisDevice(held, claimed).version;
    const absl::StatusOr<Release> renewed =
        version.number() == served.version.number()
            ? served
            : Ask(AtVersion(name, version.number()), call.Impatient());
    if (!renewed.ok() || !HaveSameModels(renewed->version, version)) continue;
    Change(name, [&](notes::Release& note) {
      if (note.active().statement() == held.statement()) *note.mutable_active() = renewed->sealed;
      if (note.previous().statement() == held.statement())
        *note.mutable_previous() = renewed->sealed;
    });
  }
}

notes::Release ReleaseBook::Read(const ModelName& name) const {
  return cache_.ReadNote<notes::Release>(name.Whole().ToString());
}

// Find takes the cache's lock for the device's identity, so `change` must not call it.
void ReleaseBook::Change(const ModelName& name, absl::FunctionRef<void(notes::Release&)> change) {
  cache_.ChangeNote<notes::Release>(name.Whole().ToString(), change).IgnoreError();
}

// As it may have while this process waited, through another that shares the cache.
bool ReleaseBook::HasSeenPast(const notes::Release& note, const Release& release) const {
  v1::Mapping seen;
  return cache_.Unseal(note.latest(), seen).ok() && seen.sequence() > release.mapping.sequence();
}

absl::StatusOr<Release> ReleaseBook::Resolve(const ModelName& name, const CallOptions& call) {
  KILN_ASSIGN_OR_RETURN(Release served, Ask(name, call));
  if (std::optional<Release> seen = Latest(name);
      seen && seen->mapping.sequence() > served.mapping.sequence())
    return *std::move(seen);
  const std::optional<Release> ready = Ready(name);
  Change(name, [&](notes::Release& note) {
    if (HasSeenPast(note, served)) return;
    *note.mutable_latest() = served.sealed;
    if (ready && ready->version.number() != served.version.number()) note.clear_ready();
  });
  RenewSignatures(name, served, call);
  return served;
}

std::optional<Release> ReleaseBook::NewerInBundle(const ModelName& name) const {
  for (const v1::Signed& sealed : cache_.bundled().mappings()) {
    std::optional<Release> bundled = Find(name, sealed);
    if (!bundled) continue;
    const std::optional<Release> seen = Find(name, Read(name).latest());
    if (!seen || seen->mapping.sequence() <= bundled->mapping.sequence()) return bundled;
  }
  return std::nullopt;
}

std::optional<Release> ReleaseBook::Latest(const ModelName& name) const {
  std::optional<Release> bundled = NewerInBundle(name);
  return bundled ? bundled : Find(name, Read(name).latest());
}

std::optional<Release> ReleaseBook::Ready(const ModelName& name) const {
  const notes::Release note = Read(name);
  std::optional<Release> bundled = NewerInBundle(name);
  return bundled && bundled->version.number() != note.refused_version() ? bundled
                                                                        : Find(name, note.ready());
}

std::optional<Release> ReleaseBook::Active(const ModelName& name) const {
  return FindHeld(name, Read(name).active());
}

std::vector<Release> ReleaseBook::Fallbacks(const ModelName& name, const Release& release) const {
  std::vector<Release> found;
  const auto add = [&](const std::optional<Release>& other, bool may_be_later) {
    const uint32_t number = other ? other->version.number() : 0;
    if (!other || number == release.version.number() ||
        (number > release.version.number() && !may_be_later))
      return;
    if (std::ranges::none_of(found,
                             [&](const Release& each) { return each.version.number() == number; }))
      found.push_back(*other);
  };
  const notes::Release note = Read(name);
  add(FindHeld(name, note.active()), /*may_be_later=*/true);
  add(Release{release.sealed, release.mapping, release.mapping.current()}, /*may_be_later=*/true);
  add(FindHeld(name, note.previous()), /*may_be_later=*/false);
  for (const v1::Signed& sealed : cache_.bundled().mappings())
    add(Find(name, sealed), /*may_be_later=*/false);
  return found;
}

void ReleaseBook::MarkReady(const ModelName& name, const Release& release,
                            const std::set<std::string>& proofs) {
  Change(name, [&](notes::Release& note) {
    if (HasSeenPast(note, release)) return;
    if (!proofs.contains(note.refused_proof())) note.clear_refused_version();
    if (note.refused_version() != release.version.number()) *note.mutable_ready() = release.sealed;
  });
}

void ReleaseBook::MarkActive(const ModelName& name, const Release& release) {
  const std::optional<Release> before = Active(name);
  Change(name, [&](notes::Release& note) {
    if (before && before->version.number() != release.version.number())
      *note.mutable_previous() = before->sealed;
    *note.mutable_active() = release.sealed;
  });
}

void ReleaseBook::Refuse(const ModelName& name, uint32_t version, const std::string& proof) {
  Change(name, [&](notes::Release& note) {
    note.set_refused_version(version);
    note.set_refused_proof(proof);
    note.clear_ready();
  });
}

bool ReleaseBook::NoteDevice(const ModelName& name, const GpuInfo& gpu) {
  if (DeviceOf(name) == gpu) return false;
  Change(name, [&](notes::Release& note) { note.set_gpu_info(EncodeGpuInfo(gpu)); });
  return true;
}

std::optional<GpuInfo> ReleaseBook::DeviceOf(const ModelName& name) const {
  absl::StatusOr<GpuInfo> gpu = DecodeGpuInfo(Read(name).gpu_info());
  return gpu.ok() ? std::optional(*std::move(gpu)) : std::nullopt;
}

void ReleaseBook::NoteUse(const ModelName& name, const notes::Use& use) {
  const auto purpose = [](notes::Use of) {
    of.mutable_query()->clear_gpu_info();
    return of.SerializeAsString();
  };
  Change(name, [&](notes::Release& note) {
    auto& uses = *note.mutable_uses();
    const auto same = std::ranges::find(uses, purpose(use), purpose);
    // A new driver may run what the old one did not.
    if (same != uses.end() && same->query().gpu_info() != use.query().gpu_info())
      note.clear_refused_version();
    *(same == uses.end() ? uses.Add() : &*same) = use;
    if (uses.size() > kMostUses) uses.erase(uses.begin());
  });
}

std::vector<notes::Use> ReleaseBook::Uses(const ModelName& name) const {
  const notes::Release note = Read(name);
  return {note.uses().begin(), note.uses().end()};
}

}  // namespace kiln
