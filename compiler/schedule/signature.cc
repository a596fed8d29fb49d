#include "compiler/schedule/signature.h"

#include <cmath>
#include <map>
#include <span>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/version.h"
#include "plan_format/support/digest.h"

namespace kiln {
namespace {

// Writes a body with nodes and slots numbered in the order that they are met.
class SignatureWriter {
 public:
  explicit SignatureWriter(const Partition& partition) : partition_(partition) {}

  std::string Write(const Body& body) && {
    for (const Fusion* fusion : body.stages) {
      text_ += fusion->may_multiply_halves ? "\nhalf stage" : "\nstage";
      if (fusion->multiplies_bytes) text_ += " of bytes";
      if (fusion->sums_runs_in_halves) text_ += " in runs";
      if (partition_.options.usage == Usage::kFastSingleAnswer) text_ += " rolled";
      for (const NodeId id : fusion->nodes) {
        for (const NodeId operand : partition_.graph[id].operands) WriteOperand(*fusion, operand);
        WriteNode(id);
      }
      for (const Store& store : fusion->stores) {
        text_ += body.internal.contains(store.slot) ? "\npass" : "\nstore";
        WriteOperand(*fusion, store.value);
        for (const ViewStep step : store.path) WriteNode(step.view);
        WriteSlot(store.slot);
      }
    }
    return std::move(text_);
  }

 private:
  void WriteNode(NodeId id) {
    const Node& node = partition_.graph[id];
    absl::StrAppend(&text_, "\n%", NumberOf(id), "=", ToString(node.primitive), Name(node.type),
                    ToString(node.shape));
  }

  void WriteOperand(const Fusion& fusion, NodeId id) {
    const auto read = fusion.reads.find(id);
    const bool is_literal = read == fusion.reads.end() && partition_.graph[id].operands.empty();
    absl::StrAppend(&text_, " %", is_literal ? -1 : NumberOf(id));
    if (read != fusion.reads.end()) WriteSlot(read->second);
  }

  void WriteSlot(SlotId id) {
    const Slot& slot = partition_[id];
    absl::StrAppend(&text_, " ", Name(slot.storage), ToString(slot.extents));
    if (slot.field_bits > 0) absl::StrAppend(&text_, "bits", slot.field_bits);
    if (slot.type != StorageType::kBuffer) absl::StrAppend(&text_, Name(slot.type), slot.width);
    if (slot.layout != Layout::kBhwc) text_ += Name(slot.layout);
  }

  int NumberOf(NodeId id) { return numbers_.try_emplace(id, numbers_.size()).first->second; }

  const Partition& partition_;
  std::map<NodeId, int> numbers_;
  std::string text_ = kGeneratorVersion;
};

// Stored keys have these numbers, whatever the order of Primitive's alternatives.
std::string KindOf(const Node& anchor) {
  if (anchor.Is<op::Conv>()) return "9";
  if (anchor.Is<op::MatMul>()) return "10";
  if (anchor.Is<op::Reduce>()) return "11";
  if (anchor.Is<op::Pool>()) return "12";
  if (anchor.Is<op::Scan>()) return "13";
  return ToString(anchor.primitive);
}

std::string Dimensions(std::span<const int64_t> extents) {
  return extents.empty() ? "scalar" : absl::StrJoin(extents, "x");
}

std::string Describe(const Graph& graph, const Fusion& fusion) {
  std::span<const int64_t> domain = fusion.domain;
  while (domain.size() > 1 && domain.front() == 1) domain = domain.subspan(1);
  if (fusion.anchors.empty()) return "map " + Dimensions(domain);
  const Node& anchor = graph[fusion.anchors[0]];
  if (anchor.Is<op::Reduce>()) return "reduce " + Dimensions(domain);
  if (anchor.Is<op::Scan>()) return "scan " + Dimensions(domain);
  if (anchor.Is<op::Suppress>()) return "suppress " + Dimensions(graph[anchor.operands[1]].shape);
  std::string what;
  if (fusion.attention) {
    what = absl::StrCat("attention ", graph[fusion.attention->scores].shape.back());
  } else if (const auto* pool = anchor.As<op::Pool>()) {
    what = "pool " + Dimensions(pool->window.size);
  } else if (const std::span<const int64_t> weights = graph[anchor.operands[1]].shape;
             anchor.Is<op::Conv>()) {
    what = "conv " + Dimensions(weights.first(weights.size() - 1));
  } else {
    what = absl::StrCat("matmul ", weights[weights.size() - 2]);
  }
  return absl::StrCat(what, " -> ", Dimensions(domain));
}

}  // namespace

std::string Signature(const Partition& partition, const Body& body) {
  return SignatureWriter(partition).Write(body);
}

std::string TuningKey(const Partition& partition, const Body& body) {
  return Digest::Of(Signature(partition, body)).Hex().substr(0, 32);
}

std::string NearKey(const Partition& partition, const Body& body) {
  const auto magnitude = [](std::string* out, int64_t extent) {
    absl::StrAppend(out, std::lround(std::log2(std::max<int64_t>(extent, 1))));
  };
  const PartitionOptions& options = partition.options;
  std::string text = absl::StrCat(kGeneratorVersion, Name(options.precision), Name(options.usage),
                                  Name(options.storage));
  for (const Fusion* fusion : body.stages) {
    absl::StrAppend(&text, "\n", absl::StrJoin(fusion->domain, "x", magnitude));
    for (const NodeId id : fusion->anchors) {
      const Node& anchor = partition.graph[id];
      absl::StrAppend(&text, " ", KindOf(anchor));
      for (const NodeId operand : anchor.operands) {
        absl::StrAppend(&text, ",", absl::StrJoin(partition.graph[operand].shape, "x", magnitude));
      }
    }
  }
  return "near-" + Digest::Of(text).Hex().substr(0, 32);
}

std::string Describe(const Graph& graph, const Body& body) {
  return absl::StrJoin(body.stages, " | ", [&](std::string* out, const Fusion* fusion) {
    out->append(Describe(graph, *fusion));
  });
}

}  // namespace kiln
