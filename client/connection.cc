#include "client/connection.h"

#include <optional>
#include <utility>

#include "client/rpc.h"
#include "plan_format/service/address.h"

namespace kiln {
namespace {

using Admin = v1::Admin::Stub;
using Plans = v1::Plans::Stub;
using Tuning = v1::Tuning::Stub;

// A busy server with a small cache can evict a model between its upload and its use.
constexpr int kMostUploads = 3;

// The digest of a model, and its file if the caller has that.
struct KnownModel {
  Digest digest;
  std::optional<std::string_view> file;
};

absl::Status UploadModel(ServerChannel& server, const Digest& digest, std::string_view file,
                         const CallOptions& options) {
  const auto pack = [&](std::string_view piece) {
    v1::UploadModelRequest request;
    if (piece.data() == file.data()) request.set_model(digest.Hex());
    request.set_data(std::string(piece));
    return request;
  };
  return Upload(server, &Plans::UploadModel, file, pack, options).status();
}

// Runs `call`, and again after an upload if the server lacks the model.
template <typename Function>
auto WithModel(ServerChannel& server, const KnownModel& model, Function call,
               const CallOptions& options = {}) -> decltype(call()) {
  for (int uploads = 0;; ++uploads) {
    auto result = call();
    if (!absl::IsNotFound(result.status()) || !model.file || uploads == kMostUploads) return result;
    KILN_RETURN_IF_ERROR(UploadModel(server, model.digest, *model.file, options));
  }
}

class RemoteTuning : public TuningSession {
 public:
  // `model.file` points into `request`'s shared contents.
  RemoteTuning(ServerChannel& server, const PlanRequest& request, const KnownModel& model)
      : server_(server),
        owner_of_file_(request.model),
        model_(model),
        query_(ToWire(PlanQuery{model.digest, request.gpu, request.options})) {}

  absl::StatusOr<std::vector<Proposal>> Propose(uint32_t max_configs) override {
    v1::ProposeRequest request;
    request.set_max_configs(max_configs);
    KILN_ASSIGN_OR_RETURN(const auto response, Ask(&Tuning::Propose, request));
    return ListFromWire<Proposal>(response.proposals());
  }

  // The server hands the same work to any device that asks.
  absl::StatusOr<bool> Claim(const std::string& /*work*/) override { return true; }

  absl::StatusOr<std::string> GetTrial(const std::string& key,
                                       std::span<const std::string> configs) override {
    v1::GetTrialRequest request;
    request.set_key(key);
    request.mutable_configs()->Add(configs.begin(), configs.end());
    return AskForFile(&Tuning::GetTrial, request);
  }

  absl::StatusOr<std::string> Report(const std::string& key,
                                     std::span<const Measurement> measurements) override {
    v1::ReportRequest request;
    request.set_key(key);
    ListToWire(measurements, request.mutable_measurements());
    KILN_ASSIGN_OR_RETURN(const auto response, Ask(&Tuning::Report, request));
    return response.winner();
  }

  absl::StatusOr<std::optional<std::string>> GetCandidate() override {
    KILN_ASSIGN_OR_RETURN(std::string file,
                          AskForFile(&Tuning::GetCandidate, v1::GetCandidateRequest()));
    if (file.empty()) return std::nullopt;
    return file;
  }

  absl::StatusOr<bool> Confirm(const PlanComparison& comparison) override {
    KILN_ASSIGN_OR_RETURN(const auto response, Ask(&Tuning::Confirm, ToWire(comparison)));
    return response.promoted();
  }

 private:
  template <typename Request, typename Response>
  absl::StatusOr<Response> Ask(grpc::Status (Tuning::*method)(grpc::ClientContext*, const Request&,
                                                              Response*),
                               Request request) {
    *request.mutable_query() = query_;
    return WithModel(server_, model_, [&] { return Call(server_, method, request); });
  }

  template <typename Method, typename Request>
  absl::StatusOr<std::string> AskForFile(Method method, Request request) {
    *request.mutable_query() = query_;
    return WithModel(server_, model_, [&] { return DownloadFile(server_, method, request); });
  }

  ServerChannel& server_;
  ModelRef owner_of_file_;
  KnownModel model_;
  v1::PlanQuery query_;
};

class GrpcConnection : public Connection {
 public:
  explicit GrpcConnection(const ServerOptions& server) : server_(server) {}

  absl::StatusOr<std::vector<DeclaredInput>> DescribeModel(const ModelRef& ref) override {
    KILN_ASSIGN_OR_RETURN(const KnownModel model, Resolve(ref));
    v1::DescribeModelRequest request;
    request.set_model(model.digest.Hex());
    const auto call = [&] { return Call(server_, &Plans::DescribeModel, request); };
    KILN_ASSIGN_OR_RETURN(const auto response, WithModel(server_, model, call));
    return ListFromWire<DeclaredInput>(response.inputs());
  }

  absl::StatusOr<ServedPlan> GetPlan(const PlanRequest& wanted) override {
    KILN_ASSIGN_OR_RETURN(const KnownModel model, Resolve(wanted.model, wanted.call));
    v1::GetPlanRequest request;
    *request.mutable_query() = ToWire(PlanQuery{model.digest, wanted.gpu, wanted.options});
    const auto call = [&] { return Call(server_, &Plans::GetPlan, request, wanted.call); };
    KILN_ASSIGN_OR_RETURN(const auto response, WithModel(server_, model, call, wanted.call));
    return FromWire(response);
  }

  absl::Status ReadSegments(const Digest& plan, std::span<const uint32_t> indices, uint64_t skip,
                            const CallOptions& call,
                            absl::FunctionRef<absl::Status(std::string_view)> receive) override {
    v1::ReadSegmentsRequest request;
    request.set_plan(plan.Hex());
    request.mutable_segments()->Add(indices.begin(), indices.end());
    request.set_accept_zstd(true);
    request.set_skip_bytes(skip);
    return Download(server_, &Plans::ReadSegments, request, call, receive);
  }

  absl::StatusOr<std::unique_ptr<TuningSession>> StartTuning(const PlanRequest& request) override {
    KILN_ASSIGN_OR_RETURN(const KnownModel model, Resolve(request.model));
    return std::make_unique<RemoteTuning>(server_, request, model);
  }

  absl::StatusOr<PublishedModel> Publish(std::string_view name, std::string_view file) override {
    KILN_ASSIGN_OR_RETURN(const ModelName parsed, ModelName::Parse(name));
    const KnownModel model{Digest::Of(file), file};
    v1::PublishRequest request;
    request.set_name(parsed.ToString());
    request.set_model(model.digest.Hex());
    const auto call = [&] { return Call(server_, &Admin::Publish, request); };
    KILN_ASSIGN_OR_RETURN(const auto response, WithModel(server_, model, call));
    return FromWire(response);
  }

  absl::StatusOr<std::vector<PublishedModel>> ListModels() override {
    KILN_ASSIGN_OR_RETURN(const auto response,
                          Call(server_, &Admin::ListModels, v1::ListModelsRequest()));
    return ListFromWire<PublishedModel>(response.models());
  }

  absl::StatusOr<std::vector<CachedPlan>> ListPlans() override {
    KILN_ASSIGN_OR_RETURN(const auto response,
                          Call(server_, &Admin::ListPlans, v1::ListPlansRequest()));
    return ListFromWire<CachedPlan>(response.plans());
  }

  absl::StatusOr<ServerStats> GetStats() override {
    KILN_ASSIGN_OR_RETURN(const auto response,
                          Call(server_, &Admin::GetStats, v1::GetStatsRequest()));
    return FromWire(response);
  }

  absl::Status RemoveModel(std::string_view name) override {
    KILN_ASSIGN_OR_RETURN(const ModelName parsed, ModelName::Parse(name));
    v1::RemoveModelRequest request;
    request.set_name(parsed.ToString());
    return Call(server_, &Admin::RemoveModel, request).status();
  }

  absl::Status RemovePlan(const Digest& plan) override {
    v1::RemovePlanRequest request;
    request.set_plan(plan.Hex());
    return Call(server_, &Admin::RemovePlan, request).status();
  }

  absl::StatusOr<std::string> ExportRecords() override {
    return DownloadFile(server_, &Admin::ExportRecords, v1::ExportRecordsRequest());
  }

  absl::StatusOr<uint64_t> ImportRecords(std::string_view text) override {
    const auto pack = [](std::string_view piece) { return PackChunk(piece, /*allow_zstd=*/false); };
    KILN_ASSIGN_OR_RETURN(const auto response, Upload(server_, &Admin::ImportRecords, text, pack));
    return response.records();
  }

 private:
  absl::StatusOr<KnownModel> Resolve(const ModelRef& model, const CallOptions& call = {}) {
    const std::optional<ModelName>& name = model.name();
    if (!name) return KnownModel{model.digest(), model.contents()};
    v1::ResolveNameRequest request;
    request.set_name(name->ToString());
    KILN_ASSIGN_OR_RETURN(const auto response, Call(server_, &Plans::ResolveName, request, call));
    KILN_ASSIGN_OR_RETURN(const Digest digest, Digest::FromHex(response.model()));
    return KnownModel{digest};
  }

  ServerChannel server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Connection>> Connection::Open(const ServerOptions& server) {
  KILN_RETURN_IF_ERROR(Address::Parse(server.address).status());
  return std::make_unique<GrpcConnection>(server);
}

absl::StatusOr<std::unique_ptr<AdminClient>> AdminClient::Open(const ServerOptions& server) {
  return Connection::Open(server);
}

}  // namespace kiln
