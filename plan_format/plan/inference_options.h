#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "plan_format/plan/io_format.h"
#include "plan_format/plan/plan.h"

namespace kiln {

enum class Usage : uint8_t {
  kSustainedSpeed,
  // Simpler kernels, which a driver builds sooner and runs more slowly.
  kFastSingleAnswer,
};

enum class Priority : uint8_t { kAuto, kLatency, kPrecision, kMemory };
// The most important first.
using Priorities = std::array<Priority, 3>;

// How a language model's keys and values are stored.
enum class CacheType : uint8_t {
  kF16,
  // With a scale for each head of each token.
  kInt8,
  kF32,
};

inline constexpr uint32_t kLongestContext = 1 << 20;

// "f16", "int8" or "f32".
std::string Name(CacheType type);
// "sustained" or "single".
std::string Name(Usage usage);
// "auto", "latency", "precision" or "memory".
std::string Name(Priority priority);

// Fills in the automatic ones. The first is never automatic, none repeats, and an automatic second
// needs an automatic third.
absl::StatusOr<Priorities> ResolvePriorities(Priorities priorities);
// One to three names between commas. Those left out are automatic.
absl::StatusOr<Priorities> ParsePriorities(const std::string& text);

// What a request says about one signature: its own shapes, cut and formats, with the meanings that
// those of the request have for the first.
struct SignatureOptions {
  std::map<std::string, Shape> input_shapes;
  std::vector<std::string> outputs;
  std::map<std::string, IoFormat> input_formats, output_formats;

  bool operator==(const SignatureOptions&) const = default;
};

// How an app wants a model run. docs/library.md says what each choice does to a plan.
struct InferenceOptions {
  // These two overrule the priorities, and the storage also the vendor table and the tuner.
  std::optional<Precision> precision;
  std::optional<StorageType> storage;
  Usage usage = Usage::kSustainedSpeed;
  Priorities priorities = {Priority::kPrecision, Priority::kAuto, Priority::kAuto};
  // For the first entry point. By name, or by position as a decimal number.
  std::map<std::string, IoFormat> input_formats, output_formats;
  // By name. A plan has all of a model's signatures that compile. Those that are named here must,
  // or else the first.
  std::map<std::string, SignatureOptions> signatures;
  // For a language model: the most tokens in a conversation, or 0 for the default.
  uint32_t context = 0;
  CacheType cache = CacheType::kF16;
};

absl::Status Validate(const InferenceOptions& options);

// What valid options come to.
Precision PrecisionOf(const InferenceOptions& options);
bool PutsMemoryBeforeLatency(const InferenceOptions& options);
// The back end that the formats' objects belong to, if any is on a GPU.
std::optional<Backend> BackendOf(const InferenceOptions& options);
// Whether IsGlName holds of any of them.
bool TakesGlNames(const InferenceOptions& options);
// Whether they choose a context or a cache, which only a language model has.
bool AsksForLanguageModel(const InferenceOptions& options);

// For valid options: equal if they come to the same plan. It is part of stored keys: an option
// added later must leave the result as it is while that option has its default value.
std::string CanonicalForm(const InferenceOptions& options);
// The part of such a form that names these. Empty if they are.
std::string CanonicalForm(const SignatureOptions& options);

}  // namespace kiln
