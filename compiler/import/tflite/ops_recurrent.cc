// Recurrent layers. The last state stays in the layer's variables.

#include <algorithm>
#include <vector>

#include "compiler/import/tflite/operator.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "compiler/lowering/recurrence.h"

namespace kiln::tflite {
namespace {

// x times the transpose of `weights`.
NodeId Project(GraphBuilder& b, NodeId x, NodeId weights) {
  return b.MatMul(x, b.Transpose(weights, {1, 0}));
}

// Clipping at 0 means none.
NodeId Clip(GraphBuilder& b, NodeId x, float limit) {
  return limit > 0 ? Clamp(b, x, -limit, limit) : x;
}

// Calls step(input, states) on each [batch, features] of a sequence and stacks the results. An
// input of rank 2 is a single step.
template <typename Step>
NodeId OverTime(GraphBuilder& b, NodeId sequence, bool time_major, std::vector<NodeId>& states,
                Step step) {
  if (b.rank(sequence) == 2) return step(sequence, states);
  RequireRank(b, sequence, 3, "the input");
  const int axis = time_major ? 0 : 1;
  const auto step_at = [&](NodeId time, std::vector<NodeId>& now) {
    return step(TakeAt(b, sequence, axis, time), now);
  };
  std::vector<Sweep> sweeps = {{states, step_at}};
  const NodeId result = RunSweeps(b, sweeps, StepsOf(b, sequence, axis), axis)[0];
  states = sweeps[0].states;
  return result;
}

// The operands from `first` on are the weights, the recurrent weights, the bias and the state.
NodeId SimpleRnn(GraphBuilder& b, const Operator& op, NodeId sequence, fb::Activation activation,
                 bool time_major, int first = 1) {
  const NodeId driven = Add(b, Project(b, sequence, op.Input(first)), op.Input(first + 2));
  const NodeId recurrent = b.Transpose(op.Input(first + 1), {1, 0});
  std::vector states = {op.Input(first + 3)};
  const auto step = [&](NodeId now, std::vector<NodeId>& last) {
    last[0] = Activate(b, Add(b, b.MatMul(last[0], recurrent), now), activation);
    return last[0];
  };
  const NodeId result = OverTime(b, driven, time_major, states, step);
  op.UpdateVariable(first + 3, states[0]);
  return result;
}

Outputs RnnStep(GraphBuilder& b, const Operator& op) {
  return {SimpleRnn(b, op, op.Input(0), op.Options<fb::RNNOptions>().activation(), true)};
}

Outputs RnnSequence(GraphBuilder& b, const Operator& op) {
  const auto& options = op.Options<fb::SequenceRNNOptions>();
  return {SimpleRnn(b, op, op.Input(0), options.activation(), options.time_major())};
}

// `run` takes a sequence and whether it is the backward one. Each direction has its own output,
// unless they are merged. The auxiliary input is there for the backward direction alone.
template <typename Options, typename Run>
Outputs BothWays(GraphBuilder& b, const Operator& op, int auxiliary, Run run) {
  const auto& options = op.Options<Options>();
  for (int input = auxiliary + 1; input < op.input_count(); ++input) {
    const std::optional<NodeId> weights = op.OptionalInput(input);
    if (weights && ElementCount(b.shape(*weights)) > 0) {
      return {b.Fail("auxiliary weights are not supported", absl::StatusCode::kUnimplemented)};
    }
  }
  const std::optional<NodeId> second = op.OptionalInput(auxiliary);
  const bool has_second = second && ElementCount(b.shape(*second)) > 0;
  RequireRank(b, op.Input(0), 3, "the input");
  const Ints time = {options.time_major() ? 0 : 1};
  const NodeId forward = run(op.Input(0), false);
  const NodeId backward =
      Reverse(b, run(Reverse(b, has_second ? *second : op.Input(0), time), true), time);
  if (options.merge_outputs()) return {b.Concat({forward, backward}, -1)};
  return {forward, backward};
}

Outputs RnnBothWays(GraphBuilder& b, const Operator& op) {
  using Options = fb::BidirectionalSequenceRNNOptions;
  const auto& options = op.Options<Options>();
  return BothWays<Options>(b, op, 9, [&](NodeId sequence, bool is_backward) {
    return SimpleRnn(b, op, sequence, options.activation(), options.time_major(),
                     is_backward ? 5 : 1);
  });
}

// Each filter keeps its latest responses, and weighs them over time. A unit sums `rank` filters.
Outputs Svdf(GraphBuilder& b, const Operator& op) {
  enum : uint8_t { kInput, kFeatureWeights, kTimeWeights, kBias, kState };
  const auto& options = op.Options<fb::SVDFOptions>();
  const int64_t batch = b.extent(op.Input(kInput), 0);
  const int64_t filters = b.extent(op.Input(kTimeWeights), 0);
  const int64_t memory = b.extent(op.Input(kTimeWeights), 1);
  const NodeId latest = Unsqueeze(b, Project(b, op.Input(kInput), op.Input(kFeatureWeights)), {2});
  const NodeId earlier = b.Reshape(op.Input(kState), {batch, filters, memory});
  op.UpdateVariable(kState, b.Concat({SliceAxis(b, earlier, 2, 1, memory - 1), latest}, 2));
  const NodeId responses = b.Reshape(op.Input(kState), {batch, filters, memory});
  const NodeId terms = Mul(b, responses, op.Input(kTimeWeights));
  NodeId sums =
      Squeeze(b, Sum(b, b.Reshape(terms, {batch, -1, options.rank() * memory}), {2}), {2});
  if (const std::optional<NodeId> bias = op.OptionalInput(kBias)) sums = Add(b, sums, *bias);
  return {Activate(b, sums, options.activation())};
}

struct LstmOptions {
  fb::Activation activation = fb::Activation::TANH;
  float cell_clip = 0;
  float projection_clip = 0;
  bool time_major = true;
  // The recurrent weights are vectors: the diagonals of their matrices.
  bool diagonal_recurrence = false;
  // Where the operator has the layer's operands: what is added to the numbers of the weights and
  // biases, the first of the two states, and the weights of a normalisation.
  int shift = 0;
  int states = 18;
  std::optional<int> norm_weights = 20;
};

// The full LSTM, with optional peepholes, layer normalisation and projection. One product serves
// all gates, and that with the input serves all steps.
class Lstm {
 public:
  Lstm(GraphBuilder& b, const Operator& op, const LstmOptions& options)
      : b_(b),
        op_(op),
        options_(options),
        first_gate_(OptionalWeights(kInputWeights) ? kInputGate : kForgetGate),
        cells_(b.extent(Weights(kInputWeights + kForgetGate), 0)) {}

  NodeId Run(NodeId sequence) {
    NodeId driven = Project(b_, sequence, JoinGates(kInputWeights));
    if (!IsNormalized()) driven = Add(b_, driven, JoinGates(kBiases));
    recurrent_ = JoinGates(kRecurrentWeights);
    if (!options_.diagonal_recurrence) recurrent_ = b_.Transpose(recurrent_, {1, 0});
    if (const auto weights = OptionalWeights(kProjectionWeights)) {
      projection_ = b_.Transpose(*weights, {1, 0});
    }
    cell_ = b_.Reshape(op_.Input(options_.states + 1), {-1, cells_});
    output_ = b_.Reshape(op_.Input(options_.states), {b_.extent(cell_, 0), -1});
    std::vector states = {output_, cell_};
    const auto step = [&](NodeId now, std::vector<NodeId>& last) {
      output_ = last[0];
      cell_ = last[1];
      last = {Step(now), cell_};
      return output_;
    };
    const NodeId result = OverTime(b_, driven, options_.time_major, states, step);
    op_.UpdateVariable(options_.states, states[0]);
    op_.UpdateVariable(options_.states + 1, states[1]);
    return result;
  }

 private:
  // The gates, in the order of their operands. Without an input gate, that is 1 less the forget
  // gate.
  static constexpr int kInputGate = 0;
  static constexpr int kForgetGate = 1;
  static constexpr int kCellGate = 2;
  static constexpr int kOutputGate = 3;
  // The operator's inputs. Those that every gate has are named by the first gate's.
  static constexpr int kInputWeights = 1;
  static constexpr int kRecurrentWeights = 5;
  static constexpr int kPeepholes = 9;
  static constexpr int kBiases = 12;
  static constexpr int kProjectionWeights = 16;
  static constexpr int kProjectionBias = 17;

  static constexpr double kNormEpsilon = 1e-8;

  NodeId Weights(int operand) const { return op_.Input(operand + options_.shift); }
  std::optional<NodeId> OptionalWeights(int operand) const {
    return op_.OptionalInput(operand + options_.shift);
  }
  bool IsNormalized() const {
    return options_.norm_weights && op_.OptionalInput(*options_.norm_weights + kForgetGate);
  }

  NodeId JoinGates(int operand) {
    std::vector<NodeId> parts;
    for (int gate = first_gate_; gate <= kOutputGate; ++gate)
      parts.push_back(Weights(operand + gate));
    return b_.Concat(parts, 0);
  }

  // A gate before its activation.
  NodeId Gate(NodeId sums, int gate) {
    NodeId x = SliceAxis(b_, sums, 1, (gate - first_gate_) * cells_, cells_);
    // The cell gate has no peephole, so the output gate's takes its place.
    const auto peephole = OptionalWeights(kPeepholes + std::min(gate, kCellGate));
    if (peephole && gate != kCellGate) x = Add(b_, x, Mul(b_, cell_, *peephole));
    if (!IsNormalized()) return x;
    x = Sub(b_, x, Mean(b_, x, {1}));
    x = Mul(b_, x, Rsqrt(b_, Add(b_, Mean(b_, Square(b_, x), {1}), kNormEpsilon)));
    return Add(b_, Mul(b_, x, op_.Input(options_.norm_weights.value_or(0) + gate)),
               Weights(kBiases + gate));
  }

  NodeId Feedback() {
    if (!options_.diagonal_recurrence) return b_.MatMul(output_, recurrent_);
    return Mul(b_, Tile(b_, output_, {1, kOutputGate + 1 - first_gate_}), recurrent_);
  }

  NodeId Step(NodeId driven) {
    const NodeId sums = Add(b_, Feedback(), driven);
    const NodeId keep = Sigmoid(b_, Gate(sums, kForgetGate));
    const NodeId admit =
        first_gate_ == kInputGate ? Sigmoid(b_, Gate(sums, kInputGate)) : Sub(b_, 1, keep);
    const NodeId added = Mul(b_, admit, Activate(b_, Gate(sums, kCellGate), options_.activation));
    cell_ = Clip(b_, Add(b_, Mul(b_, keep, cell_), added), options_.cell_clip);
    const NodeId emit = Sigmoid(b_, Gate(sums, kOutputGate));
    output_ = Mul(b_, emit, Activate(b_, cell_, options_.activation));
    if (projection_) {
      output_ = b_.MatMul(output_, *projection_);
      if (const auto bias = OptionalWeights(kProjectionBias)) output_ = Add(b_, output_, *bias);
      output_ = Clip(b_, output_, options_.projection_clip);
    }
    return output_;
  }

  GraphBuilder& b_;
  const Operator& op_;
  const LstmOptions options_;
  const int first_gate_;
  const int64_t cells_;
  NodeId recurrent_;
  std::optional<NodeId> projection_;
  NodeId cell_;
  NodeId output_;
};

// One matrix takes the input and the last output, side by side, to all four gates.
Outputs BasicLstm(GraphBuilder& b, const Operator& op) {
  enum : uint8_t { kInput, kLastOutput, kWeights, kBias, kLastCell };
  enum : uint8_t { kInputGate, kCellGate, kForgetGate, kOutputGate };
  const NodeId joined = b.Concat({op.Input(kInput), op.Input(kLastOutput)}, -1);
  const NodeId sums = Add(b, Project(b, joined, op.Input(kWeights)), op.Input(kBias));
  const int64_t cells = b.extent(op.Input(kLastCell), -1);
  const auto gate = [&](int index) { return SliceAxis(b, sums, -1, index * cells, cells); };
  const NodeId admit = Sigmoid(b, gate(kInputGate));
  const NodeId added = Mul(b, admit, Tanh(b, gate(kCellGate)));
  const NodeId cell = Add(b, added, Mul(b, Sigmoid(b, gate(kForgetGate)), op.Input(kLastCell)));
  const NodeId emit = Sigmoid(b, gate(kOutputGate));
  const NodeId output = Mul(b, emit, Tanh(b, cell));
  op.UpdateVariable(kLastOutput, output);
  op.UpdateVariable(kLastCell, cell);
  return {output, cell, joined, sums};
}

Outputs LstmStep(GraphBuilder& b, const Operator& op) {
  const auto& options = op.Options<fb::LSTMOptions>();
  if (options.is_basic()) return BasicLstm(b, op);
  return {Lstm(b, op, {options.activation(), options.cell_clip(), options.projection_clip()})
              .Run(op.Input(0))};
}

Outputs LstmSequence(GraphBuilder& b, const Operator& op) {
  const auto& options = op.Options<fb::UnidirectionalSequenceLSTMOptions>();
  return {Lstm(b, op,
               {options.activation(), options.cell_clip(), options.projection_clip(),
                options.time_major(), options.diagonal_recurrence()})
              .Run(op.Input(0))};
}

// The operands are both directions' weights and biases, and then both directions' states.
Outputs LstmBothWays(GraphBuilder& b, const Operator& op) {
  using Options = fb::BidirectionalSequenceLSTMOptions;
  const auto& options = op.Options<Options>();
  return BothWays<Options>(b, op, 39, [&](NodeId sequence, bool is_backward) {
    const LstmOptions layer = {.activation = options.activation(),
                               .cell_clip = options.cell_clip(),
                               .projection_clip = options.projection_clip(),
                               .time_major = options.time_major(),
                               .shift = is_backward ? 17 : 0,
                               .states = is_backward ? 37 : 35,
                               .norm_weights = std::nullopt};
    return Lstm(b, op, layer).Run(sequence);
  });
}

constexpr OperatorRule kRecurrentRules[] = {
    {"BIDIRECTIONAL_SEQUENCE_LSTM", LstmBothWays},
    {"BIDIRECTIONAL_SEQUENCE_RNN", RnnBothWays},
    {"LSTM", LstmStep},
    {"RNN", RnnStep},
    {"SVDF", Svdf},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", LstmSequence},
    {"UNIDIRECTIONAL_SEQUENCE_RNN", RnnSequence},
};

}  // namespace

std::span<const OperatorRule> RecurrentRules() { return kRecurrentRules; }

}  // namespace kiln::tflite
