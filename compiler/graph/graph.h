#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "compiler/graph/packed_tensor.h"
#include "compiler/graph/scalar_op.h"
#include "plan_format/plan/plan.h"
#include "plan_format/plan/tensor.h"

// A model as a few primitives over static shapes of any rank. Only GraphBuilder makes graphs, so
// every Graph is well formed, and each node but the inputs is needed by an output, a state or a
// check.
namespace kiln {

// A node, and the one tensor that it computes.
struct NodeId {
  int32_t index = -1;

  auto operator<=>(const NodeId&) const = default;
};

// A window sliding over the spatial axes of [batch, spatial..., channels]. Output position p reads
// p * stride - pad_before + tap * dilation; positions outside the input take no part.
struct Window {
  Ints size, stride, dilation, pad_before, pad_after;

  // How many positions it reaches over along one of its axes.
  int64_t span(size_t axis) const { return (size[axis] - 1) * dilation[axis] + 1; }
  bool operator==(const Window&) const = default;
};

struct Recipe;

namespace op {

// Sources. They have no operands.
struct Input {};
// Where a state lies that each conversation with a language model has for itself.
struct Cache {
  // Those of one bank share a buffer.
  std::string bank;
  // A device may round floats to kFloat16. Ints in kUint8 are from 0 to 255.
  DataType storage = DataType::kFloat32;
};
// The value that Graph::states() gave it in the run before, or zeros.
struct State {
  // If it has one, the model's other entry points may read and change it between runs.
  std::string shared_name;
  // A cache has a name. A graph either only reads it, or has it as the operand of one Update alone.
  std::optional<Cache> cache;
};
// Changes a cache in place, even in a run that fails, and is its next value. Operands: the cache,
// rows that differ from it only in the extent of `axis`, and an int scalar: where on that axis they
// start. That is clamped so that they fit.
struct Update {
  int axis;
};
// One of the three is set. graph/constants.h reads any.
struct Constant {
  // It has the HostTypeOf the node's type, and a bool is 0 or 1. Only the bytes count: the node has
  // the shape.
  std::shared_ptr<const Tensor> tensor;
  // These two are weights: floats or ints, in the node's shape. Never a single one.
  std::shared_ptr<const PackedTensor> packed;
  std::shared_ptr<const Recipe> recipe;
};

// Quantised weights: (code - zero point) * scale. Operands: the codes, scales and zero points, all
// float op::Constants of one rank. The codes are cut into blocks of `block`, of which the last on
// an axis may be short. On each axis, the other two have one element, or one for each block.
struct Dequantize {
  // The whole extent on an axis along which neither changes.
  Ints block;
};

// Operands have the result's rank, and each of their extents is the result's or 1.
struct Map {
  ScalarOp op;
};

// A loop; see graph/loops.h. It begins with the number of its pass, an int scalar. Operands: a zero
// and, in another loop, that one's Pass.
struct Pass {
  // The most, if the loop has a condition. At least 1.
  int64_t passes = 1;
};
// A value that each pass hands to the next. Operands: what it starts as, and the Pass.
struct Carried {};
// Follows all that a pass computes, and has no value. Operands: the Pass and then each Carried,
// each followed by its value for the next pass.
struct LoopEnd {
  // Whether the last Carried is a bool scalar that must hold for a pass to begin.
  bool has_condition = false;
};
// A Carried after the loop. Operands: the Carried, its next value, and the LoopEnd.
struct Final {};
// A value of each pass, along a new first axis. Operands: the value, the Pass and the LoopEnd. The
// rows of passes that were not made may hold anything.
struct Collected {};

// Views: they move values and compute nothing.
struct Reshape {};
// Axis i of the result is axis permutation[i] of the operand.
struct Transpose {
  Ints permutation;
};
// result[i] = operand[start + i * step] on each axis, or `fill` where that lies outside. This
// slices, pads, reverses (step < 0) and broadcasts (step 0).
struct Slice {
  Ints start, step;
  double fill = 0;
};

struct Concat {
  int axis;
};
// Operands: data, int indices. The indices' axes replace `axis`. Indices are clamped to its extent.
struct Gather {
  int axis;
};

// Operands: input [batch, spatial..., C], weights [window..., C / groups, O], with 1 to 3 spatial
// axes. The result is [batch, spatial..., O]. Both are floats, or both ints, whose sums wrap.
struct Conv {
  Window window;
  int64_t groups = 1;
};
// [batch..., M, K] times [batch..., K, N], of equal rank; a batch extent of 1 broadcasts. The types
// are as for Conv.
struct MatMul {};

// Combines floats or ints along sorted `axes`, which keep extent 1. `op` is kAdd, kMul, kMin or
// kMax.
struct Reduce {
  ScalarOp op;
  Ints axes;
};
// Combines the floats or ints under a window, channel by channel. `op` is kAdd or kMax.
struct Pool {
  ScalarOp op;
  Window window;
};
// The inclusive running sum or product (kAdd, kMul) of floats or ints along `axis`.
struct Scan {
  ScalarOp op;
  int axis;
};

// Operands: ints [batch..., N] that ascend along the last axis, and int queries [batch..., M], of
// equal rank; a batch extent of 1 broadcasts. The result is [batch..., M]: how many of the N are
// not above the query. SearchProgress defines it for ints that do not ascend.
struct Search {
  // If so, the result is the last position that holds the query, or kNotFound.
  bool is_exact = false;
};

// Non-maximum suppression. Operands: boxes [images, N, 4] as their low and high corners, scores
// [images, classes, N], and one or two scalars: a threshold and a decay. The result is ints
// [images, classes, K]: the boxes in the order in which they are picked, and then -1.
//
// Each pick is the first candidate with the highest score. A box is a candidate while its score is
// above kNoCandidate, until it is picked or its overlap with a pick is above the threshold. Each
// pick multiplies the scores by exp(decay * overlap^2). An overlap is the intersection over the
// union, or 0 unless both areas are positive.
struct Suppress {};

}  // namespace op

// It stays negative when a position is added.
inline constexpr int32_t kNotFound = -(1 << 30);
inline constexpr float kNoCandidate = std::numeric_limits<float>::lowest();

using Primitive =
    std::variant<op::Input, op::State, op::Constant, op::Map, op::Reshape, op::Transpose, op::Slice,
                 op::Concat, op::Gather, op::Conv, op::MatMul, op::Reduce, op::Pool, op::Scan,
                 op::Search, op::Suppress, op::Dequantize, op::Pass, op::Carried, op::LoopEnd,
                 op::Final, op::Collected, op::Update>;

struct Node {
  Primitive primitive;
  std::vector<NodeId> operands;
  ValueType type = ValueType::kFloat;
  Shape shape;
  // The model's node that this came from. For messages only.
  std::string origin;

  // Null if the node is another primitive.
  template <typename T>
  const T* As() const {
    return std::get_if<T>(&primitive);
  }
  template <typename... T>
  bool Is() const {
    return (std::holds_alternative<T>(primitive) || ...);
  }
  int rank() const { return static_cast<int>(shape.size()); }
};

// Weights that were folded from others, and are computed whenever a part of them is read.
struct Recipe {
  // A view or, if it gives floats, a Map, a Reduce or a Dequantize.
  Primitive primitive;
  // All op::Constants.
  std::vector<Node> operands;
  // How a plan stores the result.
  Encoding encoding = Encoding::kFloat32;
  // How many recipes an element passes through, this one included.
  int steps = 1;
};

// An input or output as the caller sees it. The node has the ValueTypeOf `type`, and its values fit
// that. After Simplify, an int stands for a long and a float for a double.
struct Port {
  std::string name;
  DataType type = DataType::kFloat32;
  NodeId node;
  // If an int cannot hold every value: the high ones of its Words. An input's follows its `node`.
  std::optional<NodeId> high;
  // As imported. Passes need not keep it.
  TensorMeaning meaning;
};

// What can make a run fail. Primitives are defined for all operands, so a failed run still ends.
struct GraphChecks {
  // An int for each message, which is 0 unless that check failed.
  NodeId failed;
  std::vector<std::string> messages;
};

// The axes of ports on which only the first so many elements are live. Each length is an int32
// scalar in a port of its own. Those follow the caller's ports.
struct GraphDimensions {
  struct Entry {
    std::string name;
    int64_t bound = 0;
    bool is_input = false;
    // Among the inputs or the outputs.
    size_t port = 0;
  };

  std::vector<Entry> list;
  // By the number of a port that has any.
  std::map<size_t, std::vector<BoundedAxis>> inputs, outputs;
  // What GraphBuilder::GuessBound gave, if anything asked.
  int64_t guessed_bound = 0;

  size_t CountPorts(bool of_inputs) const {
    return std::ranges::count(list, of_inputs, &Entry::is_input);
  }
};

// After a run, the op::State node `current` takes the value of `next`.
struct StateUpdate {
  NodeId current;
  NodeId next;
};

class Graph {
 public:
  // Operands come before their users.
  const std::vector<Node>& nodes() const { return nodes_; }
  const Node& operator[](NodeId id) const { return nodes_[id.index]; }
  int size() const { return static_cast<int>(nodes_.size()); }

  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  const std::vector<StateUpdate>& states() const { return states_; }
  const std::optional<GraphChecks>& checks() const { return checks_; }
  const GraphDimensions& dimensions() const { return dimensions_; }
  // The nodes whose values leave a run: outputs, next states and the checks' verdicts.
  std::vector<NodeId> Results() const;

  // For a pass that builds the next graph out of this one's nodes.
  std::vector<Node> TakeNodes() && { return std::move(nodes_); }

 private:
  friend class GraphBuilder;

  std::vector<Node> nodes_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  std::vector<StateUpdate> states_;
  std::optional<GraphChecks> checks_;
  GraphDimensions dimensions_;
};

// How the values of a port are computed.
ValueType ValueTypeOf(DataType type);
// The type of the tensors that hold a node's value on the host. See op::Constant.
DataType HostTypeOf(ValueType type);

// Whether the node is a Map of one of those ops.
bool Applies(const Node& node, std::initializer_list<ScalarOp> ops);
// Null unless the node is an op::State that is one.
const op::Cache* CacheOf(const Node& node);
bool HasCaches(const Graph& graph);
// Set if the node is a constant of one element. A long beyond 2^53 is rounded.
std::optional<double> SoleValue(const Node& node);
// The most values, or products, that are combined into one element of the node, or tried for it.
int64_t TermsOf(const Graph& graph, const Node& node);
// By node: the index of its last user, or the graph's size if it is a result or a loop needs it.
std::vector<int> FindLastUses(const Graph& graph);

// Null unless the node is an op::Constant in that form.
const PackedTensor* PackedValue(const Node& node);
// kFloat32 for any node but an op::Constant with a narrow encoding.
Encoding EncodingOf(const Node& node);
// Whether the node is weights that only a kernel's load unpacks: an op::Constant with a narrow
// encoding or an op::Dequantize.
bool IsPacked(const Node& node);
// Whether the node is weights that have no tensor in memory: those, or many floats.
bool IsReadOnDemand(const Node& node);
// begin, begin + 1, ..., end - 1.
Ints AxisRange(int64_t begin, int64_t end);
// The blocks along each axis.
Shape BlockGrid(const Shape& shape, const Ints& block);
// Weights with more scales or zero points than this allows are held as floats.
inline constexpr int64_t kFewestCodesPerScale = 4;

// "conv size=[3, 3] ...": the primitive and all its attributes, but not a constant's value.
std::string ToString(const Primitive& primitive);
// One line per node and per port, for debugging.
std::string ToString(const Graph& graph);

}  // namespace kiln
