#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "plan_format/plan/inference_options.h"
#include "plan_format/plan/plan.h"
#include "plan_format/plan/plan_file.h"

// What client and server say to each other, as plain values. service.proto is the wire form.
namespace kiln {

// Neither side accepts a larger model or plan. A plan may be a little larger than its model.
inline constexpr uint64_t kMaxFileBytes = uint64_t{10} << 30;
// Nor more of any other kind of file, since those are read in memory.
inline constexpr uint64_t kMaxSmallFileBytes = (uint64_t{1} << 31) - 2;

// Files travel in pieces of at most this size.
inline constexpr size_t kChunkBytes = size_t{1} << 20;

// An input as the model declares it.
struct DeclaredInput {
  std::string name;
  DataType type = DataType::kFloat32;
  // -1 marks a dynamic dimension.
  Shape shape;

  bool operator==(const DeclaredInput&) const = default;
};

// An entry point as the model declares it. The first of a model may have no name.
struct DeclaredSignature {
  std::string name;
  std::vector<DeclaredInput> inputs;
};

// The shapes and outputs are those of the first entry point.
struct PlanOptions {
  InferenceOptions inference;
  // By name, or by position as a decimal number. They are part of the request's identity, so give
  // them only for inputs with dynamic dimensions. An extent may be a bound: see input_shapes.h.
  std::map<std::string, Shape> input_shapes;
  // Tensors to return in place of the model's outputs.
  std::vector<std::string> outputs;
};

// As that of InferenceOptions.
std::string CanonicalForm(const PlanOptions& options);

// Only those that say what a plan takes and gives: the shapes, the outputs and their formats.
PlanOptions OptionsOfResults(PlanOptions options);

// All that a plan is compiled from.
struct PlanQuery {
  Digest model;
  GpuInfo gpu;
  PlanOptions options;
};

// Equal for queries that share a plan. The driver is no part of it, and neither is the compiler's
// version, which a device does not know: a server compiles a request again when that has risen.
Digest RequestKey(const PlanQuery& query);

// The keys under which a plan for the query may be known, in hexadecimal: its own, and that without
// the device's features, which is all that an earlier library or server had.
std::vector<std::string> KeysThatServe(PlanQuery query);

// The query for the plan to fall back on: plain kernels on f32 buffers, for no vendor and for
// limits that any device has. It therefore outlasts a driver update that changes the device's
// class.
PlanQuery ConservativeQuery(const PlanQuery& query);
bool IsConservative(const GpuInfo& target);

// Enough to assemble a plan file from segments, and to verify it.
struct PlanManifest {
  // `digest` is that of the file.
  static absl::StatusOr<PlanManifest> Of(std::string_view file, const Digest& digest);
  uint64_t size() const {
    return segments.empty() ? 0 : segments.back().offset + segments.back().size;
  }

  // Of the whole file.
  Digest digest;
  std::vector<FileSegment> segments;
  // What a library must have in order to load it.
  std::vector<Feature> features;
};

}  // namespace kiln
