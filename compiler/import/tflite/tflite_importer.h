#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/graph/graph.h"
#include "compiler/import/model_file.h"
#include "compiler/options.h"

// The .tflite side of import.h.
namespace kiln {

// Whether the file has the format's identifier. It may still be damaged.
bool LooksLikeTflite(std::string_view file);

absl::StatusOr<Graph> ImportTflite(const SharedBytes& file, const ImportOptions& options);
absl::StatusOr<Graph> ImportTflite(std::string_view file, const ImportOptions& options);
absl::StatusOr<std::vector<ModelInput>> ListTfliteInputs(std::string_view file);
absl::StatusOr<std::vector<ModelInput>> ListTfliteOutputs(std::string_view file);
absl::StatusOr<std::vector<ModelSignature>> ListTfliteSignatures(std::string_view file);

// Sorted. A custom operator is "custom:" and its name.
std::vector<std::string> SupportedTfliteOperators();

}  // namespace kiln
