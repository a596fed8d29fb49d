#include "plan_format/plan/verifier.h"

#include <algorithm>
#include <set>
#include <string_view>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "plan_format/plan/entry_points.h"
#include "plan_format/plan/spirv_module.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

template <typename... Parts>
absl::Status Invalid(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// Calls check(context, item) on each item. The first error comes back saying which item it was.
template <typename Context, typename T>
absl::Status CheckEach(const char* noun, const std::vector<T>& items,
                       absl::Status (*check)(const Context&, const T&), const Context& context) {
  for (size_t i = 0; i < items.size(); ++i) {
    const absl::Status status = check(context, items[i]);
    if (!status.ok()) return Annotate(status, absl::StrCat(noun, " ", i));
  }
  return absl::OkStatus();
}

absl::Status CheckLimit(const char* what, uint64_t needed, uint64_t limit) {
  if (needed <= limit) return absl::OkStatus();
  return Invalid("needs ", needed, " ", what, ", but the limit is ", limit);
}

absl::Status CheckBufferLimits(const GpuLimits& limits, const Buffer& buffer) {
  if (buffer.type == StorageType::kImageBuffer) {
    KILN_RETURN_IF_ERROR(
        CheckLimit("texels in an image buffer", buffer.width, limits.image_buffer_texels));
  } else if (buffer.type == StorageType::kTexture) {
    KILN_RETURN_IF_ERROR(CheckLimit("texels along a side",
                                    std::max<uint64_t>(buffer.width, buffer.height()),
                                    limits.texture_side));
  }
  return CheckLimit("bytes", buffer.size, limits.buffer_bytes);
}

absl::Status CheckKernelLimits(const GpuLimits& limits, const Kernel& kernel) {
  KILN_RETURN_IF_ERROR(
      CheckLimit("bytes of shared memory", kernel.shared_bytes, limits.shared_bytes));
  if (limits.loop_iterations == 0) return absl::OkStatus();
  return CheckLimit("loop iterations", kernel.loop_iterations, limits.loop_iterations);
}

bool Declares(const Plan& plan, uint32_t capability) {
  constexpr uint32_t kOpCapability = 17;
  bool is_found = false;
  for (const Kernel& kernel : plan.kernels) {
    std::vector<uint32_t> module = WordsOfModule(kernel.binary);
    ForEachInstruction(module, [&](uint32_t opcode, std::span<const uint32_t> operands) {
      is_found |= opcode == kOpCapability && !operands.empty() && operands[0] == capability;
    });
  }
  return is_found;
}

// A device that an app lends has none of Vulkan's, and still runs the plans that use none.
bool LacksProducts(const Plan& plan, const GpuInfo& device) {
  constexpr uint32_t kDotProduct = 6019;
  constexpr uint32_t kCooperativeMatrix = 6022;
  const GpuFeatures& wanted = plan.target.features;
  const bool lacks_shapes =
      std::ranges::any_of(wanted.matrix_shapes, [&](const MatrixShape& shape) {
        return std::ranges::count(device.features.matrix_shapes, shape) == 0;
      });
  if (device.backend != Backend::kVulkan) return lacks_shapes;
  return (lacks_shapes && Declares(plan, kCooperativeMatrix)) ||
         (wanted.has_dot_products && !device.features.has_dot_products &&
          Declares(plan, kDotProduct));
}

struct PlanOnDevice {
  const Plan& plan;
  const GpuLimits& limits;
};

absl::Status CheckOperationLimits(const PlanOnDevice& context, const GPUOperation& operation) {
  const GpuLimits& limits = context.limits;
  const auto [buffers, read_images, written_images] = CountBindings(context.plan, operation);
  KILN_RETURN_IF_ERROR(CheckLimit("bindings", buffers + written_images, limits.bindings));
  KILN_RETURN_IF_ERROR(CheckLimit("images to read", read_images, limits.read_images));
  KILN_RETURN_IF_ERROR(CheckLimit("images to write", written_images, limits.written_images));
  KILN_RETURN_IF_ERROR(
      CheckLimit("threads in a work group", operation.work_group[0], limits.group_size));
  return CheckLimit("work groups on an axis", std::ranges::max(operation.grid),
                    limits.groups_per_axis);
}

absl::Status CheckLimits(const Plan& plan, const GpuInfo& gpu) {
  GpuLimits limits = gpu.limits;
  // NVIDIA's OpenCL states 48 KiB for every GPU. It builds kernels with as much as a unit has, and
  // refuses the rest then.
  if (gpu.backend == Backend::kOpenCl && !gpu.features.matrix_shapes.empty())
    limits.shared_bytes = kLargestBuffer;
  KILN_RETURN_IF_ERROR(CheckEach("buffer", plan.buffers, CheckBufferLimits, limits));
  KILN_RETURN_IF_ERROR(CheckEach("kernel", plan.kernels, CheckKernelLimits, limits));
  const PlanOnDevice context = {plan, limits};
  for (const EntryPoint& entry : plan.other_entry_points) {
    KILN_RETURN_IF_ERROR(
        Annotate(CheckEach("operation", entry.operations, CheckOperationLimits, context),
                 "entry point '" + entry.name + "'"));
  }
  return CheckEach("operation", plan.operations, CheckOperationLimits, context);
}

absl::Status CheckAligned(const char* what, uint64_t bytes) {
  if (bytes % kBufferAlignment == 0) return absl::OkStatus();
  return Invalid(what, " ", bytes, " is not a multiple of ", kBufferAlignment);
}

bool IsChannelType(DataType type) {
  return type == DataType::kFloat32 || type == DataType::kFloat16 || type == DataType::kUint8;
}

absl::Status CheckBuffer(const Plan& plan, const Buffer& buffer) {
  if (buffer.role > BufferRole::kCache) return Invalid("unknown role");
  if (buffer.role == BufferRole::kCache && buffer.is_image()) return Invalid("a cache is no image");
  if (buffer.type > StorageType::kExternalTexture) return Invalid("unknown storage type");
  if (!buffer.is_image()) return CheckAligned("size", buffer.size);
  if (!IsChannelType(buffer.channel)) return Invalid("an image cannot hold ", Name(buffer.channel));
  if (buffer.width == 0 || buffer.size == 0 ||
      buffer.size % (buffer.width * buffer.texel_bytes()) != 0) {
    return Invalid("an image is one or more whole rows");
  }
  if (buffer.type == StorageType::kImageBuffer &&
      (buffer.height() != 1 || plan.target.backend == Backend::kOpenGl)) {
    return Invalid("an image buffer is one row, and needs OpenCL or Vulkan");
  }
  if (buffer.type == StorageType::kExternalTexture &&
      (buffer.role != BufferRole::kInputs || buffer.channel != DataType::kUint8 ||
       plan.target.backend != Backend::kOpenGl)) {
    return Invalid("an external texture is an input of bytes, and needs OpenGL ES");
  }
  return absl::OkStatus();
}

absl::Status CheckBufferIndex(const Plan& plan, const uint32_t& buffer) {
  if (buffer < plan.buffers.size()) return absl::OkStatus();
  return Invalid("there is no buffer ", buffer);
}

// An empty region lies nowhere, so its buffer and offset mean nothing.
absl::Status CheckRegion(const Plan& plan, const Region& region) {
  if (region.size == 0) return absl::OkStatus();
  KILN_RETURN_IF_ERROR(CheckBufferIndex(plan, region.buffer));
  const Buffer& buffer = plan.buffers[region.buffer];
  if (buffer.is_image() && (region.offset != 0 || region.size % buffer.texel_bytes() != 0)) {
    return Invalid("a region of an image is whole texels from its start");
  }
  const uint64_t capacity = buffer.size;
  if (region.offset > capacity || region.size > capacity - region.offset) {
    return Invalid(region.size, " bytes at offset ", region.offset, " overrun buffer ",
                   region.buffer, ", which has ", capacity);
  }
  return CheckAligned("offset", region.offset);
}

absl::Status CheckWritableRegion(const Plan& plan, const Region& region) {
  KILN_RETURN_IF_ERROR(CheckRegion(plan, region));
  if (region.size > 0 && plan.buffers[region.buffer].role == BufferRole::kConstants) {
    return Invalid("buffer ", region.buffer, " is constant");
  }
  return absl::OkStatus();
}

absl::StatusOr<uint64_t> StoredSize(const IoDefinition& io) {
  if (std::ranges::any_of(io.shape, [](int64_t extent) { return extent < 0; })) {
    return Invalid("shape ", ToString(io.shape), " has a negative extent");
  }
  if (std::ranges::count(io.shape, 0) > 0) return 0;
  uint64_t size = SizeOf(io.storage);
  for (const uint64_t extent : io.shape) {
    if (extent > kLargestBuffer / size)
      return Invalid("shape ", ToString(io.shape), " is too large");
    size *= extent;
  }
  return ElementCount(io.laid_out_shape()) * SizeOf(io.storage);
}

// For what only the executor copies: `size` bytes in a plain buffer.
absl::Status CheckWordRegion(const Plan& plan, const Region& region, uint64_t size) {
  KILN_RETURN_IF_ERROR(CheckWritableRegion(plan, region));
  if (region.size == size && (size == 0 || !plan.buffers[region.buffer].is_image())) {
    return absl::OkStatus();
  }
  return Invalid("its words need ", size, " bytes of a plain buffer");
}

// The caller's object stands in for a buffer, so nothing else may lie in that.
absl::Status CheckGpuObject(const Plan& plan, const IoDefinition& io) {
  if (BackendOf(io.object) != plan.target.backend || io.type != io.storage || io.region.size == 0) {
    return Invalid("it cannot be a ", Name(io.object));
  }
  const Buffer& buffer = plan.buffers[io.region.buffer];
  const auto lies_in_buffer = [&](const Region& region) {
    return region.size > 0 && region.buffer == io.region.buffer;
  };
  const auto shares_buffer = [&](const IoDefinition& other) {
    return lies_in_buffer(other.region) || lies_in_buffer(other.high_words);
  };
  const auto users = std::ranges::count_if(plan.inputs, shares_buffer) +
                     std::ranges::count_if(plan.outputs, shares_buffer) +
                     static_cast<int>(lies_in_buffer(plan.checks.region));
  if (buffer.is_image() && (io.layout == Layout::kBhwc || buffer.channel != io.storage ||
                            buffer.width != TextureWidth(io.shape, io.layout))) {
    return Invalid("its texture does not have its layout and type");
  }
  const uint64_t slack = buffer.is_image() ? 0 : kBufferAlignment - 1;
  if (users > 1 || buffer.role == BufferRole::kArena || buffer.role == BufferRole::kCache ||
      buffer.type != StorageTypeOf(io.object) || io.region.offset != 0 ||
      buffer.size > io.region.size + slack) {
    return Invalid("a ", Name(io.object), " needs a buffer of its own, of its type and size");
  }
  return absl::OkStatus();
}

absl::Status CheckIo(const Plan& plan, const IoDefinition& io) {
  if (io.meaning.mean.size() != io.meaning.deviation.size()) {
    return Invalid("it has not as many deviations as means");
  }
  if (io.type > DataType::kBool) return Invalid("unknown type");
  if (io.layout > Layout::kHdwc4) return Invalid("unknown layout");
  if (io.object > kLastObjectType) return Invalid("unknown object type");
  if (!IsChannelType(io.storage) && io.storage != DataType::kInt32) {
    return Invalid("a device cannot store ", Name(io.storage));
  }
  KILN_ASSIGN_OR_RETURN(const uint64_t size, StoredSize(io));
  if (size != io.region.size) {
    return Invalid("its elements take ", size, " bytes, but its region has ", io.region.size);
  }
  KILN_RETURN_IF_ERROR(CheckWritableRegion(plan, io.region));
  if (io.high_words.size > 0) {
    if (io.storage != DataType::kInt32 || io.object != ObjectType::kCpuMemory) {
      return Invalid("only int32 words in CPU memory have high words");
    }
    KILN_RETURN_IF_ERROR(CheckWordRegion(plan, io.high_words, size));
  }
  return io.object == ObjectType::kCpuMemory ? absl::OkStatus() : CheckGpuObject(plan, io);
}

// WithCpuMemory leaves an external image its shape.
bool HoldsFrames(const IoDefinition& io, PictureSize largest) {
  if (io.view || io.type != DataType::kUint8) return false;
  if (io.shape == FrameShape(largest, /*is_external=*/false)) return !IsExternalImage(io.object);
  return io.shape == FrameShape(largest, /*is_external=*/true) && io.layout == kTexelLayout &&
         (IsExternalImage(io.object) || io.object == ObjectType::kCpuMemory);
}

absl::Status CheckView(const EntryPoint& entry, const IoDefinition& io) {
  const size_t position = &io - entry.inputs.data();
  if (!io.view) {
    return position > 0 && entry.inputs[position - 1].view ? Invalid("it follows a view")
                                                           : absl::OkStatus();
  }
  const auto [frame_input, largest_frame, picture] = *io.view;
  KILN_RETURN_IF_ERROR(FrameBytes(largest_frame).status());
  if (frame_input >= position || !HoldsFrames(entry.inputs[frame_input], largest_frame) ||
      io.type != DataType::kFloat32 || io.shape != Shape{kViewFloats} || picture.width == 0 ||
      picture.height == 0) {
    return Invalid("it is no view of an earlier input's frame");
  }
  return absl::OkStatus();
}

absl::Status CheckState(const Plan& plan, const Region& state) {
  KILN_RETURN_IF_ERROR(CheckWritableRegion(plan, state));
  if (state.size == 0 || plan.buffers[state.buffer].role == BufferRole::kArena)
    return absl::OkStatus();
  return Invalid("buffer ", state.buffer, " is no arena");
}

absl::Status CheckConstant(const Plan& plan, const Constant& constant) {
  const Region& region = constant.region;
  KILN_RETURN_IF_ERROR(CheckRegion(plan, region));
  // The compiler verifies a plan before it packs the constants.
  if (constant.data.data() != nullptr && constant.data.size() != region.size) {
    return Invalid("its data has ", constant.data.size(), " bytes, but its region ", region.size);
  }
  if (region.size > 0 && plan.buffers[region.buffer].role != BufferRole::kConstants) {
    return Invalid("buffer ", region.buffer, " is not constant");
  }
  return absl::OkStatus();
}

absl::Status CheckKernel(const Plan& plan, const Kernel& kernel) {
  const auto is_word_character = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  if (kernel.name.empty() || absl::ascii_isdigit(kernel.name.front()) ||
      !std::ranges::all_of(kernel.name, is_word_character)) {
    return Invalid("its name is not an identifier");
  }
  if (!kernel.source.empty() && !kernel.binary.empty())
    return Invalid("it has both source and a binary");
  if (plan.target.backend != Backend::kVulkan) {
    return kernel.source.empty() ? Invalid("it has no source") : absl::OkStatus();
  }
  // A module is whole words, of which the first is this number.
  constexpr std::string_view kSpirvMagic = "\x03\x02\x23\x07";
  constexpr size_t kSpirvHeaderBytes = kSpirvHeaderWords * sizeof(uint32_t);
  if (kernel.binary.size() < kSpirvHeaderBytes || kernel.binary.size() % sizeof(uint32_t) != 0 ||
      !kernel.binary.starts_with(kSpirvMagic)) {
    return Invalid("its binary is not a little-endian SPIR-V module");
  }
  return absl::OkStatus();
}

// OpenCL kernels are joined into programs and then found by name.
absl::Status CheckKernelNamesDiffer(const Plan& plan) {
  if (plan.target.backend != Backend::kOpenCl) return absl::OkStatus();
  std::set<std::string_view> names;
  for (const Kernel& kernel : plan.kernels) {
    if (!names.insert(kernel.name).second) return Invalid("two kernels are called ", kernel.name);
  }
  return absl::OkStatus();
}

absl::Status CheckBound(const GPUOperation& operation, const Region& region) {
  if (region.size == 0 || std::ranges::count(operation.buffers, region.buffer) > 0) {
    return absl::OkStatus();
  }
  return Invalid("buffer ", region.buffer, " is not bound");
}

absl::Status CheckOperation(const Plan& plan, const GPUOperation& operation) {
  if (operation.kernel >= plan.kernels.size()) {
    return Invalid("there is no kernel ", operation.kernel);
  }
  if (operation.precision > Precision::kF16Fast) return Invalid("unknown precision");
  const auto [width, height, depth] = operation.work_group;
  if (width == 0 || height != 1 || depth != 1) {
    return Invalid("its work group is empty or not one-dimensional");
  }
  KILN_RETURN_IF_ERROR(CheckEach("binding", operation.buffers, CheckBufferIndex, plan));
  KILN_RETURN_IF_ERROR(CheckEach("read", operation.reads, CheckRegion, plan));
  KILN_RETURN_IF_ERROR(CheckEach("write", operation.writes, CheckWritableRegion, plan));
  KILN_RETURN_IF_ERROR(CheckEach("read", operation.reads, CheckBound, operation));
  for (const Region& read : operation.reads) {
    if (read.size > 0 && plan.buffers[read.buffer].is_image() && Writes(operation, read.buffer)) {
      return Invalid("it both reads and writes image ", read.buffer);
    }
  }
  for (const uint32_t buffer : operation.buffers) {
    if (plan.buffers[buffer].type == StorageType::kExternalTexture && Writes(operation, buffer))
      return Invalid("it writes the external texture ", buffer);
  }
  return CheckEach("write", operation.writes, CheckBound, operation);
}

absl::Status CheckDimension(const Plan& plan, const Dimension& dimension) {
  if (dimension.name.empty()) return Invalid("it has no name");
  if (dimension.bound == 0 || dimension.bound > INT32_MAX) {
    return Invalid("its bound of ", dimension.bound, " is not a positive int32");
  }
  return CheckWordRegion(plan, dimension.length, sizeof(int32_t));
}

absl::Status CheckAxesAscend(const EntryPoint& entry, const auto& axes, size_t rank) {
  size_t least = 0;
  for (const auto& bounded : axes) {
    if (bounded.axis < least || bounded.axis >= rank) {
      return Invalid("its bounded axes are not ascending axes of it");
    }
    if (bounded.dimension >= entry.dimensions.size()) {
      return Invalid("there is no dimension ", bounded.dimension);
    }
    least = bounded.axis + 1;
  }
  return absl::OkStatus();
}

absl::Status CheckBoundedAxes(const EntryPoint& entry, const IoDefinition& io) {
  KILN_RETURN_IF_ERROR(CheckAxesAscend(entry, io.bounded_axes, io.shape.size()));
  for (const auto [axis, dimension] : io.bounded_axes) {
    if (io.shape[axis] != entry.dimensions[dimension].bound) {
      return Invalid("axis ", axis, " does not have its dimension's bound");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckBoundedInput(const EntryPoint& entry, const IoDefinition& input) {
  KILN_RETURN_IF_ERROR(CheckBoundedAxes(entry, input));
  for (const auto [axis, dimension] : input.bounded_axes) {
    if (!entry.dimensions[dimension].is_set_by_caller) {
      return Invalid("the caller does not set the length of axis ", axis);
    }
  }
  return absl::OkStatus();
}

absl::Status CheckBoundedGrid(const EntryPoint& entry, const GPUOperation& operation) {
  KILN_RETURN_IF_ERROR(CheckAxesAscend(entry, operation.bounded_grid, operation.grid.size()));
  for (const auto [axis, dimension, groups, elements] : operation.bounded_grid) {
    const uint64_t work = uint64_t{entry.dimensions[dimension].bound} * groups;
    if (groups == 0 || elements == 0 || (work + elements - 1) / elements != operation.grid[axis]) {
      return Invalid("axis ", axis, " of its grid is not what its dimension's bound gives");
    }
  }
  return absl::OkStatus();
}

// The caller sets a length or an operation writes it, and never both.
absl::Status CheckLengthHasOneSource(const EntryPoint& entry, const Dimension& dimension) {
  const Region& length = dimension.length;
  const auto holds_length = [&](const Region& region) {
    return region.buffer == length.buffer && region.offset <= length.offset &&
           length.offset < region.offset + region.size;
  };
  const bool is_written = std::ranges::any_of(entry.operations, [&](const GPUOperation& operation) {
    return std::ranges::any_of(operation.writes, holds_length);
  });
  if (is_written != dimension.is_set_by_caller) return absl::OkStatus();
  return Invalid(is_written ? "an operation writes the length that the caller sets"
                            : "nothing sets its length");
}

absl::Status CheckDimensions(const Plan& plan, const EntryPoint& entry) {
  KILN_RETURN_IF_ERROR(CheckEach("dimension", entry.dimensions, CheckDimension, plan));
  KILN_RETURN_IF_ERROR(CheckEach("dimension", entry.dimensions, CheckLengthHasOneSource, entry));
  std::set<std::string_view> names;
  for (const Dimension& dimension : entry.dimensions) {
    if (!names.insert(dimension.name).second) {
      return Invalid("two dimensions are called ", dimension.name);
    }
  }
  KILN_RETURN_IF_ERROR(CheckEach("input", entry.inputs, CheckBoundedInput, entry));
  KILN_RETURN_IF_ERROR(CheckEach("output", entry.outputs, CheckBoundedAxes, entry));
  return CheckEach("operation", entry.operations, CheckBoundedGrid, entry);
}

absl::Status CheckLoop(const Plan& plan, const Loop& loop) {
  if (loop.first >= loop.end || loop.passes == 0) return Invalid("it has no operation or no pass");
  if (loop.condition.size == 0) return absl::OkStatus();
  KILN_RETURN_IF_ERROR(CheckWordRegion(plan, loop.condition, sizeof(int32_t)));
  if (plan.buffers[loop.condition.buffer].role == BufferRole::kArena) return absl::OkStatus();
  return Invalid("its condition is not in an arena");
}

absl::Status CheckLoops(const Plan& plan, const EntryPoint& entry) {
  KILN_RETURN_IF_ERROR(CheckEach("loop", entry.loops, CheckLoop, plan));
  // Of all the operations, and then of the loops around the one at hand.
  std::vector<size_t> ends = {entry.operations.size()};
  for (size_t i = 0; i < entry.loops.size(); ++i) {
    const Loop& loop = entry.loops[i];
    if (i > 0 && loop.first < entry.loops[i - 1].first) {
      return Invalid("loop ", i, " starts before the one before it");
    }
    while (ends.size() > 1 && ends.back() <= loop.first) ends.pop_back();
    if (loop.end > ends.back()) {
      return Invalid("loop ", i, " ends after the loop around it, or after the last operation");
    }
    ends.push_back(loop.end);
  }
  return absl::OkStatus();
}

// `plan` is joined, so that no entry point's tensor lies in the GPU object of another's.
absl::Status CheckEntryPoint(const Plan& plan, const EntryPoint& entry) {
  if (!entry.refusal.empty() &&
      entry !=
          EntryPoint{.name = entry.name, .refusal = entry.refusal, .bucket_of = entry.bucket_of}) {
    return Invalid("a refused entry point has more than a name");
  }
  KILN_RETURN_IF_ERROR(CheckEach("input", entry.inputs, CheckIo, plan));
  KILN_RETURN_IF_ERROR(CheckEach("input", entry.inputs, CheckView, entry));
  KILN_RETURN_IF_ERROR(CheckEach("output", entry.outputs, CheckIo, plan));
  KILN_RETURN_IF_ERROR(Annotate(
      CheckWordRegion(plan, entry.checks.region, entry.checks.messages.size() * sizeof(int32_t)),
      "checks"));
  KILN_RETURN_IF_ERROR(CheckEach("operation", entry.operations, CheckOperation, plan));
  KILN_RETURN_IF_ERROR(CheckDimensions(plan, entry));
  return CheckLoops(plan, entry);
}

absl::Status CheckBucket(const EntryPoint& bucket, std::span<const EntryPoint> earlier) {
  if (!bucket.bucket_of) {
    return earlier.empty() || !earlier.back().bucket_of ? absl::OkStatus()
                                                        : Invalid("a signature follows a bucket");
  }
  if (*bucket.bucket_of >= earlier.size() || earlier[*bucket.bucket_of].bucket_of) {
    return Invalid("a bucket needs an earlier signature");
  }
  const EntryPoint& whole = earlier[*bucket.bucket_of];
  const auto are_alike = [](const IoDefinition& a, const IoDefinition& b) {
    return a.type == b.type && a.shape.size() == b.shape.size() &&
           a.object == ObjectType::kCpuMemory && b.object == ObjectType::kCpuMemory;
  };
  const bool runs = bucket.refusal.empty() && whole.refusal.empty();
  if (runs && !(std::ranges::equal(bucket.inputs, whole.inputs, are_alike) &&
                std::ranges::equal(bucket.outputs, whole.outputs, are_alike))) {
    return Invalid("a bucket has other tensors than its signature");
  }
  return absl::OkStatus();
}

absl::Status CheckEntryPoints(const Plan& plan, Plan joined) {
  std::set<std::string> names;
  const std::vector<EntryPoint> entries = EntryPointsOf(plan);
  for (const EntryPoint& entry : entries) {
    KILN_RETURN_IF_ERROR(CheckBucket(entry, std::span(entries).first(names.size())));
    const bool is_first = names.empty();
    if (!names.insert(entry.name).second || (entry.name.empty() && !is_first)) {
      return Invalid("each entry point after the first needs a name of its own");
    }
    joined.checks = entry.checks;
    const absl::Status status = CheckEntryPoint(joined, entry);
    KILN_RETURN_IF_ERROR(is_first ? status : Annotate(status, "entry point '" + entry.name + "'"));
  }
  return absl::OkStatus();
}

absl::Status CheckWholePlan(const Plan& plan) {
  KILN_RETURN_IF_ERROR(Annotate(Validate(plan.target), "target"));
  if (plan.precision > Precision::kF16Fast) return Invalid("unknown precision");
  if (plan.storage > StorageType::kTexture) return Invalid("unknown storage type");
  KILN_RETURN_IF_ERROR(CheckEach("buffer", plan.buffers, CheckBuffer, plan));
  KILN_RETURN_IF_ERROR(CheckEach("state", plan.states, CheckState, plan));
  KILN_RETURN_IF_ERROR(CheckEach("constant", plan.constants, CheckConstant, plan));
  KILN_RETURN_IF_ERROR(CheckEach("kernel", plan.kernels, CheckKernel, plan));
  KILN_RETURN_IF_ERROR(CheckKernelNamesDiffer(plan));
  KILN_RETURN_IF_ERROR(CheckEntryPoints(plan, JoinEntryPoints(plan)));
  return CheckLimits(plan, plan.target);
}

std::string Describe(const GpuInfo& gpu) {
  const std::string vendor = gpu.vendor.empty() ? "any vendor" : gpu.vendor;
  return absl::StrCat("\"", gpu.name, "\" (", vendor, ", ", Name(gpu.backend), ")");
}

}  // namespace

absl::Status VerifyPlan(const Plan& plan) { return Annotate(CheckWholePlan(plan), "invalid plan"); }

absl::Status CheckPlanFits(const Plan& plan, const GpuInfo& device) {
  const GpuInfo& target = plan.target;
  const bool is_generic = target.vendor.empty();
  const bool is_same_model = target.vendor == device.vendor &&
                             (target.name == device.name ||
                              (target.name == kAnyAdreno && device.name.starts_with(kAnyAdreno)));
  const std::string compiled_for = absl::StrCat("the plan was compiled for ", Describe(target));
  if (target.backend != device.backend || (!is_generic && !is_same_model)) {
    return absl::FailedPreconditionError(
        absl::StrCat(compiled_for, ", but this device is ", Describe(device)));
  }
  const uint32_t subgroup_size = target.features.subgroup_size;
  if ((subgroup_size > 0 && subgroup_size != device.features.subgroup_size) ||
      (target.backend == Backend::kVulkan && target.has_half_arithmetic &&
       !device.has_half_arithmetic)) {
    return absl::FailedPreconditionError(
        absl::StrCat(compiled_for, " with subgroups or half arithmetic that this device lacks"));
  }
  if (LacksProducts(plan, device)) {
    return absl::FailedPreconditionError(absl::StrCat(
        compiled_for, " with matrix instructions or dot products that this device lacks"));
  }
  const absl::Status limits = CheckLimits(plan, device);
  if (limits.ok()) return limits;
  return absl::FailedPreconditionError(absl::StrCat(compiled_for, " and exceeds the limits of ",
                                                    Describe(device), ": ", limits.message()));
}

}  // namespace kiln
