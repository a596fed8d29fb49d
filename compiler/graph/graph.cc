#include "compiler/graph/graph.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace kiln {
namespace {

std::string Describe(const Window& window) {
  return absl::StrCat("size=", ToString(window.size), " stride=", ToString(window.stride),
                      " dilation=", ToString(window.dilation), " pad=", ToString(window.pad_before),
                      ToString(window.pad_after));
}

std::string Describe(const op::Input& /*input*/) { return "input"; }
std::string Describe(const op::State& /*state*/) { return "state"; }
std::string Describe(const op::Constant& /*constant*/) { return "constant"; }
std::string Describe(const op::Map& map) { return Name(map.op); }
std::string Describe(const op::Reshape& /*reshape*/) { return "reshape"; }
std::string Describe(const op::Transpose& transpose) {
  return absl::StrCat("transpose ", ToString(transpose.permutation));
}
std::string Describe(const op::Slice& slice) {
  return absl::StrFormat("slice start=%s step=%s fill=%.10g", ToString(slice.start),
                         ToString(slice.step), slice.fill);
}
std::string Describe(const op::Concat& concat) { return absl::StrCat("concat axis=", concat.axis); }
std::string Describe(const op::Gather& gather) { return absl::StrCat("gather axis=", gather.axis); }
std::string Describe(const op::Conv& conv) {
  return absl::StrCat("conv ", Describe(conv.window), " groups=", conv.groups);
}
std::string Describe(const op::MatMul& /*matmul*/) { return "matmul"; }
std::string Describe(const op::Reduce& reduce) {
  return absl::StrCat("reduce ", Name(reduce.op), " axes=", ToString(reduce.axes));
}
std::string Describe(const op::Pool& pool) {
  return absl::StrCat("pool ", Name(pool.op), " ", Describe(pool.window));
}
std::string Describe(const op::Scan& scan) {
  return absl::StrCat("scan ", Name(scan.op), " axis=", scan.axis);
}

std::string Describe(const Node& node) {
  std::string text =
      absl::StrCat(Name(node.type), ToString(node.shape), " ", ToString(node.primitive));
  for (const NodeId operand : node.operands) absl::StrAppend(&text, " %", operand.index);
  if (const auto* constant = node.As<op::Constant>(); constant && ElementCount(node.shape) == 1) {
    const Tensor& value = *constant->tensor;
    absl::StrAppend(&text, " ",
                    node.type == ValueType::kFloat ? absl::StrCat(value.As<float>()[0])
                                                   : absl::StrCat(value.As<int32_t>()[0]));
  }
  if (!node.origin.empty()) absl::StrAppend(&text, "  # ", node.origin);
  return text;
}

std::string Describe(const Port& port) {
  return absl::StrCat("'", port.name, "' ", Name(port.type), " %", port.node.index);
}

}  // namespace

ValueType ValueTypeOf(DataType type) {
  if (IsFloat(type)) return ValueType::kFloat;
  return type == DataType::kBool ? ValueType::kBool : ValueType::kInt;
}

DataType HostTypeOf(ValueType type) {
  return type == ValueType::kFloat ? DataType::kFloat32 : DataType::kInt32;
}

std::string ToString(const Primitive& primitive) {
  return std::visit([](const auto& alternative) { return Describe(alternative); }, primitive);
}

std::string ToString(const Graph& graph) {
  std::string text;
  for (const Port& port : graph.inputs()) absl::StrAppend(&text, "input ", Describe(port), "\n");
  for (int i = 0; i < graph.size(); ++i) {
    absl::StrAppend(&text, "%", i, " = ", Describe(graph.nodes()[i]), "\n");
  }
  for (const Port& port : graph.outputs()) absl::StrAppend(&text, "output ", Describe(port), "\n");
  for (const StateUpdate& state : graph.states()) {
    absl::StrAppend(&text, "state %", state.current.index, " becomes %", state.next.index, "\n");
  }
  return text;
}

}  // namespace kiln
