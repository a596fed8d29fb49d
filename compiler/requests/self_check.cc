#include "compiler/requests/self_check.h"

#include <algorithm>
#include <cstring>

#include "compiler/graph/interpreter.h"
#include "compiler/import/import.h"
#include "compiler/passes/io_formats.h"
#include "plan_format/self_check.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

// In a model that rounds, the least difference moves a value by a whole step, and the steps add up.
constexpr double kToleranceWithRounding = 0.1;

bool Rounds(const Node& node) {
  const auto* map = node.As<op::Map>();
  return map != nullptr && (map->op == ScalarOp::kRound || map->op == ScalarOp::kFloor);
}

// Calls `copy` with each element's position in the dense tensor and in the laid-out one.
template <typename Copy>
void ForEachPosition(const Shape& shape, Layout layout, Copy copy) {
  const std::array<int64_t, 4> extents = SlicedExtents(shape);
  const std::array<int64_t, 4> ordered = InLayoutOrder(extents, layout);
  const int64_t channels = shape.empty() ? 1 : shape.back();
  for (int64_t dense = 0; dense < ElementCount(shape); ++dense) {
    const int64_t pixel = dense / channels;
    const int64_t channel = dense % channels;
    const std::array<int64_t, 4> at =
        InLayoutOrder<int64_t>({pixel / extents[2] / extents[1], pixel / extents[2] % extents[1],
                                pixel % extents[2], channel / kTexelChannels},
                               layout);
    const int64_t texel = ((at[0] * ordered[1] + at[1]) * ordered[2] + at[2]) * ordered[3] + at[3];
    copy(dense, texel * kTexelChannels + channel % kTexelChannels);
  }
}

Tensor ToDense(const Tensor& laid_out, const Shape& shape, Layout layout) {
  if (layout == Layout::kBhwc) return laid_out;
  Tensor dense = Tensor::Zeros(laid_out.type, shape);
  const int size = SizeOf(dense.type);
  ForEachPosition(shape, layout, [&](int64_t to, int64_t from) {
    std::memcpy(&dense.bytes[to * size], &laid_out.bytes[from * size], size);
  });
  return dense;
}

Tensor LayOut(const Tensor& dense, Layout layout) {
  if (layout == Layout::kBhwc) return dense;
  Tensor laid_out = Tensor::Zeros(dense.type, LaidOutShape(dense.shape, layout));
  const int size = SizeOf(dense.type);
  ForEachPosition(dense.shape, layout, [&](int64_t from, int64_t to) {
    std::memcpy(&laid_out.bytes[to * size], &dense.bytes[from * size], size);
  });
  return laid_out;
}

}  // namespace

Digest SelfCheckKey(const Digest& model, const PlanOptions& options) {
  PlanOptions meaning = options;
  meaning.inference = {.input_formats = options.inference.input_formats,
                       .output_formats = options.inference.output_formats};
  return Digest::OfFields({model.Hex(), CanonicalForm(meaning)});
}

absl::StatusOr<std::string> ComputeSelfCheck(std::string_view model, const PlanOptions& options) {
  KILN_ASSIGN_OR_RETURN(Graph graph, ImportModel(model, {options.input_shapes, options.outputs}));
  const bool rounds = std::ranges::any_of(graph.nodes(), Rounds);
  const Backend backend = BackendOf(options.inference).value_or(Backend::kOpenCl);
  KILN_ASSIGN_OR_RETURN(const PortForms forms, ApplyIoFormats(options.inference, backend, graph));

  std::vector<IoDefinition> definitions;
  for (size_t i = 0; i < forms.inputs.size(); ++i) {
    definitions.push_back({.type = forms.inputs[i].type,
                           .shape = graph[graph.inputs()[i].node].shape,
                           .layout = forms.inputs[i].layout});
  }
  KILN_ASSIGN_OR_RETURN(std::vector<Tensor> inputs, SeededInputs(definitions, /*least_float=*/0));
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Tensor dense = ToDense(inputs[i], definitions[i].shape, definitions[i].layout);
    KILN_ASSIGN_OR_RETURN(inputs[i], Convert(dense, graph.inputs()[i].type));
  }
  KILN_ASSIGN_OR_RETURN(std::vector<Tensor> outputs, Interpreter(graph).Run(inputs));
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = LayOut(outputs[i], forms.outputs[i].layout);
  }
  return EncodeSelfCheck({}, outputs, rounds ? kToleranceWithRounding : 0);
}

}  // namespace kiln
