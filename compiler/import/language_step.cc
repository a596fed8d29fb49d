#include "compiler/import/language_step.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/graph/interpreter.h"
#include "compiler/graph/loops.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "compiler/lowering/sampling.h"

namespace kiln {
namespace {

KeptTensor KeptLogits() { return {"the logits", "the logits"}; }

// What depends on nothing but the position: some run checks, and choices between two fixed tables.
// A model that changes its table at some length would give a token another result in a longer step.
class PositionChecks {
 public:
  explicit PositionChecks(const Graph& graph) : graph_(graph) {
    std::vector<bool> is_known(graph.size());
    std::vector<bool> is_fixed(graph.size());
    const auto known = [&](NodeId id) -> bool { return is_known[id.index]; };
    const auto fixed = [&](NodeId id) -> bool { return is_fixed[id.index]; };
    for (NodeId id = {0}; id.index < graph.size(); ++id.index) {
      const Node& node = graph[id];
      if (node.operands.empty()) {
        is_fixed[id.index] = node.Is<op::Constant>();
        is_known[id.index] = id == graph.inputs()[1].node || (fixed(id) && !IsReadOnDemand(node));
      } else if (!IsLoopPrimitive(node)) {
        is_fixed[id.index] = std::ranges::all_of(node.operands, fixed);
        is_known[id.index] = std::ranges::all_of(node.operands, known);
      }
      const auto* map = node.As<op::Map>();
      if (map != nullptr && map->op == ScalarOp::kSelect && IsReal(node.type) &&
          ElementCount(node.shape) > 1 && ElementCount(graph[node.operands[0]].shape) == 1 &&
          known(node.operands[0]) && fixed(node.operands[1]) && fixed(node.operands[2])) {
        watched_.push_back(node.operands[0]);
      }
    }
    std::ranges::copy_if(graph[graph.checks()->failed].operands, std::back_inserter(watched_),
                         known);
  }

  bool IsAsAtStart(int32_t position) const { return ValuesAt(position) == ValuesAt(0); }

 private:
  std::vector<int32_t> ValuesAt(int32_t position) const {
    std::vector<bool> is_needed(graph_.size());
    for (const NodeId id : watched_) is_needed[id.index] = true;
    for (int i = graph_.size() - 1; i >= 0; --i) {
      for (const NodeId id : graph_.nodes()[i].operands) {
        if (is_needed[i]) is_needed[id.index] = true;
      }
    }
    std::map<NodeId, Tensor> values;
    for (NodeId id = {0}; id.index < graph_.size(); ++id.index) {
      if (is_needed[id.index]) values[id] = Compute(graph_[id], position, values);
    }
    std::vector<int32_t> results;
    results.reserve(watched_.size());
    for (const NodeId id : watched_) results.push_back(values[id].As<int32_t>()[0]);
    return results;
  }

  Tensor Compute(const Node& node, int32_t position, const std::map<NodeId, Tensor>& values) const {
    if (node.Is<op::Constant>()) return *EvaluateConstant(graph_, node);
    if (node.Is<op::Input>()) {
      Tensor given = Tensor::Zeros(DataType::kInt32, node.shape);
      given.As<int32_t>()[0] = position;
      return given;
    }
    std::vector<const Tensor*> operands;
    for (const NodeId id : node.operands) operands.push_back(&values.at(id));
    return EvaluateNode(graph_, node, operands);
  }

  const Graph& graph_;
  // Each has one element.
  std::vector<NodeId> watched_;
};

}  // namespace

TokenStep::TokenStep(GraphBuilder& b, const LanguageStep& step) : b_(b), step_(step) {
  tokens_ = b.Input("tokens", DataType::kInt32, {step.tokens});
  const NodeId given = b.Input("position", DataType::kInt32, {1});
  const int64_t last = step.context - step.tokens;
  CheckWithin(b, given, 0, last, "the position");
  const Sizes clamped = b.SizesOf(Clamp(b, given, 0, static_cast<double>(last)), "the position");
  if (b.ok()) start_ = clamped[0];
}

NodeId TokenStep::Positions() { return Add(b_, b_.ValueOf(start_), Iota(b_, step_.tokens)); }

NodeId TokenStep::AddPast(const std::string& name, const std::string& bank, const Sizes& sizes) {
  return b_.AddPast({name, bank, step_.cache, step_.context, end()}, sizes);
}

void TokenStep::CheckPresent(NodeId past, NodeId present) {
  if (!b_.ok()) return;
  const Past& cached = *b_.PastOf(past);
  const bool is_whole = !b_.IsBounded(past) || b_.size(present, cached.axis) == end();
  if (cached.present != b_.AtBounds(present) || !is_whole) {
    b_.Fail(absl::StrCat("it is not '", cached.name, "' with the new tokens, as a cache needs"),
            absl::StatusCode::kUnimplemented);
  }
}

void TokenStep::PickToken(NodeId logits) {
  if (b_.IsBounded(logits) || b_.type(logits) != ValueType::kFloat || b_.rank(logits) == 0 ||
      ElementCount(b_.shape(logits)) != b_.extent(logits, -1)) {
    b_.Fail("one token must give one row of floats", absl::StatusCode::kUnimplemented);
  }
  // The pick reads what is kept, which is floats in any precision.
  const NodeId kept = KeptLogits().Write(b_, b_.Reshape(logits, {1, -1}));
  // Short rows first, so that many work groups take part.
  constexpr int64_t kRow = 1024;
  const int64_t count = b_.extent(logits, -1);
  const int64_t rows = DivideUp(count, kRow);
  const NodeId padded = b_.Slice(b_.Reshape(kept, {-1}), {0}, {1}, {rows * kRow}, -HUGE_VAL);
  const NodeId grid = b_.Reshape(padded, {rows, kRow});
  const auto first_largest = [&](NodeId values, NodeId numbers, int64_t axis) {
    const NodeId largest = b_.Reduce(ScalarOp::kMax, values, {axis});
    const NodeId candidates =
        Select(b_, Equal(b_, values, largest), numbers, static_cast<double>(count));
    return std::pair(largest, b_.Reduce(ScalarOp::kMin, candidates, {axis}));
  };
  const auto [of_rows, columns] = first_largest(grid, Iota(b_, kRow), 1);
  const NodeId tokens = Add(b_, columns, Mul(b_, Iota(b_, rows, 0, 2), kRow));
  const auto [largest, token] = first_largest(of_rows, tokens, 0);
  b_.FailRunIf(Not(b_, Less(b_, Abs(b_, largest), HUGE_VAL)),
               "the logits are not finite; halves may not hold this model's values");
  b_.Output("token", DataType::kInt32, b_.Reshape(token, {1}));
}

NodeId KeptTensor::Read(GraphBuilder& b, ValueType type, const Shape& shape) const {
  const DataType of_reals = is_halves ? DataType::kFloat16 : DataType::kFloat32;
  const op::Cache cache = {bank, IsFloat(HostTypeOf(type)) ? of_reals : DataType::kInt32};
  return b.State(type, shape, name, cache);
}

NodeId KeptTensor::Write(GraphBuilder& b, NodeId value) const {
  if (is_halves) CheckFitsHalves(b, value);
  return b.UpdateCache(Read(b, b.type(value), b.shape(value)), value, b.ValueOf(0), 0);
}

absl::StatusOr<Graph> BuildReadout(const LanguageStep& step) {
  GraphBuilder b;
  const NodeId logits = KeptLogits().Read(b, ValueType::kFloat, {1, step.vocabulary});
  if (step.kind == LanguageStep::Kind::kLogits) {
    b.Output("logits", DataType::kFloat32, b.Reshape(logits, {-1}));
    return std::move(b).Finish();
  }
  const NodeId given = b.Input("sampling", DataType::kFloat32, {4});
  const SamplingParameters parameters = {Take(b, given, 0, 0), Take(b, given, 0, 1),
                                         Take(b, given, 0, 2), Take(b, given, 0, 3)};
  b.Output("token", DataType::kInt32, b.Reshape(SampleToken(b, logits, parameters), {1}));
  return std::move(b).Finish();
}

int64_t VocabularyOf(const Graph& decode) {
  return decode[decode.states().back().current].shape[1];
}

// A file may fix the size of its caches, look positions up in a table, or change its table.
uint32_t CapacityOf(const Graph& decode, uint32_t context) {
  for (const Node& node : decode.nodes()) {
    const auto* update = node.As<op::Update>();
    if (update == nullptr || decode[node.operands[2]].Is<op::Constant>()) continue;
    context = std::min<int64_t>(context, node.shape[update->axis]);
  }
  const PositionChecks checks(decode);
  auto passed = static_cast<int32_t>(context);
  if (checks.IsAsAtStart(passed - 1)) return context;
  int32_t failed = std::exchange(passed, 0) - 1;
  while (failed - passed > 1) {
    const int32_t middle = passed + (failed - passed) / 2;
    (checks.IsAsAtStart(middle) ? passed : failed) = middle;
  }
  return failed;
}

}  // namespace kiln
