#include "compiler/import/onnx/scope.h"

#include "compiler/import/onnx/tensors.h"
#include "compiler/import/refusal.h"
#include "plan_format/support/status_macros.h"

namespace kiln::onnx {

void Scope::Define(const std::string& name, std::optional<Value> value) { bindings_[name] = value; }

void Scope::DefineRefused(const std::string& name) { bindings_[name] = Refused{}; }

void Scope::DefineInitializers(const GraphProto& graph) {
  for (const TensorProto& tensor : graph.initializer()) bindings_[tensor.name()] = &tensor;
  for (const SparseTensorProto& tensor : graph.sparse_initializer()) {
    bindings_[tensor.values().name()] = &tensor;
  }
}

absl::StatusOr<Value> Scope::AddInitializer(GraphBuilder& b, const Binding& binding) {
  if (const auto* const* dense = std::get_if<const TensorProto*>(&binding)) {
    return ConstantValue(b, **dense);
  }
  return ConstantValue(b, DecodeTensor(*std::get<const SparseTensorProto*>(binding), b.file()));
}

std::optional<Value> Scope::Find(GraphBuilder& b, const std::string& name) {
  if (name.empty()) return std::nullopt;
  const auto found = bindings_.find(name);
  if (found == bindings_.end()) {
    if (outer_ != nullptr) return outer_->Find(b, name);
    return Value{b.Fail("the model has no tensor named '" + name + "'")};
  }
  Binding& binding = found->second;
  if (std::holds_alternative<Refused>(binding)) return Value{FailForEarlierCause(b)};
  if (!std::holds_alternative<std::optional<Value>>(binding)) {
    // The builder would give only a placeholder, which must not be kept for later nodes.
    if (!b.ok()) return Value{b.Fail(b.status())};
    absl::StatusOr<Value> value = AddInitializer(b, binding);
    if (!value.ok()) value = Annotate(value.status(), "tensor '" + name + "'");
    const Value added = ValueOrFail(b, value);
    if (b.ok()) {
      binding = added;
    } else if (!b.is_attempting()) {
      binding = Refused{};
    }
    return added;
  }
  return std::get<std::optional<Value>>(binding);
}

Attributes Scope::AttributesOf(const NodeProto& node) const {
  Attributes attributes;
  for (const AttributeProto& attribute : node.attribute()) {
    if (attribute.ref_attr_name().empty()) {
      attributes[attribute.name()] = &attribute;
    } else if (const auto given = arguments_.find(attribute.ref_attr_name());
               given != arguments_.end()) {
      attributes[attribute.name()] = given->second;
    }
  }
  return attributes;
}

}  // namespace kiln::onnx
