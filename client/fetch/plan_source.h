#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "client/net/call_options.h"
#include "plan_format/device/gpu_info.h"
#include "plan_format/protocol/messages.h"
#include "plan_format/protocol/model_name.h"
#include "plan_format/protocol/tuning_session.h"

namespace kiln {

// A model file's contents, or the name or the digest of a model on a server. Cheap to copy.
class ModelRef {
 public:
  // A self-contained .tflite or .onnx file.
  static ModelRef FromBytes(SharedBytes contents);
  // See ModelName.
  static absl::StatusOr<ModelRef> FromName(std::string_view name);
  static ModelRef FromDigest(const Digest& digest);

  const std::optional<ModelName>& name() const { return name_; }
  // Unless it is a name.
  const Digest& digest() const { return digest_; }
  bool is_file() const { return is_file_; }
  // For a file only.
  const SharedBytes& contents() const { return contents_; }

 private:
  ModelRef() = default;

  std::optional<ModelName> name_;
  bool is_file_ = false;
  SharedBytes contents_;
  Digest digest_;
};

struct PlanRequest {
  ModelRef model;
  GpuInfo gpu;
  PlanOptions options;
  CallOptions call;
  // The digest of the publisher's own check, if the model's release has one for these options.
  std::string given_check;
  // For a name: whether a plan with bounds may serve the fixed shapes of the options.
  bool takes_buckets = false;

  // For a model that is not a name.
  PlanQuery query() const { return {model.digest(), gpu, options}; }
};

enum class PlanOrigin : uint8_t {
  kCompiled,     // Compiled for this request, by the server or here.
  kServerCache,  // Downloaded; the server had it ready.
  kLocalCache,   // Already on this disk: the server confirmed it, was down or was not used.
};

// "compiled", "server_cache" or "local_cache".
std::string Name(PlanOrigin origin);

struct FetchedPlan {
  // Checked against the digest.
  PlanFile file;
  Digest digest;
  PlanOrigin origin = PlanOrigin::kCompiled;
  // Whether it is not what the device had kept.
  bool is_new = false;
  // The size of the segments that had to be downloaded, before compression.
  uint64_t downloaded_bytes = 0;
  // Trouble that did not prevent the result: the server was down, or the plan could not be kept.
  absl::Status warning;

  // The rest is set only for a plan from a server.
  // The files of companions.fbs. Either may be empty. The check is of the whole model, or of this
  // plan's kernels.
  std::string self_check;
  std::string binaries;
  bool is_check_pending = false;
  // Why the server could make no check.
  std::string check_failure;
  // Whether the request's own plan failed on this driver. Then this is the plan of an earlier
  // compiler, or else the conservative one.
  bool replaces_withdrawn = false;
  bool is_earlier_plan = false;
  // The encoded Signed that offered it.
  std::string offer;
};

// Where a device gets plans and tuning work. Implementations are thread-safe.
class PlanSource {
 public:
  virtual ~PlanSource() = default;

  virtual absl::StatusOr<FetchedPlan> GetPlan(const PlanRequest& request) = 0;

  // For Tune() of client/tuner. This source must outlive the session.
  virtual absl::StatusOr<std::unique_ptr<TuningSession>> StartTuning(
      const PlanRequest& request) = 0;
};

}  // namespace kiln
