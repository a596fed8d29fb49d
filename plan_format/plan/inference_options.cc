#include "plan_format/plan/inference_options.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "plan_format/support/names.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

using enum Priority;

// By the first priority: the order in which the others follow if left automatic.
Priorities DefaultOrder(Priority first) {
  if (first == kLatency) return {kLatency, kMemory, kPrecision};
  if (first == kMemory) return {kMemory, kPrecision, kLatency};
  return {kPrecision, kLatency, kMemory};
}

size_t RankOf(Priority priority, const InferenceOptions& options) {
  const Priorities resolved = ResolvePriorities(options.priorities).value_or(DefaultOrder(kAuto));
  return std::ranges::find(resolved, priority) - resolved.begin();
}

auto FormatsByKind(const auto& options) {
  return std::array{std::pair("input", &options.input_formats),
                    std::pair("output", &options.output_formats)};
}

// Those of the first entry point, and of each signature.
auto AllFormatsByKind(const InferenceOptions& options) {
  const std::array own = FormatsByKind(options);
  std::vector all(own.begin(), own.end());
  for (const auto& [name, signature] : options.signatures) {
    for (const auto& formats : FormatsByKind(signature)) all.push_back(formats);
  }
  return all;
}

}  // namespace

std::string Name(CacheType type) { return NameIn({"f16", "int8", "f32"}, type); }

std::string Name(Usage usage) { return NameIn({"sustained", "single"}, usage); }

std::string Name(Priority priority) {
  return NameIn({"auto", "latency", "precision", "memory"}, priority);
}

absl::StatusOr<Priorities> ResolvePriorities(Priorities priorities) {
  if (std::ranges::max(priorities) > kMemory) return absl::InvalidArgumentError("unknown priority");
  if (priorities[0] == kAuto) {
    return absl::InvalidArgumentError("the first priority cannot be automatic");
  }
  if (priorities[1] == kAuto && priorities[2] != kAuto) {
    return absl::InvalidArgumentError("an automatic second priority needs an automatic third");
  }
  for (const Priority priority : DefaultOrder(priorities[0])) {
    const auto count = std::ranges::count(priorities, priority);
    if (count > 1) {
      return absl::InvalidArgumentError("the priority " + Name(priority) + " is given twice");
    }
    auto* const open = std::ranges::find(priorities, kAuto);
    if (count == 0 && open != priorities.end()) *open = priority;
  }
  return priorities;
}

absl::StatusOr<Priorities> ParsePriorities(const std::string& text) {
  const std::vector<std::string> names = absl::StrSplit(text, ',');
  Priorities priorities = {};
  if (names.size() > priorities.size()) {
    return absl::InvalidArgumentError("there are at most three priorities");
  }
  for (size_t i = 0; i < names.size(); ++i) {
    KILN_ASSIGN_OR_RETURN(priorities[i],
                          ParseName(std::string(absl::StripAsciiWhitespace(names[i])), kMemory));
  }
  return ResolvePriorities(priorities);
}

absl::Status Validate(const InferenceOptions& options) {
  if (options.precision > Precision::kF16Fast || options.storage > StorageType::kTexture ||
      options.usage > Usage::kFastSingleAnswer || options.cache > CacheType::kF32) {
    return absl::InvalidArgumentError("unknown precision, storage type, usage or cache type");
  }
  if (options.context > kLongestContext) {
    return absl::InvalidArgumentError(
        absl::StrCat("a context has at most ", kLongestContext, " tokens"));
  }
  for (const auto& [kind, formats] : AllFormatsByKind(options)) {
    for (const auto& [name, format] : *formats) {
      KILN_RETURN_IF_ERROR(Annotate(Validate(format), absl::StrCat(kind, " '", name, "'")));
    }
  }
  if (options.signatures.contains("")) return absl::InvalidArgumentError("a signature has no name");
  return ResolvePriorities(options.priorities).status();
}

Precision PrecisionOf(const InferenceOptions& options) {
  constexpr std::array kByRank = {Precision::kF32, Precision::kF16, Precision::kF16Fast};
  return options.precision.value_or(kByRank[RankOf(kPrecision, options)]);
}

bool PutsMemoryBeforeLatency(const InferenceOptions& options) {
  return RankOf(kMemory, options) < RankOf(kLatency, options);
}

std::optional<Backend> BackendOf(const InferenceOptions& options) {
  for (const auto& [kind, formats] : AllFormatsByKind(options)) {
    for (const auto& [name, format] : *formats) {
      if (const std::optional<Backend> backend = BackendOf(format.object)) return backend;
    }
  }
  return std::nullopt;
}

bool AsksForLanguageModel(const InferenceOptions& options) {
  return options.context > 0 || options.cache != CacheType::kF16;
}

bool TakesGlNames(const InferenceOptions& options) {
  for (const auto& [kind, formats] : AllFormatsByKind(options)) {
    for (const auto& [name, format] : *formats) {
      if (IsGlName(format.object)) return true;
    }
  }
  return false;
}

std::string CanonicalForm(const InferenceOptions& options) {
  std::string form = Name(PrecisionOf(options));
  if (PutsMemoryBeforeLatency(options)) form += " memory";
  if (options.usage != Usage::kSustainedSpeed) form += " " + Name(options.usage);
  if (options.storage) form += " " + Name(*options.storage);
  if (options.context > 0) absl::StrAppend(&form, " context ", options.context);
  if (options.cache != CacheType::kF16) form += " cache " + Name(options.cache);
  form += CanonicalForm(SignatureOptions{.input_formats = options.input_formats,
                                         .output_formats = options.output_formats});
  for (const auto& [name, signature] : options.signatures) {
    absl::StrAppend(&form, " signature ", name.size(), ":", name, " (", CanonicalForm(signature),
                    " )");
  }
  return form;
}

std::string CanonicalForm(const SignatureOptions& options) {
  std::string form;
  for (const auto& [kind, formats] : FormatsByKind(options)) {
    for (const auto& [name, format] : *formats) {
      absl::StrAppend(&form, " ", kind, "-format ", name.size(), ":", name, "=", ToString(format));
    }
  }
  for (const auto& [name, shape] : options.input_shapes) {
    absl::StrAppend(&form, " shape ", name.size(), ":", name, "=", absl::StrJoin(shape, ","));
  }
  for (const std::string& name : options.outputs) {
    absl::StrAppend(&form, " output ", name.size(), ":", name);
  }
  return form;
}

}  // namespace kiln
