#pragma once

#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "compiler/compiler.h"
#include "plan_format/protocol/messages.h"

// The compiler as those who answer requests see it: a server, or a program that stands in for one.
// No error here is NotFound, which to a client means that it should upload the model.
namespace kiln {

// Fails for a file that is no model.
absl::StatusOr<std::vector<DeclaredInput>> DescribeModelInputs(std::string_view model);

// Every entry point, or none if the model has no signatures.
absl::StatusOr<std::vector<DeclaredSignature>> DescribeModelSignatures(std::string_view model);

// The declared inputs and outputs, one to a line: what an app depends on. Those of the first entry
// point come first. In a model with several, each has a line that starts with "signature ", which
// its own tensors follow unless it is the first.
absl::StatusOr<std::string> DescribeSignature(std::string_view model);

CompileOptions CompileOptionsOf(const PlanOptions& options);

// `model` is the file whose digest is `query.model`.
absl::StatusOr<Compilation> StartCompilation(SharedBytes model, const PlanQuery& query);

}  // namespace kiln
