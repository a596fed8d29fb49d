#include "client/cli/commands/profiles.h"

#include <string_view>
#include <utility>

#include "absl/strings/str_join.h"
#include "plan_format/device/gpu_info_json.h"
#include "plan_format/support/files.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

struct ProfileFile {
  const char* name;
  std::string_view json;
};

const std::initializer_list<ProfileFile> kProfileFiles = {
#include "client/cli/commands/profiles.inc"
};

}  // namespace

absl::StatusOr<std::vector<NamedGpu>> BuiltInProfiles() {
  std::vector<NamedGpu> profiles;
  for (const auto& [name, json] : kProfileFiles) {
    KILN_ASSIGN_OR_RETURN(GpuInfo gpu, GpuInfoFromJson(json));
    profiles.push_back({name, std::move(gpu)});
  }
  return profiles;
}

absl::StatusOr<GpuInfo> ReadGpuFlag(const std::string& text) {
  std::vector<std::string> names;
  for (const auto& [name, json] : kProfileFiles) {
    if (text == name) return GpuInfoFromJson(json);
    names.emplace_back(name);
  }
  const absl::StatusOr<std::string> file = ReadFile(text);
  if (!file.ok()) {
    return absl::Status(file.status().code(),
                        absl::StrCat(file.status().message(), "; the built-in profiles are ",
                                     absl::StrJoin(names, ", ")));
  }
  absl::StatusOr<GpuInfo> gpu = GpuInfoFromJson(*file);
  KILN_RETURN_IF_ERROR(Annotate(gpu.status(), text));
  return gpu;
}

}  // namespace kiln
