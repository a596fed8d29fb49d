#pragma once

#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "compiler/graph/graph.h"
#include "compiler/graph/past.h"
#include "compiler/graph/sizes.h"
#include "plan_format/support/shared_bytes.h"

namespace kiln {

// What one pass of a loop computes.
struct PassValues {
  // One for each carried value, of its type and shape.
  std::vector<NodeId> next;
  std::vector<NodeId> collected;
  // A bool scalar: whether another pass follows. Unset if one always does.
  std::optional<NodeId> goes_on;
};

struct LoopResults {
  // The carried values after the last pass.
  std::vector<NodeId> finals;
  // With the passes along a new first axis.
  std::vector<NodeId> collected;
  // A bool scalar: whether the loop would have gone on after its most passes.
  NodeId is_cut_short;
};

// Builds a Graph, and owns shape inference, type checks and the limits of graph/limits.h.
//
// The first error sticks: from then on every call returns a scalar placeholder and Finish returns
// the error. So a lowering is straight-line code, but must check ok() before it indexes a shape
// that it has not checked itself.
//
// A node whose operands are all constants is folded at once, unless it would be much larger than
// they are, so shape arithmetic can be read back with ConstantValue. Axes may be negative. An int
// becomes a long where it meets one.
//
// Weights are never copied. They stay packed through views, casts to float and dequantisation, and
// most else that is folded from them becomes a Recipe.
//
// A value is bounded if some of its axes have a live size that is known only when running. Its
// shape holds the bounds, and the elements past a live size may be anything. The primitives follow
// sizes and keep dead elements out of live results, as graph/bounded.h does it, so the finished
// graph has only static shapes. A lowering that reads a bounded value's shape, and not its sizes,
// is wrong; the importers list those that are right.
class GraphBuilder {
 public:
  GraphBuilder() : GraphBuilder(SharedBytes()) {}
  explicit GraphBuilder(SharedBytes file);

  // What the graph is imported from, if anything.
  const SharedBytes& file() const { return file_; }

  // Names the model's node that the following calls lower. Errors start with it.
  void SetOrigin(const std::string& origin);
  // Records an error, unless there is one already, and returns the placeholder.
  NodeId Fail(const std::string& message,
              absl::StatusCode code = absl::StatusCode::kInvalidArgument);
  NodeId Fail(const absl::Status& error) {
    return Fail(std::string(error.message()), error.code());
  }
  bool ok() const { return status_.ok(); }
  const absl::Status& status() const { return status_; }
  // Forgets the error, so that an importer can look for more. It must not Finish after that.
  absl::Status TakeError() { return std::exchange(status_, absl::OkStatus()); }

  // References stay valid only until the next node is added.
  const Node& node(NodeId id) const { return graph_[id]; }
  Shape shape(NodeId id) const { return graph_[id].shape; }
  int rank(NodeId id) const { return graph_[id].rank(); }
  ValueType type(NodeId id) const { return graph_[id].type; }
  // The extent of an axis. A bad axis is an error and gives 1.
  int64_t extent(NodeId id, int64_t axis);
  // The axis counted from the front. A bad axis is an error and gives 0.
  int Axis(int64_t axis, int rank);
  // Whether the node's value is known, packed or not.
  bool IsConstant(NodeId id) const { return node(id).Is<op::Constant, op::Dequantize>(); }
  // Null unless the node is a constant in memory, which one that IsReadOnDemand is not. Reshaped
  // constants share one tensor, so take the shape from the node.
  const Tensor* ConstantValue(NodeId id) const;
  // The elements of a constant of any type. Otherwise an Unimplemented error saying that `what`
  // must be known when compiling, and an empty list. Ints saturate at 32 bits: no shape or position
  // needs more, and arithmetic on such numbers cannot overflow.
  Ints ConstantInts(NodeId id, const std::string& what);
  std::vector<float> ConstantFloats(NodeId id, const std::string& what);

  bool IsBounded(NodeId id) const { return live_sizes_.contains(id); }
  // Like shape and extent, but live.
  Sizes sizes(NodeId id) const;
  Size size(NodeId id, int64_t axis);
  // The same elements, all taken as live.
  NodeId AtBounds(NodeId x) const;
  // The same elements in the same places, cropped or padded to the ShapeFor other sizes.
  NodeId WithSizes(NodeId x, const Sizes& sizes);
  NodeId WithSize(NodeId x, int64_t axis, const Size& size);
  // With `fill` in the elements that are dead along those axes.
  NodeId Masked(NodeId x, const Ints& axes, double fill);
  // An Unimplemented error saying that `what` must be known when compiling.
  NodeId RefuseUnknown(const std::string& what);

  // The elements of a small tensor, as SizeTracker::Of gives them.
  std::optional<Sizes> TrackedSizes(NodeId id);
  // The same, or else as ConstantInts.
  Sizes SizesOf(NodeId id, const std::string& what);
  // An int scalar, and an int vector.
  NodeId ValueOf(const Size& size);
  NodeId ValuesOf(const Sizes& sizes);
  // What a Map of two ints gives.
  Size Compute(ScalarOp op, const Size& x, const Size& y);
  // These fail a run in which it does not hold, or now if it never does. The second requires equal
  // sizes, and gives the one that is better known.
  void RequireAtMost(const Size& x, const Size& y, const std::string& message);
  Size Agree(const Size& x, const Size& y);
  // For a size that nothing in the model limits. It grows with the inputs, as the frames of speech
  // do with its phonemes.
  int64_t GuessBound();

  NodeId Input(std::string name, DataType type, Shape shape);
  // A length from 1 to `bound` that the caller sets. No other input may follow.
  Size AddDimension(const std::string& name, int64_t bound);
  // The input of that number as a bounded value. Each size is its extent or a dimension.
  NodeId BoundInput(size_t input, const Sizes& sizes);
  void Output(std::string name, DataType type, NodeId value);
  // Of the input or output with that number.
  void SetMeaning(bool is_input, size_t port, TensorMeaning meaning) {
    (is_input ? graph_.inputs_ : graph_.outputs_)[port].meaning = std::move(meaning);
  }
  // For Simplify, which keeps a port's type while it narrows the values.
  NodeId Input(std::string name, DataType type, ValueType narrowed, Shape shape);
  // Port::high of the latest input.
  NodeId InputHighWords();
  void Output(Port port);
  NodeId State(ValueType type, Shape shape, std::string shared_name = "",
               std::optional<op::Cache> cache = {});
  // The last update counts. A state without one is a constant, unless it is shared.
  void UpdateState(NodeId state, NodeId next);
  // See op::Update.
  NodeId UpdateCache(NodeId cache, NodeId rows, NodeId start, int axis);
  // A placeholder with those sizes, of which a graph may use nothing else.
  NodeId AddPast(Past past, const Sizes& sizes);
  // Null unless AddPast gave the node.
  Past* PastOf(NodeId id);
  const std::map<NodeId, Past>& pasts() const { return pasts_; }

  // Fails every run in which an element of the bool `condition` is true, with the origin and
  // `message`. If that is every run, it is an error now.
  void FailRunIf(NodeId condition, const std::string& message);
  // What `build` adds can fail a run only if the bool scalar `condition` holds.
  void Conditionally(NodeId condition, absl::FunctionRef<void()> build);
  // For a pass, in place of FailRunIf.
  void AdoptChecks(GraphChecks checks);
  // For a pass that keeps all ports.
  void AdoptDimensions(GraphDimensions dimensions) { graph_.dimensions_ = std::move(dimensions); }

  // Gets the number of the pass, an int scalar, and the carried values.
  using LoopBody = absl::FunctionRef<PassValues(NodeId, const std::vector<NodeId>&)>;
  // A loop of at most `most_passes`, which is at least 1, and of none unless the bool scalar
  // `begins` holds. `body` is called once, and nothing outside it may use what it computes from its
  // arguments. No shape in it may follow from them. If data ends the loop, what it collects is
  // bounded.
  LoopResults Loop(int64_t most_passes, NodeId begins, const std::vector<NodeId>& initial,
                   LoopBody body);
  bool is_in_loop() const { return open_pass_.has_value(); }
  // Returns the error of `build`, and forgets it and the checks that came with it. Only a limit
  // that was passed stays. After an error, nothing may use what `build` made.
  absl::Status Attempt(absl::FunctionRef<void()> build);
  // Makes what Attempt returned the builder's error after all.
  void Restore(const absl::Status& error) { status_.Update(error); }
  // If so, an error is not yet the model's, and nothing may be done that cannot be undone.
  bool is_attempting() const { return is_attempting_; }

  // Of any DataType. A uint64 of 2^63 or more is an error. A type with a narrow Encoding is
  // packed.
  NodeId Constant(Tensor tensor);
  // Ints or floats, by the encoding. Its shape has passed CheckShape. A small one is unpacked.
  NodeId Constant(PackedTensor tensor);
  // Ints in an integer encoding, from float weights whose values it holds.
  NodeId Encoded(NodeId weights, Encoding encoding);
  // Ints less their zero points, as the weights of a product. Packed codes take no more room for
  // it: they become signed bytes if all fit those, and else the subtraction is not folded.
  NodeId Centered(NodeId codes, NodeId zero_points);
  // See op::Dequantize. The operands are constants of any type, and may lack leading axes.
  NodeId Dequantize(NodeId codes, NodeId scales, NodeId zero_points, Ints block);
  // A constant as one that has a ConstantValue.
  NodeId Unpacked(NodeId constant);
  // A constant whose elements are all equal as one of them, of the same rank. Any other as it is.
  NodeId ShrinkIfUniform(NodeId constant);
  // A Gather from a constant that is folded however much it grows. There is at least one index.
  NodeId Pick(NodeId constant, int axis, const Ints& indices);
  NodeId Floats(const std::vector<float>& values, Shape shape);
  // Ints, which the values must fit.
  NodeId Integers(const Ints& values, Shape shape);
  NodeId Scalar(double value, ValueType type = ValueType::kFloat);
  // One value throughout. A large result is a broadcast and not a constant.
  NodeId Filled(double value, ValueType type, Shape shape);

  // Broadcasts as NumPy does.
  NodeId Map(ScalarOp op, std::vector<NodeId> operands);

  // One extent may be -1.
  NodeId Reshape(NodeId x, Shape shape);
  NodeId Transpose(NodeId x, Ints permutation);
  // See op::Slice.
  NodeId Slice(NodeId x, Ints start, Ints step, Shape shape, double fill = 0);
  NodeId Concat(std::vector<NodeId> parts, int64_t axis);
  NodeId Gather(NodeId data, NodeId indices, int64_t axis);

  // See op::Conv. Empty lists in `window` mean the weights' size, strides and dilations of 1, and
  // no padding.
  NodeId Conv(NodeId x, NodeId weights, Window window, int64_t groups = 1);
  // As numpy.matmul, vectors and broadcasting included.
  NodeId MatMul(NodeId a, NodeId b);
  // The axes keep extent 1. No axes means no change.
  NodeId Reduce(ScalarOp op, NodeId x, Ints axes);
  NodeId Pool(ScalarOp op, NodeId x, Window window);
  NodeId Scan(ScalarOp op, NodeId x, int64_t axis);
  // See op::Search. The queries may lack leading axes.
  NodeId Search(NodeId sorted, NodeId queries, bool is_exact = false);
  // See op::Suppress.
  NodeId Suppress(std::vector<NodeId> operands, int64_t most_picks);

  // What `node` of another graph computes, on other operands. Only Reshape, Slice and Suppress use
  // the node's shape. Not for inputs and states.
  NodeId Copy(const Node& node, std::vector<NodeId> operands);
  // As Copy, but without checks or allocation: the node's operands are already nodes of this
  // builder, with the types and shapes that they had. It keeps its origin.
  NodeId Adopt(Node node);

  // Drops the nodes that nothing needs and renumbers the rest.
  absl::StatusOr<Graph> Finish() &&;

 private:
  static constexpr NodeId kPlaceholder{0};

  // Records `status` if it is an error, and returns ok().
  bool Check(const absl::Status& status);
  // The shape that both broadcast to. Ranks are equal.
  Shape Broadcast(const Shape& a, const Shape& b);
  // If one of them is a long, so become the ints.
  void Promote(std::vector<NodeId>& operands);
  // Puts extents of 1 in front.
  NodeId RaiseRank(NodeId x, int new_rank);
  // Fills in the defaults of `window` and returns the result's shape.
  Shape SlideWindow(const Shape& input, Window& window, int64_t channels);

  // Adds a node that passed its checks, or the constant that it comes to.
  NodeId Emit(Node node);
  bool ShouldFold(const Node& node) const;
  // Whether the primitive on those operands is a subtraction such as Centered leaves.
  bool CentersPackedCodes(const Node& node, const std::vector<NodeId>& operands) const;
  NodeId Fold(const Node& node);
  // For a node with an operand that IsReadOnDemand. Unset if its value has to be in memory.
  std::optional<NodeId> FoldWeights(const Node& node);
  // These add to what the limits bound, and return ok().
  bool CountConstant(int64_t bytes);
  bool CountFolding(double bytes, double steps);
  // Of a view of that node.
  int64_t MaxElementsOfView(NodeId x) const;
  // A constant that comes from outside, and one that was folded.
  NodeId AppendGiven(Node constant);
  NodeId AppendWeights(Node constant);
  // Scales or zero points as op::Dequantize takes them. Equal ones become one.
  NodeId BlockParameter(NodeId parameter, const Shape& grid);
  // A node without an origin gets the current one.
  NodeId Append(Node node);

  bool AnyIsBounded(const std::vector<NodeId>& ids) const;
  // The constant that a node's tracked sizes come to, or else the node.
  NodeId FoldSizes(NodeId id);
  NodeId ValueOf(const Index::Atom& atom);
  // Adds the dimensions that are new.
  std::vector<BoundedAxis> ExposeSizes(const std::string& port, const Sizes& sizes);
  void AddLengthOutputs();

  // Whether the size comes from a node that was added since the innermost loop began.
  bool MayChangeWithPass(const Size& size) const;
  NodeId Carry(NodeId initial, NodeId pass);
  // `next` in the type of the carried value `current`. Another shape is an error.
  NodeId AsNextOf(NodeId current, NodeId next);

  // An int vector of one element: whether any element of the bool is true.
  NodeId Any(NodeId condition);
  void FreezeUnchangingStates();
  void GatherChecks();
  void RefuseUsedPasts();
  void DropUnneededNodes();

  SharedBytes file_;
  int64_t constant_bytes_ = 0;
  int64_t weight_bytes_ = 0;
  int64_t given_weights_ = 0;
  double folded_bytes_ = 0;
  double folding_steps_ = 0;
  Graph graph_;
  // One of each for every check so far.
  std::vector<NodeId> verdicts_;
  std::vector<std::string> messages_;
  std::optional<NodeId> guard_;
  // By bounded value.
  std::map<NodeId, Sizes> live_sizes_;
  // One for each of the graph's dimensions.
  Sizes dimension_sizes_;
  SizeTracker tracker_;
  std::map<NodeId, Past> pasts_;
  // The op::Pass of the innermost loop that is being built.
  std::optional<NodeId> open_pass_;
  bool is_attempting_ = false;
  absl::Status status_;
  std::string origin_;
};

}  // namespace kiln
