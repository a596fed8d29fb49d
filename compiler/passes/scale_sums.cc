#include <utility>

#include "compiler/lowering/math.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"

namespace kiln {

absl::StatusOr<Graph> ScaleSumsOfQuantizedWeights(Graph graph) {
  return Rewrite(std::move(graph), [](GraphBuilder& b, const Site& site) -> std::optional<NodeId> {
    if (!site.node.Is<op::Conv, op::MatMul>()) return std::nullopt;
    const Node weights = b.node(site.operands[1]);
    const auto* dequantize = weights.As<op::Dequantize>();
    if (dequantize == nullptr) return std::nullopt;
    const NodeId scales = weights.operands[1];
    const int64_t count = ElementCount(b.shape(scales));
    if (count != b.extent(scales, -1)) return std::nullopt;
    if (SoleValue(b.node(scales)) == 1) return std::nullopt;

    // Even one scale becomes a vector: a literal would give each layer a kernel of its own.
    Ints blocks(weights.shape.back());
    for (int64_t i = 0; i < std::ssize(blocks); ++i) blocks[i] = i / dequantize->block.back();
    const NodeId by_channel = b.Unpacked(b.Pick(b.Reshape(scales, {count}), 0, blocks));
    const NodeId unscaled =
        b.Dequantize(weights.operands[0], b.Scalar(1), weights.operands[2], dequantize->block);
    return Mul(b, b.Copy(site.node, {site.operands[0], unscaled}), by_channel);
  });
}

}  // namespace kiln
