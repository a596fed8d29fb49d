#include "compiler/graph/graph.h"

#include <array>
#include <bit>
#include <numeric>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "compiler/graph/loops.h"

namespace kiln {
namespace {

std::string Describe(const Window& window) {
  return absl::StrCat("size=", ToString(window.size), " stride=", ToString(window.stride),
                      " dilation=", ToString(window.dilation), " pad=", ToString(window.pad_before),
                      ToString(window.pad_after));
}

std::string Describe(const op::Input& /*input*/) { return "input"; }
std::string Describe(const op::State& /*state*/) { return "state"; }
std::string Describe(const op::Update& update) { return absl::StrCat("update axis=", update.axis); }
std::string Describe(const op::Constant& /*constant*/) { return "constant"; }
std::string Describe(const op::Dequantize& dequantize) {
  return absl::StrCat("dequantize block=", ToString(dequantize.block));
}
std::string Describe(const op::Map& map) { return Name(map.op); }
std::string Describe(const op::Pass& pass) { return absl::StrCat("pass of ", pass.passes); }
std::string Describe(const op::Carried& /*carried*/) { return "carried"; }
std::string Describe(const op::LoopEnd& end) { return end.has_condition ? "end while" : "end for"; }
std::string Describe(const op::Final& /*last*/) { return "final"; }
std::string Describe(const op::Collected& /*collected*/) { return "collected"; }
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
std::string Describe(const op::Search& search) { return search.is_exact ? "find" : "search"; }
std::string Describe(const op::Suppress& /*suppress*/) { return "suppress"; }

std::string Describe(const Node& node) {
  std::string text =
      absl::StrCat(Name(node.type), ToString(node.shape), " ", ToString(node.primitive));
  for (const NodeId operand : node.operands) absl::StrAppend(&text, " %", operand.index);
  if (const std::optional<double> value = SoleValue(node)) absl::StrAppend(&text, " ", *value);
  if (EncodingOf(node) != Encoding::kFloat32) absl::StrAppend(&text, " ", Name(EncodingOf(node)));
  if (!node.origin.empty()) absl::StrAppend(&text, "  # ", node.origin);
  return text;
}

std::string Describe(const Port& port) {
  return absl::StrCat("'", port.name, "' ", Name(port.type), " %", port.node.index,
                      port.high ? absl::StrCat(" %", port.high->index) : "");
}

}  // namespace

std::vector<NodeId> Graph::Results() const {
  std::vector<NodeId> results;
  for (const Port& port : outputs_) {
    results.push_back(port.node);
    if (port.high) results.push_back(*port.high);
  }
  for (const StateUpdate& state : states_) results.push_back(state.next);
  if (checks_) results.push_back(checks_->failed);
  return results;
}

ValueType ValueTypeOf(DataType type) {
  using enum DataType;
  if (IsFloat(type)) return type == kFloat64 ? ValueType::kDouble : ValueType::kFloat;
  if (type == kInt64 || type == kUint32 || type == kUint64) return ValueType::kLong;
  return type == kBool ? ValueType::kBool : ValueType::kInt;
}

DataType HostTypeOf(ValueType type) {
  using enum DataType;
  static constexpr std::array kHostTypes = {kFloat32, kInt32, kInt32, kInt64, kFloat64};
  return kHostTypes[static_cast<size_t>(type)];
}

bool Applies(const Node& node, std::initializer_list<ScalarOp> ops) {
  return node.Is<op::Map>() && IsAmong(node.As<op::Map>()->op, ops);
}

const op::Cache* CacheOf(const Node& node) {
  const auto* state = node.As<op::State>();
  return state != nullptr && state->cache ? &*state->cache : nullptr;
}

bool HasCaches(const Graph& graph) {
  return std::ranges::any_of(
      graph.states(), [&](StateUpdate state) { return CacheOf(graph[state.current]) != nullptr; });
}

std::optional<double> SoleValue(const Node& node) {
  if (!node.Is<op::Constant>() || ElementCount(node.shape) != 1) return std::nullopt;
  const Tensor& tensor = *node.As<op::Constant>()->tensor;
  double value = 0;
  Convert(tensor.type, tensor.bytes.data(), DataType::kFloat64, &value, 1).IgnoreError();
  return value;
}

int64_t TermsOf(const Graph& graph, const Node& node) {
  if (const auto* pool = node.As<op::Pool>()) return ElementCount(pool->window.size);
  if (const auto* scan = node.As<op::Scan>()) return node.shape[scan->axis];
  if (node.Is<op::MatMul>()) return graph[node.operands[0]].shape.back();
  if (node.Is<op::Suppress>()) return graph[node.operands[1]].shape.back();
  if (node.Is<op::Search>()) {
    return std::bit_width(static_cast<uint64_t>(graph[node.operands[0]].shape.back()));
  }
  if (!node.Is<op::Conv, op::Reduce>()) return 1;
  return ElementCount(graph[node.operands.back()].shape) /
         (node.Is<op::Conv>() ? node.shape.back() : ElementCount(node.shape));
}

std::vector<int> FindLastUses(const Graph& graph) {
  std::vector<int> last_uses(graph.size());
  for (int i = 0; i < graph.size(); ++i) {
    last_uses[i] = i;
    for (const NodeId operand : graph.nodes()[i].operands) last_uses[operand.index] = i;
  }
  for (const NodeId result : graph.Results()) last_uses[result.index] = graph.size();
  const std::vector<bool> is_loop_value = FindLoopValues(graph);
  for (int i = 0; i < graph.size(); ++i) {
    if (is_loop_value[i]) last_uses[i] = graph.size();
  }
  return last_uses;
}

const PackedTensor* PackedValue(const Node& node) {
  const auto* constant = node.As<op::Constant>();
  return constant == nullptr ? nullptr : constant->packed.get();
}

Encoding EncodingOf(const Node& node) {
  const auto* constant = node.As<op::Constant>();
  if (constant == nullptr || constant->tensor) return Encoding::kFloat32;
  return constant->packed ? constant->packed->encoding() : constant->recipe->encoding;
}

bool IsPacked(const Node& node) {
  return node.Is<op::Dequantize>() || EncodingOf(node) != Encoding::kFloat32;
}

bool IsReadOnDemand(const Node& node) {
  const auto* constant = node.As<op::Constant>();
  return constant != nullptr ? !constant->tensor : node.Is<op::Dequantize>();
}

Ints AxisRange(int64_t begin, int64_t end) {
  Ints axes(std::max<int64_t>(end - begin, 0));
  std::iota(axes.begin(), axes.end(), begin);
  return axes;
}

Shape BlockGrid(const Shape& shape, const Ints& block) {
  Shape grid = shape;
  for (size_t axis = 0; axis < grid.size(); ++axis) {
    if (grid[axis] > 0) grid[axis] = (grid[axis] - 1) / block[axis] + 1;
  }
  return grid;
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
  if (const auto& checks = graph.checks()) {
    absl::StrAppend(&text, "checks %", checks->failed.index, "\n");
  }
  return text;
}

}  // namespace kiln
