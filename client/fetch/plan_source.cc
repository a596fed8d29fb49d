#include "client/fetch/plan_source.h"

#include <utility>

#include "plan_format/support/status_macros.h"

namespace kiln {

ModelRef ModelRef::FromBytes(SharedBytes contents) {
  ModelRef model;
  model.digest_ = Digest::Of(contents.view());
  model.contents_ = std::move(contents);
  model.is_file_ = true;
  return model;
}

absl::StatusOr<ModelRef> ModelRef::FromName(std::string_view name) {
  ModelRef model;
  KILN_ASSIGN_OR_RETURN(model.name_, ModelName::Parse(name));
  return model;
}

ModelRef ModelRef::FromDigest(const Digest& digest) {
  ModelRef model;
  model.digest_ = digest;
  return model;
}

std::string Name(PlanOrigin origin) {
  if (origin == PlanOrigin::kCompiled) return "compiled";
  return origin == PlanOrigin::kServerCache ? "server_cache" : "local_cache";
}

}  // namespace kiln
