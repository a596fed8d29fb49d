#include "client/cli/model_file.h"

#include <utility>

#include "compiler/import/import.h"
#include "plan_format/plan_file.h"
#include "plan_format/support/files.h"
#include "plan_format/support/status_macros.h"

namespace kiln {

absl::StatusOr<std::string> ReadModelFile(const std::filesystem::path& path) {
  KILN_ASSIGN_OR_RETURN(std::string contents, ReadFile(path));
  if (LooksLikePlan(contents)) return contents;
  absl::StatusOr<std::string> whole = InlineExternalData(
      std::move(contents),
      [&](const std::string& sibling) { return ReadFile(path.parent_path() / sibling); });
  KILN_RETURN_IF_ERROR(Annotate(whole.status(), path));
  return whole;
}

}  // namespace kiln
