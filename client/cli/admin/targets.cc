#include <set>

#include "client/cli/admin/bundle_builder.h"
#include "client/cli/admin/commands.h"
#include "client/cli/commands/profiles.h"
#include "client/cli/commands/shapes.h"
#include "client/cli/progress_bar.h"
#include "plan_format/protocol/rollout.h"
#include "plan_format/protocol/signing.h"
#include "plan_format/protocol/wire.h"

namespace kiln {
namespace {

struct Target {
  std::string name;
  PlanQuery query;
};

absl::StatusOr<std::vector<std::string>> NamesOf(const Connection& server, const Targets& targets) {
  if (!targets.names.empty()) return targets.names;
  KILN_ASSIGN_OR_RETURN(const auto list, AskPages<v1::ListModelsResponse>(
                                             server, v1::ListModelsRequest(), /*all=*/true));
  std::vector<std::string> names;
  for (const v1::TagState& tag : list.tags()) names.push_back(tag.name());
  return names;
}

absl::StatusOr<v1::Signed> Resolve(const Connection& server, const std::string& name,
                                   v1::Mapping& mapping) {
  v1::ResolveNameRequest request;
  request.set_name(name);
  KILN_ASSIGN_OR_RETURN(v1::Signed sealed, server.Ask<v1::Signed>(request));
  KILN_RETURN_IF_ERROR(OpenSigned(sealed, {}, mapping));
  return sealed;
}

// Gives each member's queries the shapes that the flags give that member, as a device would ask.
absl::Status ApplyShapes(const Connection& server, const std::string& name,
                         const std::vector<std::string>& flags, std::vector<PlanQuery>& queries) {
  if (flags.empty()) return absl::OkStatus();
  v1::Mapping mapping;
  KILN_RETURN_IF_ERROR(Resolve(server, name, mapping).status());
  v1::Version both = mapping.current();
  both.MergeFrom(mapping.candidate());
  std::set<std::string> unused(flags.begin(), flags.end());
  for (const v1::Member& member : both.members()) {
    const std::string prefix = member.name().empty() ? "" : member.name() + "=";
    std::vector<std::string> own;
    for (const std::string& flag : flags) {
      if (!flag.starts_with(prefix)) continue;
      own.push_back(flag.substr(prefix.size()));
      unused.erase(flag);
    }
    if (own.empty()) continue;
    KILN_ASSIGN_OR_RETURN(const auto inputs, ListFromWire<DeclaredInput>(member.inputs()));
    KILN_ASSIGN_OR_RETURN(const std::vector<Shape> shapes, ApplyShapeFlags(inputs, own));
    for (PlanQuery& query : queries) {
      if (query.model.Hex() != member.model()) continue;
      query.options.input_shapes = RequestedShapes(inputs, shapes);
      query.options = OptionsForMember(member, query.options);
    }
  }
  if (unused.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError("'" + *unused.begin() + "' does not start with a MEMBER=");
}

// Each is followed by its conservative one, unless an earlier target has that.
absl::StatusOr<std::vector<Target>> ListTargets(const Connection& server, const Targets& targets,
                                                const std::vector<std::string>& names) {
  v1::ListTargetsRequest request;
  request.mutable_device_classes()->Add(targets.device_classes.begin(),
                                        targets.device_classes.end());
  for (const std::string& text : targets.gpus) {
    KILN_ASSIGN_OR_RETURN(const GpuInfo gpu, ReadGpuFlag(text));
    request.add_gpu_infos(EncodeGpuInfo(gpu));
  }
  const InferenceOptions& options = targets.options;
  if (options.precision || AsksForLanguageModel(options)) {
    *request.mutable_options() = ToWire(PlanOptions{options});
  }
  std::vector<Target> found;
  std::set<std::pair<Digest, Digest>> seen;
  for (const std::string& name : names) {
    request.set_name(name);
    KILN_ASSIGN_OR_RETURN(const auto list, server.Ask<v1::ListTargetsResponse>(request));
    KILN_ASSIGN_OR_RETURN(auto queries, ListFromWire<PlanQuery>(list.queries()));
    KILN_RETURN_IF_ERROR(Annotate(ApplyShapes(server, name, targets.shapes, queries), name));
    for (const PlanQuery& own : queries) {
      for (const PlanQuery& query : {own, ConservativeQuery(own)}) {
        if (seen.emplace(RequestKey(query), DriverDigest(query.gpu)).second)
          found.push_back({name, query});
      }
    }
  }
  return found;
}

absl::StatusOr<v1::GetPlanResponse> GetPlan(const Connection& server, const PlanQuery& query,
                                            bool awaits_check = false) {
  v1::GetPlanRequest request;
  request.set_awaits_check(awaits_check);
  *request.mutable_query() = ToWire(query);
  return server.Ask<v1::GetPlanResponse>(request);
}

Report Describe(const Target& target, const std::string& plan) {
  return {{"name", target.name},
          {"model", Hash{target.query.model.Hex()}},
          {"device", Name(target.query.gpu.backend) + " " + target.query.gpu.name},
          {"plan", Hash{plan}}};
}

// Waits for the self-check.
absl::StatusOr<v1::Signed> GetFinalOffer(const Connection& server, const PlanQuery& query,
                                         v1::Offer& offer) {
  for (;;) {
    KILN_ASSIGN_OR_RETURN(const v1::GetPlanResponse response,
                          GetPlan(server, query, /*awaits_check=*/true));
    KILN_RETURN_IF_ERROR(OpenSigned(response.offer(), {}, offer));
    if (!offer.check_pending()) return response.offer();
    KILN_RETURN_IF_ERROR(CallOptions().Pause(1));
  }
}

}  // namespace

absl::StatusOr<Report> WarmCommand(const Connection& server, const Targets& targets,
                                   absl::Status& outcome) {
  KILN_ASSIGN_OR_RETURN(const auto names, NamesOf(server, targets));
  KILN_ASSIGN_OR_RETURN(const std::vector<Target> list, ListTargets(server, targets, names));
  const ProgressBar bar;
  Table rows;
  for (const Target& target : list) {
    bar.Show(rows.size(), list.size(), target.name);
    const absl::StatusOr<v1::GetPlanResponse> response = GetPlan(server, target.query);
    if (absl::IsUnavailable(response.status())) return response.status();
    if (!response.ok()) outcome = absl::FailedPreconditionError("not every plan could be compiled");
    const std::string state = !response.ok()         ? std::string(response.status().message())
                              : response->compiled() ? "compiled"
                                                     : "cached";
    rows.push_back(Describe(target, response.ok() ? response->plan() : "") +
                   Report{{"state", state}});
  }
  return Report{{"targets", Count(rows.size())}, {"plans", rows}};
}

absl::StatusOr<Report> BundleCommand(const Connection& server, const Targets& targets,
                                     const std::string& path) {
  KILN_ASSIGN_OR_RETURN(const auto names, NamesOf(server, targets));
  BundleBuilder bundle(server);
  notes::BundleIndex& index = bundle.index();
  std::set<std::string> models;
  // The models that have a publisher's check.
  std::set<std::string> checked_models;
  for (const std::string& name : names) {
    v1::Mapping mapping;
    KILN_ASSIGN_OR_RETURN(*index.add_mappings(), Resolve(server, name, mapping));
    for (const v1::Version& version : {mapping.current(), mapping.candidate()}) {
      for (const v1::Member& member : version.members()) {
        models.insert(member.model());
        for (const v1::GivenCheck& check : member.checks()) {
          checked_models.insert(member.model());
          KILN_RETURN_IF_ERROR(bundle.AddFile(check.file()));
        }
      }
    }
  }
  KILN_ASSIGN_OR_RETURN(const std::vector<Target> list, ListTargets(server, targets, names));
  if (list.empty())
    return absl::FailedPreconditionError(
        "nothing is published, or no device has been seen; give --gpu");

  const ProgressBar bar;
  Table rows;
  Table left_out;
  const bool was_chosen = !targets.gpus.empty() || !targets.device_classes.empty();
  for (const Target& target : list) {
    bar.Show(rows.size() + left_out.size(), list.size(), target.name);
    models.erase(target.query.model.Hex());
    v1::Offer offer;
    absl::StatusOr<v1::Signed> sealed = GetFinalOffer(server, target.query, offer);
    if (sealed.ok() && !offer.check_failure().empty() &&
        !checked_models.contains(target.query.model.Hex()))
      sealed = absl::FailedPreconditionError("it has no self-check: " + offer.check_failure());
    // Any device can add a class to those seen, and a large model has no conservative plan.
    if (!sealed.ok() && !absl::IsUnavailable(sealed.status()) &&
        (!was_chosen || IsConservative(target.query.gpu))) {
      left_out.push_back(Describe(target, "") +
                         Report{{"reason", std::string(sealed.status().message())}});
      continue;
    }
    KILN_RETURN_IF_ERROR(Annotate(sealed.status(), target.name + " for " + target.query.gpu.name));
    *index.add_offers() = *sealed;
    KILN_RETURN_IF_ERROR(bundle.AddPlan(offer));
    for (const std::string& file : {offer.self_check(), offer.kernel_check(), offer.binaries()})
      KILN_RETURN_IF_ERROR(bundle.AddFile(file));
    rows.push_back(Describe(target, offer.plan()) +
                   Report{{"self_check", offer.check_failure().empty()},
                          {"binaries", !offer.binaries().empty()}});
  }
  if (!models.empty())
    return absl::AbortedError("a tag moved while the bundle was made; try again");
  KILN_ASSIGN_OR_RETURN(const uint64_t size, bundle.Save(path));
  return Report{{"bundle", path}, {"size", Bytes{size}}, {"plans", rows}, {"left_out", left_out}};
}

}  // namespace kiln
