#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "compiler/import/language_step.h"
#include "compiler/import/model_file.h"
#include "compiler/import/onnx/call.h"
#include "compiler/import/onnx/scope.h"

// The ports of a language model, by the names that Optimum and ONNX Runtime's GenAI builder give.
namespace kiln::onnx {

enum class InputRole : uint8_t {
  kTokens,
  kMask,
  kPositions,
  // How many tokens to give logits for.
  kKeptLogits,
  // Of a merged decoder.
  kBranch,
  kPast,
  // The keys or values of an encoder's result, which the branch without a past computes.
  kEncoderPast,
  // It stays the same throughout a conversation.
  kOther,
};

InputRole RoleOf(const std::string& input);

// Stands between the model's ports and those of one entry point. Errors are left in the builder.
class LanguagePorts {
 public:
  // The options have a step. All must outlive it.
  LanguagePorts(GraphBuilder& b, const std::vector<ModelInput>& inputs,
                const ImportOptions& options)
      : b_(b), inputs_(inputs), options_(options), step_(options.step.value()) {}

  absl::Status DefineInputs(Scope& scope);
  // The model's outputs that the entry point needs, and what it does with their values.
  const std::vector<std::string>& results() const { return results_; }
  void Finish(const Values& values);

 private:
  absl::Status DefineOtherInputs(Scope& scope);
  NodeId ValueOf(const ModelInput& input);
  NodeId PastOf(const ModelInput& input);
  KeptTensor EncoderCache(const std::string& past) const;

  GraphBuilder& b_;
  const std::vector<ModelInput>& inputs_;
  const ImportOptions& options_;
  const LanguageStep& step_;
  // Unset for a `begin`.
  std::optional<TokenStep> tokens_;
  std::optional<int64_t> encoder_length_;
  std::vector<std::string> results_;
  // For each of those but the logits, which come last: the name of its past, and its node.
  std::vector<std::pair<std::string, NodeId>> pasts_;
};

}  // namespace kiln::onnx
