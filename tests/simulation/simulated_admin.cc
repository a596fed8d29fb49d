#include "tests/simulation/simulated_admin.h"

#include "absl/time/clock.h"
#include "compiler/import/tflite/model_writer.h"
#include "plan_format/protocol/signing.h"
#include "plan_format/support/digest.h"

namespace kiln {
namespace {

constexpr absl::Duration kLongestRollout = absl::Minutes(10);

// Convolutions that each halve the picture and double its channels.
std::string WriteModel(uint32_t seed, const std::string& mark) {
  namespace fb = tflite::fb;
  tflite::ModelWriter writer;
  int x = writer.Input({1, 32, 32, 4});
  for (int64_t channels = 4; channels < 32; channels *= 2) {
    const int weights = writer.RandomFloats({2 * channels, 3, 3, channels}, seed);
    x = writer.Apply("CONV_2D", {x, weights, writer.RandomFloats({2 * channels}, seed)},
                     fb::CreateConv2DOptions(writer.buffer(), fb::Padding::SAME, 2, 2));
    writer.tensor(x).name = absl::StrCat("features", 2 * channels, mark);
  }
  return writer.Finish({x});
}

}  // namespace

v1::TagChange SimulatedAdmin::Automatic(uint32_t stage_seconds) {
  v1::TagChange change;
  change.set_percent(0);
  change.mutable_automatic()->set_stage_seconds(stage_seconds);
  return change;
}

absl::StatusOr<uint32_t> SimulatedAdmin::Publish(const std::string& name,
                                                 const v1::TagChange& change) {
  const std::string model = WriteModel(models_++, mark_);
  KILN_RETURN_IF_ERROR(server_.UploadFile("model", model));
  v1::PublishRequest request;
  request.set_name(name);
  request.add_members()->set_model(Digest::Of(model).Hex());
  *request.mutable_change() = change;
  KILN_ASSIGN_OR_RETURN(const auto published, server_.Ask<v1::Published>(request));
  return published.version();
}

absl::Status SimulatedAdmin::Settle(const std::string& name) {
  for (bool is_settled = false; !is_settled;) {
    KILN_ASSIGN_OR_RETURN(is_settled, fleet_.MakeRound(name, Calls::kAll));
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::Rollout> SimulatedAdmin::Follow(
    const std::string& name, Calls calls, absl::FunctionRef<bool(const v1::Rollout&)> is_over) {
  v1::ShowRolloutRequest request;
  request.set_name(name);
  for (const absl::Time end = absl::Now() + kLongestRollout; absl::Now() < end;) {
    KILN_ASSIGN_OR_RETURN(const bool is_settled, fleet_.MakeRound(name, calls));
    KILN_ASSIGN_OR_RETURN(const auto details, server_.Ask<v1::RolloutDetails>(request));
    if (is_over(details.rollout())) return details.rollout();
    if (is_settled) absl::SleepFor(absl::Milliseconds(250));
  }
  return absl::DeadlineExceededError("the rollout of " + name + " does not end");
}

absl::Status SimulatedAdmin::ProveAndTune(const GpuInfo& gpu) {
  v1::GetWorkRequest asked;
  asked.set_gpu_info(EncodeGpuInfo(gpu));
  KILN_ASSIGN_OR_RETURN(const auto list, server_.Ask<v1::GetWorkResponse>(asked));
  const auto about = [](const v1::Work& work, auto request) {
    *request.mutable_query() = work.query();
    return request;
  };
  for (const v1::Work& work : list.work()) {
    auto get = about(work, v1::GetPlanRequest());
    get.set_awaits_check(true);
    KILN_ASSIGN_OR_RETURN(const auto answer, server_.Ask<v1::GetPlanResponse>(get));
    v1::Offer offer;
    KILN_RETURN_IF_ERROR(OpenSigned(answer.offer(), {}, offer));
    auto proof = about(work, v1::ReportProofRequest());
    proof.set_plan(offer.plan());
    proof.set_self_check(offer.self_check());
    KILN_RETURN_IF_ERROR(server_.Ask(proof).status());

    auto propose = about(work, v1::ProposeRequest());
    propose.set_max_configs(2);
    KILN_ASSIGN_OR_RETURN(const auto proposed, server_.Ask<v1::ProposeResponse>(propose));
    for (const v1::Proposal& proposal : proposed.proposals()) {
      if (proposal.whole_plans()) continue;
      auto report = about(work, v1::ReportRequest());
      report.set_key(proposal.key());
      for (const std::string& config : proposal.configs()) {
        v1::Measurement& measurement = *report.add_measurements();
        measurement.set_config(config);
        measurement.set_time_us(proposal.estimated_us());
      }
      KILN_RETURN_IF_ERROR(server_.Ask<v1::ReportResponse>(report).status());
    }
    KILN_RETURN_IF_ERROR(server_.Ask(about(work, v1::FinishTuningRequest())).status());
  }
  return absl::OkStatus();
}

}  // namespace kiln
