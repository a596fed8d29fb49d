#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "plan_format/device/gpu_info.h"
#include "plan_format/plan/bindings.h"
#include "plan_format/plan/frame_view.h"
#include "plan_format/plan/objects.h"
#include "plan_format/plan/tensor.h"
#include "plan_format/support/digest.h"

// A compiled model in memory. plan.fbs is its stored form; docs/plan-format.md has the rules.
namespace kiln {

enum class Precision : uint8_t {
  kF32,
  // Stores tensors and weights as halves. Sums are floats.
  kF16,
  // Also adds short runs of products in halves, where the device has half arithmetic.
  kF16Fast,
};

// "f32", "f16" or "f16-fast".
std::string Name(Precision precision);

// Sizes of buffers other than images, and offsets into them, are multiples of this.
inline constexpr uint64_t kBufferAlignment = 16;

enum class BufferRole : uint8_t {
  kArena,      // Intermediates. Its contents mean nothing between runs, except for Plan::states.
  kConstants,  // Filled from Plan::constants at load; never written.
  kInputs,
  kOutputs,
  kCache,  // What a language model keeps of a conversation. Each conversation has its own copy.
};

// A memory object of the device.
struct Buffer {
  BufferRole role = BufferRole::kArena;
  uint64_t size = 0;
  StorageType type = StorageType::kBuffer;
  // An image is whole rows of `width` texels, and an image buffer is one row. A channel is
  // kFloat32, kFloat16 or a normalised kUint8. The regions of an image start at 0 and are whole
  // texels.
  DataType channel = DataType::kFloat32;
  uint32_t width = 0;

  bool is_image() const { return type != StorageType::kBuffer; }
  uint64_t texel_bytes() const { return uint64_t{kTexelChannels} * SizeOf(channel); }
  uint64_t height() const { return size / texel_bytes() / width; }

  bool operator==(const Buffer&) const = default;
};

// Bytes of one of Plan::buffers.
struct Region {
  uint32_t buffer = 0;
  uint64_t offset = 0;
  uint64_t size = 0;

  bool operator==(const Region&) const = default;
};

// An axis whose live elements are only the first so many.
struct BoundedAxis {
  uint32_t axis = 0;
  // An index into the entry point's dimensions.
  uint32_t dimension = 0;

  bool operator==(const BoundedAxis&) const = default;
};

// What the model's file says that the values of an input or output stand for.
struct TensorMeaning {
  // Unless the scale is 0, the integer q stands for (q - zero_point) * scale.
  float scale = 0;
  int64_t zero_point = 0;
  // The model was made for (x - mean) / deviation. Both have no number, one, or one per channel.
  std::vector<float> mean, deviation;
  // Of the positions along the last axis, or of the values.
  std::vector<std::string> labels;

  bool operator==(const TensorMeaning&) const = default;
};

// An input or output. It may lie in any buffer but a constant one, and may be empty.
struct IoDefinition {
  std::string name;
  // What the caller passes or receives.
  DataType type = DataType::kFloat32;
  Shape shape;
  // The elements on the device: kFloat32, kFloat16, kInt32 or kUint8.
  DataType storage = DataType::kFloat32;
  // Exactly as large as those elements.
  Region region;
  Layout layout = Layout::kBhwc;
  // Any but CPU memory is the region's whole buffer, which the caller supplies, and then `storage`
  // is `type`.
  ObjectType object = ObjectType::kCpuMemory;
  // Empty, or as large as `region`: each element is then Words, with the low one in `region`.
  Region high_words;
  // What the model's signature calls it, if anything.
  std::string alias;
  // Ascending. On each, `shape` has the dimension's bound.
  std::vector<BoundedAxis> bounded_axes;
  TensorMeaning meaning;
  // Set for the view of a camera's frame. Those follow all other inputs.
  std::optional<FrameView> view;

  Shape laid_out_shape() const { return LaidOutShape(shape, layout); }

  bool operator==(const IoDefinition&) const = default;
};

struct Constant {
  Region region;
  // `region.size` bytes, owned by whoever made the Plan: the compiler, or the decoded file.
  std::string_view data;

  bool operator==(const Constant&) const = default;
};

// An OpenCL source is one function called `name`, and any kernels of a plan can be joined into a
// program. Its parameters are an operation's buffers, then one int per scalar.
// A GLSL source is a whole compute shader. An operation's plain buffers are its storage blocks, the
// textures that it reads are samplers and those that it writes are images, each kind bound in order
// from 0. The scalars, if any, are the int array at uniform location 0. An external texture at
// binding N comes with the vec2 uniform named kTexelSizeUniform and N: 1 / width and 1 / height.
// A SPIR-V module has the entry point "main". An operation's buffers are the bindings of set 0, in
// order. Its scalars are push constants, unless it has more than kMostPushedScalars: then they are
// a uniform block at the binding after those.
struct Kernel {
  std::string name;
  std::string source;
  // The OpenCL build options. On Vulkan it is empty or kFullSubgroups.
  std::string options;
  uint32_t shared_bytes = 0;
  // An upper bound on the loop iterations of one thread.
  uint64_t loop_iterations = 0;
  // A SPIR-V module, in place of `source`.
  std::string binary;

  size_t code_bytes() const { return source.size() + binary.size(); }

  bool operator==(const Kernel&) const = default;
};

// As many as every Vulkan device has room for.
inline constexpr size_t kMostPushedScalars = 32;
// The option of a kernel that needs every subgroup of its work group to be full.
inline constexpr char kFullSubgroups[] = "full-subgroups";
inline constexpr char kTexelSizeUniform[] = "texel_size";

// An axis of a grid on which only the first ceil(length * groups / elements) work groups have
// anything to do.
struct BoundedGridAxis {
  uint32_t axis = 0;
  // An index into the entry point's dimensions.
  uint32_t dimension = 0;
  uint32_t groups = 1;
  uint32_t elements = 1;

  bool operator==(const BoundedGridAxis&) const = default;
};

// One launch. It sees all that earlier operations wrote.
struct GPUOperation {
  uint32_t kernel = 0;
  // Indices into Plan::buffers, each bound whole.
  std::vector<uint32_t> buffers;
  std::vector<int32_t> scalars;
  // The tensors that it touches, which its scalars point into.
  std::vector<Region> reads;
  std::vector<Region> writes;
  // Work groups along each axis, and threads in each.
  std::array<uint32_t, 3> grid = {1, 1, 1};
  std::array<uint32_t, 3> work_group = {1, 1, 1};
  // Ascending.
  std::vector<BoundedGridAxis> bounded_grid;

  // The rest describes the operation to people and tools.
  Precision precision = Precision::kF32;
  // Such as "contract 196x96x576 m2n1k8".
  std::string description;
  // The model's nodes that were fused into it.
  std::vector<std::string> nodes;
  uint64_t flops = 0;
  uint64_t bytes = 0;
  // One for each kernel body that shares the launch.
  std::vector<std::string> tuning_keys;

  bool operator==(const GPUOperation&) const = default;
};

struct FlushPolicy {
  // Flush the queue after this many operations; 0 means only at the end.
  uint32_t every_operations = 0;
  // A run first waits until the run before it has begun. Otherwise some drivers leak.
  bool waits_for_previous_run = false;

  bool operator==(const FlushPolicy&) const = default;
};

// The ways in which inputs can make a run fail, such as an index outside its axis.
struct Checks {
  // One int32 for each message. Every run writes them all: 0 if the check passed.
  Region region;
  std::vector<std::string> messages;

  bool operator==(const Checks&) const = default;
};

// An extent that has a bound when compiling and a length when running.
struct Dimension {
  std::string name;
  uint32_t bound = 0;
  // One int32, from 0 to `bound`.
  Region length;
  // If not, an operation writes the length.
  bool is_set_by_caller = false;

  bool operator==(const Dimension&) const = default;
};

// The operations from `first` up to `end`, run `passes` times.
struct Loop {
  uint32_t first = 0;
  uint32_t end = 0;
  uint32_t passes = 1;
  // Empty, or one int32 that is read before each pass. If it is 0, the loop ends there.
  Region condition;

  bool operator==(const Loop&) const = default;
};

// One function of a model, such as a TFLite signature. Those of a plan share its buffers,
// constants, states and kernels, and run one at a time.
struct EntryPoint {
  // Only the first of a plan may have none.
  std::string name;
  // If not empty, why it cannot run. It then has nothing else but its name.
  std::string refusal;
  std::vector<IoDefinition> inputs;
  std::vector<IoDefinition> outputs;
  // In launch order.
  std::vector<GPUOperation> operations;
  Checks checks;
  std::vector<Dimension> dimensions;
  // By their first operation, the outer before the inner. They nest or lie apart.
  std::vector<Loop> loops;
  // Set for a bucket: the index of the entry point that it computes with lower bounds, and stands
  // in for when the inputs fit those. Buckets follow all the others, the largest first.
  std::optional<uint32_t> bucket_of;

  bool operator==(const EntryPoint&) const = default;
};

// It has the fields of its first entry point as its own, which is the one that runs unless another
// is named. entry_points.h treats them all alike.
struct Plan {
  std::string compiler_version;
  // The device that it was compiled for, without driver strings.
  GpuInfo target;
  Precision precision = Precision::kF32;
  // How many kernel bodies took their config from a tuning record.
  uint32_t tuned_kernels = 0;
  std::vector<Buffer> buffers;
  std::vector<IoDefinition> inputs;
  std::vector<IoDefinition> outputs;
  // Regions that carry values from run to run. They are zero after loading.
  std::vector<Region> states;
  std::vector<Constant> constants;
  std::vector<Kernel> kernels;
  // In launch order.
  std::vector<GPUOperation> operations;
  FlushPolicy flush;
  // Where intermediates and weights are, as far as they can be. For people and tools.
  StorageType storage = StorageType::kBuffer;
  Checks checks;
  // The check of companions.fbs that proves it, in a plan that travels without a server.
  std::string self_check;
  // These four are as in EntryPoint.
  std::string name;
  std::string refusal;
  std::vector<Dimension> dimensions;
  std::vector<Loop> loops;
  std::vector<EntryPoint> other_entry_points;
  // The most tokens in a conversation, if the entry points are those of language.h. Otherwise 0.
  uint32_t context = 0;

  bool operator==(const Plan&) const = default;
};

// The total size of the buffers with this role.
uint64_t BufferBytes(const Plan& plan, BufferRole role);

bool Writes(const GPUOperation& operation, uint32_t buffer);
BindingCounts CountBindings(const Plan& plan, const GPUOperation& operation);

// Whether any input or output, of any entry point, is an object of the back end.
bool TakesGpuObjects(const Plan& plan);
// The same for the objects of which IsGlName holds.
bool TakesGlNames(const Plan& plan);
bool HasExternalTextures(const Plan& plan);
// The same plan with every input and output in CPU memory. The executor then makes the objects
// itself, so tools can run a plan that was compiled for an app.
Plan WithCpuMemory(Plan plan);

}  // namespace kiln
