#pragma once

#include <map>
#include <optional>
#include <vector>

#include "compiler/graph/graph.h"
#include "compiler/passes/attention.h"
#include "compiler/passes/io_formats.h"
#include "plan_format/plan/plan.h"

// A graph cut into the pieces that become kernels, and the tensors that pass between them.
namespace kiln {

struct SlotId {
  int32_t index = -1;

  auto operator<=>(const SlotId&) const = default;
};

// Slots start on a cache line, so that a warp's reads of one row touch as few as they can.
inline constexpr int64_t kSlotAlignment = 128;

// How the packed weights of a product lie. In the last two, each word has neighbouring depths of
// one column, bytes keep their signs, and a slot's extents are those of the rearranged codes.
enum class ByteOrder : uint8_t {
  kAsNode,
  // [..., columns, depth], for matrix instructions.
  kByColumns,
  // [..., depth / n, columns * n] for n codes in a word, so that one load serves four columns.
  kByWords,
};

// A tensor in device memory. Its offset, or its image, is chosen later.
struct Slot {
  BufferRole buffer = BufferRole::kArena;
  // The node whose value it holds.
  NodeId node;
  // The node's shape, except in the arena and among the constants, where an innermost extent above
  // 1 is padded to whole vectors. The padding of an intermediate holds anything, NaN included. A
  // layout other than kBhwc pads any extent.
  Shape extents;
  // kFloat32, kFloat16 or kInt32, or for weights, ports and small ints kUint8.
  DataType storage = DataType::kFloat32;
  // If not 0, weights of so many bits share the words of kInt32: unsigned integers, or bfloat16s.
  int field_bits = 0;
  ByteOrder order = ByteOrder::kAsNode;
  // What a stored integer of 0 stands for.
  int code_offset = 0;
  // Whether it carries a state from run to run.
  bool persists = false;
  // Of a cache: which of the partition's buffers of that role has it.
  int bank = 0;
  // Row-major, unless a port asks for another.
  Layout layout = Layout::kBhwc;
  StorageType type = StorageType::kBuffer;
  // In an image, each vector is a texel, and a row has so many.
  int64_t width = 0;
  // Whether it is a GPU object that the caller passes.
  bool is_callers = false;

  int element_bits() const { return field_bits > 0 ? field_bits : 8 * SizeOf(storage); }
  int64_t bytes() const;
  // If not, it lies in the one buffer of its role.
  bool has_own_object() const { return is_callers || type != StorageType::kBuffer; }
  // The smallest that holds it.
  Buffer OwnObject() const;
};

// An operand's way into a Reshape, Transpose, Concat, Collected or Update.
struct ViewStep {
  NodeId view;
  int operand = 0;
};

// A value that a kernel writes. Each element goes where the views along `path` move it.
struct Store {
  NodeId value;
  std::vector<ViewStep> path;
  SlotId slot;
};

// The int scalar that decides where the last of those views puts it, if one does.
std::optional<NodeId> RunTimeStartOf(const Graph& graph, const Store& store);

enum class Family : uint8_t { kMap, kRow, kScan, kWindow, kContract, kSuppress, kAttention };

// What one kernel body computes: its stores, from its reads. Every node between them is computed in
// place, so the same cheap node may be part of several fusions.
struct Fusion {
  Family family = Family::kMap;
  // The nodes that combine many values: one Conv, MatMul, Pool, Scan or Suppress, Reduces over the
  // same axes, or none. Only Maps and look-ups lie between an anchor and a store.
  std::vector<NodeId> anchors;
  // Set for that family, whose anchor is the attention's result.
  std::optional<Attention> attention;
  // The shape of the stored values. A row's stores may also have its anchors' shape.
  Shape domain;
  std::map<NodeId, SlotId> reads;
  std::vector<Store> stores;
  // All that it computes, in graph order.
  std::vector<NodeId> nodes;
  // Whether a contraction's weights are not ByteOrder::kAsNode, and its inputs lie from 0 to 255.
  bool multiplies_bytes = false;
  // Whether a contraction or an attention may round what it multiplies to halves.
  bool may_multiply_halves = false;
  // Whether it also adds short runs of their products in halves.
  bool sums_runs_in_halves = false;
  // It reads only what lower levels write.
  int level = 0;
  // A run is cut into sections where a loop begins, where it carries its values over, and where it
  // ends. They run in order, and no launch has a part in two.
  int section = 0;
};

// The sections from `first` up to `end`, repeated. The last of them copies the next value of all
// that is carried into its slot.
struct SectionLoop {
  int first = 0;
  int end = 0;
  int64_t passes = 1;
  std::optional<SlotId> condition;
};

struct PartitionOptions {
  Precision precision = Precision::kF32;
  Usage usage = Usage::kSustainedSpeed;
  StorageType storage = StorageType::kBuffer;
  PortForms ports;
  GpuLimits limits;
  bool has_half_arithmetic = false;
  // What the device's products of bytes want, if it has any.
  ByteOrder byte_order = ByteOrder::kAsNode;
};

struct Partition {
  Graph graph;
  PartitionOptions options;
  std::vector<Slot> slots;
  // By level.
  std::vector<Fusion> fusions;
  // By their first section.
  std::vector<SectionLoop> loops;
  // One for each of the graph's ports.
  std::vector<SlotId> inputs, outputs;
  // By the slot of a port that has them.
  std::map<SlotId, SlotId> high_words;
  // Set if the graph has checks.
  std::optional<SlotId> verdicts;

  const Slot& operator[](SlotId id) const { return slots[id.index]; }
};

// How often a run launches the fusion. A loop with a condition counts as one pass.
double RepeatsOf(const Partition& partition, const Fusion& fusion);

// Refuses a graph with a tensor past kMaxElements that a kernel would have to index.
absl::Status CheckIndexable(const Graph& graph, const GpuLimits& limits);

// `graph` comes from Simplify.
Partition PartitionGraph(const Graph& graph, const PartitionOptions& options);

}  // namespace kiln
