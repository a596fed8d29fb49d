// Batch normalisation and its like. The scales are merged first, so that weights are scaled once
// however many follow them.
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "compiler/graph/constants.h"
#include "compiler/lowering/math.h"
#include "compiler/passes/passes.h"
#include "compiler/passes/rewrite.h"

namespace kiln {
namespace {

using enum ScalarOp;

// Weights and shifts may be stored as halves, so a scale must not take them far out of range.
constexpr float kLargestScale = 256;

// product * scale + shift.
struct Affine {
  // In the old graph. The others are constants in the new one.
  NodeId product;
  std::optional<NodeId> scale, shift;
};

// Whether the site is `x op c`, for an x that only it reads and one constant per channel.
bool IsPerChannel(const GraphBuilder& b, const Site& site, ScalarOp op) {
  if (!Applies(site.node, {op}) || !site.Owns(0)) return false;
  const Node& constant = b.node(site.operands[1]);
  return constant.Is<op::Constant>() && !IsPacked(constant) && constant.rank() > 0 &&
         ElementCount(constant.shape) == constant.shape.back() &&
         b.node(site.operands[0]).shape == site.node.shape;
}

bool IsModerateScale(const GraphBuilder& b, const Site& site) {
  if (site.node.type != ValueType::kFloat || !IsPerChannel(b, site, kMul)) return false;
  const float largest = LargestMagnitude(b.node(site.operands[1]));
  return largest >= 1 / kLargestScale && largest <= kLargestScale;
}

}  // namespace

absl::StatusOr<Graph> MergeScalesAndShifts(Graph graph) {
  absl::flat_hash_map<int32_t, Affine> affines;
  return Rewrite(std::move(graph), [&](GraphBuilder& b, const Site& site) -> std::optional<NodeId> {
    if (site.node.Is<op::Conv, op::MatMul>()) {
      affines[site.id.index] = {site.id};
    }
    if (!site.node.Is<op::Map>()) return std::nullopt;
    const auto before = affines.find(site.node.operands[0].index);
    if (before == affines.end()) return std::nullopt;
    Affine affine = before->second;
    const NodeId constant = site.operands.back();
    if (IsPerChannel(b, site, kAdd)) {
      affine.shift = affine.shift ? Add(b, *affine.shift, constant) : constant;
    } else if (IsModerateScale(b, site)) {
      affine.scale = affine.scale ? Mul(b, *affine.scale, constant) : constant;
      if (affine.shift) affine.shift = Mul(b, *affine.shift, constant);
    } else {
      return std::nullopt;
    }
    affines[site.id.index] = affine;
    const NodeId product = site.became[affine.product.index];
    const NodeId scaled = affine.scale ? Mul(b, product, *affine.scale) : product;
    return affine.shift ? Add(b, scaled, *affine.shift) : scaled;
  });
}

absl::StatusOr<Graph> FoldScalesIntoWeights(Graph graph) {
  std::vector<bool> can_take_scale(graph.size());
  return Rewrite(std::move(graph), [&](GraphBuilder& b, const Site& site) -> std::optional<NodeId> {
    if (site.node.Is<op::Conv, op::MatMul>()) {
      // Weights that are shared stay shared, and those that are packed stay packed.
      const NodeId weights = site.operands[1];
      can_take_scale[site.id.index] =
          b.IsConstant(weights) && !IsPacked(b.node(weights)) && site.Owns(1);
    }
    if (!IsModerateScale(b, site) || !can_take_scale[site.node.operands[0].index]) {
      return std::nullopt;
    }
    const Node product = b.node(site.operands[0]);
    if (product.Is<op::Constant>()) return std::nullopt;
    b.SetOrigin(product.origin);
    return b.Copy(product, {product.operands[0], Mul(b, product.operands[1], site.operands[1])});
  });
}

}  // namespace kiln
