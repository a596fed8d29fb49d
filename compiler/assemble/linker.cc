#include "compiler/assemble/linker.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "plan_format/plan/entry_points.h"
#include "plan_format/plan/verifier.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

// An operation's scalars are offsets in words of this size.
constexpr int64_t kScalarUnit = 4;
// This share of a buffer of weights is kept free of new layers, so that a later entry point can put
// its own small constants beside the weights that it shares.
constexpr uint64_t kPoolReserve = 32;

uint64_t SlotBytes(const Region& region) {
  return (region.size + kSlotAlignment - 1) / kSlotAlignment * kSlotAlignment;
}

bool IsPlainBuffer(const Buffer& buffer, BufferRole role) {
  return buffer.role == role && !buffer.is_image();
}

// For two op::States of one name.
absl::Status CheckAlike(const Node& node, const Node& earlier) {
  if (earlier.type == node.type && earlier.shape == node.shape) return absl::OkStatus();
  return absl::UnimplementedError(absl::StrCat(
      node.As<op::State>()->shared_name, " is ", Name(node.type), ToString(node.shape),
      " here, and ", Name(earlier.type), ToString(earlier.shape), " in another signature"));
}

// The constants of the linked plan. Each is stored once, unless two kernels need it beside others
// that no one buffer holds.
class LinkedConstants {
 public:
  struct Item {
    Constant constant;
    const PackedConstant* contents;
  };

  explicit LinkedConstants(LinkedPlan& linked) : linked_(linked) {}

  // A buffer that has all of them.
  uint32_t Pool(std::span<const Item> items) {
    std::vector<Buffer>& buffers = linked_.plan.buffers;
    const uint64_t limit = linked_.plan.target.limits.buffer_bytes;
    const uint64_t all = MissingBytes(items, {});
    std::optional<uint32_t> best;
    uint64_t least = UINT64_MAX;
    for (const auto& [buffer, held] : pools_) {
      const uint64_t missing = MissingBytes(items, held);
      const uint64_t room = missing < all ? limit : limit - limit / kPoolReserve;
      if (missing > least || (missing > 0 && buffers[buffer].size + missing > room)) continue;
      best = buffer;
      least = missing;
    }
    const uint32_t buffer = best.value_or(buffers.size());
    if (!best) buffers.push_back({BufferRole::kConstants});
    Offsets& held = pools_[buffer];
    for (const Item& item : items) {
      if (!held.try_emplace(item.contents->digest(), buffers[buffer].size).second) continue;
      Add(item, buffer, buffers[buffer].size);
      buffers[buffer].size += SlotBytes(item.constant.region);
    }
    return buffer;
  }

  uint64_t OffsetOf(const Digest& digest, uint32_t pool) const {
    return pools_.at(pool).at(digest);
  }

  // The image that holds it.
  uint32_t Image(const Item& item, const Buffer& image) {
    std::vector<Buffer>& buffers = linked_.plan.buffers;
    std::vector<uint32_t>& holders = images_[item.contents->digest()];
    for (const uint32_t holder : holders) {
      if (buffers[holder] == image) return holder;
    }
    Add(item, holders.emplace_back(buffers.size()), 0);
    buffers.push_back(image);
    return holders.back();
  }

 private:
  using Offsets = std::map<Digest, uint64_t>;

  static uint64_t MissingBytes(std::span<const Item> items, const Offsets& held) {
    uint64_t bytes = 0;
    for (const Item& item : items) {
      if (!held.contains(item.contents->digest())) bytes += SlotBytes(item.constant.region);
    }
    return bytes;
  }

  void Add(const Item& item, uint32_t buffer, uint64_t offset) {
    linked_.plan.constants.push_back(item.constant);
    linked_.plan.constants.back().region = {buffer, offset, item.constant.region.size};
    linked_.constants.push_back(item.contents);
  }

  LinkedPlan& linked_;
  // By buffer.
  std::map<uint32_t, Offsets> pools_;
  std::map<Digest, std::vector<uint32_t>> images_;
};

// The arena is buffer 0. It holds the states of all entry points, and after them the intermediates
// of whichever runs.
class Linker {
 public:
  explicit Linker(const Plan& any)
      : linked_{{.compiler_version = any.compiler_version,
                 .target = any.target,
                 .precision = any.precision,
                 .buffers = {{BufferRole::kArena}},
                 .flush = any.flush,
                 .storage = any.storage,
                 .context = any.context}} {}

  // Comes first for all entry points. Returns the new offset of each state, by its old one.
  absl::StatusOr<std::map<uint64_t, uint64_t>> PlaceStates(const AssembledPlan& part) {
    std::map<uint64_t, uint64_t> offsets;
    for (size_t i = 0; i < part.plan.states.size(); ++i) {
      const Region& old = part.plan.states[i];
      const Node& node = *part.state_nodes[i];
      const std::string& name = node.As<op::State>()->shared_name;
      SharedState state = {&node, state_bytes_};
      if (!name.empty()) state = shared_states_.try_emplace(name, state).first->second;
      KILN_RETURN_IF_ERROR(CheckAlike(node, *state.node));
      offsets[old.offset] = state.offset;
      if (state.node != &node) continue;
      linked_.plan.states.push_back({0, state_bytes_, old.size});
      state_bytes_ += SlotBytes(old);
    }
    for (const auto& [node, old] : part.caches) KILN_RETURN_IF_ERROR(PlaceCache(*node, old.size));
    return offsets;
  }

  EntryPoint Add(const std::string& name, const AssembledPlan& part,
                 std::map<uint64_t, uint64_t> state_offsets) {
    Move move = {part, std::move(state_offsets)};
    for (size_t i = 0; i < part.plan.constants.size(); ++i) {
      const Constant& constant = part.plan.constants[i];
      move.constants[{constant.region.buffer, constant.region.offset}] = {constant,
                                                                          part.constants[i]};
    }
    PlaceBuffers(move);
    for (const auto& [node, old] : part.caches) {
      const Region region = caches_.at(node->As<op::State>()->shared_name).second;
      move.buffers[old.buffer] = region.buffer;
      move.cache_offsets[{old.buffer, old.offset}] = region.offset;
    }
    EntryPoint entry = EntryPointsOf(part.plan).front();
    entry.name = name;
    for (std::vector<IoDefinition>* ports : {&entry.inputs, &entry.outputs}) {
      for (IoDefinition& io : *ports) {
        io.region = Moved(move, io.region);
        io.high_words = Moved(move, io.high_words);
      }
    }
    entry.checks.region = Moved(move, entry.checks.region);
    for (Dimension& dimension : entry.dimensions) dimension.length = Moved(move, dimension.length);
    for (Loop& loop : entry.loops) loop.condition = Moved(move, loop.condition);
    for (size_t i = 0; i < entry.operations.size(); ++i) {
      MoveOperation(move, part.contents[i], entry.operations[i]);
    }
    linked_.plan.tuned_kernels += part.plan.tuned_kernels;
    return entry;
  }

  absl::StatusOr<LinkedPlan> Finish(std::vector<EntryPoint> entries) && {
    // A driver makes no empty buffer.
    uint64_t& arena_bytes = linked_.plan.buffers[0].size;
    arena_bytes = std::max(arena_bytes, kBufferAlignment);
    linked_.plan = WithEntryPoints(std::move(linked_.plan), std::move(entries));
    const absl::Status valid = VerifyPlan(linked_.plan);
    if (valid.ok()) return std::move(linked_);
    return absl::ResourceExhaustedError(
        absl::StrCat("it does not fit this device beside the other signatures: ", valid.message()));
  }

 private:
  struct SharedState {
    const Node* node;
    uint64_t offset;
  };

  // Where the memory of one entry point's own plan goes.
  struct Move {
    const AssembledPlan& part;
    std::map<uint64_t, uint64_t> state_offsets;
    // By old buffer and offset.
    std::map<std::pair<uint32_t, uint64_t>, LinkedConstants::Item> constants;
    std::map<std::pair<uint32_t, uint64_t>, uint64_t> cache_offsets;
    // By old buffer. That of a pool of constants is for the operation at hand.
    std::vector<uint32_t> buffers;
  };

  absl::Status PlaceCache(const Node& node, uint64_t size) {
    const auto [known, is_new] =
        caches_.try_emplace(node.As<op::State>()->shared_name, &node, Region());
    if (!is_new) return CheckAlike(node, *known->second.first);
    std::vector<Buffer>& buffers = linked_.plan.buffers;
    const uint32_t buffer = banks_.try_emplace(CacheOf(node)->bank, buffers.size()).first->second;
    if (buffer == buffers.size()) buffers.push_back({BufferRole::kCache});
    known->second.second = {buffer, buffers[buffer].size, size};
    buffers[buffer].size += SlotBytes(known->second.second);
    return absl::OkStatus();
  }

  void PlaceBuffers(Move& move) {
    std::vector<Buffer>& buffers = linked_.plan.buffers;
    std::set<uint32_t> taken;
    for (const Buffer& old : move.part.plan.buffers) {
      const auto index = static_cast<uint32_t>(move.buffers.size());
      uint32_t& moved = move.buffers.emplace_back(0);
      if (old.role == BufferRole::kCache) continue;
      if (IsPlainBuffer(old, BufferRole::kArena)) {
        buffers[0].size = std::max(buffers[0].size, IntermediateOffset(move, old.size));
      } else if (old.role != BufferRole::kConstants) {
        // The images of intermediates are shared as the arena is.
        moved = old.role == BufferRole::kArena ? 0 : buffers.size();
        while (moved < buffers.size() && (buffers[moved] != old || taken.contains(moved))) ++moved;
        if (moved == buffers.size()) buffers.push_back(old);
        taken.insert(moved);
      } else if (old.is_image()) {
        moved = constants_.Image(move.constants.at({index, 0}), old);
      }
    }
  }

  // The states leave their places among the intermediates, which close up.
  uint64_t IntermediateOffset(const Move& move, uint64_t old) const {
    uint64_t offset = state_bytes_ + old;
    for (const Region& state : move.part.plan.states) {
      if (state.offset < old) offset -= SlotBytes(state);
    }
    return offset;
  }

  Region Moved(const Move& move, const Region& old) const {
    if (old.size == 0) return {};
    const Buffer& buffer = move.part.plan.buffers[old.buffer];
    Region region = {move.buffers[old.buffer], old.offset, old.size};
    if (IsPlainBuffer(buffer, BufferRole::kConstants)) {
      region.offset = constants_.OffsetOf(
          move.constants.at({old.buffer, old.offset}).contents->digest(), region.buffer);
    } else if (buffer.role == BufferRole::kCache) {
      region.offset = move.cache_offsets.at({old.buffer, old.offset});
    } else if (IsPlainBuffer(buffer, BufferRole::kArena)) {
      const auto state = move.state_offsets.find(old.offset);
      region.offset =
          state != move.state_offsets.end() ? state->second : IntermediateOffset(move, old.offset);
    }
    return region;
  }

  void MoveOperation(Move& move, const OperationContents& contents, GPUOperation& operation) {
    const Plan& old = move.part.plan;
    const Kernel& kernel = old.kernels[operation.kernel];
    const auto [known, is_new] = kernels_.try_emplace(kernel.name, linked_.plan.kernels.size());
    if (is_new) linked_.plan.kernels.push_back(kernel);
    operation.kernel = known->second;

    for (uint32_t& buffer : operation.buffers) {
      if (IsPlainBuffer(old.buffers[buffer], BufferRole::kConstants)) {
        std::vector<LinkedConstants::Item> pooled;
        for (const Region& read : operation.reads) {
          if (read.buffer != buffer || read.size == 0) continue;
          pooled.push_back(move.constants.at({buffer, read.offset}));
        }
        move.buffers[buffer] = constants_.Pool(pooled);
      }
      buffer = move.buffers[buffer];
    }
    auto read = operation.reads.begin();
    auto write = operation.writes.begin();
    for (size_t i = 0; i < contents.is_written.size(); ++i) {
      Region& region = contents.is_written[i] ? *write++ : *read++;
      const Region moved = Moved(move, region);
      const auto shift = static_cast<int64_t>(moved.offset - region.offset);
      operation.scalars[i] += static_cast<int32_t>(shift / kScalarUnit);
      region = moved;
    }
  }

  LinkedPlan linked_;
  LinkedConstants constants_{linked_};
  std::map<std::string, SharedState> shared_states_;
  uint64_t state_bytes_ = 0;
  // By their names.
  std::map<std::string, std::pair<const Node*, Region>> caches_;
  std::map<std::string, uint32_t> banks_;
  std::map<std::string, uint32_t> kernels_;
};

// Links those whose verdict is OK, of which there is at least one.
absl::StatusOr<LinkedPlan> LinkAccepted(std::span<const UnlinkedEntryPoint> entries,
                                        std::span<const absl::Status> verdicts) {
  const auto any = std::ranges::find_if(verdicts, &absl::Status::ok) - verdicts.begin();
  Linker linker(entries[any].assembled->plan);
  std::vector<std::map<uint64_t, uint64_t>> state_offsets(entries.size());
  for (size_t i = 0; i < entries.size(); ++i) {
    if (!verdicts[i].ok()) continue;
    KILN_ASSIGN_OR_RETURN(state_offsets[i], linker.PlaceStates(*entries[i].assembled));
  }
  std::vector<EntryPoint> linked;
  for (size_t i = 0; i < entries.size(); ++i) {
    const std::string& name = entries[i].name;
    linked.push_back(verdicts[i].ok()
                         ? linker.Add(name, *entries[i].assembled, std::move(state_offsets[i]))
                         : EntryPoint{name, std::string(verdicts[i].message())});
    linked.back().bucket_of = entries[i].bucket_of;
  }
  return std::move(linker).Finish(std::move(linked));
}

}  // namespace

absl::StatusOr<LinkedPlan> LinkPlans(std::span<const UnlinkedEntryPoint> entries) {
  std::vector<absl::Status> verdicts;
  for (const UnlinkedEntryPoint& entry : entries) {
    if (entry.is_required) KILN_RETURN_IF_ERROR(entry.assembled.status());
    verdicts.push_back(entry.assembled.status());
  }
  if (entries.size() == 1) {
    LinkedPlan alone = {entries[0].assembled->plan, entries[0].assembled->constants};
    alone.plan.name = entries[0].name;
    return alone;
  }
  if (absl::StatusOr<LinkedPlan> all = LinkAccepted(entries, verdicts); all.ok()) return all;

  // Starting from those that are required, each other is taken if it goes with the ones so far.
  std::vector<size_t> optional;
  for (size_t i = 0; i < entries.size(); ++i) {
    if (entries[i].is_required || !verdicts[i].ok()) continue;
    optional.push_back(i);
    verdicts[i] = absl::UnknownError("it has not been tried");
  }
  KILN_RETURN_IF_ERROR(LinkAccepted(entries, verdicts).status());
  for (const size_t i : optional) {
    verdicts[i] = absl::OkStatus();
    verdicts[i] = LinkAccepted(entries, verdicts).status();
  }
  return LinkAccepted(entries, verdicts);
}

}  // namespace kiln
