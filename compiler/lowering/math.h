#pragma once

#include <cstdint>
#include <optional>

#include "compiler/graph/builder.h"

// Arithmetic that the importers share, written in primitives. Everything broadcasts as NumPy does,
// axes may be negative, and errors are left in the builder.
namespace kiln {

// A node, or a number that takes the type of the node beside it: Mul(b, x, 0.5).
class Operand {
 public:
  Operand(NodeId node) : node_(node) {}        // NOLINT(google-explicit-constructor)
  Operand(double number) : number_(number) {}  // NOLINT(google-explicit-constructor)

  // A number alone counts as a float.
  ValueType TypeBeside(const GraphBuilder& b, const Operand& other) const;
  NodeId ToNode(GraphBuilder& b, ValueType type) const;

 private:
  std::optional<NodeId> node_;
  double number_ = 0;
};

NodeId Unary(GraphBuilder& b, ScalarOp op, NodeId x);
NodeId Binary(GraphBuilder& b, ScalarOp op, Operand x, Operand y);

NodeId Add(GraphBuilder& b, Operand x, Operand y);
NodeId Sub(GraphBuilder& b, Operand x, Operand y);
NodeId Mul(GraphBuilder& b, Operand x, Operand y);
// Truncates ints.
NodeId Div(GraphBuilder& b, Operand x, Operand y);
NodeId Min(GraphBuilder& b, Operand x, Operand y);
NodeId Max(GraphBuilder& b, Operand x, Operand y);
// Floats or ints. FloorMod has the divisor's sign.
NodeId FloorDiv(GraphBuilder& b, Operand x, Operand y);
NodeId FloorMod(GraphBuilder& b, Operand x, Operand y);
// The model's own divisor, whose integers fail the run if one is 0.
NodeId CheckedDivisor(GraphBuilder& b, NodeId y);
// Of integers, by squaring. A negative exponent truncates like a division.
NodeId IntegerPower(GraphBuilder& b, NodeId base, NodeId exponent);
NodeId Square(GraphBuilder& b, NodeId x);
NodeId Neg(GraphBuilder& b, NodeId x);
NodeId Abs(GraphBuilder& b, NodeId x);
NodeId Exp(GraphBuilder& b, NodeId x);
NodeId Log(GraphBuilder& b, NodeId x);
NodeId Sqrt(GraphBuilder& b, NodeId x);
NodeId Rsqrt(GraphBuilder& b, NodeId x);
NodeId Floor(GraphBuilder& b, NodeId x);

NodeId Less(GraphBuilder& b, Operand x, Operand y);
NodeId LessEqual(GraphBuilder& b, Operand x, Operand y);
NodeId Greater(GraphBuilder& b, Operand x, Operand y);
NodeId GreaterEqual(GraphBuilder& b, Operand x, Operand y);
NodeId Equal(GraphBuilder& b, Operand x, Operand y);
NodeId NotEqual(GraphBuilder& b, Operand x, Operand y);
NodeId And(GraphBuilder& b, NodeId x, NodeId y);
NodeId Or(GraphBuilder& b, NodeId x, NodeId y);
NodeId Not(GraphBuilder& b, NodeId x);
NodeId Select(GraphBuilder& b, NodeId condition, Operand if_true, Operand if_false);

NodeId Cast(GraphBuilder& b, NodeId x, ValueType type);
// Integers and bools become floats. A double stays, so that it is not narrowed unseen.
NodeId AsReal(GraphBuilder& b, NodeId x);
// As the first, and wraps around into the range of an integer type. This is how the result of
// narrow arithmetic is wrapped. A uint64 of 2^63 or more, which a long cannot hold, fails the run.
// Arithmetic on float16 keeps the digits of floats.
NodeId Cast(GraphBuilder& b, NodeId x, DataType type);
// A cast that the model asks for, which also rounds to float16.
NodeId ExplicitCast(GraphBuilder& b, NodeId x, DataType type);

// min(max(x, low), high).
NodeId Clamp(GraphBuilder& b, NodeId x, Operand low, Operand high);
NodeId Relu(GraphBuilder& b, NodeId x);
// PRelu when the slope is a node.
NodeId LeakyRelu(GraphBuilder& b, NodeId x, Operand slope);
NodeId Elu(GraphBuilder& b, NodeId x, double alpha = 1);
NodeId Sigmoid(GraphBuilder& b, NodeId x);
NodeId Tanh(GraphBuilder& b, NodeId x);
// clamp(alpha * x + beta, 0, 1).
NodeId HardSigmoid(GraphBuilder& b, NodeId x, double alpha, double beta);
NodeId HardSwish(GraphBuilder& b, NodeId x);
NodeId Gelu(GraphBuilder& b, NodeId x);
NodeId GeluTanh(GraphBuilder& b, NodeId x);
// log(1 + exp(x)), without overflow.
NodeId Softplus(GraphBuilder& b, NodeId x);

// The reduced axes keep extent 1. The mean of ints truncates.
NodeId Sum(GraphBuilder& b, NodeId x, const Ints& axes);
NodeId Mean(GraphBuilder& b, NodeId x, const Ints& axes);

NodeId Softmax(GraphBuilder& b, NodeId x, int64_t axis);
NodeId LogSoftmax(GraphBuilder& b, NodeId x, int64_t axis);
// x / max(norm, epsilon).
NodeId L2Normalize(GraphBuilder& b, NodeId x, const Ints& axes, double epsilon);

// Equal, or both NaN.
NodeId IsSame(GraphBuilder& b, NodeId x, NodeId y);

// Which of several equal extremes counts.
enum class Tie : uint8_t { kFirst, kLast };
// Ints. The axis keeps extent 1. As in NumPy, a NaN wins either way.
NodeId ArgMax(GraphBuilder& b, NodeId x, int64_t axis, Tie tie = Tie::kFirst);
NodeId ArgMin(GraphBuilder& b, NodeId x, int64_t axis, Tie tie = Tie::kFirst);

struct ScanOptions {
  bool exclusive = false;
  bool reverse = false;
};
NodeId CumSum(GraphBuilder& b, NodeId x, int64_t axis, ScanOptions options = {});
NodeId CumProd(GraphBuilder& b, NodeId x, int64_t axis, ScanOptions options = {});

// Inserts an axis of extent `depth` that is `on` at the int index and `off` elsewhere. An index
// outside [0, depth) gives `off` throughout. `axis` counts in the result.
NodeId OneHot(GraphBuilder& b, NodeId indices, int64_t depth, int64_t axis, Operand on,
              Operand off);

}  // namespace kiln
