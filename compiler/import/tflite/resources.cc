#include "compiler/import/tflite/resources.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/graph/constants.h"
#include "compiler/lowering/math.h"

namespace kiln::tflite {
namespace {

bool IsZeros(const Node& node) {
  return node.Is<op::Constant>() && AllParts(node, [](const Tensor& part) {
           return std::ranges::count(part.bytes, 0) == std::ssize(part.bytes);
         });
}

}  // namespace

NodeId Resources::Handle(const Key& key) {
  const auto [entry, is_new] = numbers_.try_emplace(key, std::ssize(numbers_));
  if (is_new) {
    const auto& [container, name] = key;
    const std::string shared_name = absl::StrCat("variable '", std::string(name), "' of container ",
                                                 container.size(), ":", std::string(container));
    variables_.push_back({model_.shares_state() ? shared_name : ""});
  }
  return b_.Integers({entry->second}, {});
}

NodeId Resources::Read(NodeId handle, const TensorInfo& declared) {
  Variable* variable = Find(handle);
  if (variable == nullptr || (!variable->state && !model_.shares_state()))
    return b_.Fail("the variable is read before it is assigned");
  if (!variable->state) {
    const DataType stored = DataTypeOf(declared.type).value_or(DataType::kFloat32);
    const ValueType type = declared.quantization ? ValueType::kFloat : ValueTypeOf(stored);
    variable->state = variable->value = b_.State(type, declared.shape, variable->shared_name);
  }
  return variable->value;
}

void Resources::Assign(NodeId handle, NodeId value) {
  Variable* variable = Find(handle);
  if (variable == nullptr) return;
  const bool is_new = !variable->state;
  if (is_new) {
    variable->value = b_.State(b_.type(value), b_.shape(value), variable->shared_name);
  }
  const NodeId state = variable->state.emplace(variable->state.value_or(variable->value));
  if (initializing_) {
    const std::vector<int> callees = *initializing_;
    // A state starts as zeros by itself.
    if (is_new && IsZeros(b_.node(value)) && ComesFirstEverywhere(callees)) return;
    value = Select(b_, HasRun(callees), variable->value, value);
  }
  variable->value = value;
  b_.UpdateState(state, value);
}

void Resources::Initialize(const std::vector<int>& callees,
                           const std::function<void()>& assignments) {
  std::optional<std::vector<int>> outer = std::exchange(initializing_, callees);
  assignments();
  initializing_ = std::move(outer);
}

Resources::Variable* Resources::Find(NodeId handle) {
  const Ints number = b_.ConstantInts(b_.Reshape(handle, {}), "the variable's handle");
  if (b_.ok() && number[0] >= 0 && number[0] < std::ssize(variables_))
    return &variables_[number[0]];
  b_.Fail("the handle is not a variable's");
  return nullptr;
}

NodeId Resources::HasRun(const std::vector<int>& callees) {
  const auto [entry, is_new] = has_run_.try_emplace(callees);
  if (is_new) {
    const std::string name = absl::StrCat("the call of subgraph ", absl::StrJoin(callees, ", "));
    entry->second = b_.State(ValueType::kBool, {}, model_.shares_state() ? name : "");
    b_.UpdateState(entry->second, b_.Scalar(1, ValueType::kBool));
  }
  return entry->second;
}

bool Resources::ComesFirstEverywhere(const std::vector<int>& callees) const {
  const auto starts_with_it = [&](const EntryPoint& entry) {
    const std::vector<OperatorInfo>& operators = model_.subgraphs[entry.subgraph].operators;
    return !operators.empty() && operators[0].name == "CALL_ONCE" &&
           operators[0].callees == callees;
  };
  return !model_.shares_state() || std::ranges::all_of(model_.entry_points, starts_with_it);
}

}  // namespace kiln::tflite
