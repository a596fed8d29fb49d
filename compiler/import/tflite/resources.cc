#include "compiler/import/tflite/resources.h"

#include <algorithm>

#include "compiler/lowering/math.h"

namespace kiln::tflite {
namespace {

bool IsZeros(const Tensor* constant) {
  return constant != nullptr &&
         std::ranges::count(constant->bytes, 0) == std::ssize(constant->bytes);
}

}  // namespace

NodeId Resources::Handle(const Key& key) {
  const int64_t number = numbers_.try_emplace(key, std::ssize(numbers_)).first->second;
  variables_.resize(numbers_.size());
  return b_.Integers({number}, {});
}

NodeId Resources::Read(NodeId handle) {
  const std::optional<Variable>* variable = Find(handle);
  if (variable == nullptr || !*variable)
    return b_.Fail("the variable is read before it is assigned");
  return (*variable)->value;
}

void Resources::Assign(NodeId handle, NodeId value) {
  std::optional<Variable>* found = Find(handle);
  if (found == nullptr) return;
  const bool is_new = !*found;
  if (is_new) {
    const NodeId state = b_.State(b_.type(value), b_.shape(value));
    *found = {state, state};
  }
  Variable& variable = **found;
  // A state starts as zeros by itself.
  if (initializing_ && is_new && IsZeros(b_.ConstantValue(value))) return;
  variable.value = initializing_ ? Select(b_, HasRun(), variable.value, value) : value;
  b_.UpdateState(variable.state, variable.value);
}

void Resources::Initialize(const std::function<void()>& assignments) {
  const bool outer = std::exchange(initializing_, true);
  assignments();
  initializing_ = outer;
}

std::optional<Resources::Variable>* Resources::Find(NodeId handle) {
  const Ints number = b_.ConstantInts(b_.Reshape(handle, {}), "the variable's handle");
  if (b_.ok() && number[0] >= 0 && number[0] < std::ssize(variables_))
    return &variables_[number[0]];
  b_.Fail("the handle is not a variable's");
  return nullptr;
}

NodeId Resources::HasRun() {
  if (!has_run_) {
    has_run_ = b_.State(ValueType::kBool, {});
    b_.UpdateState(*has_run_, b_.Scalar(1, ValueType::kBool));
  }
  return *has_run_;
}

}  // namespace kiln::tflite
