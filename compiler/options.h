#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "plan_format/plan/inference_options.h"

namespace kiln {

// One of the entry points of plan_format/plan/language.h.
struct LanguageStep {
  enum class Kind : uint8_t { kDecode, kPrefill, kBegin, kSample, kLogits };

  Kind kind = Kind::kDecode;
  int64_t tokens = 1;
  uint32_t context = 0;
  CacheType cache = CacheType::kF16;
  // Only the last two kinds need it.
  int64_t vocabulary = 0;

  bool reads_only_logits() const { return kind == Kind::kSample || kind == Kind::kLogits; }
  bool takes_tokens() const { return kind == Kind::kDecode || kind == Kind::kPrefill; }
};

// Which graph to read out of a model file.
struct ImportOptions {
  // Shapes for the model's inputs, by name or by position as a decimal number. They bind dynamic
  // dimensions and must agree with fixed ones.
  std::map<std::string, Shape> input_shapes;
  // Tensors to return in place of the model's outputs. Nodes that they do not need are ignored,
  // supported or not.
  std::vector<std::string> outputs;
  // Empty means the first entry point.
  std::string signature;
  // If set, the model's past becomes a cache.
  std::optional<LanguageStep> step;
};

struct CompileOptions {
  ImportOptions import;
  InferenceOptions inference;
};

// Where a model is cut into kernels.
enum class CutPolicy : uint8_t {
  // Consecutive layers run as one kernel where that is faster. Only these cuts can be tuned.
  kLeastTime,
  kLeastMemory,
  // After every layer.
  kEverywhere,
};

}  // namespace kiln
