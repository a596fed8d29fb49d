// If, and the loops.
#include <algorithm>
#include <functional>

#include "absl/strings/str_cat.h"
#include "compiler/import/control_flow.h"
#include "compiler/import/onnx/control.h"
#include "compiler/import/onnx/onnx.pb.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "compiler/lowering/recurrence.h"

namespace kiln::onnx {
namespace {

using ValueList = std::vector<Value>;

// False after an error.
bool IsKnownToHold(GraphBuilder& b, const Value& condition) {
  const NodeId scalar = b.Reshape(RequireTensor(b, condition, "the condition").node, {});
  const Ints known = b.ConstantInts(scalar, "the condition");
  return b.ok() && known[0] != 0;
}

Value SelectValue(GraphBuilder& b, NodeId condition, const Value& x, const Value& y) {
  const auto select = [&](NodeId first, NodeId second) {
    return SelectBranch(b, condition, first, second);
  };
  if (x.kind != y.kind || (x.elements && x.elements->size() != y.elements->size())) {
    return {FailForUnlikeBranches(b)};
  }
  if (x.is_tensor()) return {select(x.node, y.node), x.type};
  if (!x.elements) return x;
  std::vector<NodeId> elements(x.elements->size());
  std::ranges::transform(*x.elements, *y.elements, elements.begin(), select);
  return SequenceValue(std::move(elements), x.type);
}

// A condition that is known takes one branch. Otherwise both run and the results are selected, and
// only the chosen one can fail the run.
ValueList LowerIf(GraphBuilder& b, Call& call, Subgraphs& subgraphs) {
  const NodeId condition = b.Reshape(call.Input(0), {});
  const GraphProto& then_branch = call.Subgraph("then_branch");
  const GraphProto& else_branch = call.Subgraph("else_branch");
  if (then_branch.output_size() != else_branch.output_size()) {
    b.Fail("the branches must have the same outputs");
  }
  if (!b.ok()) return {};
  if (b.IsConstant(condition)) {
    return subgraphs.Lower(IsKnownToHold(b, {condition}) ? then_branch : else_branch, {});
  }
  ValueList results;
  ValueList others;
  const NodeId opposite = Not(b, condition);
  b.Conditionally(condition, [&] { results = subgraphs.Lower(then_branch, {}); });
  b.Conditionally(opposite, [&] { others = subgraphs.Lower(else_branch, {}); });
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = SelectValue(b, condition, results[i], others[i]);
  }
  return results;
}

// The tensors that a body gives in each pass, apart from those that it carries to the next.
class PassResults {
 public:
  explicit PassResults(int64_t count) : lists_(count), types_(count, DataType::kFloat32) {}

  // Takes them from the end of the body's outputs.
  void Take(GraphBuilder& b, ValueList& outputs) {
    for (size_t i = lists_.size(); i-- > 0; outputs.pop_back()) {
      const Value result = RequireTensor(b, outputs.back(), "a result of the body");
      lists_[i].push_back(result.node);
      types_[i] = result.type;
    }
  }

  // Whether those of the latest pass are known when compiling.
  bool AreConstant(const GraphBuilder& b) const {
    return std::ranges::all_of(lists_, [&](const std::vector<NodeId>& list) {
      return list.empty() || b.IsConstant(list.back());
    });
  }

  Value Sequence(size_t index) const { return SequenceValue(lists_[index], types_[index]); }

  Value Stacked(GraphBuilder& b, size_t index, int64_t axis = 0, bool reversed = false) const {
    std::vector<NodeId> parts = lists_[index];
    if (parts.empty()) return {Refuse(b, "the shape of a loop's result after no passes")};
    if (reversed) std::ranges::reverse(parts);
    return {Stack(b, std::move(parts), axis), types_[index]};
  }

 private:
  std::vector<std::vector<NodeId>> lists_;
  std::vector<DataType> types_;
};

ValueList InputsBetween(Call& call, int begin, int end) {
  ValueList inputs;
  for (int i = begin; i < end; ++i) inputs.push_back(call.AnyInput(i));
  return inputs;
}

// What Loop and Scan have in common.
struct Iteration {
  // An integer scalar, if the passes are counted.
  std::optional<NodeId> trips;
  // A bool scalar.
  NodeId begins;
  ValueList initial;
  // For each result that the passes stack: along which axis, and whether from the last pass.
  Ints axes, reversed;
  // Takes the number of the pass, an int scalar, and the carried values. Gives whether to go on,
  // the next carried values, and the results to stack.
  std::function<ValueList(NodeId, const ValueList&)> body;
};

NodeId TakeCondition(GraphBuilder& b, ValueList& outputs) {
  const NodeId condition = b.Reshape(RequireTensor(b, outputs[0], "the condition").node, {});
  outputs.erase(outputs.begin());
  return condition;
}

ValueList UnrollIteration(GraphBuilder& b, const Iteration& loop, PassGate has_pass) {
  const auto is_constant = [&](const Value& x) { return x.is_tensor() && b.IsConstant(x.node); };
  ValueList carried = loop.initial;
  PassResults results(std::ssize(loop.axes));
  NodeId condition = loop.begins;
  for (int64_t pass = 0;; ++pass) {
    const NodeId number = b.Scalar(static_cast<double>(pass), ValueType::kInt);
    // Either of the two ends the loop, whether or not the other is known.
    if (loop.trips && SoleValue(b.node(condition)) != 0) {
      const NodeId is_due = Greater(b, *loop.trips, number);
      if (SoleValue(b.node(is_due)) != 1) condition = is_due;
    }
    if (!has_pass(pass, condition,
                  std::ranges::all_of(carried, is_constant) && results.AreConstant(b))) {
      break;
    }
    carried = loop.body(number, carried);
    results.Take(b, carried);
    condition = TakeCondition(b, carried);
  }
  for (size_t i = 0; i < loop.axes.size(); ++i) {
    carried.push_back(results.Stacked(b, i, loop.axes[i], loop.reversed[i] != 0));
  }
  return carried;
}

ValueList RollIteration(GraphBuilder& b, const Iteration& loop) {
  const auto node_of = [&](const Value& value) {
    if (value.is_tensor()) return Cast(b, value.node, ValueTypeOf(value.type));
    return b.RefuseUnknown("the number of passes of a loop over a sequence or an optional");
  };
  const auto with_nodes = [](ValueList values, const std::vector<NodeId>& nodes) {
    for (size_t i = 0; i < values.size(); ++i) {
      values[i].node = nodes[i];
      values[i].index_source = nullptr;
    }
    return values;
  };
  std::vector<NodeId> initial;
  for (const Value& value : loop.initial) initial.push_back(node_of(value));
  if (!b.ok()) return {};

  ValueList outputs;
  const auto body = [&](NodeId pass, const std::vector<NodeId>& carried) {
    outputs = loop.body(pass, with_nodes(loop.initial, carried));
    PassValues values = {.goes_on = TakeCondition(b, outputs)};
    for (size_t i = 0; i < outputs.size(); ++i) {
      (i < initial.size() ? values.next : values.collected).push_back(node_of(outputs[i]));
    }
    return values;
  };
  LoopResults results = RollLoop(b, loop.trips, loop.begins, initial, body);
  if (!b.ok()) return {};
  for (size_t i = 0; i < loop.axes.size(); ++i) {
    const NodeId stacked = results.collected[i];
    results.finals.push_back(
        MoveAxis(b, loop.reversed[i] != 0 ? Reverse(b, stacked, {0}) : stacked, 0, loop.axes[i]));
  }
  return with_nodes(outputs, results.finals);
}

// Returns the last carried values, and then the stacked results.
ValueList Iterate(GraphBuilder& b, const Iteration& loop) {
  ValueList outputs;
  UnrollOrRoll(
      b, [&](PassGate has_pass) { outputs = UnrollIteration(b, loop, has_pass); },
      [&] { outputs = RollIteration(b, loop); });
  return outputs;
}

Value TrueValue(GraphBuilder& b) { return {b.Scalar(1, ValueType::kBool), DataType::kBool}; }

// The body takes the pass's number, the condition and the carried values.
ValueList LowerLoop(GraphBuilder& b, Call& call, Subgraphs& subgraphs) {
  const GraphProto& body = call.Subgraph("body");
  Iteration loop;
  if (call.Has(0)) loop.trips = b.Reshape(call.Input(0), {});
  const NodeId condition = call.Has(1) ? call.Input(1) : TrueValue(b).node;
  loop.begins = b.Reshape(condition, {});
  loop.initial = InputsBetween(call, 2, call.input_count());
  const int64_t stacked = body.output_size() - 1 - std::ssize(loop.initial);
  if (stacked < 0) return {{b.Fail("the body has too few outputs")}};
  loop.axes = loop.reversed = Ints(stacked);
  // A pass begins only if the condition holds.
  const Value holds = {b.Filled(1, ValueType::kBool, b.shape(condition)), DataType::kBool};
  loop.body = [&](NodeId pass, const ValueList& carried) {
    ValueList inputs = {{Cast(b, pass, ValueType::kLong), DataType::kInt64}, holds};
    inputs.insert(inputs.end(), carried.begin(), carried.end());
    return subgraphs.Lower(body, inputs);
  };
  return Iterate(b, loop);
}

// An attribute with a number for each of `count` tensors, which are 0 if it is absent.
Ints ScanList(GraphBuilder& b, Call& call, const std::string& name, int64_t count) {
  Ints list = call.IntList(name);
  if (!list.empty() && std::ssize(list) != count) {
    b.Fail(absl::StrCat(name, " must be ", count, " numbers"));
  }
  list.resize(count);
  return list;
}

// `inputs` are the states, and then the tensors that the passes take apart.
ValueList ScanOnce(GraphBuilder& b, Call& call, Subgraphs& subgraphs, const ValueList& inputs) {
  const GraphProto& body = call.Subgraph("body");
  const int64_t scanned = call.Int("num_scan_inputs");
  const int64_t states = std::ssize(inputs) - scanned;
  const int64_t stacked = body.output_size() - states;
  if (scanned < 1 || states < 0 || stacked < 0) {
    return {{b.Fail("num_scan_inputs does not suit the inputs and the body")}};
  }
  const Ints axes = ScanList(b, call, "scan_input_axes", scanned);
  const Ints backwards =
      ScanList(b, call, call.opset() < 9 ? "directions" : "scan_input_directions", scanned);
  const int64_t passes = b.extent(inputs[states].node, axes[0]);
  for (int64_t i = 0; i < scanned; ++i) {
    if (b.extent(inputs[states + i].node, axes[i]) != passes) b.Fail("the inputs differ in length");
  }

  const auto scan = [&](NodeId pass, ValueList carried) {
    for (int64_t i = 0; i < scanned; ++i) {
      const Value& whole = inputs[states + i];
      const NodeId position =
          backwards[i] != 0 ? Sub(b, static_cast<double>(passes - 1), pass) : pass;
      carried.push_back({TakeAt(b, whole.node, axes[i], position), whole.type});
    }
    ValueList outputs = subgraphs.Lower(body, carried);
    outputs.insert(outputs.begin(), TrueValue(b));
    return outputs;
  };
  return Iterate(b, {.trips = b.Integers({passes}, {}),
                     .begins = TrueValue(b).node,
                     .initial = {inputs.begin(), inputs.begin() + states},
                     .axes = ScanList(b, call, "scan_output_axes", stacked),
                     .reversed = ScanList(b, call, "scan_output_directions", stacked),
                     .body = scan});
}

// In opset 8, the first input holds optional lengths, and all others have a batch axis in front.
ValueList LowerScan(GraphBuilder& b, Call& call, Subgraphs& subgraphs) {
  const bool has_batch = call.opset() < 9;
  ValueList inputs = InputsBetween(call, has_batch ? 1 : 0, call.input_count());
  for (Value& input : inputs) input = RequireTensor(b, input, "an input");
  if (!has_batch || inputs.empty()) return ScanOnce(b, call, subgraphs, inputs);

  const int64_t batch = b.extent(inputs[0].node, 0);
  const int count = call.Subgraph("body").output_size();
  PassResults results(count);
  for (int64_t row = 0; row < batch && CheckPasses(b, batch); ++row) {
    ValueList rows;
    for (const Value& input : inputs) rows.push_back({Take(b, input.node, 0, row), input.type});
    rows = ScanOnce(b, call, subgraphs, rows);
    if (b.ok()) results.Take(b, rows);
  }
  ValueList outputs;
  for (int i = 0; i < count; ++i) outputs.push_back(results.Stacked(b, i));
  return outputs;
}

// Each pass gets the next element of every sequence, and the whole of every tensor.
ValueList LowerSequenceMap(GraphBuilder& b, Call& call, Subgraphs& subgraphs) {
  const GraphProto& body = call.Subgraph("body");
  const size_t length = call.Sequence(0).elements->size();
  const ValueList inputs = InputsBetween(call, 0, call.input_count());
  for (const Value& input : inputs) {
    if (input.elements && input.elements->size() != length) b.Fail("the inputs differ in length");
  }
  PassResults results(body.output_size());
  for (size_t pass = 0; pass < length && b.ok(); ++pass) {
    ValueList values = inputs;
    for (Value& value : values) {
      if (value.elements) value = {(*value.elements)[pass], value.type};
    }
    values = subgraphs.Lower(body, values);
    results.Take(b, values);
  }
  ValueList outputs;
  for (int i = 0; i < body.output_size(); ++i) outputs.push_back(results.Sequence(i));
  return outputs;
}

}  // namespace

const std::map<std::string, ControlLowering>& ControlOperators() {
  static const auto* const kTable = new std::map<std::string, ControlLowering>{
      {"If", LowerIf},
      {"Loop", LowerLoop},
      {"Scan", LowerScan},
      {"SequenceMap", LowerSequenceMap},
  };
  return *kTable;
}

}  // namespace kiln::onnx
