#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "plan_format/protocol/model_name.h"
#include "plan_format/service/admin.pb.h"
#include "server/storage/database.h"

// Immutable versions of named sets of models, and the tags that point to them.
namespace kiln {

struct DescribedModel {
  v1::Member member;
  // Its inputs and outputs, one to a line.
  std::string signature;
};

// Returns its number, which is that of an existing version if that has the same models and
// given checks.
uint32_t AddVersion(Sql& sql, const std::string& release,
                    const std::vector<DescribedModel>& models);

// Of version 0 if there is no such tag; or else an error.
v1::TagState FindTag(Sql& sql, const ModelName& tag);
absl::StatusOr<v1::TagState> FindExistingTag(Sql& sql, const ModelName& tag);
// Raises its sequence, for a change of what it gives some driver.
void RenewTag(Sql& sql, const ModelName& tag);

// These three know nothing of drivers. See rollouts.h.
absl::StatusOr<v1::TagState> MoveTag(Sql& sql, const ModelName& tag, uint32_t version,
                                     const v1::TagChange& change);
absl::StatusOr<v1::TagState> RollBack(Sql& sql, const ModelName& tag);
absl::StatusOr<v1::Mapping> ResolveName(Sql& sql, const ModelName& name);

bool IsPublished(Sql& sql, const Digest& model);

std::vector<v1::PublishedModel> ModelsOfVersion(Sql& sql, const std::string& release,
                                                uint32_t version);
absl::StatusOr<v1::ListModelsResponse> ListModels(Sql& sql, const v1::ListModelsRequest& request);

// Removes "release:tag", "release@version", or all of "release". Returns the files that go with it:
// the models and given checks that no version has any more, and the models' plans and checks.
absl::StatusOr<std::vector<Digest>> RemoveName(Sql& sql, const std::string& text,
                                               v1::Removal& removal);

}  // namespace kiln
