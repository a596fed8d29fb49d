#include "server/catalog/releases.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "plan_format/protocol/rollout.h"
#include "plan_format/support/environment.h"
#include "plan_format/support/status_macros.h"
#include "server/catalog/pages.h"
#include "server/catalog/sequence.h"

namespace kiln {
namespace {

constexpr uint32_t kAllDevices = 100;
// The latest of a tag.
constexpr size_t kMostWithdrawn = 64;

absl::Status NotPublished(const ModelName& name) {
  return absl::NotFoundError("no model is published as " + name.ToString());
}

absl::Status RequireTag(const ModelName& name) {
  if (name.version == 0 && name.member.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(name.ToString() + " is not NAME or NAME:TAG");
}

// Without members if there is no such version.
v1::Version ReadVersion(Sql& sql, const std::string& release, uint32_t number) {
  v1::Version version;
  version.set_number(number);
  for (const SqlRow& row : sql.Run("SELECT description, member FROM members WHERE name = $1 AND "
                                   "version = $2 ORDER BY member",
                                   release, number)) {
    v1::Member& member = *version.add_members();
    member.ParseFromString(row.Text(0));
    for (const SqlRow& given :
         sql.Run("SELECT file, options FROM given_checks "
                 "WHERE name = $1 AND version = $2 AND member = $3 ORDER BY file",
                 release, number, row.Text(1))) {
      v1::GivenCheck& check = *member.add_checks();
      check.set_file(given.Text(0));
      check.mutable_options()->ParseFromString(given.Text(1));
    }
  }
  return version;
}

constexpr char kSelectTags[] = "SELECT name, tag, version, candidate, percent, sequence FROM tags ";

v1::TagState ReadTag(const SqlRow& row) {
  v1::TagState state;
  state.set_name(row.Text(0) + ":" + row.Text(1));
  state.set_version(row.Integer(2));
  state.set_rollout_version(row.Integer(3));
  state.set_rollout_percent(row.Integer(4));
  state.set_changed_unix_us(row.Integer(5));
  return state;
}

// The one after a tag's own is that of its mappings for single drivers.
int64_t NextSequenceOf(Sql& sql, const ModelName& tag) {
  return NextSequence(FindTag(sql, tag).changed_unix_us() + 1);
}

std::vector<uint32_t> ReadWithdrawn(Sql& sql, const ModelName& tag) {
  std::vector<uint32_t> versions;
  const auto row =
      sql.Row("SELECT withdrawn FROM tags WHERE name = $1 AND tag = $2", tag.release, tag.tag);
  if (!row) return versions;
  for (const absl::string_view text : absl::StrSplit(row->Text(0), ',')) {
    if (uint32_t number = 0; absl::SimpleAtoi(text, &number)) versions.push_back(number);
  }
  return versions;
}

// `withdrawn` is the version that a rollback leaves. One that the tag has again is withdrawn no
// more.
v1::TagState WriteTag(Sql& sql, const ModelName& tag, uint32_t version, uint32_t candidate = 0,
                      uint32_t percent = 0, uint32_t withdrawn = 0) {
  std::vector<uint32_t> all_withdrawn = ReadWithdrawn(sql, tag);
  if (withdrawn != 0) all_withdrawn.push_back(withdrawn);
  std::erase_if(all_withdrawn, [&](uint32_t each) { return each == version || each == candidate; });
  if (all_withdrawn.size() > kMostWithdrawn) all_withdrawn.erase(all_withdrawn.begin());
  sql.Run(
      "INSERT INTO tags (name, tag, version, candidate, percent, sequence, withdrawn) "
      "VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (name, tag) "
      "DO UPDATE SET version = $3, candidate = $4, percent = $5, sequence = $6, withdrawn = $7",
      tag.release, tag.tag, version, candidate, percent, NextSequenceOf(sql, tag),
      absl::StrJoin(all_withdrawn, ","));
  return FindTag(sql, tag);
}

// A new member breaks no app, and neither do signatures after those that it had.
absl::Status CheckSignatures(Sql& sql, const ModelName& tag, uint32_t from, uint32_t to) {
  const auto changed = sql.Row(
      "SELECT a.member, a.signature, b.signature FROM members a LEFT JOIN members b "
      "ON b.name = a.name AND b.member = a.member AND b.version = $3 "
      "WHERE a.name = $1 AND a.version = $2 AND a.signature != coalesce(b.signature, '') "
      "AND a.signature || 'signature ' != "
      "substr(coalesce(b.signature, ''), 1, length(a.signature) + length('signature '))",
      tag.release, from, to);
  if (!changed) return absl::OkStatus();
  const auto listed = [&](int column) {
    return absl::StrReplaceAll(absl::StripSuffix(changed->Text(column), "\n"), {{"\n", ", "}});
  };
  return absl::FailedPreconditionError(absl::StrCat(
      ModelName{tag.release, changed->Text(0), tag.tag}.ToString(),
      " would change its inputs or outputs; if the apps expect that, give --allow-signature-change",
      "\n  now: ", listed(1),
      "\n  new: ", changed->Text(2).empty() ? "no such member" : listed(2)));
}

std::string DescriptionOf(v1::Member member) {
  member.clear_checks();
  return member.SerializeAsString();
}

bool IsUsedCheck(Sql& sql, const Digest& file) {
  return sql
      .Row(
          "SELECT 1 FROM given_checks WHERE file = $1 "
          "UNION ALL SELECT 1 FROM checks WHERE file = $1 AND is_given = 0",
          file)
      .has_value();
}

constexpr char kSelectModels[] =
    "SELECT name, member, version, model, size, published FROM members "
    "JOIN files ON digest = model ";

v1::PublishedModel ReadModel(const SqlRow& row) {
  v1::PublishedModel model;
  model.set_name(
      ModelName{row.Text(0), row.Text(1), "", static_cast<uint32_t>(row.Integer(2))}.ToString());
  model.set_model(row.Text(3));
  model.set_size(row.Integer(4));
  model.set_published_unix_us(row.Integer(5));
  return model;
}

// What makes a version the one that it is, by member.
using Contents = std::map<std::string, std::set<std::string>>;

void AddContents(const v1::Member& member, Contents& contents) {
  contents[member.name()].insert(member.model());
  contents[member.name()].insert(CanonicalForm(OptionsForMember(member, {})));
  for (const v1::GivenCheck& check : member.checks())
    contents[member.name()].insert(check.SerializeAsString());
}

std::vector<Digest> FilesOfUnpublished(Sql& sql, const SqlRows& models) {
  std::vector<Digest> files;
  for (const SqlRow& row : models) {
    const Digest model = row.Hash(0);
    if (IsPublished(sql, model)) continue;
    for (const SqlRow& check : sql.Run(
             "DELETE FROM checks WHERE model = $1 AND file IS NOT NULL RETURNING file", model)) {
      if (!IsUsedCheck(sql, check.Hash(0))) files.push_back(check.Hash(0));
    }
    for (const SqlRow& request :
         sql.Run("DELETE FROM requests WHERE model = $1 RETURNING plan, earlier_plan", model)) {
      for (const int column : {0, 1}) {
        if (sql.Row("SELECT 1 FROM files WHERE digest = $1 "
                    "AND NOT EXISTS (SELECT 1 FROM requests WHERE plan = $1)",
                    request.Text(column))) {
          files.push_back(request.Hash(column));
        }
      }
    }
    files.push_back(model);
  }
  return files;
}

}  // namespace

uint32_t AddVersion(Sql& sql, const std::string& release,
                    const std::vector<DescribedModel>& models) {
  Contents wanted;
  for (const DescribedModel& model : models) AddContents(model.member, wanted);
  for (const SqlRow& row :
       sql.Run("SELECT DISTINCT version FROM members WHERE name = $1 AND model = $2 ORDER BY 1",
               release, models.front().member.model())) {
    const v1::Version version = ReadVersion(sql, release, row.Integer(0));
    Contents existing;
    for (const v1::Member& member : version.members()) AddContents(member, existing);
    if (existing != wanted) continue;
    // An earlier server knew less of the same files, such as nothing of their signatures.
    for (const auto& [member, signature] : models) {
      sql.Run(
          "UPDATE members SET description = $4, signature = $5 "
          "WHERE name = $1 AND version = $2 AND member = $3",
          release, version.number(), member.name(), SqlBlob{DescriptionOf(member)}, signature);
    }
    return version.number();
  }
  const uint32_t number = TakeVersionNumber(sql, release);
  for (const auto& [member, signature] : models) {
    sql.Run("INSERT INTO members VALUES ($1, $2, $3, $4, $5, $6, $7)", release, number,
            member.name(), member.model(), SqlBlob{DescriptionOf(member)}, signature, WallTime());
    for (const v1::GivenCheck& check : member.checks()) {
      sql.Run("INSERT INTO given_checks VALUES ($1, $2, $3, $4, $5)", release, number,
              member.name(), SqlBlob{check.options().SerializeAsString()}, check.file());
    }
  }
  return number;
}

v1::TagState FindTag(Sql& sql, const ModelName& tag) {
  const auto row =
      sql.Row(absl::StrCat(kSelectTags, "WHERE name = $1 AND tag = $2"), tag.release, tag.tag);
  return row ? ReadTag(*row) : v1::TagState();
}

absl::StatusOr<v1::TagState> FindExistingTag(Sql& sql, const ModelName& tag) {
  KILN_RETURN_IF_ERROR(RequireTag(tag));
  v1::TagState state = FindTag(sql, tag);
  if (state.version() == 0) return NotPublished(tag);
  return state;
}

void RenewTag(Sql& sql, const ModelName& tag) {
  sql.Run("UPDATE tags SET sequence = $3 WHERE name = $1 AND tag = $2", tag.release, tag.tag,
          NextSequenceOf(sql, tag));
}

absl::StatusOr<v1::TagState> MoveTag(Sql& sql, const ModelName& tag, uint32_t version,
                                     const v1::TagChange& change) {
  KILN_RETURN_IF_ERROR(RequireTag(tag));
  const uint32_t percent = change.has_percent() ? change.percent() : kAllDevices;
  if (percent > kAllDevices) return absl::InvalidArgumentError("a percentage is at most 100");
  if (ReadVersion(sql, tag.release, version).members().empty()) {
    return absl::NotFoundError(absl::StrCat(tag.release, " has no version ", version));
  }
  const v1::TagState before = FindTag(sql, tag);
  if (!change.allow_signature_change() && version != before.rollout_version()) {
    KILN_RETURN_IF_ERROR(CheckSignatures(sql, tag, before.version(), version));
  }
  if (percent < kAllDevices) {
    if (before.version() == 0 || before.version() == version) {
      return absl::FailedPreconditionError(tag.ToString() +
                                           " has no other version for the rest of the devices");
    }
    return WriteTag(sql, tag, before.version(), version, percent);
  }
  if (before.version() != 0 && before.version() != version) {
    sql.Run("INSERT INTO tag_history VALUES ($1, $2, $3, $4)", tag.release, tag.tag,
            before.changed_unix_us(), before.version());
  }
  return WriteTag(sql, tag, version, 0, 0,
                  /*withdrawn=*/version < before.version() ? before.version() : 0);
}

absl::StatusOr<v1::TagState> RollBack(Sql& sql, const ModelName& tag) {
  KILN_ASSIGN_OR_RETURN(const v1::TagState now, FindExistingTag(sql, tag));
  if (now.rollout_version() != 0)
    return WriteTag(sql, tag, now.version(), 0, 0, /*withdrawn=*/now.rollout_version());
  const auto earlier = sql.Row(
      "SELECT version, sequence FROM tag_history WHERE name = $1 AND tag = $2 AND version != $3 "
      "ORDER BY sequence DESC LIMIT 1",
      tag.release, tag.tag, now.version());
  if (!earlier) return absl::FailedPreconditionError(tag.ToString() + " has no earlier version");
  sql.Run("DELETE FROM tag_history WHERE name = $1 AND tag = $2 AND sequence >= $3", tag.release,
          tag.tag, earlier->Integer(1));
  return WriteTag(sql, tag, earlier->Integer(0), 0, 0, /*withdrawn=*/now.version());
}

absl::StatusOr<v1::Mapping> ResolveName(Sql& sql, const ModelName& name) {
  const v1::TagState tag = FindTag(sql, name);
  v1::Mapping mapping;
  mapping.set_name(name.Whole().ToString());
  *mapping.mutable_current() =
      ReadVersion(sql, name.release, std::max(name.version, tag.version()));
  if (mapping.current().members().empty()) return NotPublished(name);
  mapping.set_sequence(tag.changed_unix_us());
  for (const uint32_t number : ReadWithdrawn(sql, name)) mapping.add_withdrawn(number);
  if (tag.rollout_version() != 0) {
    *mapping.mutable_candidate() = ReadVersion(sql, name.release, tag.rollout_version());
    mapping.set_percent(tag.rollout_percent());
  }
  return mapping;
}

bool IsPublished(Sql& sql, const Digest& model) {
  return sql.Row("SELECT 1 FROM members WHERE model = $1 LIMIT 1", model).has_value();
}

std::vector<v1::PublishedModel> ModelsOfVersion(Sql& sql, const std::string& release,
                                                uint32_t version) {
  std::vector<v1::PublishedModel> models;
  for (const SqlRow& row :
       sql.Run(absl::StrCat(kSelectModels, "WHERE name = $1 AND version = $2 ORDER BY member"),
               release, version)) {
    models.push_back(ReadModel(row));
  }
  return models;
}

absl::StatusOr<v1::ListModelsResponse> ListModels(Sql& sql, const v1::ListModelsRequest& request) {
  const std::string& release = request.release();
  if (!release.empty()) KILN_RETURN_IF_ERROR(CheckName("release", release));
  // The last tag so far, and then the last model.
  KILN_ASSIGN_OR_RETURN(std::vector<std::string> after, SplitPage(request.page(), 5));
  KILN_ASSIGN_OR_RETURN(const int64_t version, PageNumber(after[3]));
  const char* of_release = release.empty() ? "WHERE $1 = '' " : "WHERE name = $1 ";
  SqlRows tags = sql.Run(
      absl::StrCat(kSelectTags, of_release, "AND (name, tag) > ($2, $3) ORDER BY 1, 2 LIMIT $4"),
      release, after[0], after[1], kLongPage + 1);
  SqlRows models =
      sql.Run(absl::StrCat(kSelectModels, of_release,
                           "AND (name, version, member) > ($2, $3, $4) ORDER BY 1, 3, 2 LIMIT $5"),
              release, after[2], version, after[4], kLongPage + 1);
  const bool has_more_tags = CutPage(tags, kLongPage);
  const bool has_more_models = CutPage(models, kLongPage);
  v1::ListModelsResponse list;
  for (const SqlRow& row : tags) {
    list.mutable_tags()->Add(ReadTag(row));
    after[0] = row.Text(0);
    after[1] = row.Text(1);
  }
  for (const SqlRow& row : models) {
    list.mutable_models()->Add(ReadModel(row));
    after = {after[0], after[1], row.Text(0), absl::StrCat(row.Integer(2)), row.Text(1)};
  }
  if (has_more_tags || has_more_models) list.set_next_page(absl::StrJoin(after, ","));
  return list;
}

absl::StatusOr<std::vector<Digest>> RemoveName(Sql& sql, const std::string& text,
                                               v1::Removal& removal) {
  KILN_ASSIGN_OR_RETURN(const ModelName name, ModelName::Parse(text));
  if (!name.member.empty())
    return absl::InvalidArgumentError("a member goes only with its version");
  const bool is_all = text == name.release;
  if (const auto user = sql.Row(
          "SELECT tag FROM tags WHERE name = $1 AND $2 > 0 AND $2 IN (version, candidate) "
          "UNION ALL SELECT tag FROM tag_drivers WHERE name = $1 AND $2 > 0 AND stays_on = $2",
          name.release, name.version)) {
    return absl::FailedPreconditionError(
        absl::StrCat(name.release, ":", user->Text(0), " points to ", text,
                     ", for all drivers or some; move or remove it first"));
  }
  std::set<std::string> removed;
  for (const SqlRow& row :
       sql.Run("DELETE FROM tags WHERE name = $1 AND ($3 = 1 OR tag = $2) RETURNING tag",
               name.release, name.tag, is_all)) {
    removed.insert(name.release + ":" + row.Text(0));
  }
  sql.Run("DELETE FROM tag_history WHERE name = $1 AND version = $2", name.release, name.version);
  const SqlRows given = sql.Run(
      "DELETE FROM given_checks WHERE name = $1 AND ($3 = 1 OR version = $2) RETURNING file",
      name.release, name.version, is_all);
  const SqlRows models = sql.Run(
      "DELETE FROM members WHERE name = $1 AND ($3 = 1 OR version = $2) RETURNING model, version",
      name.release, name.version, is_all);
  for (const SqlRow& row : models) removed.insert(absl::StrCat(name.release, "@", row.Integer(1)));
  if (removed.empty()) return NotPublished(name);
  removal.mutable_removed()->Add(removed.begin(), removed.end());
  std::set<Digest> files;
  for (const Digest& file : FilesOfUnpublished(sql, models)) files.insert(file);
  for (const SqlRow& row : given) {
    if (!IsUsedCheck(sql, row.Hash(0))) files.insert(row.Hash(0));
  }
  return std::vector(files.begin(), files.end());
}

}  // namespace kiln
