#include "compiler/import/tflite/lowering.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "compiler/graph/limits.h"
#include "compiler/import/tflite/integer_rules.h"
#include "compiler/import/tflite/operator.h"
#include "compiler/import/tflite/selection.h"

namespace kiln::tflite {
namespace {

constexpr size_t kMaxNesting = 64;
// Operators and their operands, over all passes through all loops.
constexpr int64_t kMaxWork = 4 * kMaxNodes;

// Whether some quantised input of the operator has other steps than its first output.
bool Rescales(const Model& model, const OperatorInfo& op) {
  return std::ranges::any_of(op.inputs, [&](TensorId id) {
    return id != kOmitted && model.tensors[id].quantization &&
           model.tensors[id].quantization != model.tensors[op.outputs[0]].quantization;
  });
}

// Whether all the operator's outputs have one ByteScale, which each input has too unless it holds
// positions or conditions.
bool KeepsByteScale(const Model& model, const OperatorInfo& op) {
  using enum fb::TensorType;
  const std::optional<ByteScale> bytes = ByteScaleOf(model.tensors[op.outputs[0]]);
  const auto has_it = [&](TensorId id) {
    return id != kOmitted && ByteScaleOf(model.tensors[id]) == bytes;
  };
  const auto suits = [&](TensorId id) {
    if (id == kOmitted || has_it(id)) return true;
    const TensorInfo& tensor = model.tensors[id];
    return !tensor.quantization &&
           (tensor.type == INT32 || tensor.type == INT64 || tensor.type == BOOL);
  };
  return std::ranges::all_of(op.outputs, has_it) && std::ranges::any_of(op.inputs, has_it) &&
         std::ranges::all_of(op.inputs, suits);
}

}  // namespace

void Lowering::Lower(const std::vector<Position>& positions, Refusal& refusal) {
  std::set<TensorId> refused;
  const auto is_refused = [&](TensorId id) { return refused.contains(id); };
  for (const Position position : positions) {
    const OperatorInfo& info = model_.subgraphs[position.subgraph].operators[position.index];
    if (std::ranges::any_of(info.inputs, is_refused)) {
      FailForEarlierCause(b_);
    } else {
      LowerOperator(position);
    }
    if (!b_.ok()) refused.insert(info.outputs.begin(), info.outputs.end());
    if (!refusal.Recover(b_)) return;
  }
}

std::optional<std::vector<NodeId>> Lowering::ApplyToCodes(const OperatorRule& rule,
                                                          const OperatorInfo& info) {
  const std::optional<ByteScale> bytes =
      info.outputs.empty() ? std::nullopt : ByteScaleOf(model_.tensors[info.outputs[0]]);
  // Weights stay packed only through arithmetic in floats.
  const auto is_known = [&](TensorId id) {
    return id == kOmitted || b_.IsConstant(values_.Get(id));
  };
  if (!bytes || std::ranges::all_of(info.inputs, is_known)) return std::nullopt;
  if (const IntegerLowering lower = FindIntegerLowering(info.name)) {
    const std::optional<NodeId> codes = lower(b_, Operator(info, *this, Part::kReal), *bytes);
    return codes ? std::optional(Outputs{*codes}) : std::nullopt;
  }
  if (rule.results != Results::kMoved || !info.callees.empty() || !KeepsByteScale(model_, info)) {
    return std::nullopt;
  }
  return rule.lower(b_, Operator(info, *this, Part::kCodes));
}

std::vector<NodeId> Lowering::Apply(const OperatorRule& rule, const OperatorInfo& info) {
  Outputs results = rule.lower(b_, Operator(info, *this, Part::kReal));
  if (info.outputs.empty() || !IsComplex(model_.tensors[info.outputs[0]]) || !b_.ok()) {
    return results;
  }
  Outputs imaginary;
  if (rule.complex == ComplexUse::kGives) {
    imaginary = {results.back()};
    results.pop_back();
  } else {
    imaginary = rule.lower(b_, Operator(info, *this, Part::kImaginary));
  }
  for (size_t i = 0; i < std::min(imaginary.size(), info.outputs.size()); ++i) {
    imaginary_parts_[info.outputs[i]] = imaginary[i];
  }
  return results;
}

void Lowering::LowerOperator(Position position) {
  const OperatorInfo& info = model_.subgraphs[position.subgraph].operators[position.index];
  if (FindObstacle(model_, info)) {
    FailForEarlierCause(b_);
    return;
  }
  const OperatorRule& rule = Rules().at(info.name);
  SetOrigin(absl::StrCat(info.name, " node ", NodeLabel(model_, position)));
  if (info.outputs.empty() && rule.results != Results::kNone) b_.Fail("it has no output");
  if (rule.results == Results::kNone) MayChangeState();
  if (!CountWork(1 + info.inputs.size() + info.outputs.size())) return;

  const auto is_bounded = [&](TensorId id) {
    return id != kOmitted && b_.IsBounded(values_.Get(id));
  };
  if (std::ranges::any_of(info.inputs, is_bounded) && !BoundedOperators().contains(info.name)) {
    b_.RefuseUnknown("the shape of each input");
    return;
  }

  const std::optional<Outputs> codes = ApplyToCodes(rule, info);
  const Outputs results = codes ? *codes : Apply(rule, info);
  if (results.size() != info.outputs.size()) {
    b_.Fail(absl::StrCat("it has ", info.outputs.size(), " outputs, not ", results.size()));
  }
  const bool exact = rule.results == Results::kMoved && !Rescales(model_, info);
  for (size_t i = 0; i < results.size() && b_.ok(); ++i) {
    if (codes) {
      values_.SetCodes(info.outputs[i], results[i]);
    } else if (exact) {
      values_.Set(info.outputs[i], results[i]);
    } else {
      values_.SetComputed(info.outputs[i], results[i]);
    }
  }
}

void Lowering::LowerSplice(Position position, RowSplice splice) {
  const std::vector<OperatorInfo>& operators = model_.subgraphs[position.subgraph].operators;
  const OperatorInfo& join = operators[position.index];
  SetOrigin(absl::StrCat(join.name, " node ", NodeLabel(model_, position)));
  if (const std::optional<NodeId> list = SpliceRow(b_, values_, operators[splice.before],
                                                   join.inputs[1], operators[splice.after])) {
    if (Rescales(model_, join)) {
      values_.SetComputed(join.outputs[0], *list);
    } else {
      values_.Set(join.outputs[0], *list);
    }
    return;
  }
  for (const size_t index : {splice.before, splice.after, position.index}) {
    LowerOperator({position.subgraph, index});
  }
}

std::vector<NodeId> Lowering::Call(int subgraph, const std::vector<NodeId>& arguments) {
  const Subgraph& callee = model_.subgraphs[subgraph];
  if (arguments.size() != callee.inputs.size()) {
    b_.Fail(absl::StrCat("subgraph ", subgraph, " takes ", callee.inputs.size(), " inputs, not ",
                         arguments.size()));
  }
  if (running_subgraphs_.contains(subgraph) || running_subgraphs_.size() >= kMaxNesting) {
    b_.Fail(absl::StrCat("subgraphs must not recurse, or nest over the limit of ", kMaxNesting),
            absl::StatusCode::kResourceExhausted);
  }
  if (!CountWork(1 + callee.inputs.size() + callee.outputs.size())) return {};

  running_subgraphs_.insert(subgraph);
  const std::string caller = origin_;
  for (size_t i = 0; i < arguments.size(); ++i) values_.Set(callee.inputs[i], arguments[i]);
  const RowSplices splices = b_.is_in_loop() ? FindRowSplices(model_, callee) : RowSplices();
  for (size_t i = 0; i < callee.operators.size() && b_.ok(); ++i) {
    if (const auto join = splices.joins.find(i); join != splices.joins.end()) {
      LowerSplice({subgraph, i}, join->second);
    } else if (!splices.slices.contains(i)) {
      LowerOperator({subgraph, i});
    }
  }
  SetOrigin(caller);
  running_subgraphs_.erase(subgraph);
  std::vector<NodeId> results;
  for (const TensorId id : callee.outputs) results.push_back(values_.Get(id));
  return b_.ok() ? results : std::vector<NodeId>{};
}

NodeId Lowering::Transposed(NodeId x, const Ints& permutation) {
  if (const auto known = transposed_.find({x, permutation}); known != transposed_.end()) {
    return known->second;
  }
  const NodeId transposed = b_.Transpose(x, permutation);
  if (b_.ok()) transposed_[{x, permutation}] = transposed;
  return transposed;
}

std::optional<NodeId> Lowering::ImaginaryPartOf(TensorId id) {
  if (!IsComplex(model_.tensors[id])) return std::nullopt;
  const auto found = imaginary_parts_.find(id);
  return found != imaginary_parts_.end() ? found->second
                                         : b_.Fail("no operator computes its complex input");
}

void Lowering::Conditionally(NodeId condition, absl::FunctionRef<void()> build) {
  const bool was_conditional = std::exchange(is_conditional_, true);
  b_.Conditionally(condition, build);
  is_conditional_ = was_conditional;
}

bool Lowering::MayChangeState() {
  if (is_conditional_) {
    b_.Fail("the condition of a branch that changes a variable must be known when compiling",
            absl::StatusCode::kUnimplemented);
  } else if (b_.is_attempting()) {
    b_.Fail("the condition of a loop that changes a variable must be known when compiling",
            absl::StatusCode::kUnimplemented);
  }
  return b_.ok();
}

void Lowering::SetOrigin(std::string origin) {
  b_.SetOrigin(origin);
  origin_ = std::move(origin);
}

bool Lowering::CountWork(size_t steps) {
  work_ += static_cast<int64_t>(steps);
  if (work_ > kMaxWork) {
    b_.Fail(absl::StrCat("the model unrolls to over the limit of ", kMaxWork,
                         " operators and operands"),
            absl::StatusCode::kResourceExhausted);
  }
  return b_.ok();
}

}  // namespace kiln::tflite
