#include "client/cache/device_cache.h"

#include "plan_format/protocol/signing.h"
#include "plan_format/support/cache_folder.h"
#include "plan_format/support/file_lock.h"
#include "plan_format/support/files.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

constexpr char kNotes[] = "notes";
constexpr char kKeys[] = "keys";
constexpr uint64_t kNoteBytes = 32 << 20;
// A note is this, the digest of the rest, and a message of notes.proto.
constexpr char kNoteHeading[] = "kiln-note 1 ";

std::string HeadingOf(std::string_view message) {
  return kNoteHeading + Digest::Of(message).Hex() + "\n";
}

absl::Status UnknownKey(const std::string& server, const fs::path& known_keys) {
  return absl::DataLossError(absl::StrCat(
      "the server at ", server, " does not sign with the key that it had, and may be another. ",
      "If you have set it up anew, pin the key that `kiln-admin keys ls` prints, or ",
      known_keys.empty() ? "start this program again" : "delete " + known_keys.string()));
}

}  // namespace

absl::StatusOr<std::unique_ptr<DeviceCache>> DeviceCache::Open(DeviceCacheOptions options,
                                                               const std::string& server) {
  for (std::string& key : options.pinned_keys) {
    const absl::StatusOr<Digest> bytes = Digest::FromHex(key);
    if (!bytes.ok())
      return absl::InvalidArgumentError(
          "a pinned key is 64 hexadecimal digits, as `kiln-admin keys ls` prints");
    key = bytes->Hex();
  }
  Bundle bundle;
  if (!options.bundle.empty()) {
    KILN_ASSIGN_OR_RETURN(bundle, Bundle::Open(options.bundle));
  }
  return std::unique_ptr<DeviceCache>(
      new DeviceCache(std::move(options), std::move(bundle), server));
}

DeviceCache::DeviceCache(DeviceCacheOptions options, Bundle bundle, const std::string& server)
    : options_(std::move(options)),
      scope_(options_.pinned_keys.empty() ? server : ""),
      bundle_(std::move(bundle)),
      files_(options_.folder, options_.capacity, options_.sync, bundle_) {}

absl::Status DeviceCache::UnsealServed(const v1::Signed& sealed, Note& statement) {
  if (!options_.pinned_keys.empty()) return Unseal(sealed, statement);
  KeySet signers = SignersOf(sealed, statement);
  if (signers.empty()) return absl::DataLossError("its signature is not valid");
  const std::lock_guard lock(keys_mutex_);
  const absl::Status saved = ChangeNote<notes::ServerKeys>(kKeys, [&](notes::ServerKeys& note) {
    KeySet known(note.keys().begin(), note.keys().end());
    if (!unsaved_keys_.empty()) known = unsaved_keys_;
    const KeySet trusted = known.empty() ? signers : WithSuccessors(known, sealed);
    std::erase_if(signers, [&](const std::string& key) { return !trusted.contains(key); });
    // A key that signs no more has been retired, and is forgotten.
    if (!signers.empty()) note.mutable_keys()->Assign(signers.begin(), signers.end());
  });
  if (signers.empty()) return UnknownKey(scope_, NotePath(kKeys, notes::ServerKeys()));
  unsaved_keys_ = saved.ok() && !options_.folder.empty() ? KeySet() : signers;
  return absl::OkStatus();
}

absl::Status DeviceCache::Unseal(const v1::Signed& sealed, Note& statement) const {
  const absl::Status status = OpenSigned(sealed, options_.pinned_keys, statement);
  return status.ok() ? status : absl::DataLossError(status.message());
}

fs::path DeviceCache::PathOf(const char* folder, const std::string& file) const {
  return options_.folder.empty() ? fs::path() : options_.folder / folder / file;
}

void DeviceCache::Trim() {
  files_.Trim();
  TrimCacheFolder(PathOf(kNotes, ""), kNoteBytes, {NotePath("", notes::Identity())});
}

fs::path DeviceCache::NotePath(const std::string& name, const Note& note) const {
  // Notes are trimmed, and a server's keys must not be.
  const bool is_keys = note.GetTypeName() == notes::ServerKeys().GetTypeName();
  return PathOf(
      is_keys ? kKeys : kNotes,
      Digest::OfFields({name.empty() ? "" : scope_, note.GetTypeName(), name}).Hex() + ".note");
}

fs::path DeviceCache::LockPath(const std::string& name) const { return PathOf("locks", name); }

void DeviceCache::Read(const std::string& name, Note& note) const {
  const fs::path path = NotePath(name, note);
  const std::string file = ReadFile(path).value_or("");
  const std::string message = file.substr(file.find('\n') + 1);
  if (!file.starts_with(HeadingOf(message)) || !note.ParseFromString(message)) note.Clear();
  MarkUsed(path);
}

absl::Status DeviceCache::Change(const std::string& name, Note& note,
                                 absl::FunctionRef<void()> change) {
  const auto lock = FileLock::Acquire(LockPath("notes"));
  Read(name, note);
  const std::string before = note.SerializeAsString();
  change();
  const std::string after = note.SerializeAsString();
  if (after == before || options_.folder.empty()) return absl::OkStatus();
  return WriteFileAtomically(NotePath(name, note), HeadingOf(after) + after, options_.sync);
}

std::string DeviceCache::DeviceId() {
  ChangeNote<notes::Identity>("", [](notes::Identity& identity) {
    if (identity.device_id().empty()) identity.set_device_id(RandomHex(8));
  }).IgnoreError();
  return ReadNote<notes::Identity>("").device_id();
}

}  // namespace kiln
