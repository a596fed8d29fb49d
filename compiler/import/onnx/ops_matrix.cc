// Matrix products, determinants and Einsum.
#include <algorithm>
#include <cmath>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "compiler/graph/limits.h"
#include "compiler/import/control_flow.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"

namespace kiln::onnx {
namespace {

// As numpy.matmul. Longs, which no product takes, are multiplied and summed elementwise.
NodeId Product(GraphBuilder& b, NodeId x, NodeId y) {
  const bool has_longs = b.type(x) == ValueType::kLong || b.type(y) == ValueType::kLong;
  if (!has_longs || b.rank(x) == 0 || b.rank(y) == 0) return b.MatMul(x, y);
  if (ApplyExactly(ScalarOp::kEqual, b.size(x, -1), b.size(y, b.rank(y) == 1 ? -1 : -2)) == 0) {
    return b.Fail(
        absl::StrCat("cannot multiply ", ToString(b.shape(x)), " by ", ToString(b.shape(y))));
  }
  if (b.rank(y) == 1) return Squeeze(b, Sum(b, Mul(b, x, y), {-1}), {-1});
  if (b.rank(x) > 1) y = Unsqueeze(b, y, {-3});
  return Squeeze(b, Sum(b, Mul(b, Unsqueeze(b, x, {-1}), y), {-2}), {-2});
}

NodeId LowerMatMul(GraphBuilder& b, Call& call) {
  const NodeId x = call.Input(0);
  return Product(b, x, call.Input(1));
}

NodeId Scale(GraphBuilder& b, NodeId x, double factor) {
  if (factor == 1) return x;
  // Whole factors keep integers exact.
  return Mul(b, factor == std::trunc(factor) ? x : AsReal(b, x), factor);
}

NodeId LowerGemm(GraphBuilder& b, Call& call) {
  NodeId x = call.Input(0);
  NodeId y = call.InputOfRank(1, 2, 2);
  if (call.Flag("transA") && b.rank(x) > 1) x = MoveAxis(b, x, -1, -2);
  if (call.Flag("transB")) y = MoveAxis(b, y, -1, -2);
  call.IgnoreAttribute("broadcast");
  const double alpha = call.Float("alpha", 1);
  const double beta = call.Float("beta", 1);
  NodeId result = Scale(b, Product(b, x, y), alpha);
  if (const std::optional<NodeId> addend = call.OptionalInput(2); addend && beta != 0) {
    const NodeId scaled = Scale(b, *addend, beta);
    const ValueType type = IsReal(b.type(result)) ? b.type(result) : b.type(scaled);
    result = Cast(b, result, type);
    result = Add(b, result, Cast(b, scaled, type));
  }
  return Cast(b, result, b.type(x));
}

// Gaussian elimination, in which the row with the largest first element is the pivot.
NodeId LowerDet(GraphBuilder& b, Call& call) {
  NodeId x = call.InputOfRank(0, 2, kMaxModelRank);
  Shape shape = b.shape(x);
  const int64_t size = b.extent(x, -1);
  if (!b.ok() || b.extent(x, -2) != size) return b.Fail("the matrices must be square");
  shape.resize(shape.size() - 2);
  x = b.Reshape(x, {ElementCount(shape), size, size});
  NodeId determinant = b.Filled(1, b.type(x), {ElementCount(shape), 1, 1});
  for (int64_t rest = size - 1; rest >= 0 && CheckPasses(b, size); --rest) {
    const NodeId chosen = ArgMax(b, Abs(b, SliceAxis(b, x, 2, 0, 1)), 1);
    const NodeId pivot_row = Gather(b, x, Squeeze(b, chosen, {2}), 1, Indices::kClamped, 1);
    const NodeId pivot = SliceAxis(b, pivot_row, 2, 0, 1);
    const NodeId negated = Neg(b, pivot);
    determinant = Mul(b, determinant, Select(b, Equal(b, chosen, 0), pivot, negated));

    // The first row takes the pivot row's place.
    const NodeId is_swapped = Equal(b, Add(b, Iota(b, rest, 1, 3), 1), chosen);
    const NodeId rows = b.Map(ScalarOp::kSelect,
                              {is_swapped, SliceAxis(b, x, 1, 0, 1), SliceAxis(b, x, 1, 1, rest)});
    const NodeId divisor = Select(b, Equal(b, pivot, 0), 1, pivot);
    const NodeId factors = Div(b, SliceAxis(b, rows, 2, 0, 1), divisor);
    const NodeId multiples = Mul(b, factors, SliceAxis(b, pivot_row, 2, 1, rest));
    x = Sub(b, SliceAxis(b, rows, 2, 1, rest), multiples);
  }
  return b.Reshape(determinant, shape);
}

// An operand of Einsum, with a label for each axis. The axes of an ellipsis are labelled with
// digits that count down to '0'.
struct Term {
  NodeId node;
  std::string labels;
};

bool Has(const std::string& labels, char label) { return labels.find(label) != std::string::npos; }

// Those of `labels` that are among `others`, and the rest.
std::pair<std::string, std::string> Partition(const std::string& labels,
                                              const std::string& others) {
  std::pair<std::string, std::string> parts;
  for (const char label : labels) (Has(others, label) ? parts.first : parts.second) += label;
  return parts;
}

std::string ExpandEllipsis(GraphBuilder& b, std::string labels, int axes) {
  const size_t dots = labels.find("...");
  if (dots != std::string::npos) labels.erase(dots, 3);
  if (!std::ranges::all_of(labels, absl::ascii_isalpha)) b.Fail("the equation is malformed");
  for (int i = 0; i < axes && dots != std::string::npos; ++i) {
    labels.insert(dots, 1, static_cast<char>('0' + i));
  }
  return labels;
}

class Einsum {
 public:
  explicit Einsum(GraphBuilder& b) : b_(b) {}

  void AddOperand(NodeId node, const std::string& written) {
    const auto letters = static_cast<int>(std::ranges::count_if(written, absl::ascii_isalpha));
    const std::string labels = ExpandEllipsis(b_, written, b_.rank(node) - letters);
    if (std::ssize(labels) != b_.rank(node)) {
      b_.Fail(absl::StrCat("'", written, "' does not suit the shape ", ToString(b_.shape(node))));
      return;
    }
    ellipsis_axes_ = std::max(ellipsis_axes_, b_.rank(node) - letters);
    for (int axis = 0; axis < b_.rank(node); ++axis) {
      const int64_t own = b_.extent(node, axis);
      int64_t& extent = extents_.emplace(labels[axis], 1).first->second;
      if (extent == 1) extent = own;
      if (own != 1 && own != extent) b_.Fail("the operands' extents do not match the equation");
      ++uses_[labels[axis]];
    }
    terms_.push_back({node, labels});
  }

  // Without written labels, the result has the ellipsis and then the letters that occur once.
  NodeId Evaluate(const std::optional<std::string>& written) {
    std::string once = "...";
    for (const auto& [label, uses] : uses_) {
      if (uses == 1 && absl::ascii_isalpha(label)) once += label;
    }
    const std::string output = ExpandEllipsis(b_, written.value_or(once), ellipsis_axes_);
    for (const char label : output) {
      if (++uses_[label] == 1 || std::ranges::count(output, label) > 1) {
        b_.Fail("the equation's result has an unknown or repeated label");
      }
    }
    Term result = {b_.Scalar(1), ""};
    for (size_t i = 0; i < terms_.size() && b_.ok(); ++i) {
      for (const char label : terms_[i].labels) --uses_[label];
      const Term term = TakeDiagonals(DropBroadcastAxes(terms_[i]));
      const Term reduced = SumOthers(term, LabelsStillUsed() + result.labels);
      result = i == 0 ? reduced : Contract(result, reduced);
    }
    return Arrange(SumOthers(result, output), output);
  }

 private:
  std::string LabelsStillUsed() const {
    std::string labels;
    for (const auto& [label, uses] : uses_) {
      if (uses > 0) labels += label;
    }
    return labels;
  }

  Shape Extents(const std::string& labels) {
    Shape shape;
    for (const char label : labels) shape.push_back(extents_[label]);
    return shape;
  }

  NodeId Arrange(const Term& term, const std::string& labels) {
    Ints permutation;
    for (const char label : labels)
      permutation.push_back(static_cast<int64_t>(term.labels.find(label)));
    return b_.Transpose(term.node, permutation);
  }

  Term DropBroadcastAxes(const Term& term) {
    std::string labels;
    for (int axis = 0; axis < std::ssize(term.labels); ++axis) {
      if (b_.extent(term.node, axis) == extents_[term.labels[axis]]) labels += term.labels[axis];
    }
    return {b_.Reshape(term.node, Extents(labels)), labels};
  }

  Term TakeDiagonals(Term term) {
    for (size_t axis = term.labels.size(); axis-- > 0;) {
      const char label = term.labels[axis];
      const size_t first = term.labels.find(label);
      if (first == axis) continue;
      const auto position = static_cast<int64_t>(first);
      const int64_t extent = extents_[label];
      term.labels.erase(axis, 1);
      Shape merged = Extents(term.labels);
      merged[first] *= extent;
      const NodeId paired = MoveAxis(b_, term.node, static_cast<int64_t>(axis), position + 1);
      term.node = SliceAxis(b_, b_.Reshape(paired, merged), position, 0, extent, extent + 1);
    }
    return term;
  }

  Term SumOthers(const Term& term, const std::string& wanted) {
    const auto [kept, summed] = Partition(term.labels, wanted);
    Ints axes;
    for (const char label : summed) axes.push_back(static_cast<int64_t>(term.labels.find(label)));
    return {b_.Reshape(Sum(b_, term.node, axes), Extents(kept)), kept};
  }

  NodeId AsMatrices(const Term& term, const std::string& batch, const std::string& rows,
                    const std::string& columns) {
    Shape shape = Extents(batch);
    shape.insert(shape.end(), {ElementCount(Extents(rows)), ElementCount(Extents(columns))});
    return b_.Reshape(Arrange(term, batch + rows + columns), shape);
  }

  Term Contract(const Term& left, const Term& right) {
    const auto [shared, rows] = Partition(left.labels, right.labels);
    const auto [batch, depth] = Partition(shared, LabelsStillUsed());
    const std::string columns = Partition(right.labels, shared).second;
    const NodeId x = AsMatrices(left, batch, rows, depth);
    const NodeId product = Product(b_, x, AsMatrices(right, batch, depth, columns));
    const std::string labels = batch + rows + columns;
    return {b_.Reshape(product, Extents(labels)), labels};
  }

  GraphBuilder& b_;
  std::vector<Term> terms_;
  std::map<char, int64_t> extents_;
  // How often each label occurs in the result and in the terms that are yet to be multiplied.
  std::map<char, int> uses_;
  int ellipsis_axes_ = 0;
};

NodeId LowerEinsum(GraphBuilder& b, Call& call) {
  std::string equation = call.String("equation");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  const std::vector<std::string> operands = absl::StrSplit(equation.substr(0, arrow), ',');
  if (std::ssize(operands) != call.input_count()) {
    return b.Fail(absl::StrCat("'", equation, "' does not suit ", call.input_count(), " inputs"));
  }
  Einsum einsum(b);
  for (int i = 0; i < call.input_count(); ++i) einsum.AddOperand(call.Input(i), operands[i]);
  std::optional<std::string> output;
  if (arrow != std::string::npos) output = equation.substr(arrow + 2);
  const NodeId result = einsum.Evaluate(output);
  return Cast(b, result, call.type(0));
}

}  // namespace

OperatorTable MatrixOperators() {
  return {
      {"Det", LowerDet},
      {"Einsum", LowerEinsum},
      {"Gemm", LowerGemm},
      {"MatMul", LowerMatMul},
  };
}

}  // namespace kiln::onnx
