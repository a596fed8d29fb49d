#pragma once

#include <memory>
#include <string>

#include "plan_format/service/model_name.h"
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

  absl::StatusOr<std::shared_ptr<const SignedMapping>> Resolve(const ModelName& name);
  // Compiles what is missing.
  absl::StatusOr<v1::GetPlanResponse> Offer(const PlanQuery& query, Role role,
                                            const std::string& known_offer);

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
  };

  absl::StatusOr<v1::Signed> Seal(const google::protobuf::MessageLite& statement);
  // If it is NotFound, `missing` is what to compile.
  absl::StatusOr<SignedOffer> Load(const PlanQuery& query, Role role, PlanQuery& missing);

  const Replica replica_;
  HotCache<Keys> keys_;
  HotCache<SignedMapping> mappings_;
  HotCache<SignedOffer> offers_;
};

}  // namespace kiln
