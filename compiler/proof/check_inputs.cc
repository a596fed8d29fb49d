#include "compiler/proof/check_inputs.h"

#include <algorithm>
#include <map>
#include <utility>

#include "compiler/graph/interpreter.h"
#include "compiler/passes/rewrite.h"
#include "compiler/proof/integer_range.h"
#include "compiler/proof/layouts.h"
#include "compiler/proof/work.h"
#include "plan_format/plan/seeded_values.h"
#include "plan_format/plan/self_check.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

// Of all the runs that widen ranges.
constexpr double kMostSearchWork = 1e10;
// In a wider range, uniform values would all be large.
constexpr int64_t kWidestUniformRange = 1 << 24;

// By the input's index. An input without one keeps its seeded values.
using Ranges = std::map<size_t, IntegerRange>;

// It starts with the range's largest value and ends with its least.
absl::StatusOr<Tensor> Fill(const IoDefinition& input, uint64_t seed, const IntegerRange& range) {
  Tensor tensor = Tensor::Zeros(DataType::kInt64, input.shape);
  const std::span<int64_t> values = tensor.As<int64_t>();
  for (size_t i = 0; i < values.size(); ++i) {
    SeededValues seeded = {seed, range.least, range.most, 1, range.has_signs};
    if (range.most > kWidestUniformRange && i % 2 == 1)
      seeded.most = std::max(range.least, range.most >> (SeededBits(~seed, i) % 28));
    values[i] = static_cast<int64_t>(seeded.At(i));
  }
  if (values.size() > 2) {
    values.front() = range.most;
    values.back() = range.least;
  }
  KILN_ASSIGN_OR_RETURN(tensor, Convert(tensor, input.type));
  return LayOut(tensor, input.layout);
}

// What is left of the graph is what can fail a run.
absl::StatusOr<Graph> WithoutOutputs(const Graph& graph) {
  PortRules ports;
  ports.output = [](GraphBuilder& b, size_t, const Port& port) {
    b.Output(port.name, DataType::kFloat32, b.Scalar(0));
  };
  return Rewrite(
      graph, [](GraphBuilder&, const Site&) { return std::nullopt; }, ports);
}

class RangeSearch {
 public:
  RangeSearch(Graph guards, const PortForms& forms, std::vector<Tensor> seeded)
      : guards_(std::move(guards)),
        forms_(forms),
        definitions_(DefineInputs(guards_, forms)),
        seeded_(std::move(seeded)),
        work_per_run_(InterpreterWork(guards_)) {}

  absl::StatusOr<std::vector<Tensor>> Find(const Ranges& wanted) {
    if (Run(wanted).ok()) return InputsFor(wanted);
    // Bytes may be indices or divisors too.
    Ranges all = wanted;
    for (size_t i = 0; i < definitions_.size(); ++i) {
      const DataType type = definitions_[i].type;
      if (type == DataType::kInt8 || type == DataType::kUint8) all[i] = {0, INT8_MAX};
    }
    KILN_ASSIGN_OR_RETURN(Ranges ranges, FindConstants(all));
    for (const auto& [index, range] : all) Widen(index, range, ranges);
    return InputsFor(ranges);
  }

 private:
  absl::StatusOr<std::vector<Tensor>> InputsFor(const Ranges& ranges) const {
    std::vector<Tensor> inputs = seeded_;
    for (const auto& [index, range] : ranges) {
      KILN_ASSIGN_OR_RETURN(inputs[index], Fill(definitions_[index], index, range));
    }
    return inputs;
  }

  absl::Status Run(const Ranges& ranges) {
    work_ += work_per_run_;
    KILN_ASSIGN_OR_RETURN(std::vector<Tensor> inputs, InputsFor(ranges));
    KILN_ASSIGN_OR_RETURN(inputs, ToGraphInputs(guards_, forms_, inputs));
    return Interpreter(guards_).Run(inputs).status();
  }

  // 0 suits every index and 1 every divisor. A graph with both mostly takes 1 for all, or needs one
  // input to differ from the rest.
  absl::StatusOr<Ranges> FindConstants(Ranges ranges) {
    absl::Status status;
    for (const int64_t usual : {1, 0}) {
      for (auto& [index, range] : ranges) range = {usual, usual};
      if (status = Run(ranges); status.ok()) return ranges;
      for (auto& [index, range] : ranges) {
        range = {1 - usual, 1 - usual};
        if (work_ < kMostSearchWork && Run(ranges).ok()) return ranges;
        range = {usual, usual};
      }
    }
    return Annotate(status, "the model accepts none of the inputs that were tried");
  }

  // `ranges` are accepted before and after.
  void Widen(size_t index, const IntegerRange& wanted, Ranges& ranges) {
    IntegerRange& range = ranges.at(index);
    const auto take = [&](const IntegerRange& wider) {
      const IntegerRange before = std::exchange(range, wider);
      if (work_ < kMostSearchWork && Run(ranges).ok()) return true;
      range = before;
      return false;
    };
    if (take(wanted)) return;
    if (range.least == 1) take({0, 1});
    if (wanted.most <= range.most) return;
    if (!take({range.least, wanted.most})) {
      for (int64_t refused = wanted.most; refused - range.most > 1;) {
        const int64_t middle = range.most + (refused - range.most) / 2;
        if (!take({range.least, middle})) refused = middle;
      }
    }
    if (wanted.has_signs) take({range.least, range.most, /*has_signs=*/true});
  }

  const Graph guards_;
  const PortForms& forms_;
  const std::vector<IoDefinition> definitions_;
  const std::vector<Tensor> seeded_;
  const double work_per_run_;
  double work_ = 0;
};

}  // namespace

std::vector<IoDefinition> DefineInputs(const Graph& graph, const PortForms& forms) {
  std::vector<IoDefinition> definitions;
  for (size_t i = 0; i < forms.inputs.size(); ++i) {
    definitions.push_back({.type = forms.inputs[i].type,
                           .shape = graph[graph.inputs()[i].node].shape,
                           .layout = forms.inputs[i].layout,
                           .view = forms.inputs[i].view});
  }
  return definitions;
}

absl::StatusOr<std::vector<Tensor>> ToGraphInputs(const Graph& graph, const PortForms& forms,
                                                  std::span<const Tensor> inputs) {
  std::vector<Tensor> converted;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Port& port = graph.inputs()[i];
    const Tensor dense = ToDense(inputs[i], graph[port.node].shape, forms.inputs[i].layout);
    KILN_ASSIGN_OR_RETURN(converted.emplace_back(), Convert(dense, port.type));
  }
  return converted;
}

absl::StatusOr<std::vector<Tensor>> ChooseCheckInputs(const Graph& graph, const PortForms& forms) {
  const std::vector<IoDefinition> definitions = DefineInputs(graph, forms);
  KILN_ASSIGN_OR_RETURN(std::vector<Tensor> seeded, SeededInputs(definitions, /*least_float=*/0));
  const IntegerRanges ranges(graph);
  Ranges wanted;
  for (size_t i = 0; i < definitions.size(); ++i) {
    // Seeded bytes and bools fill their types already.
    const DataType type = definitions[i].type;
    if (!IsFloat(type) && SizeOf(type) > 1) wanted[i] = ranges.Of(graph.inputs()[i].node, type);
  }
  KILN_ASSIGN_OR_RETURN(Graph guards, WithoutOutputs(graph));
  return RangeSearch(std::move(guards), forms, std::move(seeded)).Find(wanted);
}

}  // namespace kiln
