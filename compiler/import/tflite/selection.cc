#include "compiler/import/tflite/selection.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "compiler/import/tflite/constants.h"
#include "compiler/import/tflite/operator.h"

namespace kiln::tflite {
namespace {

// Only a complex tensor that an operator computes can be held.
bool IsHeldAsParts(const TensorInfo& tensor) {
  return IsComplex(tensor) && tensor.data.empty() && !tensor.table->is_variable() &&
         tensor.table->sparsity() == nullptr;
}

}  // namespace

std::optional<std::string> FindObstacle(const Model& model, const OperatorInfo& op) {
  const auto rule = Rules().find(op.name);
  if (rule == Rules().end()) return op.name;
  const ComplexUse use = rule->second.complex;
  for (const std::vector<TensorId>* ids : {&op.inputs, &op.outputs}) {
    const bool allows_complex =
        use == ComplexUse::kMoves ||
        use == (ids == &op.inputs ? ComplexUse::kTakes : ComplexUse::kGives);
    for (const TensorId id : *ids) {
      if (id == kOmitted || (allows_complex && IsHeldAsParts(model.tensors[id]))) continue;
      if (const std::optional<std::string> lacking = UnsupportedStorage(model.tensors[id])) {
        return absl::StrCat(op.name, " on ", *lacking);
      }
    }
  }
  return std::nullopt;
}

std::vector<Position> AllOperators(const Model& model, int subgraph) {
  std::vector<Position> positions;
  for (size_t i = 0; i < model.subgraphs[subgraph].operators.size(); ++i)
    positions.push_back({subgraph, i});
  return positions;
}

std::vector<Position> OperatorsBehind(const Model& model, int subgraph,
                                      const std::vector<TensorId>& outputs) {
  std::vector<bool> needed(model.tensors.size());
  for (const TensorId id : outputs) needed[id] = true;
  const auto is_needed = [&](TensorId id) { return needed[id]; };
  const auto may_be_updated = [&](TensorId id) {
    if (id == kOmitted) return false;
    const TensorInfo& tensor = model.tensors[id];
    return tensor.type == fb::TensorType::RESOURCE || (tensor.table->is_variable() && needed[id]);
  };
  std::vector<Position> positions;
  for (size_t i = model.subgraphs[subgraph].operators.size(); i-- > 0;) {
    const OperatorInfo& op = model.subgraphs[subgraph].operators[i];
    // An operator without outputs is there for its effect.
    if (!op.outputs.empty() && std::ranges::none_of(op.outputs, is_needed) &&
        std::ranges::none_of(op.inputs, may_be_updated)) {
      continue;
    }
    positions.push_back({subgraph, i});
    for (const TensorId id : op.inputs) {
      if (id != kOmitted) needed[id] = true;
    }
  }
  std::ranges::reverse(positions);
  return positions;
}

void NoteUnsupported(const Model& model, std::vector<Position> positions, Refusal& refusal) {
  std::set<int> reached;
  if (!positions.empty()) reached.insert(positions.front().subgraph);
  // The list grows as calls are found.
  for (size_t i = 0; i < positions.size(); ++i) {
    const Position position = positions[i];
    const OperatorInfo& op = model.subgraphs[position.subgraph].operators[position.index];
    if (const std::optional<std::string> obstacle = FindObstacle(model, op)) {
      refusal.AddOperator(*obstacle, NodeLabel(model, position));
    }
    for (const int callee : op.callees) {
      if (!reached.insert(callee).second) continue;
      const std::vector<Position> called = AllOperators(model, callee);
      positions.insert(positions.end(), called.begin(), called.end());
    }
  }
}

std::optional<std::string> UnsupportedStorage(const TensorInfo& tensor) {
  if (!DataTypeOf(tensor.type) || (IsNarrow(tensor.type) && tensor.data.empty())) {
    return Name(tensor.type);
  }
  const fb::Quantization* quantization = tensor.table->quantization();
  if (quantization == nullptr || quantization->scheme_type() == fb::Scheme::NONE) {
    return std::nullopt;
  }
  if (BlocksOf(tensor) == nullptr) return "custom or multi-axis quantisation";
  if (tensor.data.empty() || tensor.table->is_variable()) {
    return "blockwise quantisation of a tensor that is not constant";
  }
  return std::nullopt;
}

}  // namespace kiln::tflite
