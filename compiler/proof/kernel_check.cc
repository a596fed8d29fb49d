#include "compiler/proof/kernel_check.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "compiler/graph/ranges.h"
#include "compiler/partition/node_traits.h"
#include "compiler/proof/element_sampler.h"
#include "compiler/proof/integer_range.h"
#include "compiler/proof/layouts.h"
#include "compiler/proof/sensitivity.h"
#include "plan_format/plan/kernel_check.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

// A store is sampled in rounds, each spread over all of it, until it has the most samples or they
// have taken the most work. A plan's entry points share that between them.
constexpr size_t kSamplesPerRound = 16;
constexpr size_t kMostSamples = 512;
constexpr int64_t kMostWorkPerBody = 1 << 22;

// Floats are from 1/4 to 1 in size, so that a quotient stays small, and are exact as halves.
constexpr SeededValues kSeededFloats = {.least = 256, .most = 1024, .unit = 0x1p-10};

// Logarithms, roots and powers need positive operands.
enum class Signs : uint8_t { kBoth, kPositive };

// Where the element at that position of the slot's node lies in the slot.
int64_t PositionInSlot(const Graph& graph, const Slot& slot, int64_t position) {
  const Shape& shape = graph[slot.node].shape;
  if (slot.layout != Layout::kBhwc) return LaidOutPosition(shape, slot.layout, position);
  if (shape.empty()) return 0;
  return position / shape.back() * slot.extents.back() + position % shape.back();
}

// Where it lies in the operand that the device fills or reads. A slot takes the top left corner of
// its texture, which it may share with wider ones.
int64_t PositionInOperand(const Graph& graph, const Slot& slot, const Buffer& buffer,
                          int64_t position) {
  const int64_t at = PositionInSlot(graph, slot, position);
  if (buffer.type != StorageType::kTexture) return at;
  const int64_t row = slot.width * kTexelChannels;
  return at / row * buffer.width * kTexelChannels + at % row;
}

// Where the views along the store's path move that element of its value, in the first pass or at
// the start of a cache.
int64_t PositionAfterViews(const Graph& graph, const Store& store, int64_t position) {
  for (const auto [id, operand] : store.path) {
    const Node& view = graph[id];
    if (view.Is<op::Reshape, op::Collected>()) continue;
    const Ints from = CoordinatesOf(position, graph[view.operands[operand]].shape);
    Ints to = from;
    if (const auto* transpose = view.As<op::Transpose>()) {
      for (size_t axis = 0; axis < to.size(); ++axis) to[axis] = from[transpose->permutation[axis]];
    } else if (const auto* concat = view.As<op::Concat>()) {
      to[concat->axis] += ConcatOffset(graph, {id, operand});
    }
    position = PositionOf(to, view.shape);
  }
  return position;
}

// How much further the seeded pass, or the seeded start in a cache, moves them.
absl::StatusOr<int64_t> RunTimeOffset(const Graph& graph, const Store& store,
                                      ElementSampler& sampler) {
  const std::optional<NodeId> start = RunTimeStartOf(graph, store);
  if (!start) return 0;
  KILN_ASSIGN_OR_RETURN(const ElementSampler::Values first, sampler.Sample(*start, {0}));
  const auto [id, operand] = store.path.back();
  const Shape& whole = graph[id].shape;
  const auto* update = graph[id].As<op::Update>();
  const int axis = update != nullptr ? update->axis : 0;
  const int64_t rows = update != nullptr ? graph[graph[id].operands[operand]].shape[axis] : 1;
  return std::clamp<int64_t>(static_cast<int64_t>(first[0]), 0, whole[axis] - rows) *
         ElementCount({whole.begin() + axis + 1, whole.end()});
}

// As a slot of that type holds them.
absl::StatusOr<Tensor> Stored(const std::vector<double>& values, DataType type) {
  Tensor wide = Tensor::Zeros(DataType::kFloat64, {std::ssize(values)});
  std::ranges::copy(values, wide.As<double>().begin());
  return Convert(wide, type);
}

// Kernels may rely on the range that a value is proved to have.
SeededValues Confined(SeededValues values, ValueRange proved) {
  auto low = static_cast<int64_t>(proved.low);
  auto high = static_cast<int64_t>(proved.high);
  if (high <= 0) {
    low = -std::exchange(high, -low);
    values.unit = -1;
  }
  values.least = std::clamp(values.least, low, high);
  values.most = std::clamp(values.most, low, high);
  values.has_signs &= low <= -values.most;
  return values;
}

// Where an element takes a whole row of earlier products, its neighbours cost little more.
ElementSampler::Positions InOuterRows(const Shape& shape) {
  const int64_t width = shape.back();
  std::set<int64_t> positions;
  for (const uint32_t column : SamplePositions(width, kSamplesPerRound)) {
    positions.insert({column, ElementCount(shape) - width + column});
  }
  return {positions.begin(), positions.end()};
}

bool AreAllFinite(const OperationCheck& check) {
  return std::ranges::all_of(check.writes, [](const ExpectedWrite& write) {
    return std::ranges::all_of(write.expected.values, [](double x) { return std::isfinite(x); });
  });
}

class OperationChecker {
 public:
  OperationChecker(const Partition& partition, const Plan& plan, int64_t work_per_body)
      : partition_(partition),
        plan_(plan),
        work_per_body_(work_per_body),
        graph_(partition.graph),
        ranges_(graph_),
        proved_(FindValueRanges(graph_)),
        is_inexact_(FindInexactNodes(graph_)) {}

  absl::StatusOr<OperationCheck> Check(uint32_t operation,
                                       const OperationContents& contents) const {
    KILN_ASSIGN_OR_RETURN(OperationCheck check, CheckWith(operation, contents, Signs::kBoth));
    if (AreAllFinite(check)) return check;
    return CheckWith(operation, contents, Signs::kPositive);
  }

 private:
  using Sources = std::map<NodeId, ElementSampler::Source>;
  struct Operand {
    SeededValues values;
    Buffer buffer;
  };

  absl::StatusOr<OperationCheck> CheckWith(uint32_t operation, const OperationContents& contents,
                                           Signs signs) const {
    const bool writes_bytes = std::ranges::any_of(
        contents.writes, [&](SlotId id) { return partition_[id].storage == DataType::kUint8; });
    OperationCheck check = {operation};
    std::map<SlotId, Operand> seeded;
    for (uint32_t region = 0; region < contents.reads.size(); ++region) {
      const SlotId id = contents.reads[region];
      if (partition_[id].buffer == BufferRole::kConstants) continue;
      seeded[id] = {ValuesFor(id, signs, writes_bytes),
                    plan_.buffers[plan_.operations[operation].reads[region].buffer]};
      check.reads.push_back({region, partition_[id].storage, seeded[id].values});
    }
    for (const Body* body : contents.bodies) {
      KILN_RETURN_IF_ERROR(AddWrites(*body, contents.writes, SourcesOf(*body, seeded), check));
    }
    return check;
  }

  SeededValues ValuesFor(SlotId id, Signs signs, bool writes_bytes) const {
    const Slot& slot = partition_[id];
    const ValueType type = graph_[slot.node].type;
    SeededValues values = kSeededFloats;
    values.has_signs = true;
    if (const auto* pass = graph_[slot.node].As<op::Pass>()) {
      values = {.most = pass->passes - 1};
    } else if (type == ValueType::kBool) {
      values = {.most = 1};
    } else if (!IsFloat(slot.storage)) {
      // An earlier kernel may have limited what this one stores as bytes.
      const IntegerRange range =
          ranges_.Of(slot.node, writes_bytes ? DataType::kUint8 : slot.storage);
      values = {.least = range.least, .most = range.most, .has_signs = range.has_signs};
      if (type == ValueType::kInt) values = Confined(values, proved_[slot.node.index]);
    }
    values.seed = slot.node.index;
    values.has_signs &= signs == Signs::kBoth;
    return values;
  }

  Sources SourcesOf(const Body& body, const std::map<SlotId, Operand>& seeded) const {
    std::set<SlotId> own;
    for (const Fusion* stage : body.stages) {
      for (const Store& store : stage->stores) own.insert(store.slot);
    }
    Sources sources;
    for (const Fusion* stage : body.stages) {
      for (const auto& [node, id] : stage->reads) {
        const Slot& slot = partition_[id];
        if (slot.buffer == BufferRole::kConstants || own.contains(id)) continue;
        // A state's next value may be a literal, which the kernel has in its source.
        if (IsLiteral(graph_[node])) continue;
        // The kernel leaves out a read whose value it never needs.
        const auto found = seeded.find(id);
        const Operand operand = found == seeded.end() ? Operand() : found->second;
        sources.try_emplace(node, [this, &slot, operand](int64_t position) {
          return operand.values.At(PositionInOperand(graph_, slot, operand.buffer, position));
        });
      }
    }
    return sources;
  }

  absl::Status AddWrites(const Body& body, const std::vector<SlotId>& writes,
                         const Sources& sources, OperationCheck& check) const {
    std::vector<const Store*> stores;
    for (const Fusion* stage : body.stages) {
      for (const Store& store : stage->stores) {
        if (std::ranges::count(writes, store.slot) > 0) stores.push_back(&store);
      }
    }
    ElementSampler exact(graph_, sources, std::nullopt);
    std::vector<std::pair<RoundingNoise, ElementSampler>> noisy;
    for (const RoundingNoise& noise : RoundingNoise::Runs(2)) {
      noisy.emplace_back(noise, ElementSampler(graph_, sources, noise));
    }
    for (const Store* store : stores) {
      const Slot& slot = partition_[store->slot];
      KILN_ASSIGN_OR_RETURN(
          const ElementSampler::Positions positions,
          ChoosePositions(store->value, work_per_body_ / std::ssize(stores), exact));
      const auto sample = [&](ElementSampler& sampler) -> absl::StatusOr<Tensor> {
        KILN_ASSIGN_OR_RETURN(const auto values, sampler.Sample(store->value, positions));
        return Stored(values, slot.storage);
      };
      KILN_ASSIGN_OR_RETURN(const Tensor values, sample(exact));
      ExpectedOutput expected = Summarize(values, positions.size());
      expected.totals.reset();
      SetLeastTolerance(slot.storage, is_inexact_[store->value.index], expected);
      for (auto& [noise, sampler] : noisy) {
        KILN_ASSIGN_OR_RETURN(const Tensor moved, sample(sampler));
        AllowFor(noise, moved, expected);
      }
      const auto region = std::ranges::find(writes, store->slot) - writes.begin();
      const Buffer& buffer = plan_.buffers[plan_.operations[check.operation].writes[region].buffer];
      KILN_ASSIGN_OR_RETURN(const int64_t before, RunTimeOffset(graph_, *store, exact));
      for (uint32_t& at : expected.positions) {
        at = PositionInOperand(graph_, slot, buffer,
                               before + PositionAfterViews(graph_, *store, positions[at]));
      }
      check.writes.push_back({static_cast<uint32_t>(region), slot.storage, std::move(expected)});
    }
    return absl::OkStatus();
  }

  absl::StatusOr<ElementSampler::Positions> ChoosePositions(NodeId value, int64_t most_work,
                                                            ElementSampler& sampler) const {
    const std::vector<uint32_t> all =
        SamplePositions(ElementCount(graph_[value].shape), kMostSamples);
    const size_t rounds = (all.size() + kSamplesPerRound - 1) / kSamplesPerRound;
    const int64_t limit = sampler.work() + most_work;
    KILN_RETURN_IF_ERROR(sampler.Sample(value, {all.back()}).status());
    const int64_t work_of_one = sampler.work() - (limit - most_work);
    const Shape& shape = graph_[value].shape;
    constexpr auto kFewest = static_cast<int64_t>(kSamplesPerRound);
    if (work_of_one * kFewest > kMostWorkPerBody && !shape.empty() && shape.back() >= kFewest) {
      return InOuterRows(shape);
    }
    ElementSampler::Positions chosen;
    for (size_t round = 0; round < rounds && sampler.work() <= limit; ++round) {
      ElementSampler::Positions more;
      // Edges are where kernels go wrong, so the first round has both ends.
      if (round == 0) more.push_back(all.back());
      for (size_t i = round; i + 1 < all.size(); i += rounds) more.push_back(all[i]);
      chosen.insert(chosen.end(), more.begin(), more.end());
      KILN_RETURN_IF_ERROR(sampler.Sample(value, std::move(more)).status());
    }
    return chosen;
  }

  const Partition& partition_;
  const Plan& plan_;
  const int64_t work_per_body_;
  const Graph& graph_;
  const IntegerRanges ranges_;
  const std::vector<ValueRange> proved_;
  const std::vector<bool> is_inexact_;
};

}  // namespace

absl::StatusOr<std::string> BuildKernelCheck(const Plan& plan,
                                             std::span<const CheckedEntryPoint> entries) {
  std::vector<OperationCheck> checks;
  std::set<uint32_t> kernels;
  uint32_t next = 0;
  for (const CheckedEntryPoint& entry : entries) {
    const OperationChecker checker(*entry.partition, plan, kMostWorkPerBody / std::ssize(entries));
    for (const OperationContents& contents : entry.contents) {
      const uint32_t operation = next++;
      if (!kernels.insert(plan.operations[operation].kernel).second) continue;
      KILN_ASSIGN_OR_RETURN(checks.emplace_back(), checker.Check(operation, contents));
    }
  }
  return EncodeKernelCheck(plan, checks);
}

}  // namespace kiln
