// The builder's errors, sources, folding and Finish. Views are in builder_views.cc, the
// primitives that compute in builder_compute.cc, weights in builder_packed.cc, sizes in
// builder_sizes.cc, and checks in builder_checks.cc.
#include "compiler/graph/builder.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/large_weights.h"
#include "compiler/graph/limits.h"
#include "compiler/graph/loops.h"

namespace kiln {
namespace {

// A result is folded if it has at most this many elements, or grows by at most this factor.
constexpr int64_t kSmallResult = int64_t{1} << 16;
constexpr int64_t kMaxFoldingGrowth = 4;

Node ConstantNode(ValueType type, Tensor tensor) {
  Shape shape = tensor.shape;
  return {
      op::Constant{std::make_shared<const Tensor>(std::move(tensor))}, {}, type, std::move(shape)};
}

Node ZerosNode(ValueType type, const Shape& shape) {
  return ConstantNode(type, Tensor::Zeros(HostTypeOf(type), shape));
}

template <typename T>
Tensor TensorOf(DataType type, const std::vector<T>& values, Shape shape) {
  const auto* bytes = reinterpret_cast<const uint8_t*>(values.data());
  return {type, std::move(shape), {bytes, bytes + values.size() * sizeof(T)}};
}

}  // namespace

GraphBuilder::GraphBuilder(SharedBytes file) : file_(std::move(file)) {
  Append(ZerosNode(ValueType::kFloat, {}));
}

void GraphBuilder::SetOrigin(const std::string& origin) { origin_ = origin; }

NodeId GraphBuilder::Fail(const std::string& message, absl::StatusCode code) {
  if (ok()) status_ = {code, origin_.empty() ? message : absl::StrCat(origin_, ": ", message)};
  return kPlaceholder;
}

bool GraphBuilder::Check(const absl::Status& status) {
  if (!status.ok()) Fail(status);
  return ok();
}

int64_t GraphBuilder::extent(NodeId id, int64_t axis) {
  const int index = Axis(axis, rank(id));
  return ok() ? node(id).shape[index] : 1;
}

int GraphBuilder::Axis(int64_t axis, int rank) {
  if (axis >= -rank && axis < rank) return static_cast<int>(axis < 0 ? axis + rank : axis);
  Fail(absl::StrCat("axis ", axis, " is out of range for rank ", rank));
  return 0;
}

const Tensor* GraphBuilder::ConstantValue(NodeId id) const {
  const auto* constant = node(id).As<op::Constant>();
  return constant == nullptr ? nullptr : constant->tensor.get();
}

Ints GraphBuilder::ConstantInts(NodeId id, const std::string& what) {
  if (!IsConstant(id)) RefuseUnknown(what);
  const NodeId converted = Map(ScalarOp::kToDouble, {id});
  if (!ok()) return {};
  Ints values;
  for (const double value : ConstantValue(converted)->As<double>()) {
    values.push_back(SaturateToInt(value));
  }
  return values;
}

std::vector<float> GraphBuilder::ConstantFloats(NodeId id, const std::string& what) {
  if (!IsConstant(id)) RefuseUnknown(what);
  const NodeId converted = Unpacked(Map(ScalarOp::kToFloat, {id}));
  if (!ok()) return {};
  const auto values = ConstantValue(converted)->As<float>();
  return {values.begin(), values.end()};
}

NodeId GraphBuilder::Input(std::string name, DataType type, Shape shape) {
  return Input(std::move(name), type, ValueTypeOf(type), std::move(shape));
}

NodeId GraphBuilder::Input(std::string name, DataType type, ValueType narrowed, Shape shape) {
  if (!Check(CheckShape(shape, kMaxModelRank))) return kPlaceholder;
  const NodeId id = Append({op::Input{}, {}, narrowed, std::move(shape)});
  graph_.inputs_.push_back({std::move(name), type, id});
  return id;
}

NodeId GraphBuilder::InputHighWords() {
  if (!ok()) return kPlaceholder;
  Port& port = graph_.inputs_.back();
  return port.high.emplace(Append({op::Input{}, {}, ValueType::kInt, shape(port.node)}));
}

void GraphBuilder::Output(std::string name, DataType type, NodeId value) {
  if (ValueTypeOf(type) == ValueType::kLong && node(value).type == ValueType::kInt) {
    value = Map(ScalarOp::kToLong, {value});
  }
  if (ValueTypeOf(type) != node(value).type) {
    Fail(absl::StrCat("output '", name, "' is declared ", Name(type), " but its values are ",
                      Name(node(value).type)));
  }
  if (IsBounded(value)) {
    graph_.dimensions_.outputs[graph_.outputs_.size()] = ExposeSizes(name, sizes(value));
  }
  Output({std::move(name), type, AtBounds(value)});
}

void GraphBuilder::Output(Port port) {
  Check(CheckShape(node(port.node).shape, kMaxModelRank));
  graph_.outputs_.push_back(std::move(port));
}

NodeId GraphBuilder::State(ValueType type, Shape shape, std::string shared_name,
                           std::optional<op::Cache> cache) {
  if (!Check(CheckShape(shape))) return kPlaceholder;
  const NodeId id =
      Append({op::State{std::move(shared_name), std::move(cache)}, {}, type, std::move(shape)});
  if (ok()) graph_.states_.push_back({id, id});
  return id;
}

void GraphBuilder::UpdateState(NodeId state, NodeId next) {
  const auto update = std::ranges::lower_bound(graph_.states_, state, {}, &StateUpdate::current);
  if (update == graph_.states_.end() || update->current != state) {
    Fail("only a state can be updated");
  } else if (IsBounded(next)) {
    RefuseUnknown("the shape of a state");
  } else if (type(state) != type(next) || shape(state) != shape(next)) {
    Fail(absl::StrCat("a state of ", Name(type(state)), ToString(shape(state)), " cannot become ",
                      Name(type(next)), ToString(shape(next))));
  } else {
    update->next = next;
  }
}

NodeId GraphBuilder::UpdateCache(NodeId cache, NodeId rows, NodeId start, int axis) {
  if (is_in_loop() || guard_) {
    return Fail("a cache cannot change in a loop or a branch", absl::StatusCode::kUnimplemented);
  }
  Shape filled = shape(rows);
  const bool fits = ok() && axis < rank(rows) && rank(rows) == rank(cache) &&
                    std::exchange(filled[axis], extent(cache, axis)) <= extent(cache, axis);
  if (!fits || filled != shape(cache) || type(rows) != type(cache)) {
    return Fail(absl::StrCat("a cache of ", Name(type(cache)), ToString(shape(cache)),
                             " cannot take ", Name(type(rows)), ToString(shape(rows))));
  }
  start = Reshape(Map(ScalarOp::kToInt, {start}), {});
  const NodeId updated = Append({op::Update{axis}, {cache, rows, start}, type(cache), filled});
  UpdateState(cache, updated);
  return updated;
}

// It is an input that no port has.
NodeId GraphBuilder::AddPast(Past past, const Sizes& sizes) {
  if (!Check(CheckShape(ShapeFor(sizes)))) return kPlaceholder;
  const NodeId id = WithSizes(Append({op::Input{}, {}, ValueType::kFloat, ShapeFor(sizes)}), sizes);
  if (ok()) pasts_.emplace(id, std::move(past));
  return id;
}

Past* GraphBuilder::PastOf(NodeId id) {
  const auto found = pasts_.find(id);
  return found == pasts_.end() ? nullptr : &found->second;
}

void GraphBuilder::RefuseUsedPasts() {
  if (pasts_.empty()) return;
  for (const Node& reader : graph_.nodes_) {
    for (const NodeId id : reader.operands) {
      if (!node(id).Is<op::Input>() || std::ranges::count(graph_.inputs_, id, &Port::node) > 0)
        continue;
      SetOrigin(reader.origin);
      Fail("it reads " + node(id).origin + " other than by adding to it, which a cache cannot do",
           absl::StatusCode::kUnimplemented);
    }
  }
}

NodeId GraphBuilder::Constant(Tensor tensor) {
  if (!Check(CheckShape(tensor.shape))) return kPlaceholder;
  if (std::ssize(tensor.bytes) != ElementCount(tensor.shape) * SizeOf(tensor.type)) {
    return Fail(absl::StrCat("a constant of ", Name(tensor.type), ToString(tensor.shape),
                             " cannot have ", tensor.bytes.size(), " bytes"));
  }
  if (const std::optional<Encoding> encoding = EncodingOf(tensor.type);
      encoding && encoding != Encoding::kFloat32) {
    if (!CountConstant(std::ssize(tensor.bytes))) return kPlaceholder;
    return Constant(PackedTensor::Owning(*encoding, tensor.shape, std::move(tensor.bytes)));
  }
  const ValueType type = ValueTypeOf(tensor.type);
  if (!CountConstant(ElementCount(tensor.shape) * SizeOf(HostTypeOf(type)))) return kPlaceholder;
  if (tensor.type == HostTypeOf(type)) return Append(ConstantNode(type, std::move(tensor)));
  absl::StatusOr<Tensor> converted = Convert(tensor, HostTypeOf(type));
  if (!Check(converted.status())) return kPlaceholder;
  if (type == ValueType::kBool) {
    for (int32_t& value : converted->As<int32_t>()) value = value != 0 ? 1 : 0;
  }
  return Append(ConstantNode(type, *std::move(converted)));
}

bool GraphBuilder::CountConstant(int64_t bytes) {
  constant_bytes_ += bytes;
  if (constant_bytes_ > kMaxConstantBytes) {
    Fail(absl::StrCat("the constants are over the limit of ", kMaxConstantBytes, " bytes"),
         absl::StatusCode::kResourceExhausted);
  }
  return ok();
}

NodeId GraphBuilder::Unpacked(NodeId constant) {
  if (!IsReadOnDemand(node(constant))) return constant;
  const auto elements = static_cast<double>(ElementCount(node(constant).shape));
  if (!CountFolding(elements * sizeof(float), elements)) return kPlaceholder;
  return Append(ConstantNode(type(constant), ReadWhole(AsConstant(graph_, node(constant)))));
}

NodeId GraphBuilder::Floats(const std::vector<float>& values, Shape shape) {
  return Constant(TensorOf(DataType::kFloat32, values, std::move(shape)));
}

NodeId GraphBuilder::Integers(const Ints& values, Shape shape) {
  absl::StatusOr<Tensor> ints =
      Convert(TensorOf(DataType::kInt64, values, std::move(shape)), DataType::kInt32);
  return Check(ints.status()) ? Constant(*std::move(ints)) : kPlaceholder;
}

NodeId GraphBuilder::Scalar(double value, ValueType type) {
  if (type == ValueType::kFloat) return Floats({static_cast<float>(value)}, {});
  if (type == ValueType::kDouble)
    return Constant(TensorOf(DataType::kFloat64, std::vector{value}, {}));
  if (type == ValueType::kLong) {
    return Constant(TensorOf(DataType::kInt64, Ints{SaturateToLong(value)}, {}));
  }
  const int32_t number = type == ValueType::kBool ? int32_t{value != 0} : SaturateToInt(value);
  return Append(ConstantNode(type, TensorOf(DataType::kInt32, std::vector{number}, {})));
}

NodeId GraphBuilder::Filled(double value, ValueType type, Shape shape) {
  const Ints zeros(shape.size(), 0);
  const NodeId single = Reshape(Scalar(value, type), Shape(shape.size(), 1));
  return Slice(single, zeros, zeros, std::move(shape));
}

NodeId GraphBuilder::Copy(const Node& node, std::vector<NodeId> operands) {
  if (node.Is<op::Constant>()) return AppendGiven(node);
  if (CentersPackedCodes(node, operands)) {
    return Append({node.primitive, operands, node.type, shape(operands[0])});
  }
  if (const auto* map = node.As<op::Map>()) return Map(map->op, std::move(operands));
  if (const auto* concat = node.As<op::Concat>()) return Concat(std::move(operands), concat->axis);
  if (operands.empty()) return Fail("inputs and states cannot be copied");
  const NodeId x = operands.front();
  const NodeId y = operands.back();
  if (IsLoopPrimitive(node) || node.Is<op::Update>())
    return Append({node.primitive, operands, type(x), node.shape});
  if (const auto* dequantize = node.As<op::Dequantize>()) {
    return Dequantize(x, operands[1], y, dequantize->block);
  }
  if (const auto* view = node.As<op::Transpose>()) return Transpose(x, view->permutation);
  if (const auto* slice = node.As<op::Slice>()) {
    return Slice(x, slice->start, slice->step, node.shape, slice->fill);
  }
  if (const auto* gather = node.As<op::Gather>()) return Gather(x, y, gather->axis);
  if (const auto* conv = node.As<op::Conv>()) return Conv(x, y, conv->window, conv->groups);
  if (const auto* reduce = node.As<op::Reduce>()) return Reduce(reduce->op, x, reduce->axes);
  if (const auto* pool = node.As<op::Pool>()) return Pool(pool->op, x, pool->window);
  if (const auto* scan = node.As<op::Scan>()) return Scan(scan->op, x, scan->axis);
  if (const auto* search = node.As<op::Search>()) return Search(x, y, search->is_exact);
  if (node.Is<op::Suppress>()) return Suppress(std::move(operands), node.shape.back());
  return node.Is<op::MatMul>() ? MatMul(x, y) : Reshape(x, node.shape);
}

NodeId GraphBuilder::Adopt(Node node) {
  if (node.operands.empty()) return AppendGiven(std::move(node));
  return ShouldFold(node) ? Copy(node, node.operands) : Append(std::move(node));
}

NodeId GraphBuilder::Emit(Node node) {
  const bool folds = ShouldFold(node);
  int64_t most = kMaxElements;
  for (const NodeId operand : node.operands) {
    if (folds || node.Is<op::Dequantize>()) most = std::max(most, MaxElementsOfView(operand));
  }
  // These may be an attention's scores, which are never whole. The partitioner refuses the rest.
  for (const NodeId operand : node.operands) {
    if (IsConstant(operand) || !node.Is<op::MatMul, op::Map>()) continue;
    const bool multiplies_values = node.Is<op::MatMul>() && !IsConstant(node.operands[1]);
    most = std::max(most, multiplies_values ? kMaxScores : ElementCount(graph_[operand].shape));
  }
  if (!Check(CheckShape(node.shape, kMaxRank, most))) return kPlaceholder;
  if (ElementCount(node.shape) == 0) return Append(ZerosNode(node.type, node.shape));
  if (folds) return Fold(node);
  const bool computes_sizes = tracker_.Reaches(graph_, node);
  const NodeId id = Append(std::move(node));
  return computes_sizes ? FoldSizes(id) : id;
}

bool GraphBuilder::ShouldFold(const Node& node) const {
  if (IsLoopPrimitive(node)) return false;
  int64_t operand_elements = 0;
  for (const NodeId operand : node.operands) {
    if (!IsConstant(operand)) return false;
    operand_elements += ElementCount(graph_[operand].shape);
  }
  if (node.Is<op::Dequantize>()) {
    const auto is_dense = [&](NodeId id) {
      return ElementCount(graph_[id].shape) * kFewestCodesPerScale > ElementCount(node.shape);
    };
    return !IsPacked(graph_[node.operands[0]]) || is_dense(node.operands[1]) ||
           is_dense(node.operands[2]);
  }
  return ElementCount(node.shape) <= std::max(kSmallResult, kMaxFoldingGrowth * operand_elements);
}

bool GraphBuilder::CountFolding(double bytes, double steps) {
  folded_bytes_ += bytes;
  folding_steps_ += steps;
  if (folded_bytes_ > kMaxFoldedBytes) {
    Fail(absl::StrCat("constant folding is over the limit of ", kMaxFoldedBytes, " bytes"),
         absl::StatusCode::kResourceExhausted);
  }
  const auto most_steps = kMaxFoldingSteps + kFoldingStepsPerWeight * given_weights_;
  if (folding_steps_ > static_cast<double>(most_steps)) {
    Fail(absl::StrCat("constant folding is over the limit of ", most_steps, " steps"),
         absl::StatusCode::kResourceExhausted);
  }
  return ok();
}

NodeId GraphBuilder::Fold(const Node& node) {
  double weights = 0;
  for (const NodeId id : node.operands) {
    if (IsReadOnDemand(graph_[id])) weights += static_cast<double>(ElementCount(shape(id)));
  }
  if (weights > 0) {
    if (const std::optional<NodeId> folded = FoldWeights(node)) return *folded;
  } else if (node.Is<op::Reshape>()) {
    return Append({graph_[node.operands[0]].primitive, {}, node.type, node.shape});
  }
  const auto elements = static_cast<double>(ElementCount(node.shape));
  const auto terms = static_cast<double>(node.Is<op::Scan>() ? 1 : TermsOf(graph_, node));
  if (!CountFolding(elements * SizeOf(HostTypeOf(node.type)), elements * terms + weights)) {
    return kPlaceholder;
  }
  std::vector<const Tensor*> operands;
  operands.reserve(node.operands.size());
  for (const NodeId id : node.operands) operands.push_back(ConstantValue(id));
  return Append(ConstantNode(node.type, EvaluateWithLargeWeights(graph_, node, operands)));
}

NodeId GraphBuilder::Append(Node node) {
  if (graph_.size() >= kMaxNodes) {
    Fail(absl::StrCat("the graph is over the limit of ", kMaxNodes, " nodes"),
         absl::StatusCode::kResourceExhausted);
  }
  if (AnyIsBounded(node.operands)) RefuseUnknown("the shape of each operand");
  if (!ok()) return kPlaceholder;
  if (node.origin.empty()) node.origin = origin_;
  graph_.nodes_.push_back(std::move(node));
  return {graph_.size() - 1};
}

void GraphBuilder::FreezeUnchangingStates() {
  std::vector<StateUpdate> changing;
  for (const StateUpdate& update : graph_.states_) {
    Node& state = graph_.nodes_[update.current.index];
    const bool is_shared = !state.As<op::State>()->shared_name.empty();
    if ((update.next == update.current && !is_shared) || ElementCount(state.shape) == 0) {
      state.primitive = ZerosNode(state.type, state.shape).primitive;
    } else {
      changing.push_back(update);
    }
  }
  graph_.states_ = std::move(changing);
}

void GraphBuilder::DropUnneededNodes() {
  std::vector<NodeId*> roots;
  for (std::vector<Port>* ports : {&graph_.inputs_, &graph_.outputs_}) {
    for (Port& port : *ports) {
      roots.push_back(&port.node);
      if (port.high) roots.push_back(&*port.high);
    }
  }
  if (graph_.checks_) roots.push_back(&graph_.checks_->failed);
  for (StateUpdate& state : graph_.states_)
    roots.insert(roots.end(), {&state.current, &state.next});

  std::vector<bool> needed(graph_.size());
  for (const NodeId* root : roots) needed[root->index] = true;
  for (int i = graph_.size() - 1; i >= 0; --i) {
    if (!needed[i]) continue;
    for (const NodeId operand : graph_.nodes_[i].operands) needed[operand.index] = true;
  }

  std::vector<NodeId> renumbered(graph_.size());
  int32_t kept = 0;
  for (int i = 0; i < graph_.size(); ++i) {
    if (!needed[i]) continue;
    Node& node = graph_.nodes_[i];
    for (NodeId& operand : node.operands) operand = renumbered[operand.index];
    if (kept != i) graph_.nodes_[kept] = std::move(node);
    renumbered[i] = {kept++};
  }
  graph_.nodes_.resize(kept);
  for (NodeId* root : roots) *root = renumbered[root->index];
}

absl::StatusOr<Graph> GraphBuilder::Finish() && {
  if (!ok()) return status_;
  AddLengthOutputs();
  FreezeUnchangingStates();
  GatherChecks();
  if (!ok()) return status_;
  DropUnneededNodes();
  RefuseUsedPasts();
  if (!ok()) return status_;
  return std::move(graph_);
}

}  // namespace kiln
