#pragma once

#include <memory>
#include <optional>
#include <string>

#include "plan_format/protocol/model_name.h"
#include "server/services/replica.h"

namespace kiln {

// Mappings and offers, signed and kept hot. Thread-safe.
class Statements {
 public:
  struct SignedMapping {
    v1::Mapping mapping;
    v1::Signed sealed;
  };

  explicit Statements(const Replica& replica);

  absl::StatusOr<std::shared_ptr<const SignedMapping>> Resolve(
      const ModelName& name, const std::optional<DriverKey>& driver = std::nullopt);
  // Compiles what is missing or an earlier compiler's, and has its check computed. `query` is the
  // request's.
  absl::StatusOr<v1::GetPlanResponse> Offer(const PlanQuery& query,
                                            const v1::GetPlanRequest& request, Exchange& exchange);

 private:
  struct Keys {
    std::vector<SigningKey> signing;
    std::vector<v1::Signed> successions;
  };
  struct SignedOffer {
    v1::Offer offer;
    v1::Signed sealed;
    // Of `sealed`.
    std::string digest;
    bool is_published = false;
    // The query whose plan this is, if an earlier compiler made that.
    std::optional<PlanQuery> outdated;
  };

  absl::StatusOr<v1::Signed> Seal(const google::protobuf::MessageLite& statement);
  // It fails and sets `missing` if that query has yet to be compiled.
  absl::StatusOr<SignedOffer> Load(const PlanQuery& query, Role role, bool wants_check,
                                   std::optional<PlanQuery>& missing);
  absl::StatusOr<std::shared_ptr<const SignedOffer>> FindOrCompile(const PlanQuery& query,
                                                                   bool wants_check,
                                                                   const Exchange& exchange,
                                                                   bool& has_compiled);
  // For as long as that very offer is hot.
  Repeat RepeatOf(const std::shared_ptr<const SignedOffer>& offer, const PlanQuery& query,
                  bool wants_check, std::string response);

  const Replica replica_;
  HotCache<Keys> keys_;
  HotCache<SignedMapping> mappings_;
  HotCache<SignedOffer> offers_;
  // Each caller that waits for a check holds a thread.
  Gate awaiting_check_{256};
};

}  // namespace kiln
