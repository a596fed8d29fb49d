#pragma once

#include <vector>

#include "compiler/import/language_step.h"
#include "compiler/import/model_file.h"

namespace kiln::tflite {

// Stands between the ports of a signature that LiteRT's converter made of a language model, and
// those of a decode or a prefill. Errors are left in the builder.
class LanguagePorts {
 public:
  // All must outlive it.
  LanguagePorts(GraphBuilder& b, const ModelSignature& signature, const LanguageStep& step);

  // One for each of the signature's inputs.
  const std::vector<NodeId>& inputs() const { return inputs_; }
  // Takes one for each of its outputs.
  void Finish(const std::vector<NodeId>& outputs);

 private:
  NodeId ValueOf(const std::string& alias, const ModelInput& input);

  GraphBuilder& b_;
  const ModelSignature& signature_;
  const LanguageStep& step_;
  TokenStep tokens_;
  std::vector<NodeId> inputs_;
};

}  // namespace kiln::tflite
