#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "plan_format/inference_options.h"
#include "plan_format/plan.h"
#include "plan_format/plan_file.h"

// What client and server say to each other, as plain values. service.proto is the wire form.
namespace kiln {

// Neither side accepts a larger model or plan.
inline constexpr uint64_t kMaxFileBytes = uint64_t{1} << 31;

// Files travel in pieces of at most this size.
inline constexpr size_t kChunkBytes = size_t{1} << 20;

// A published model's "name:tag".
struct ModelName {
  // Each part is 1 to 128 letters, digits, '.', '_' or '-', and starts with a letter or a digit.
  // Without a tag, "latest" is meant.
  static absl::StatusOr<ModelName> Parse(std::string_view text);
  std::string ToString() const { return name + ":" + tag; }

  std::string name;
  std::string tag;
};

// An input as the model declares it.
struct DeclaredInput {
  std::string name;
  DataType type = DataType::kFloat32;
  // -1 marks a dynamic dimension.
  Shape shape;

  bool operator==(const DeclaredInput&) const = default;
};

struct PlanOptions {
  InferenceOptions inference;
  // By name, or by position as a decimal number. They are part of the request's identity, so give
  // them only for inputs with dynamic dimensions.
  std::map<std::string, Shape> input_shapes;
  // Tensors to return in place of the model's outputs.
  std::vector<std::string> outputs;
};

// As that of InferenceOptions.
std::string CanonicalForm(const PlanOptions& options);

// All that a plan is compiled from.
struct PlanQuery {
  Digest model;
  GpuInfo gpu;
  PlanOptions options;
};

// Enough to assemble a plan file from segments, and to verify it.
struct PlanManifest {
  static absl::StatusOr<PlanManifest> Of(std::string_view file);
  uint64_t size() const {
    return segments.empty() ? 0 : segments.back().offset + segments.back().size;
  }

  // Of the whole file.
  Digest digest;
  std::vector<FileSegment> segments;
};

struct ServedPlan {
  PlanManifest manifest;
  // False if the server had it ready.
  bool compiled = false;
};

struct PublishedModel {
  ModelName name;
  Digest digest;
  uint64_t size = 0;
  absl::Time published;
};

// A request that a server has answered, and the plan that it points to.
struct CachedPlan {
  Digest digest;
  Digest model;
  uint64_t size = 0;
  std::string device_class;
  // Such as "cl NVIDIA H100".
  std::string device;
  Precision precision = Precision::kF32;
  // How many kernels took their config from a tuning record.
  uint32_t tuned_kernels = 0;
  absl::Time last_used;
};

struct ServerStats {
  // Distinct model files, published or only uploaded.
  uint64_t models = 0;
  uint64_t model_bytes = 0;
  uint64_t plans = 0;
  uint64_t plan_bytes = 0;
  // The cap on plans and unpublished models together.
  uint64_t cache_limit_bytes = 0;
  uint64_t tuning_records = 0;
  // Since the server started.
  uint64_t hits = 0;
  uint64_t compiles = 0;
  uint64_t evictions = 0;
};

}  // namespace kiln
