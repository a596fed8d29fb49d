#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "client/admin_client.h"
#include "client/plan_source.h"

namespace kiln {

// All of a server's methods, on plain values. A call that names a model file uploads it if the
// server lacks it. Thread-safe.
class Connection : public AdminClient {
 public:
  // Nothing connects until the first call.
  static absl::StatusOr<std::unique_ptr<Connection>> Open(const ServerOptions& server);

  virtual absl::StatusOr<std::vector<DeclaredInput>> DescribeModel(const ModelRef& model) = 0;

  virtual absl::StatusOr<ServedPlan> GetPlan(const PlanRequest& request) = 0;

  // Passes on the joined segments in pieces, without their first `skip` bytes. NotFound means that
  // the server no longer has the plan.
  virtual absl::Status ReadSegments(const Digest& plan, std::span<const uint32_t> indices,
                                    uint64_t skip, const CallOptions& call,
                                    absl::FunctionRef<absl::Status(std::string_view)> receive) = 0;

  // This connection must outlive the session.
  virtual absl::StatusOr<std::unique_ptr<TuningSession>> StartTuning(
      const PlanRequest& request) = 0;
};

}  // namespace kiln
