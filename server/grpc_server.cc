#include "server/grpc_server.h"

#include <grpc/support/log.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <string>

#include "plan_format/service/service.grpc.pb.h"
#include "plan_format/service/wire.h"

namespace kiln {
namespace {

using Context = grpc::ServerContext;
using ChunkWriter = grpc::ServerWriter<v1::Chunk>;

constexpr std::chrono::seconds kShutdownGrace(10);
constexpr size_t kLongestErrorMessage = 1 << 16;
// Clients ping during a long call to tell a slow compile from a dead server.
constexpr int kShortestPingIntervalMs = 1000;

grpc::Status Answer(const std::function<absl::Status()>& handler) {
  const absl::Status status = handler();
  return {static_cast<grpc::StatusCode>(status.code()),
          std::string(status.message().substr(0, kLongestErrorMessage))};
}

absl::Status Send(std::string_view bytes, bool allow_zstd, ChunkWriter& writer) {
  for (size_t offset = 0; offset < bytes.size(); offset += kChunkBytes) {
    if (!writer.Write(PackChunk(bytes.substr(offset, kChunkBytes), allow_zstd))) {
      return absl::CancelledError("the client has gone");
    }
  }
  return absl::OkStatus();
}

class PlansService : public v1::Plans::Service {
 public:
  PlansService(Store& store, Planner& planner) : store_(store), planner_(planner) {}

  grpc::Status ResolveName(Context*, const v1::ResolveNameRequest* request,
                           v1::ResolveNameResponse* response) override {
    return Answer([&] {
      KILN_ASSIGN_OR_RETURN(const ModelName name, ModelName::Parse(request->name()));
      KILN_ASSIGN_OR_RETURN(const Digest model, store_.Resolve(name));
      response->set_model(model.Hex());
      return absl::OkStatus();
    });
  }

  grpc::Status UploadModel(Context*, grpc::ServerReader<v1::UploadModelRequest>* reader,
                           v1::UploadModelResponse*) override {
    return Answer([&] {
      v1::UploadModelRequest piece;
      if (!reader->Read(&piece)) return absl::InvalidArgumentError("the upload is empty");
      KILN_ASSIGN_OR_RETURN(const Digest digest, Digest::FromHex(piece.model()));
      std::string file = piece.data();
      while (reader->Read(&piece)) {
        if (file.size() + piece.data().size() > kMaxFileBytes) {
          return absl::ResourceExhaustedError("the model exceeds 2 GiB");
        }
        file += piece.data();
      }
      return planner_.AddModel(digest, file);
    });
  }

  grpc::Status DescribeModel(Context*, const v1::DescribeModelRequest* request,
                             v1::DescribeModelResponse* response) override {
    return Answer([&] {
      KILN_ASSIGN_OR_RETURN(const Digest model, Digest::FromHex(request->model()));
      KILN_ASSIGN_OR_RETURN(const auto inputs, planner_.DescribeModel(model));
      ListToWire(inputs, response->mutable_inputs());
      return absl::OkStatus();
    });
  }

  grpc::Status GetPlan(Context*, const v1::GetPlanRequest* request,
                       v1::GetPlanResponse* response) override {
    return Answer([&] {
      KILN_ASSIGN_OR_RETURN(const PlanQuery query, FromWire(request->query()));
      KILN_ASSIGN_OR_RETURN(const ServedPlan plan, planner_.GetPlan(query));
      *response = ToWire(plan);
      return absl::OkStatus();
    });
  }

  grpc::Status ReadSegments(Context*, const v1::ReadSegmentsRequest* request,
                            ChunkWriter* writer) override {
    return Answer([&] {
      KILN_ASSIGN_OR_RETURN(const Digest plan, Digest::FromHex(request->plan()));
      const std::vector<uint32_t> indices(request->segments().begin(), request->segments().end());
      uint64_t to_skip = request->skip_bytes();
      return store_.ReadSegments(plan, indices, [&](std::string_view segment) {
        const uint64_t skipped = std::min<uint64_t>(to_skip, segment.size());
        segment.remove_prefix(skipped);
        to_skip -= skipped;
        return Send(segment, request->accept_zstd(), *writer);
      });
    });
  }

 private:
  Store& store_;
  Planner& planner_;
};

class TuningService : public v1::Tuning::Service {
 public:
  explicit TuningService(Planner& planner) : planner_(planner) {}

  grpc::Status Propose(Context*, const v1::ProposeRequest* request,
                       v1::ProposeResponse* response) override {
    return AnswerInSession(request->query(), [&](TuningSession& session) {
      KILN_ASSIGN_OR_RETURN(const auto proposals, session.Propose(request->max_configs()));
      ListToWire(proposals, response->mutable_proposals());
      return absl::OkStatus();
    });
  }

  grpc::Status GetTrial(Context*, const v1::GetTrialRequest* request,
                        ChunkWriter* writer) override {
    return AnswerInSession(request->query(), [&](TuningSession& session) {
      const std::vector<std::string> configs(request->configs().begin(), request->configs().end());
      KILN_ASSIGN_OR_RETURN(const std::string file, session.GetTrial(request->key(), configs));
      return Send(file, /*allow_zstd=*/false, *writer);
    });
  }

  grpc::Status Report(Context*, const v1::ReportRequest* request,
                      v1::ReportResponse* response) override {
    return AnswerInSession(request->query(), [&](TuningSession& session) {
      KILN_ASSIGN_OR_RETURN(const auto measured,
                            ListFromWire<Measurement>(request->measurements()));
      KILN_ASSIGN_OR_RETURN(*response->mutable_winner(), session.Report(request->key(), measured));
      return absl::OkStatus();
    });
  }

  grpc::Status GetCandidate(Context*, const v1::GetCandidateRequest* request,
                            ChunkWriter* writer) override {
    return AnswerInSession(request->query(), [&](TuningSession& session) {
      KILN_ASSIGN_OR_RETURN(const std::optional<std::string> file, session.GetCandidate());
      return file ? Send(*file, /*allow_zstd=*/false, *writer) : absl::OkStatus();
    });
  }

  grpc::Status Confirm(Context*, const v1::ConfirmRequest* request,
                       v1::ConfirmResponse* response) override {
    return AnswerInSession(request->query(), [&](TuningSession& session) {
      KILN_ASSIGN_OR_RETURN(const PlanComparison comparison, FromWire(*request));
      KILN_ASSIGN_OR_RETURN(const bool promoted, session.Confirm(comparison));
      response->set_promoted(promoted);
      return absl::OkStatus();
    });
  }

 private:
  grpc::Status AnswerInSession(const v1::PlanQuery& wire,
                               const std::function<absl::Status(TuningSession&)>& handler) {
    return Answer([&] {
      KILN_ASSIGN_OR_RETURN(const PlanQuery query, FromWire(wire));
      KILN_ASSIGN_OR_RETURN(const auto session, planner_.StartTuning(query));
      return handler(*session);
    });
  }

  Planner& planner_;
};

class AdminService : public v1::Admin::Service {
 public:
  AdminService(Store& store, Planner& planner) : store_(store), planner_(planner) {}

  grpc::Status Publish(Context*, const v1::PublishRequest* request,
                       v1::PublishedModel* response) override {
    return Answer([&] {
      KILN_ASSIGN_OR_RETURN(const ModelName name, ModelName::Parse(request->name()));
      KILN_ASSIGN_OR_RETURN(const Digest model, Digest::FromHex(request->model()));
      KILN_ASSIGN_OR_RETURN(const PublishedModel published, store_.Publish(name, model));
      *response = ToWire(published);
      return absl::OkStatus();
    });
  }

  grpc::Status ListModels(Context*, const v1::ListModelsRequest*,
                          v1::ListModelsResponse* response) override {
    return Answer([&] {
      KILN_ASSIGN_OR_RETURN(const auto models, store_.catalog().ListNames());
      ListToWire(models, response->mutable_models());
      return absl::OkStatus();
    });
  }

  grpc::Status ListPlans(Context*, const v1::ListPlansRequest*,
                         v1::ListPlansResponse* response) override {
    return Answer([&] {
      KILN_ASSIGN_OR_RETURN(const auto plans, store_.ListPlans());
      ListToWire(plans, response->mutable_plans());
      return absl::OkStatus();
    });
  }

  grpc::Status GetStats(Context*, const v1::GetStatsRequest*, v1::Stats* response) override {
    return Answer([&] {
      KILN_ASSIGN_OR_RETURN(const ServerStats stats, planner_.GetStats());
      *response = ToWire(stats);
      return absl::OkStatus();
    });
  }

  grpc::Status RemoveModel(Context*, const v1::RemoveModelRequest* request,
                           v1::RemoveModelResponse*) override {
    return Answer([&] {
      KILN_ASSIGN_OR_RETURN(const ModelName name, ModelName::Parse(request->name()));
      return store_.RemoveModel(name);
    });
  }

  grpc::Status RemovePlan(Context*, const v1::RemovePlanRequest* request,
                          v1::RemovePlanResponse*) override {
    return Answer([&] {
      KILN_ASSIGN_OR_RETURN(const Digest plan, Digest::FromHex(request->plan()));
      return store_.RemovePlan(plan);
    });
  }

  grpc::Status ExportRecords(Context*, const v1::ExportRecordsRequest*,
                             ChunkWriter* writer) override {
    return Answer([&] {
      KILN_ASSIGN_OR_RETURN(const auto lines, store_.catalog().ListRecords());
      return Send(FormatRecords(lines), /*allow_zstd=*/false, *writer);
    });
  }

  grpc::Status ImportRecords(Context* context, grpc::ServerReader<v1::Chunk>* reader,
                             v1::ImportRecordsResponse* response) override {
    return Answer([&] {
      std::string text;
      for (v1::Chunk chunk; reader->Read(&chunk);) KILN_RETURN_IF_ERROR(AppendChunk(chunk, text));
      if (context->IsCancelled()) return absl::CancelledError("the client has gone");
      KILN_ASSIGN_OR_RETURN(const std::vector<RecordLine> lines, ParseRecords(text));
      response->set_records(lines.size());
      return store_.ImportRecords(lines);
    });
  }

 private:
  Store& store_;
  Planner& planner_;
};

class RunningServer : public GrpcServer {
 public:
  RunningServer(Store& store, Planner& planner)
      : plans_(store, planner), tuning_(planner), admin_(store, planner) {}

  ~RunningServer() override {
    if (server_) server_->Shutdown(std::chrono::system_clock::now() + kShutdownGrace);
  }

  absl::Status Listen(const Address& address) {
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    grpc::ServerBuilder builder;
    builder.AddListeningPort(address.ToString(), grpc::InsecureServerCredentials(), &port_);
    // Otherwise a second server on the port would silently take half of the calls.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                               kShortestPingIntervalMs);
    builder.RegisterService(&plans_).RegisterService(&tuning_).RegisterService(&admin_);

    // gRPC logs a failure to listen as a page of nested errors.
    gpr_set_log_function([](gpr_log_func_args*) {});
    server_ = builder.BuildAndStart();
    gpr_set_log_function(nullptr);
    if (server_) return absl::OkStatus();
    return absl::UnavailableError(
        "cannot listen on " + address.ToString() +
        ": the port is in use or reserved, or the host is not this machine");
  }

  int port() const override { return port_; }

 private:
  PlansService plans_;
  TuningService tuning_;
  AdminService admin_;
  int port_ = 0;
  std::unique_ptr<grpc::Server> server_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<GrpcServer>> GrpcServer::Start(const Address& address, Store& store,
                                                              Planner& planner) {
  auto server = std::make_unique<RunningServer>(store, planner);
  KILN_RETURN_IF_ERROR(server->Listen(address));
  return server;
}

}  // namespace kiln
