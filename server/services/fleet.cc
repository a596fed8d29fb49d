#include "server/catalog/fleet_views.h"
#include "server/catalog/rollouts.h"
#include "server/rollouts/commands.h"
#include "server/services/replica.h"

namespace kiln {
namespace {

// Request is an AdvanceRequest or a HaltRequest.
template <typename Request, absl::Status (*kCommand)(Sql&, const ModelName&, const DriverKey&)>
absl::StatusOr<v1::RolloutDetails> Steer(const Replica& replica, const Request& request,
                                         Exchange&) {
  KILN_ASSIGN_OR_RETURN(const ModelName tag, ModelName::Parse(request.name()));
  replica.ledger.SaveIfFew();
  return replica.database.Change([&](Sql& sql) -> absl::StatusOr<v1::RolloutDetails> {
    KILN_RETURN_IF_ERROR(kCommand(sql, tag, {request.device_class(), request.driver()}));
    return ShowRollout(sql, tag);
  });
}

absl::StatusOr<v1::Rollouts> Rollouts(const Replica& replica,
                                      const v1::ListRolloutsRequest& request, Exchange&) {
  return replica.database.Read([&](Sql& sql) { return ListRollouts(sql, request.page()); });
}

absl::StatusOr<v1::RolloutDetails> Rollout(const Replica& replica,
                                           const v1::ShowRolloutRequest& request, Exchange&) {
  KILN_ASSIGN_OR_RETURN(const ModelName tag, ModelName::Parse(request.name()));
  return replica.database.Read([&](Sql& sql) { return ShowRollout(sql, tag, request.page()); });
}

absl::StatusOr<v1::ListDevicesResponse> Devices(const Replica& replica,
                                                const v1::ListDevicesRequest& request, Exchange&) {
  replica.ledger.SaveIfFew();
  KILN_ASSIGN_OR_RETURN(const auto totals, replica.census.Totals());
  return replica.database.Read([&](Sql& sql) { return ListDevices(sql, *totals, request); });
}

absl::StatusOr<v1::Grid> Grid(const Replica& replica, const v1::ShowGridRequest& request,
                              Exchange&) {
  replica.ledger.SaveIfFew();
  return replica.database.Read([&](Sql& sql) { return ShowGrid(sql, request); });
}

absl::StatusOr<v1::ReportSums> Reports(const Replica& replica,
                                       const v1::ShowReportsRequest& request, Exchange&) {
  replica.ledger.SaveIfFew();
  return replica.database.Read([&](Sql& sql) { return ShowReports(sql, request); });
}

absl::StatusOr<v1::TuningQueue> Queue(const Replica& replica, const v1::ListQueueRequest&,
                                      Exchange&) {
  replica.ledger.SaveIfFew();
  KILN_ASSIGN_OR_RETURN(const auto totals, replica.census.Totals());
  return totals->queue;
}

}  // namespace

void AddFleetMethods(const Replica& replica, Router& router) {
  router.OnEach(replica, Steer<v1::AdvanceRequest, AdvanceRollout>,
                Steer<v1::HaltRequest, HaltRollout>, Rollouts, Rollout, Devices, Grid, Reports,
                Queue);
}

}  // namespace kiln
