#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/import/refusal.h"
#include "compiler/import/tflite/model.h"

// Which of a model's operators are to be lowered, and whether Kiln has them all.
namespace kiln::tflite {

std::vector<Position> AllOperators(const Model& model, int subgraph);

// The subgraph's operators that compute `outputs`, or may update a variable. In order.
std::vector<Position> OperatorsBehind(const Model& model, int subgraph,
                                      const std::vector<TensorId>& outputs);

// The operator's name, and what else Kiln lacks to run it. Unset if it lacks nothing.
std::optional<std::string> FindObstacle(const Model& model, const OperatorInfo& op);

// Lists all that Kiln lacks to run these operators and the subgraphs that they call.
void NoteUnsupported(const Model& model, std::vector<Position> positions, Refusal& refusal);

inline bool IsComplex(const TensorInfo& tensor) { return tensor.type == fb::TensorType::COMPLEX64; }

// What Kiln lacks to hold this tensor, if anything.
std::optional<std::string> UnsupportedStorage(const TensorInfo& tensor);

}  // namespace kiln::tflite
