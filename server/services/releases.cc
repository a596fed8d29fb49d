#include "server/catalog/releases.h"

#include <algorithm>
#include <set>

#include "absl/strings/escaping.h"
#include "plan_format/protocol/rollout.h"
#include "plan_format/protocol/wire.h"
#include "plan_format/support/names.h"
#include "server/catalog/fleet.h"
#include "server/catalog/rollouts.h"
#include "server/services/replica.h"
#include "server/workers/compiler.h"

namespace kiln {
namespace {

constexpr int kMostMembers = 64;

absl::Status UploadFile(const Replica& replica, const v1::UploadFileRequest& request,
                        Exchange& exchange) {
  KILN_ASSIGN_OR_RETURN(const FileKind kind, ParseName(request.kind(), FileKind::kBinaries));
  const std::string_view file = exchange.upload.view();
  if (file.empty()) return absl::InvalidArgumentError("the file is empty");
  if (kind == FileKind::kPlan) KILN_RETURN_IF_ERROR(DecodePlan(file).status());
  if (kind == FileKind::kModel && !request.is_from_export())
    KILN_RETURN_IF_ERROR(DescribeInWorker(replica.workers, replica.files, SourceOf(file)).status());
  return replica.files.Add(kind, exchange.upload_digest, file);
}

absl::Status CheckMembers(const v1::PublishRequest& request) {
  if (request.members().empty() || request.members_size() > kMostMembers) {
    return absl::InvalidArgumentError("a release has 1 to 64 models");
  }
  std::set<std::string> names;
  for (const v1::NewMember& member : request.members()) {
    if (!member.name().empty() || request.members_size() > 1)
      KILN_RETURN_IF_ERROR(CheckName("member", member.name()));
    if (!names.insert(member.name()).second)
      return absl::InvalidArgumentError("two members are named " + member.name());
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::GivenCheck> ExamineGivenCheck(const Replica& replica, const Digest& model,
                                                 const v1::NewMember& member) {
  KILN_ASSIGN_OR_RETURN(const Digest file, Digest::FromHex(member.self_check()));
  KILN_ASSIGN_OR_RETURN(const PlanOptions options, FromWire(member.check_options()));
  KILN_ASSIGN_OR_RETURN(const SharedBytes bytes, replica.files.Read(FileKind::kCheck, file));
  KILN_RETURN_IF_ERROR(ExamineGivenCheckInWorker(replica.workers, replica.files, model, options,
                                                 std::string(bytes.view())));
  v1::GivenCheck check;
  check.set_file(file.Hex());
  *check.mutable_options() = ToWire(options);
  return check;
}

// It reads and compiles the whole file, so nothing is published that no device can get.
absl::StatusOr<DescribedModel> Describe(const Replica& replica, const v1::NewMember& member) {
  KILN_ASSIGN_OR_RETURN(const Digest model, Digest::FromHex(member.model()));
  KILN_ASSIGN_OR_RETURN(DescribedModel described,
                        DescribeInWorker(replica.workers, replica.files, [&](const ByteSink& sink) {
                          return replica.files.Stream(FileKind::kModel, model, sink);
                        }));
  described.member.set_name(member.name());
  described.member.set_model(model.Hex());
  *described.member.mutable_input_shapes() = member.input_shapes();
  *described.member.mutable_outputs() = member.outputs();
  for (const std::string& output : member.outputs()) {
    absl::StrAppend(&described.signature, "cut at '", absl::CHexEscape(output), "'\n");
  }
  if (member.self_check().empty() || HasPublishedOptions(described.member)) {
    const PlanQuery query = {.model = model, .options = OptionsForMember(described.member, {})};
    KILN_RETURN_IF_ERROR(CheckCompilableInWorker(replica.workers, replica.files, query));
  }
  if (!member.self_check().empty()) {
    KILN_ASSIGN_OR_RETURN(*described.member.add_checks(),
                          ExamineGivenCheck(replica, model, member));
  }
  return described;
}

// So that the first device need not wait. Only it knows dynamic dimensions other than the
// batch.
void RequestUsualCheck(const Replica& replica, const v1::Member& member) {
  if (HasPublishedOptions(member)) return;
  for (const v1::DeclaredInput& input : member.inputs()) {
    if (input.shape_size() > 1 &&
        std::count(input.shape().begin() + 1, input.shape().end(), -1) > 0)
      return;
  }
  CheckSource source = CheckSource::OfModel({Digest::FromHex(member.model()).value_or(Digest())});
  const auto compiler = NewWorkerCompiler(replica.workers, replica.files, source.query);
  if (compiler->CanInterpretWhole().value_or(false)) replica.checker.Request(std::move(source));
}

absl::StatusOr<v1::Published> Publish(const Replica& replica, const v1::PublishRequest& request,
                                      Exchange&) {
  KILN_ASSIGN_OR_RETURN(const ModelName name, ModelName::Parse(request.name()));
  KILN_RETURN_IF_ERROR(CheckMembers(request));
  std::vector<DescribedModel> models;
  for (const v1::NewMember& member : request.members()) {
    absl::StatusOr<DescribedModel> model = Describe(replica, member);
    if (!model.ok())
      return member.name().empty() ? model.status() : Annotate(model.status(), member.name());
    models.push_back(*std::move(model));
  }
  KILN_ASSIGN_OR_RETURN(
      v1::Published result, replica.database.Change([&](Sql& sql) -> absl::StatusOr<v1::Published> {
        for (const v1::NewMember& member : request.members()) {
          for (const std::string& file : {member.model(), member.self_check()}) {
            if (!file.empty() && !sql.Row("SELECT 1 FROM files WHERE digest = lower($1)", file)) {
              return absl::NotFoundError("the upload has been evicted: " + file);
            }
          }
        }
        for (const DescribedModel& model : models)
          ForgetFailedChecks(sql, Digest::FromHex(model.member.model()).value_or(Digest()));
        v1::Published published;
        published.set_version(AddVersion(sql, name.release, models));
        KILN_ASSIGN_OR_RETURN(const v1::TagState tag,
                              ChangeTag(sql, name, published.version(), request.change()));
        published.set_name(tag.name());
        published.set_percent(tag.rollout_version() == 0 ? 100 : tag.rollout_percent());
        for (v1::PublishedModel& model : ModelsOfVersion(sql, name.release, published.version()))
          *published.add_models() = std::move(model);
        return published;
      }));
  for (const DescribedModel& model : models) RequestUsualCheck(replica, model.member);
  return result;
}

absl::StatusOr<v1::TagState> Move(const Replica& replica, const v1::MoveTagRequest& request,
                                  Exchange&) {
  KILN_ASSIGN_OR_RETURN(const ModelName name, ModelName::Parse(request.name()));
  return replica.database.Change(
      [&](Sql& sql) { return ChangeTag(sql, name, request.version(), request.change()); });
}

absl::StatusOr<v1::TagState> Revert(const Replica& replica, const v1::RollBackRequest& request,
                                    Exchange&) {
  KILN_ASSIGN_OR_RETURN(const ModelName name, ModelName::Parse(request.name()));
  return replica.database.Change([&](Sql& sql) { return TakeTagBack(sql, name, request); });
}

absl::StatusOr<v1::Removal> Remove(const Replica& replica, const v1::RemoveNameRequest& request,
                                   Exchange&) {
  return replica.files.Remove(request.dry_run(), [&](Sql& sql, v1::Removal& removal) {
    return RemoveName(sql, request.name(), removal);
  });
}

absl::StatusOr<v1::ListModelsResponse> Models(const Replica& replica,
                                              const v1::ListModelsRequest& request, Exchange&) {
  return replica.database.Read([&](Sql& sql) { return ListModels(sql, request); });
}

absl::StatusOr<v1::ListTargetsResponse> Targets(const Replica& replica,
                                                const v1::ListTargetsRequest& request, Exchange&) {
  KILN_RETURN_IF_ERROR(replica.ledger.Save());
  return replica.database.Read([&](Sql& sql) { return ListTargets(sql, request); });
}

}  // namespace

void AddReleaseMethods(const Replica& replica, Router& router) {
  router.OnEach(replica, UploadFile, Publish, Move, Revert, Remove, Models, Targets);
}

}  // namespace kiln
