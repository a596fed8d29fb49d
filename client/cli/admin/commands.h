#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "client/cli/admin/answer.h"
#include "plan_format/plan/inference_options.h"
#include "plan_format/service/admin.pb.h"

// The commands of `kiln-admin` that are more than one call. Each returns what there is to print.
namespace kiln {

struct NewRelease {
  // "release[:tag]". Empty means the one file's name without its extension.
  std::string name;
  // FILE for a release of one model, or else MEMBER=FILE for each.
  std::vector<std::string> models;
  bool has_members = false;
  v1::TagChange change;
  // As the flags of `kiln`, each after its MEMBER= if the release has members.
  std::vector<std::string> shapes;
  std::vector<std::string> outputs;
  // .npy files, as [MEMBER=]FILE.
  std::vector<std::string> check_inputs;
  std::vector<std::string> check_outputs;
  double tolerance = 0;
};
absl::StatusOr<Report> PublishCommand(const Connection& server, const NewRelease& release);

struct Targets {
  // Empty means every tag.
  std::vector<std::string> names;
  std::vector<std::string> device_classes;
  // GpuInfo files or names of profiles.
  std::vector<std::string> gpus;
  // Without a precision, a context or a cache, the options are those that devices have used.
  InferenceOptions options;
  // As the flags of `kiln`, each after its MEMBER= if the release has members.
  std::vector<std::string> shapes;
};
// If a plan cannot be compiled, its row says why and `outcome` is an error.
absl::StatusOr<Report> WarmCommand(const Connection& server, const Targets& targets,
                                   absl::Status& outcome);
absl::StatusOr<Report> BundleCommand(const Connection& server, const Targets& targets,
                                     const std::string& path);

// If damage is left, `outcome` is an error.
absl::StatusOr<Report> VerifyCommand(const Connection& server, bool repair, absl::Status& outcome);
// Publishes the orphan whose digest starts so, with the release's name and change.
absl::StatusOr<Report> RestoreOrphanCommand(const Connection& server, const std::string& prefix,
                                            const NewRelease& release);
// Each copies all that it can. If that leaves out a published file, `outcome` is an error.
absl::StatusOr<Report> ExportCommand(const Connection& server, const std::string& folder,
                                     absl::Status& outcome);
absl::StatusOr<Report> ImportCommand(const Connection& server, const std::string& folder,
                                     bool is_up_to_date, absl::Status& outcome);
absl::StatusOr<Report> ImportRecordsCommand(const Connection& server, const std::string& path);

}  // namespace kiln
