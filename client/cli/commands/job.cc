#include "client/cli/commands/job.h"

#include <iostream>
#include <random>
#include <system_error>
#include <utility>

#include "absl/strings/str_join.h"
#include "client/cli/commands/shapes.h"
#include "client/cli/io/input_file.h"
#include "client/cli/model_file.h"
#include "client/cli/report/report.h"
#include "client/loading/file_loader.h"
#include "compiler/import/import.h"
#include "compiler/tuning/request.h"
#include "executor/checked_load.h"
#include "plan_format/plan/entry_points.h"
#include "plan_format/plan/plan_file.h"
#include "plan_format/plan/self_check.h"
#include "plan_format/protocol/input_shapes.h"
#include "plan_format/support/files.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

// A missing "model.onnx" is reported as a missing file, never looked up as a name.
bool NamesFile(const Flags& flags) {
  const std::filesystem::path path = flags.model;
  std::error_code ignored;
  if (path.extension() == ".tflite" || path.extension() == ".onnx" ||
      path.extension() == ".kplan" || std::filesystem::is_regular_file(path, ignored)) {
    return true;
  }
  return path.has_parent_path() && !(flags.is_remote() && ModelName::Parse(flags.model).ok());
}

void Warn(const absl::Status& warning) {
  if (!warning.ok())
    std::cerr << "kiln: warning: " << Printable(std::string(warning.message())) << "\n";
}

// No value is zero, since some hardware is faster on zeros. Wide integers are usually indices or
// masks, for which 1 is valid.
absl::StatusOr<Tensor> Noise(const IoDefinition& input, const std::map<uint32_t, int64_t>& lengths,
                             std::mt19937& random) {
  if (input.view) return TensorOf(SampleView(*input.view));
  Shape shape = input.laid_out_shape();
  for (const auto [axis, dimension] : input.bounded_axes) {
    if (input.layout == Layout::kBhwc && lengths.contains(dimension)) {
      shape[axis] = lengths.at(dimension);
    }
  }
  Tensor tensor = Tensor::Zeros(DataType::kFloat32, shape);
  for (float& value : tensor.As<float>()) {
    const auto level = static_cast<float>(1 + random() % 127);
    value = SizeOf(input.type) == 1 ? level : 1;
    if (IsFloat(input.type)) value = level / 128;
  }
  return Convert(tensor, input.type);
}

// The files of --input in the order of the inputs, which are as many. Those without NAME= in front
// go to the inputs that are left.
absl::StatusOr<std::vector<std::string>> FilesInOrder(const std::vector<std::string>& flags,
                                                      std::span<const DeclaredInput> inputs) {
  std::vector<std::string> files(inputs.size());
  std::vector<std::string> unnamed;
  for (const std::string& flag : flags) {
    const auto named = std::ranges::find_if(
        inputs, [&](const DeclaredInput& input) { return flag.starts_with(input.name + "="); });
    std::error_code ignored;
    if (named == inputs.end() || std::filesystem::exists(flag, ignored)) {
      unnamed.push_back(flag);
      continue;
    }
    std::string& file = files[named - inputs.begin()];
    if (!file.empty()) {
      return absl::InvalidArgumentError("--input names input '" + named->name + "' twice");
    }
    file = flag.substr(named->name.size() + 1);
    if (file.empty()) return absl::InvalidArgumentError("'" + flag + "' names no file");
  }
  for (const std::string& flag : unnamed) *std::ranges::find(files, "") = flag;
  return files;
}

absl::Status CheckFlagsSuit(const Plan& plan, const Flags& flags) {
  InferenceOptions others = flags.inference;
  if (std::exchange(others.precision, std::nullopt).value_or(plan.precision) != plan.precision) {
    return absl::InvalidArgumentError(absl::StrCat("the plan was compiled for ",
                                                   Name(plan.precision),
                                                   ", and --precision cannot change that"));
  }
  if (!flags.outputs.empty()) {
    return absl::InvalidArgumentError("--outputs needs a model; a plan's outputs are fixed");
  }
  if (CanonicalForm(others) == CanonicalForm(InferenceOptions())) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "--usage, --priorities, --storage and the formats need a model; a plan has them built in");
}

}  // namespace

absl::StatusOr<ReadyPlan> ReadyPlan::Decode(PlanFile file, PlanOrigin origin,
                                            const Stopwatch& fetching) {
  ReadyPlan ready{.file = std::move(file), .origin = origin};
  KILN_ASSIGN_OR_RETURN(ready.plan, ready.file.Decode());
  ready.fetch_ms = fetching.Milliseconds();
  return ready;
}

absl::StatusOr<std::shared_ptr<RemoteSource>> OpenRemoteSource(const Flags& flags) {
  KILN_ASSIGN_OR_RETURN(ServerOptions server, flags.remote.Read());
  return RemoteSource::Open({std::move(server),
                             {.folder = flags.cache_dir,
                              .bundle = flags.fleet.bundle,
                              .pinned_keys = flags.fleet.pinned_keys},
                             flags.fleet.device_id});
}

absl::StatusOr<Job> Job::Open(const Flags& flags) {
  Job job;
  job.signature_ = flags.signature;
  KILN_RETURN_IF_ERROR(job.OpenModel(flags));
  if (job.model_) KILN_RETURN_IF_ERROR(job.OpenSource(flags));
  const absl::StatusOr<bool> is_later_signature = job.DeclareInputs();
  KILN_RETURN_IF_ERROR(Annotate(is_later_signature.status(), flags.model));
  KILN_ASSIGN_OR_RETURN(std::vector<Shape> shapes,
                        ApplyShapeFlags(job.declared_inputs_, flags.shapes));
  if (!flags.inputs.empty() && !flags.inference.input_formats.empty()) {
    return absl::InvalidArgumentError(
        "--input files are read in the model's own format: compile with --input-format, and run "
        "the plan");
  }
  if (!flags.inputs.empty()) KILN_RETURN_IF_ERROR(job.ReadInputs(flags, shapes));
  if (flags.inference.input_formats.empty()) job.shapes_ = shapes;
  job.SetOptions(flags, std::move(shapes), *is_later_signature);
  return job;
}

void Job::AllowBuckets(const Flags& flags) {
  const auto has_one_length = [](const DeclaredInput& input) {
    return input.shape.empty() || std::count(input.shape.begin() + 1, input.shape.end(), -1) <= 1;
  };
  takes_buckets_ = flags.shapes.empty() && std::ranges::all_of(declared_inputs_, has_one_length);
}

// Naming a signature alone leaves the request, and so the plan, as it is without.
void Job::SetOptions(const Flags& flags, std::vector<Shape> shapes, bool is_later_signature) {
  import_options_ = {RequestedShapes(declared_inputs_, std::move(shapes)), flags.outputs,
                     signature_};
  options_ = {flags.inference, import_options_.input_shapes, flags.outputs};
  if (!is_later_signature) return;
  InferenceOptions& inference = options_.inference;
  const SignatureOptions own = {
      std::exchange(options_.input_shapes, {}), std::exchange(options_.outputs, {}),
      std::exchange(inference.input_formats, {}), std::exchange(inference.output_formats, {})};
  // Such a request needs the first entry point, which only a published model is sure to have.
  if (own != SignatureOptions() ||
      (model_ && model_->is_file() && !ImportModel(model_->contents(), {}).ok())) {
    inference.signatures[signature_] = own;
  }
}

absl::Status Job::OpenModel(const Flags& flags) {
  if (!NamesFile(flags)) {
    if (!flags.is_remote()) {
      return absl::NotFoundError(absl::StrCat("there is no file '", flags.model,
                                              "', and a published name needs --server"));
    }
    KILN_ASSIGN_OR_RETURN(model_, ModelRef::FromName(flags.model));
    return absl::OkStatus();
  }
  const bool is_plan = flags.model.ends_with(".kplan");
  KILN_ASSIGN_OR_RETURN(SharedBytes contents,
                        is_plan ? MapFile(flags.model) : ReadModelFile(flags.model));
  if (is_plan || LooksLikePlan(contents.view()))
    return Annotate(OpenPlanFile(contents, flags), flags.model);
  model_ = ModelRef::FromBytes(std::move(contents));
  return absl::OkStatus();
}

absl::Status Job::OpenSource(const Flags& flags) {
  if (flags.is_remote()) {
    KILN_ASSIGN_OR_RETURN(source_ = remote_, OpenRemoteSource(flags));
    loader_ = std::make_unique<PlanLoader>(
        remote_, LoaderOptions{.sends_reports = flags.fleet.sends_reports});
  } else {
    KILN_ASSIGN_OR_RETURN(source_ = local_, LocalSource::Open(flags.cache_dir));
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> Job::DeclareInputs() {
  if (!model_) return false;
  const std::optional<ModelName>& name = model_->name();
  if (!signature_.empty()) {
    KILN_ASSIGN_OR_RETURN(std::vector<DeclaredSignature> signatures,
                          name ? remote_->DescribeSignatures(*name)
                               : DescribeModelSignatures(model_->contents().view()));
    std::vector<std::string> names(signatures.size());
    std::ranges::transform(signatures, names.begin(), &DeclaredSignature::name);
    const absl::StatusOr<size_t> index = FindEntryPoint(names, signature_);
    if (name && signatures.empty()) {
      return absl::InvalidArgumentError(absl::StrCat(
          index.status().message(), "; if its file has signatures, publish that again"));
    }
    KILN_RETURN_IF_ERROR(index.status());
    declared_inputs_ = std::move(signatures[*index].inputs);
    if (*index > 0) return true;
  }
  KILN_ASSIGN_OR_RETURN(declared_inputs_, name ? remote_->DescribeInputs(*name)
                                               : DescribeModelInputs(model_->contents().view()));
  return false;
}

absl::Status Job::OpenPlanFile(const SharedBytes& file, const Flags& flags) {
  const Stopwatch decoding;
  KILN_ASSIGN_OR_RETURN(Plan plan, DecodePlan(file.view()));
  KILN_RETURN_IF_ERROR(CheckFlagsSuit(plan, flags));
  const std::vector<EntryPoint> entries = EntryPointsOf(plan);
  KILN_ASSIGN_OR_RETURN(const size_t index, FindEntryPoint(entries, signature_));
  if (!flags.inputs.empty()) KILN_RETURN_IF_ERROR(CheckRuns(entries[index]));
  for (const IoDefinition& input : entries[index].inputs) {
    if (input.view && !flags.inputs.empty()) {
      return absl::InvalidArgumentError(
          "the plan takes camera frames, which only an app can give; bench and profile need no "
          "--input");
    }
    declared_inputs_.push_back({input.name, input.type, WithOpenAxes(input)});
  }
  KILN_ASSIGN_OR_RETURN(PlanFile split, PlanFile::Split(file));
  given_plan_ = {std::move(split), std::move(plan), PlanOrigin::kLocalCache,
                 decoding.Milliseconds()};
  return absl::OkStatus();
}

absl::Status Job::ReadInputs(const Flags& flags, std::vector<Shape>& shapes) {
  if (flags.inputs.size() != declared_inputs_.size()) return WrongInputCount(flags.inputs.size());
  KILN_ASSIGN_OR_RETURN(const std::vector<std::string> paths,
                        FilesInOrder(flags.inputs, declared_inputs_));
  // Then one plan serves every file. The run checks their lengths, and names the dimension.
  const bool has_bounds = std::ranges::any_of(shapes, HasBound);
  for (size_t i = 0; i < flags.inputs.size(); ++i) {
    const DeclaredInput& input = declared_inputs_[i];
    Shape open = shapes[i];
    std::ranges::replace_if(open, IsBound, -1);
    KILN_ASSIGN_OR_RETURN(const std::string file, ReadFile(paths[i]));
    auto tensor = DecodeInputFile(file, input.type, open, flags.normalization);
    KILN_RETURN_IF_ERROR(
        Annotate(tensor.status(), absl::StrCat(paths[i], ", for input '", input.name, "'")));
    if (!has_bounds) shapes[i] = tensor->shape;
    inputs_.push_back(*std::move(tensor));
  }
  return absl::OkStatus();
}

absl::Status Job::RequireInputs() const {
  return inputs_.size() == declared_inputs_.size() ? absl::OkStatus()
                                                   : WrongInputCount(inputs_.size());
}

absl::StatusOr<std::vector<Tensor>> Job::InputsOrNoise(const Plan& plan) const {
  if (!inputs_.empty()) return inputs_;
  // A bounded dimension has the length that --shape gives it, or else its bound.
  std::map<uint32_t, int64_t> lengths;
  for (size_t i = 0; i < std::min(shapes_.size(), plan.inputs.size()); ++i) {
    for (const auto [axis, dimension] : plan.inputs[i].bounded_axes) {
      const int64_t length = axis < shapes_[i].size() ? shapes_[i][axis] : -1;
      if (length > plan.dimensions[dimension].bound) {
        return absl::InvalidArgumentError(absl::StrCat(
            "--shape is past the bound of the dimension '", plan.dimensions[dimension].name, "'"));
      }
      if (length >= 0) lengths[dimension] = length;
    }
  }
  std::mt19937 random(1);
  std::vector<Tensor> tensors;
  for (const IoDefinition& input : plan.inputs) {
    KILN_ASSIGN_OR_RETURN(tensors.emplace_back(), Noise(input, lengths, random));
  }
  return tensors;
}

absl::Status Job::RunOnce(Model& model, std::span<const Tensor> inputs_or_noise) const {
  const absl::Status status = model.Infer(inputs_or_noise).status();
  return inputs_.empty() && absl::IsOutOfRange(status) ? absl::OkStatus() : status;
}

absl::Status Job::WrongInputCount(size_t given) const {
  const auto describe = [](std::string* out, const DeclaredInput& input) {
    absl::StrAppend(out, "'", input.name, "' ", Name(input.type), " ", ToString(input.shape));
  };
  const size_t wanted = declared_inputs_.size();
  return absl::InvalidArgumentError(absl::StrCat(
      "the model takes ", wanted, wanted == 1 ? " input (" : " inputs (",
      absl::StrJoin(declared_inputs_, ", ", describe), "), but --input gives ", given));
}

absl::StatusOr<ReadyPlan> Job::GetPlan(const GpuInfo& gpu) const {
  if (given_plan_) return *given_plan_;
  const Stopwatch fetching;
  KILN_ASSIGN_OR_RETURN(FetchedPlan fetched, source_->GetPlan(Request(gpu)));
  Warn(fetched.warning);
  return ReadyPlan::Decode(std::move(fetched.file), fetched.origin, fetching);
}

absl::StatusOr<FetchedPlan> Job::FetchRemotely(PlanRequest request) const {
  absl::Status outage;
  if (const std::optional<ModelName> name = request.model.name()) {
    KILN_ASSIGN_OR_RETURN(const Release release,
                          remote_->ResolveOrKept(*name, request.call, outage));
    KILN_ASSIGN_OR_RETURN(request, RequestForMember(request, *name, release.version));
  }
  KILN_ASSIGN_OR_RETURN(FetchedPlan plan, remote_->fetcher().FetchWithCheckOrKept(request));
  if (plan.self_check.empty()) {
    KILN_ASSIGN_OR_RETURN(plan.self_check, remote_->fetcher().FetchGivenCheck(request));
  }
  KILN_RETURN_IF_ERROR(RequireCheck(plan, /*given_check=*/""));
  plan.warning.Update(outage);
  return plan;
}

absl::StatusOr<ReadyPlan> Job::GetPlanWithCheck(const GpuInfo& gpu) const {
  if (given_plan_) return *given_plan_;
  const Stopwatch all;
  absl::Duration checking;
  KILN_ASSIGN_OR_RETURN(
      FetchedPlan fetched,
      remote_ ? FetchRemotely(Request(gpu)) : local_->GetPlanWithCheck(Request(gpu), checking));
  const double check_ms = absl::ToDoubleMilliseconds(checking);
  const double fetch_ms = all.Milliseconds() - check_ms;
  Warn(fetched.warning);
  KILN_ASSIGN_OR_RETURN(Plan plan, fetched.file.Decode());
  RefuseUncheckedEntryPoints(fetched.self_check, plan);
  plan.self_check = std::move(fetched.self_check);
  KILN_ASSIGN_OR_RETURN(PlanFile file, fetched.file.WithHeadOf(plan));
  KILN_ASSIGN_OR_RETURN(ReadyPlan ready, ReadyPlan::Decode(std::move(file), fetched.origin));
  ready.fetch_ms = fetch_ms;
  ready.check_ms = check_ms;
  return ready;
}

absl::StatusOr<ReadyPlan> Job::Select(ReadyPlan ready) const {
  if (signature_.empty()) return ready;
  KILN_ASSIGN_OR_RETURN(ready.plan, SelectEntryPoint(ready.plan, signature_));
  return ready;
}

absl::StatusOr<LoadedJob> Job::Load(const DeviceOpener& open, bool chooses_backend) const {
  KILN_ASSIGN_OR_RETURN(LoadedJob job, LoadWhole(open, chooses_backend));
  if (signature_.empty()) return job;
  KILN_ASSIGN_OR_RETURN(job.model, job.model->OpenEntryPoint(signature_));
  KILN_ASSIGN_OR_RETURN(job.ready, Select(std::move(job.ready)));
  return job;
}

absl::StatusOr<LoadedJob> Job::LoadWhole(const DeviceOpener& open_device,
                                         bool chooses_backend) const {
  const Stopwatch all;
  LoadedJob job;
  const auto open = [&](std::optional<Backend> backend) -> absl::StatusOr<GpuInfo> {
    const Stopwatch opening;
    auto device = open_device(backend);
    job.context_ms += opening.Milliseconds();
    KILN_ASSIGN_OR_RETURN(job.device, std::move(device));
    return job.device->info();
  };
  DeviceHooks hooks = {.build_ahead = [&](std::string_view head) {
    KILN_ASSIGN_OR_RETURN(const Plan plan, DecodePlanHead(head));
    return job.device->BuildAhead(plan);
  }};
  GpuInfo gpu;
  if (chooses_backend && model_ && model_->name()) {
    hooks.open = open;
  } else {
    KILN_ASSIGN_OR_RETURN(gpu, open(std::nullopt));
  }
  const auto load_plan = [&](const Plan& plan, const Companions& companions) {
    job.model.reset();
    const Stopwatch loading;
    auto model = LoadAndCheck(*job.device, WithCpuMemory(plan), companions);
    job.load_ms += loading.Milliseconds();
    KILN_ASSIGN_OR_RETURN(job.model, std::move(model));
    return absl::OkStatus();
  };
  if (given_plan_) {
    job.ready = *given_plan_;
    job.is_proven = !job.ready.plan.self_check.empty();
    KILN_RETURN_IF_ERROR(load_plan(job.ready.plan, {}));
    return job;
  }
  const auto load = [&](const PlanFile& file, std::string_view self_check,
                        std::string_view binaries) {
    KILN_ASSIGN_OR_RETURN(const Plan plan, file.Decode());
    return load_plan(plan, {self_check, binaries});
  };
  const PlanRequest request = Request(gpu);
  absl::Duration checking;
  const auto fetch = [&](const PlanRequest& asked) {
    return local_->GetPlanWithCheck(asked, checking);
  };
  KILN_ASSIGN_OR_RETURN(LoadedPlan loaded,
                        loader_ ? loader_->Load(request, Freshness::kLatest, load, hooks)
                                : LoadFile(request, fetch, local_->cache(), load));
  Warn(loaded.plan.warning);
  KILN_ASSIGN_OR_RETURN(job.ready,
                        ReadyPlan::Decode(std::move(loaded.plan.file), loaded.plan.origin, all));
  job.ready.check_ms = absl::ToDoubleMilliseconds(checking);
  job.ready.fetch_ms -= job.context_ms + job.load_ms + job.ready.check_ms;
  job.choice = loaded.choice;
  job.is_proven = loaded.is_proven;
  if (const std::optional<ModelName>& name = request.model.name()) {
    KILN_ASSIGN_OR_RETURN(job.release, loader_->StatusOf(*name));
  }
  return job;
}

void Job::FinishFetching(const std::vector<double>& runs_us) const {
  if (!loader_ || !model_ || !model_->name()) return;
  const ModelName name = model_->name().value_or(ModelName());
  if (const auto status = loader_->StatusOf(name); status.ok() && loader_->sends_reports()) {
    for (const double time : runs_us) status->times->AddRun(time);
    Warn(loader_->Report(name, 0));
  }
  // The load has warned of a server that fails.
  loader_->refresher().Await(absl::Minutes(1)).IgnoreError();
}

}  // namespace kiln
