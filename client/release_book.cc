#include "client/release_book.h"

#include <algorithm>

#include "plan_format/service/rollout.h"

namespace kiln {
namespace {

constexpr int kMostUses = 32;

}  // namespace

absl::StatusOr<Release> ReleaseBook::Unseal(const ModelName& name, const v1::Signed& sealed) const {
  Release release = {sealed};
  KILN_RETURN_IF_ERROR(shelf_.Unseal(sealed, release.mapping));
  if (release.mapping.name() != name.Whole().ToString())
    return absl::DataLossError("the server's mapping is for another name");
  release.version = VersionFor(release.mapping, release.mapping.has_candidate() ? DeviceId() : "");
  return release;
}

std::optional<Release> ReleaseBook::Find(const ModelName& name, const v1::Signed& sealed) const {
  absl::StatusOr<Release> release = Unseal(name, sealed);
  return release.ok() ? std::optional(*std::move(release)) : std::nullopt;
}

notes::Release ReleaseBook::Read(const ModelName& name) const {
  return shelf_.ReadNote<notes::Release>(name.Whole().ToString());
}

// Unseal takes the shelf's lock for the device's identity, so `change` must not call it.
void ReleaseBook::Change(const ModelName& name, absl::FunctionRef<void(notes::Release&)> change) {
  shelf_.ChangeNote<notes::Release>(name.Whole().ToString(), change).IgnoreError();
}

// As it may have while this process waited, through another that shares the shelf.
bool ReleaseBook::HasSeenPast(const notes::Release& note, const Release& release) const {
  v1::Mapping seen;
  return shelf_.Unseal(note.latest(), seen).ok() && seen.sequence() > release.mapping.sequence();
}

absl::StatusOr<Release> ReleaseBook::Resolve(const ModelName& name, const CallOptions& call) {
  v1::ResolveNameRequest request;
  request.set_name(name.Whole().ToString());
  absl::StatusOr<v1::Signed> sealed = connection_.Ask<v1::Signed>(request, call);
  for (int failures = 1; absl::IsUnavailable(sealed.status()) && failures < call.attempts;
       ++failures) {
    KILN_RETURN_IF_ERROR(Annotate(call.Pause(failures), std::string(sealed.status().message())));
    sealed = connection_.Ask<v1::Signed>(request, call);
  }
  KILN_RETURN_IF_ERROR(sealed.status());
  KILN_ASSIGN_OR_RETURN(Release served, Unseal(name, *sealed));
  if (std::optional<Release> seen = Latest(name);
      seen && seen->mapping.sequence() > served.mapping.sequence())
    return *std::move(seen);
  const std::optional<Release> ready = Ready(name);
  Change(name, [&](notes::Release& note) {
    if (HasSeenPast(note, served)) return;
    *note.mutable_latest() = served.sealed;
    if (ready && ready->version.number() != served.version.number()) note.clear_ready();
  });
  return served;
}

std::optional<Release> ReleaseBook::NewerInBundle(const ModelName& name) const {
  for (const v1::Signed& sealed : shelf_.bundled().mappings()) {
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
  return Find(name, Read(name).active());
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
  add(Find(name, note.active()), /*may_be_later=*/true);
  add(Release{release.sealed, release.mapping, release.mapping.current()}, /*may_be_later=*/true);
  add(Find(name, note.previous()), /*may_be_later=*/false);
  for (const v1::Signed& sealed : shelf_.bundled().mappings())
    add(Find(name, sealed), /*may_be_later=*/false);
  return found;
}

void ReleaseBook::MarkReady(const ModelName& name, const Release& release, bool has_new_plan) {
  Change(name, [&](notes::Release& note) {
    if (HasSeenPast(note, release)) return;
    if (has_new_plan) note.clear_refused_version();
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

void ReleaseBook::Refuse(const ModelName& name, uint32_t version) {
  Change(name, [&](notes::Release& note) {
    note.set_refused_version(version);
    note.clear_ready();
  });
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
