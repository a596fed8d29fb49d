// Recurrent layers. Sequences are unrolled, and the last state stays in the layer's variables.

#include <algorithm>
#include <vector>

#include "compiler/import/tflite/operator.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"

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

// Calls `step` on each [batch, features] of a sequence and stacks the results. An input of rank 2
// is a single step.
template <typename Step>
NodeId Unroll(GraphBuilder& b, NodeId sequence, bool time_major, Step step) {
  if (b.rank(sequence) == 2) return step(sequence);
  RequireRank(b, sequence, 3, "the input");
  const int axis = time_major ? 0 : 1;
  std::vector<NodeId> results;
  for (int64_t time = 0; b.ok() && time < b.extent(sequence, axis); ++time) {
    const NodeId now = Squeeze(b, SliceAxis(b, sequence, axis, time, 1), {axis});
    results.push_back(Unsqueeze(b, step(now), {axis}));
  }
  return b.Concat(results, axis);
}

NodeId SimpleRnn(GraphBuilder& b, const Operator& op, fb::Activation activation, bool time_major) {
  enum : uint8_t { kInput, kWeights, kRecurrentWeights, kBias, kState };
  const NodeId driven = Add(b, Project(b, op.Input(kInput), op.Input(kWeights)), op.Input(kBias));
  const NodeId recurrent = b.Transpose(op.Input(kRecurrentWeights), {1, 0});
  NodeId state = op.Input(kState);
  const NodeId result = Unroll(b, driven, time_major, [&](NodeId now) {
    state = Activate(b, Add(b, b.MatMul(state, recurrent), now), activation);
    return state;
  });
  op.UpdateVariable(kState, state);
  return result;
}

Outputs RnnStep(GraphBuilder& b, const Operator& op) {
  return {SimpleRnn(b, op, op.Options<fb::RNNOptions>().activation(), true)};
}

Outputs RnnSequence(GraphBuilder& b, const Operator& op) {
  const auto& options = op.Options<fb::SequenceRNNOptions>();
  return {SimpleRnn(b, op, options.activation(), options.time_major())};
}

struct LstmOptions {
  fb::Activation activation = fb::Activation::TANH;
  float cell_clip = 0;
  float projection_clip = 0;
  bool time_major = true;
  // The recurrent weights are vectors: the diagonals of their matrices.
  bool diagonal_recurrence = false;
};

// The full LSTM, with optional peepholes, layer normalisation and projection. One product serves
// all gates, and that with the input serves all steps.
class Lstm {
 public:
  Lstm(GraphBuilder& b, const Operator& op, const LstmOptions& options)
      : b_(b),
        op_(op),
        options_(options),
        first_gate_(op.OptionalInput(kInputWeights) ? kInputGate : kForgetGate),
        cells_(b.extent(op.Input(kInputWeights + kForgetGate), 0)) {}

  NodeId Run() {
    NodeId driven = Project(b_, op_.Input(0), JoinGates(kInputWeights));
    if (!IsNormalized()) driven = Add(b_, driven, JoinGates(kBiases));
    recurrent_ = JoinGates(kRecurrentWeights);
    if (!options_.diagonal_recurrence) recurrent_ = b_.Transpose(recurrent_, {1, 0});
    if (const auto weights = op_.OptionalInput(kProjectionWeights)) {
      projection_ = b_.Transpose(*weights, {1, 0});
    }
    cell_ = b_.Reshape(op_.Input(kCellState), {-1, cells_});
    output_ = b_.Reshape(op_.Input(kOutputState), {b_.extent(cell_, 0), -1});
    const NodeId result =
        Unroll(b_, driven, options_.time_major, [&](NodeId now) { return Step(now); });
    op_.UpdateVariable(kOutputState, output_);
    op_.UpdateVariable(kCellState, cell_);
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
  static constexpr int kOutputState = 18;
  static constexpr int kCellState = 19;
  static constexpr int kNormWeights = 20;

  static constexpr double kNormEpsilon = 1e-8;

  bool IsNormalized() const { return op_.OptionalInput(kNormWeights + kForgetGate).has_value(); }

  NodeId JoinGates(int operand) {
    std::vector<NodeId> parts;
    for (int gate = first_gate_; gate <= kOutputGate; ++gate)
      parts.push_back(op_.Input(operand + gate));
    return b_.Concat(parts, 0);
  }

  // A gate before its activation.
  NodeId Gate(NodeId sums, int gate) {
    NodeId x = SliceAxis(b_, sums, 1, (gate - first_gate_) * cells_, cells_);
    // The cell gate has no peephole, so the output gate's takes its place.
    const auto peephole = op_.OptionalInput(kPeepholes + std::min(gate, kCellGate));
    if (peephole && gate != kCellGate) x = Add(b_, x, Mul(b_, cell_, *peephole));
    if (!IsNormalized()) return x;
    x = Sub(b_, x, Mean(b_, x, {1}));
    x = Mul(b_, x, Rsqrt(b_, Add(b_, Mean(b_, Square(b_, x), {1}), kNormEpsilon)));
    return Add(b_, Mul(b_, x, op_.Input(kNormWeights + gate)), op_.Input(kBiases + gate));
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
      if (const auto bias = op_.OptionalInput(kProjectionBias)) output_ = Add(b_, output_, *bias);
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
  return {
      Lstm(b, op, {options.activation(), options.cell_clip(), options.projection_clip()}).Run()};
}

Outputs LstmSequence(GraphBuilder& b, const Operator& op) {
  const auto& options = op.Options<fb::UnidirectionalSequenceLSTMOptions>();
  return {Lstm(b, op,
               {options.activation(), options.cell_clip(), options.projection_clip(),
                options.time_major(), options.diagonal_recurrence()})
              .Run()};
}

constexpr OperatorRule kRecurrentRules[] = {
    {"LSTM", LstmStep},
    {"RNN", RnnStep},
    {"UNIDIRECTIONAL_SEQUENCE_LSTM", LstmSequence},
    {"UNIDIRECTIONAL_SEQUENCE_RNN", RnnSequence},
};

}  // namespace

std::span<const OperatorRule> RecurrentRules() { return kRecurrentRules; }

}  // namespace kiln::tflite
