// RNN, GRU and LSTM.
#include <utility>

#include "absl/strings/str_cat.h"
#include "compiler/import/onnx/activations.h"
#include "compiler/import/onnx/operators.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "compiler/lowering/recurrence.h"

namespace kiln::onnx {
namespace {

// The inputs of all three operators. The initial states are the hidden one and LSTM's cell.
enum RecurrentInput : uint8_t { kX, kW, kR, kBias, kLengths, kInitialStates, kPeepholes = 7 };

// What one direction's steps share.
struct Cell {
  int64_t hidden_size = 0;
  // [hidden, gates * hidden] and [gates * hidden].
  NodeId recurrence;
  NodeId recurrence_bias;
  std::optional<NodeId> peepholes;
  std::vector<Activation> activations;
  std::optional<double> clip;
  bool linear_before_reset = false;
  bool input_forget = false;

  // The columns that belong to some consecutive gates.
  NodeId Gates(GraphBuilder& b, NodeId all, int first, int count = 1) const {
    return SliceAxis(b, all, -1, first * hidden_size, count * hidden_size);
  }
  // What `hidden` adds to some consecutive gates.
  NodeId Recur(GraphBuilder& b, NodeId hidden, int first, int count) const {
    const NodeId product = b.MatMul(hidden, Gates(b, recurrence, first, count));
    return Add(b, product, Gates(b, recurrence_bias, first, count));
  }
  NodeId Activate(GraphBuilder& b, int which, NodeId x) const {
    return activations[which](clip ? Clamp(b, x, -*clip, *clip) : x);
  }
};

// Matrices [batch, hidden], the hidden state first.
using States = std::vector<NodeId>;

// `projected` is the step's input times W, plus W's bias.
using Step = States (*)(GraphBuilder& b, const Cell& cell, NodeId projected, const States& states);

States RnnStep(GraphBuilder& b, const Cell& cell, NodeId projected, const States& states) {
  return {cell.Activate(b, 0, Add(b, projected, cell.Recur(b, states[0], 0, 1)))};
}

// The gates are update, reset and candidate.
States GruStep(GraphBuilder& b, const Cell& cell, NodeId projected, const States& states) {
  const NodeId hidden = states[0];
  const NodeId recurred = cell.Recur(b, hidden, 0, cell.linear_before_reset ? 3 : 2);
  const auto gate = [&](int index, NodeId from_hidden) {
    return cell.Activate(b, index / 2, Add(b, cell.Gates(b, projected, index), from_hidden));
  };
  const NodeId update = gate(0, cell.Gates(b, recurred, 0));
  const NodeId reset = gate(1, cell.Gates(b, recurred, 1));
  const NodeId candidate =
      gate(2, cell.linear_before_reset ? Mul(b, reset, cell.Gates(b, recurred, 2))
                                       : cell.Recur(b, Mul(b, reset, hidden), 2, 1));
  return {Add(b, candidate, Mul(b, update, Sub(b, hidden, candidate)))};
}

// The gates are input, output, forget and candidate.
States LstmStep(GraphBuilder& b, const Cell& cell, NodeId projected, const States& states) {
  const NodeId sums = Add(b, projected, cell.Recur(b, states[0], 0, 4));
  const auto gate = [&](int index, NodeId memory) {
    NodeId sum = cell.Gates(b, sums, index);
    if (cell.peepholes) sum = Add(b, sum, Mul(b, memory, cell.Gates(b, *cell.peepholes, index)));
    return cell.Activate(b, 0, sum);
  };
  const NodeId input = gate(0, states[1]);
  const NodeId kept = Mul(b, states[1], cell.input_forget ? Sub(b, 1, input) : gate(2, states[1]));
  const NodeId memory = Add(b, kept, Mul(b, input, cell.Activate(b, 1, cell.Gates(b, sums, 3))));
  const NodeId output = gate(1, memory);
  return {Mul(b, output, cell.activations[2](memory)), memory};
}

struct CellKind {
  Step step;
  int64_t gates;
  int states;
  std::vector<std::string> default_activations;
};

class Recurrence {
 public:
  Recurrence(GraphBuilder& b, Call& call, CellKind kind)
      : b_(b),
        call_(call),
        kind_(std::move(kind)),
        batch_first_(call.Flag("layout")),
        x_(call.InputOfRank(kX, 3, 3)),
        hidden_size_(b.extent(call.InputOfRank(kR, 3, 3), 2)),
        alphas_(call.FloatList("activation_alpha")),
        betas_(call.FloatList("activation_beta")) {
    if (batch_first_) x_ = MoveAxis(b, x_, 0, 1);
    if (call.Int("hidden_size", hidden_size_) != hidden_size_)
      b.Fail("hidden_size does not match R");
    call.IgnoreAttribute("output_sequence");
  }

  NodeId Lower() {
    const auto backwards = call_.Choice<std::vector<bool>>(
        "direction", {{"forward", {false}}, {"reverse", {true}}, {"bidirectional", {false, true}}});
    std::vector<Sweep> sweeps;
    for (int direction = 0; direction < backwards.size(); ++direction) {
      sweeps.push_back(MakeSweep(direction, backwards[direction]));
    }
    const Size steps = StepsOf(b_, x_, 0);
    if (call_.Has(kLengths)) CheckLengths(steps);
    const std::vector<NodeId> sequences = RunSweeps(b_, sweeps, steps, 0);
    std::vector<std::vector<NodeId>> final_states(kind_.states);
    for (const Sweep& sweep : sweeps) {
      for (int i = 0; i < kind_.states; ++i) final_states[i].push_back(sweep.states[i]);
    }
    for (int i = 0; i < kind_.states; ++i) {
      call_.SetOutput(i + 1, Stack(b_, final_states[i], batch_first_ ? 1 : 0));
    }
    const NodeId result = Stack(b_, sequences, 1);
    return batch_first_ ? MoveAxis(b_, result, 2, 0) : result;
  }

 private:
  int64_t width() const { return kind_.gates * hidden_size_; }

  void CheckLengths(const Size& steps) {
    const NodeId lengths = call_.Input(kLengths);
    CheckWithin(b_, lengths, 0, steps.max(), "a length");
    if (steps.is_constant()) return;
    b_.FailRunIf(Greater(b_, lengths, b_.ValueOf(steps)), "a length is beyond the sequence");
  }

  // One direction's part of an input, which must have this shape. An absent input is zeros.
  NodeId Parameter(int input, int direction, const Shape& shape, int64_t axis = 0) {
    if (!call_.Has(input)) return b_.Filled(0, ValueType::kFloat, shape);
    const NodeId part = Take(b_, call_.Input(input), axis, direction);
    if (b_.shape(part) == shape) return part;
    return b_.Fail(absl::StrCat("input ", input, " must hold ", ToString(shape), " per direction"));
  }

  States InitialStates(int direction) {
    const Shape shape = {b_.extent(x_, 1), hidden_size_};
    States states;
    for (int i = 0; i < kind_.states; ++i) {
      states.push_back(Parameter(kInitialStates + i, direction, shape, batch_first_ ? 1 : 0));
    }
    return states;
  }

  std::vector<Activation> Activations(int direction) {
    const std::vector<std::string> names = call_.StringList("activations");
    const size_t count = kind_.default_activations.size();
    const bool are_given = names.size() >= (direction + 1) * count;
    if (!are_given && !names.empty()) b_.Fail("there are too few activations");
    std::vector<Activation> activations;
    for (size_t i = 0; i < count; ++i) {
      const std::string& name =
          are_given ? names[direction * count + i] : kind_.default_activations[i];
      activations.push_back(MakeActivation(b_, name, alphas_, betas_));
    }
    return activations;
  }

  Cell MakeCell(int direction, NodeId recurrence_bias) {
    Cell cell = {
        .hidden_size = hidden_size_,
        .recurrence = b_.Transpose(Parameter(kR, direction, {width(), hidden_size_}), {1, 0}),
        .recurrence_bias = recurrence_bias,
        .activations = Activations(direction),
        .linear_before_reset = call_.Flag("linear_before_reset"),
        .input_forget = call_.Flag("input_forget"),
    };
    if (call_.Has(kPeepholes))
      cell.peepholes = Parameter(kPeepholes, direction, {3 * hidden_size_});
    if (call_.Has("clip")) cell.clip = call_.Float("clip");
    return cell;
  }

  // One product with the input serves all steps.
  Sweep MakeSweep(int direction, bool backwards) {
    States initial = InitialStates(direction);
    const NodeId biases = b_.Reshape(Parameter(kBias, direction, {2 * width()}), {2, width()});
    const Cell cell = MakeCell(direction, Take(b_, biases, 0, 1));
    const NodeId weights = Parameter(kW, direction, {width(), b_.extent(x_, 2)});
    const NodeId products = b_.MatMul(x_, b_.Transpose(weights, {1, 0}));
    const NodeId projected = Add(b_, products, Take(b_, biases, 0, 0));
    const auto step = [this, cell, projected](NodeId time, States& states) {
      return Advance(time, kind_.step(b_, cell, TakeAt(b_, projected, 0, time), states), states);
    };
    return {std::move(initial), step, backwards};
  }

  // Past the end of its sequence, a row keeps its states and its output is zero.
  NodeId Advance(NodeId time, const States& next, States& states) {
    if (!call_.Has(kLengths)) {
      states = next;
      return next[0];
    }
    const NodeId lengths = b_.Reshape(call_.Input(kLengths), {b_.extent(x_, 1), 1});
    const NodeId is_active = Greater(b_, lengths, time);
    for (int i = 0; i < kind_.states; ++i) states[i] = Select(b_, is_active, next[i], states[i]);
    return Select(b_, is_active, next[0], 0);
  }

  GraphBuilder& b_;
  Call& call_;
  const CellKind kind_;
  const bool batch_first_;
  // [time, batch, features].
  NodeId x_;
  const int64_t hidden_size_;
  ParameterList alphas_;
  ParameterList betas_;
};

NodeId LowerRnn(GraphBuilder& b, Call& call) {
  return Recurrence(b, call, {RnnStep, 1, 1, {"Tanh"}}).Lower();
}

NodeId LowerGru(GraphBuilder& b, Call& call) {
  return Recurrence(b, call, {GruStep, 3, 1, {"Sigmoid", "Tanh"}}).Lower();
}

NodeId LowerLstm(GraphBuilder& b, Call& call) {
  return Recurrence(b, call, {LstmStep, 4, 2, {"Sigmoid", "Tanh", "Tanh"}}).Lower();
}

}  // namespace

OperatorTable RecurrentOperators() {
  return {
      {"GRU", LowerGru},
      {"LSTM", LowerLstm},
      {"RNN", LowerRnn},
  };
}

}  // namespace kiln::onnx
