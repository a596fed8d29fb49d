#include "compiler/partition/frame_sampling.h"

#include <algorithm>

namespace kiln {
namespace {

std::vector<bool> FindDependents(const Graph& graph, NodeId source) {
  std::vector<bool> depends(graph.size());
  depends[source.index] = true;
  for (int index = source.index + 1; index < graph.size(); ++index) {
    depends[index] = std::ranges::any_of(graph.nodes()[index].operands,
                                         [&](NodeId id) -> bool { return depends[id.index]; });
  }
  return depends;
}

}  // namespace

std::vector<Sampling> FindFrameSampling(const Graph& graph, const PortForms& forms) {
  std::vector<Sampling> parts(graph.size());
  for (size_t i = 0; i < forms.inputs.size(); ++i) {
    const std::optional<FrameView>& view = forms.inputs[i].view;
    if (!view) continue;
    const std::vector<bool> of_view = FindDependents(graph, graph.inputs()[i].node);
    const std::vector<bool> of_bytes =
        FindDependents(graph, graph.inputs()[view->frame_input].node);
    const auto is_geometry = [&](NodeId id) { return of_view[id.index] && !of_bytes[id.index]; };
    // The picture is the last node that reads what comes from the view alone.
    bool has_picture = false;
    for (int index = graph.size() - 1; index >= 0; --index) {
      const std::vector<NodeId>& operands = graph.nodes()[index].operands;
      if (!has_picture && std::ranges::any_of(operands, is_geometry)) {
        has_picture = true;
        parts[index] = Sampling::kPicture;
      }
      for (const NodeId operand : operands) {
        if (parts[index] != Sampling::kNone && of_view[operand.index])
          parts[operand.index] = Sampling::kStep;
      }
    }
  }
  return parts;
}

}  // namespace kiln
