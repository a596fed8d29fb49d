#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/options.h"

namespace kiln {

struct LanguageEntryPoint {
  std::string name;
  ImportOptions import;
};

// The entry points of plan_format/plan/language.h, or none if the model is to keep its own inputs
// and outputs. That is so unless the options name a context or a cache type, or an ONNX model has a
// past of which they give no shape.
absl::StatusOr<std::vector<LanguageEntryPoint>> ListLanguageEntryPoints(
    std::string_view model, const CompileOptions& options);

// Whether a language plan has no such input of an ONNX model, since a conversation makes it.
bool IsMadeByConversation(const std::string& input);

}  // namespace kiln
