#include <algorithm>
#include <filesystem>
#include <utility>

#include "absl/strings/str_split.h"
#include "client/cli/admin/commands.h"
#include "client/cli/commands/shapes.h"
#include "client/cli/io/input_file.h"
#include "client/cli/io/npy.h"
#include "client/cli/model_file.h"
#include "compiler/tuning/compilable.h"
#include "compiler/tuning/request.h"
#include "plan_format/plan/entry_points.h"
#include "plan_format/plan/self_check.h"
#include "plan_format/protocol/wire.h"
#include "plan_format/support/files.h"

namespace kiln {
namespace {

struct MemberFiles {
  SharedBytes model;
  std::string self_check;
};

// The member and the path.
absl::StatusOr<std::pair<std::string, std::string>> Split(const NewRelease& release,
                                                          const std::string& text) {
  if (!release.has_members) return std::pair(std::string(), text);
  const size_t equals = text.find('=');
  if (equals == std::string::npos)
    return absl::InvalidArgumentError("'" + text + "' is not MEMBER=FILE");
  return std::pair(text.substr(0, equals), text.substr(equals + 1));
}

absl::StatusOr<std::vector<std::string>> ValuesOf(const NewRelease& release,
                                                  const std::string& member,
                                                  const std::vector<std::string>& flags) {
  std::vector<std::string> paths;
  for (const std::string& text : flags) {
    KILN_ASSIGN_OR_RETURN(const auto split, Split(release, text));
    const auto is_its_model = [&](const std::string& model) {
      return model.starts_with(split.first + "=");
    };
    if (release.has_members && std::ranges::none_of(release.models, is_its_model)) {
      return absl::InvalidArgumentError("the release has no member '" + split.first + "'");
    }
    if (split.first == member) paths.push_back(split.second);
  }
  return paths;
}

absl::StatusOr<std::vector<Tensor>> ReadInputs(const std::vector<std::string>& paths,
                                               const std::vector<DeclaredInput>& declared) {
  if (paths.size() != declared.size()) {
    return absl::InvalidArgumentError(absl::StrCat(
        "the model has ", declared.size(), " inputs, but --check-input gives ", paths.size()));
  }
  std::vector<Tensor> tensors;
  for (size_t i = 0; i < paths.size(); ++i) {
    KILN_ASSIGN_OR_RETURN(const std::string file, ReadFile(paths[i]));
    absl::StatusOr<Tensor> tensor = DecodeInputFile(file, declared[i].type, declared[i].shape);
    KILN_RETURN_IF_ERROR(Annotate(tensor.status(), paths[i]));
    tensors.push_back(*std::move(tensor));
  }
  return tensors;
}

// They must be the outputs that a plan of the model has.
absl::StatusOr<std::vector<Tensor>> ReadOutputs(const std::vector<std::string>& paths,
                                                std::string_view model,
                                                const PlanOptions& options) {
  KILN_ASSIGN_OR_RETURN(const Plan plan, CompileForLargestDevice(model, options));
  if (paths.size() != plan.outputs.size()) {
    return absl::InvalidArgumentError(absl::StrCat("the model has ", plan.outputs.size(),
                                                   " outputs, but --check-output gives ",
                                                   paths.size()));
  }
  std::vector<DeclaredInput> declared;
  for (const IoDefinition& output : plan.outputs)
    declared.push_back({output.name, output.type, WithOpenAxes(output)});
  return ReadInputs(paths, declared);
}

absl::Status AddOutputs(const NewRelease& release, v1::NewMember& member) {
  KILN_ASSIGN_OR_RETURN(const auto lists, ValuesOf(release, member.name(), release.outputs));
  for (const std::string& list : lists) {
    for (const absl::string_view name : absl::StrSplit(list, ','))
      member.add_outputs(std::string(name));
  }
  return absl::OkStatus();
}

// A dimension that inputs share is given once, and the plan says where else it lies.
absl::Status AddShapes(const NewRelease& release, v1::NewMember& member, std::string_view model) {
  KILN_ASSIGN_OR_RETURN(const auto flags, ValuesOf(release, member.name(), release.shapes));
  if (flags.empty()) return absl::OkStatus();
  KILN_ASSIGN_OR_RETURN(const std::vector<DeclaredInput> declared, DescribeModelInputs(model));
  KILN_ASSIGN_OR_RETURN(std::vector<Shape> given, ApplyShapeFlags(declared, flags));
  PlanOptions options = {.input_shapes = RequestedShapes(declared, std::move(given)),
                         .outputs = {member.outputs().begin(), member.outputs().end()}};
  KILN_ASSIGN_OR_RETURN(const Plan plan, CompileForLargestDevice(model, options));
  KILN_RETURN_IF_ERROR(CheckRuns(EntryPointsOf(plan).front()));
  // A language model's plan has other inputs than its file.
  if (plan.context == 0) {
    options.input_shapes = RequestedShapes(declared, WithPlansBounds(plan.inputs));
  }
  *member.mutable_input_shapes() = ToWire(options).input_shapes();
  return absl::OkStatus();
}

absl::Status AddSelfCheck(const NewRelease& release, v1::NewMember& member, MemberFiles& files) {
  KILN_ASSIGN_OR_RETURN(const auto input_paths,
                        ValuesOf(release, member.name(), release.check_inputs));
  KILN_ASSIGN_OR_RETURN(const auto output_paths,
                        ValuesOf(release, member.name(), release.check_outputs));
  if (input_paths.empty() && output_paths.empty()) return absl::OkStatus();
  KILN_ASSIGN_OR_RETURN(const std::vector<DeclaredInput> declared,
                        DescribeModelInputs(files.model.view()));
  KILN_ASSIGN_OR_RETURN(const std::vector<Tensor> inputs, ReadInputs(input_paths, declared));
  std::vector<Shape> shapes(inputs.size());
  std::ranges::transform(inputs, shapes.begin(), &Tensor::shape);
  const PlanOptions options = {.input_shapes = RequestedShapes(declared, std::move(shapes)),
                               .outputs = {member.outputs().begin(), member.outputs().end()}};
  KILN_ASSIGN_OR_RETURN(const std::vector<Tensor> outputs,
                        ReadOutputs(output_paths, files.model.view(), options));
  KILN_ASSIGN_OR_RETURN(files.self_check,
                        EncodeSelfCheck(inputs, outputs, release.tolerance,
                                        member.input_shapes().empty() ? InputShapes::kOfThePlan
                                                                      : InputShapes::kRecorded));
  member.set_self_check(Digest::Of(files.self_check).Hex());
  *member.mutable_check_options() = ToWire(options);
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Report> PublishCommand(const Connection& server, const NewRelease& release) {
  v1::PublishRequest request;
  request.set_name(release.name.empty()
                       ? std::filesystem::path(release.models.front()).stem().string()
                       : release.name);
  *request.mutable_change() = release.change;
  std::vector<MemberFiles> files;
  for (const std::string& text : release.models) {
    KILN_ASSIGN_OR_RETURN(const auto split, Split(release, text));
    KILN_ASSIGN_OR_RETURN(files.emplace_back().model, ReadModelFile(split.second));
    v1::NewMember& member = *request.add_members();
    member.set_name(split.first);
    KILN_RETURN_IF_ERROR(AddOutputs(release, member));
    member.set_model(Digest::Of(files.back().model.view()).Hex());
    KILN_RETURN_IF_ERROR(
        Annotate(AddShapes(release, member, files.back().model.view()), split.second));
    KILN_RETURN_IF_ERROR(
        Annotate(AddSelfCheck(release, member, files.back()), "the self-check of " + split.second));
  }
  const auto upload = [&] {
    for (size_t i = 0; i < files.size(); ++i) {
      KILN_RETURN_IF_ERROR(
          Annotate(server.UploadFile("model", files[i].model.view()), release.models[i]));
      if (!files[i].self_check.empty())
        KILN_RETURN_IF_ERROR(server.UploadFile("check", files[i].self_check));
    }
    return absl::OkStatus();
  };
  absl::StatusOr<Report> report =
      WithUpload([&] { return Show<v1::Published>(server, request); }, upload);
  KILN_RETURN_IF_ERROR(Annotate(report.status(), "cannot publish " + request.name()));
  return report;
}

}  // namespace kiln
