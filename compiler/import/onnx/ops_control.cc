// If, and the loops, which are unrolled.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "compiler/import/control_flow.h"
#include "compiler/import/onnx/control.h"
#include "compiler/import/onnx/onnx.pb.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"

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

// The body takes the pass's number, the condition and the carried values.
ValueList LowerLoop(GraphBuilder& b, Call& call, Subgraphs& subgraphs) {
  const GraphProto& body = call.Subgraph("body");
  const int64_t most = call.Has(0) ? call.ConstantInt(0, "the trip count") : kMaxPasses + 1;
  Value condition =
      call.Has(1) ? call.AnyInput(1) : Value{b.Scalar(1, ValueType::kBool), DataType::kBool};
  ValueList carried = InputsBetween(call, 2, call.input_count());
  const int64_t stacked = body.output_size() - 1 - std::ssize(carried);
  if (stacked < 0) return {{b.Fail("the body has too few outputs")}};

  PassResults results(stacked);
  for (int64_t pass = 0; pass < most && IsKnownToHold(b, condition); ++pass) {
    if (!CheckPasses(b, pass + 1)) return {};
    const Value number = {b.Scalar(static_cast<double>(pass), ValueType::kLong), DataType::kInt64};
    carried.insert(carried.begin(), {number, condition});
    carried = subgraphs.Lower(body, carried);
    results.Take(b, carried);
    condition = carried.front();
    carried.erase(carried.begin());
  }
  for (int64_t i = 0; i < stacked; ++i) carried.push_back(results.Stacked(b, i));
  return carried;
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

  ValueList carried(inputs.begin(), inputs.begin() + states);
  PassResults results(stacked);
  for (int64_t pass = 0; pass < passes && CheckPasses(b, passes); ++pass) {
    for (int64_t i = 0; i < scanned; ++i) {
      const Value& whole = inputs[states + i];
      const int64_t position = backwards[i] != 0 ? passes - 1 - pass : pass;
      carried.push_back({Take(b, whole.node, axes[i], position), whole.type});
    }
    carried = subgraphs.Lower(body, carried);
    results.Take(b, carried);
  }
  const Ints result_axes = ScanList(b, call, "scan_output_axes", stacked);
  const Ints reversed = ScanList(b, call, "scan_output_directions", stacked);
  for (int64_t i = 0; i < stacked; ++i) {
    carried.push_back(results.Stacked(b, i, result_axes[i], reversed[i] != 0));
  }
  return carried;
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
