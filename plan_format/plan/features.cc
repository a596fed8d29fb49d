#include "plan_format/plan/features.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"

namespace kiln {
namespace {

struct FeatureRow {
  const char* name;
  const char* library;

  Feature feature() const { return {name, library}; }
};

constexpr FeatureRow kInt64Outputs = {"int64-outputs", "0.2.0"};
constexpr FeatureRow kEntryPoints = {"entry-points", "0.2.0"};
constexpr FeatureRow kLoops = {"loops", "0.2.0"};
constexpr FeatureRow kBoundedDimensions = {"bounded-dimensions", "0.2.0"};
constexpr FeatureRow kBinaryKernels = {"binary-kernels", "0.2.0"};
constexpr FeatureRow kExternalTextures = {"external-textures", "0.2.0"};
constexpr FeatureRow kCaches = {"caches", "0.2.0"};
constexpr std::array kFeatureRows = {kInt64Outputs,  kEntryPoints,      kLoops, kBoundedDimensions,
                                     kBinaryKernels, kExternalTextures, kCaches};

// For an EntryPoint, or for a Plan's first.
std::vector<Feature> FeaturesOfEntryPoint(const auto& entry) {
  std::vector<Feature> features;
  const auto has_high_words = [](const IoDefinition& io) { return io.high_words.size > 0; };
  if (std::ranges::any_of(entry.outputs, has_high_words)) {
    features.push_back(kInt64Outputs.feature());
  }
  if (!entry.loops.empty()) features.push_back(kLoops.feature());
  if (!entry.dimensions.empty()) features.push_back(kBoundedDimensions.feature());
  return features;
}

}  // namespace

std::vector<Feature> FeaturesOf(const Plan& plan) {
  std::vector<Feature> features = FeaturesOfEntryPoint(plan);
  // A library without entry points runs the first, which is right unless that is refused.
  if (!plan.refusal.empty()) features.push_back(kEntryPoints.feature());
  const auto is_binary = [](const Kernel& kernel) { return !kernel.binary.empty(); };
  if (std::ranges::any_of(plan.kernels, is_binary)) features.push_back(kBinaryKernels.feature());
  if (HasExternalTextures(plan)) features.push_back(kExternalTextures.feature());
  if (BufferBytes(plan, BufferRole::kCache) > 0) features.push_back(kCaches.feature());
  return features;
}

std::vector<Feature> FeaturesOf(const EntryPoint& entry) { return FeaturesOfEntryPoint(entry); }

std::vector<std::string> RunnableFeatures() {
  std::vector<std::string> names(kFeatureRows.size());
  std::ranges::transform(kFeatureRows, names.begin(), &FeatureRow::name);
  return names;
}

absl::Status CheckFeatures(std::span<const Feature> needed, std::span<const std::string> present) {
  std::string lacking;
  for (const auto& [name, library] : needed) {
    if (std::ranges::count(present, name) > 0) continue;
    absl::StrAppend(&lacking, lacking.empty() ? "" : ", and ", "the feature '", name, "', which ",
                    library.empty()
                        ? "no version of the library runs yet"
                        : "takes version " + library + " of the library or a later one");
  }
  if (lacking.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError("the plan needs " + lacking);
}

}  // namespace kiln
