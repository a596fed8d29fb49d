#include "plan_format/plan/plan_table.h"

#include <algorithm>

#include "plan_format/device/gpu_info_table.h"
#include "plan_format/plan/entry_points.h"
#include "plan_format/plan/features.h"
#include "plan_format/plan/plan_generated.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

using Builder = flatbuffers::FlatBufferBuilder;
using flatbuffers::Offset;

// Children are built in statements of their own throughout: the order in which a call evaluates its
// arguments depends on the C++ compiler, and so would the bytes.

fb::Region Pack(const Region& region) { return {region.buffer, region.offset, region.size}; }

auto PackRegions(Builder& builder, const std::vector<Region>& regions) {
  std::vector<fb::Region> packed;
  packed.reserve(regions.size());
  for (const Region& region : regions) packed.push_back(Pack(region));
  return builder.CreateVectorOfStructs(packed);
}

// What is optional is left out while it is empty, so a plan that does not use a field has the bytes
// that it had before the field existed.
Offset<flatbuffers::String> PackOptionalText(Builder& builder, const std::string& text) {
  return text.empty() ? Offset<flatbuffers::String>() : builder.CreateString(text);
}

fb::BoundedAxis Pack(const BoundedAxis& axis) { return {axis.axis, axis.dimension}; }

fb::BoundedGridAxis Pack(const BoundedGridAxis& axis) {
  return {axis.axis, axis.dimension, axis.groups, axis.elements};
}

template <typename T>
auto PackOptionalStructs(Builder& builder, const std::vector<T>& items) {
  std::vector<decltype(Pack(items.front()))> packed;
  packed.reserve(items.size());
  for (const T& item : items) packed.push_back(Pack(item));
  using List = decltype(builder.CreateVectorOfStructs(packed));
  return items.empty() ? List() : builder.CreateVectorOfStructs(packed);
}

Offset<fb::Buffer> Pack(Builder& builder, const Buffer& buffer) {
  return fb::CreateBuffer(builder, static_cast<fb::BufferRole>(buffer.role), buffer.size,
                          static_cast<fb::StorageType>(buffer.type),
                          static_cast<fb::DataType>(buffer.channel), buffer.width);
}

Offset<fb::TensorMeaning> Pack(Builder& builder, const TensorMeaning& meaning) {
  if (meaning == TensorMeaning()) return {};
  const auto mean = builder.CreateVector(meaning.mean);
  const auto deviation = builder.CreateVector(meaning.deviation);
  const auto labels = builder.CreateVectorOfStrings(meaning.labels);
  return fb::CreateTensorMeaning(builder, meaning.scale, meaning.zero_point, mean, deviation,
                                 labels);
}

Offset<fb::IoDefinition> Pack(Builder& builder, const IoDefinition& io) {
  const auto meaning = Pack(builder, io.meaning);
  const auto name = builder.CreateString(io.name);
  const auto shape = builder.CreateVector(io.shape);
  const auto alias = PackOptionalText(builder, io.alias);
  const auto bounded_axes = PackOptionalStructs(builder, io.bounded_axes);
  const fb::Region region = Pack(io.region);
  const fb::Region high_words = Pack(io.high_words);
  const auto [frame_input, frame, picture] = io.view.value_or(FrameView());
  const fb::FrameView view(frame_input, frame.width, frame.height, picture.width, picture.height);
  return fb::CreateIoDefinition(
      builder, name, static_cast<fb::DataType>(io.type), shape,
      static_cast<fb::DataType>(io.storage), &region, static_cast<fb::Layout>(io.layout),
      static_cast<fb::ObjectType>(io.object), io.high_words.size > 0 ? &high_words : nullptr, alias,
      bounded_axes, meaning, io.view ? &view : nullptr);
}

Offset<fb::Checks> Pack(Builder& builder, const Checks& checks) {
  if (checks.messages.empty()) return {};
  const auto messages = builder.CreateVectorOfStrings(checks.messages);
  const fb::Region region = Pack(checks.region);
  return fb::CreateChecks(builder, &region, messages);
}

Offset<flatbuffers::Vector<uint8_t>> PackBytes(Builder& builder, std::string_view bytes) {
  if (bytes.empty()) return {};
  return builder.CreateVector(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
}

auto PackConstants(Builder& builder, const std::vector<Constant>& constants,
                   std::span<const Digest> digests) {
  std::vector<Offset<fb::Constant>> tables;
  tables.reserve(constants.size());
  for (size_t i = 0; i < constants.size(); ++i) {
    const fb::Region region = Pack(constants[i].region);
    const fb::Sha256 sha256(digests[i].bytes);
    tables.push_back(fb::CreateConstant(builder, &region, &sha256));
  }
  return builder.CreateVector(tables);
}

Offset<fb::Kernel> Pack(Builder& builder, const Kernel& kernel) {
  const auto name = builder.CreateString(kernel.name);
  const auto source = builder.CreateString(kernel.source);
  const auto options = builder.CreateString(kernel.options);
  const auto binary = PackBytes(builder, kernel.binary);
  return fb::CreateKernel(builder, name, source, options, kernel.shared_bytes,
                          kernel.loop_iterations, binary);
}

Offset<fb::GPUOperation> Pack(Builder& builder, const GPUOperation& operation) {
  const auto buffers = builder.CreateVector(operation.buffers);
  const auto scalars = builder.CreateVector(operation.scalars);
  const auto reads = PackRegions(builder, operation.reads);
  const auto writes = PackRegions(builder, operation.writes);
  const fb::Extent grid(operation.grid[0], operation.grid[1], operation.grid[2]);
  const fb::Extent group(operation.work_group[0], operation.work_group[1], operation.work_group[2]);
  const auto description = builder.CreateString(operation.description);
  const auto nodes = builder.CreateVectorOfStrings(operation.nodes);
  const auto tuning_keys = builder.CreateVectorOfStrings(operation.tuning_keys);
  const auto bounded_grid = PackOptionalStructs(builder, operation.bounded_grid);
  return fb::CreateGPUOperation(builder, operation.kernel, buffers, scalars, reads, writes, &grid,
                                &group, static_cast<fb::Precision>(operation.precision),
                                description, nodes, operation.flops, operation.bytes, tuning_keys,
                                bounded_grid);
}

Offset<fb::Feature> Pack(Builder& builder, const Feature& feature) {
  const auto name = builder.CreateString(feature.name);
  const auto library = builder.CreateString(feature.library);
  return fb::CreateFeature(builder, name, library);
}

Offset<fb::Dimension> Pack(Builder& builder, const Dimension& dimension) {
  const auto name = builder.CreateString(dimension.name);
  const fb::Region length = Pack(dimension.length);
  return fb::CreateDimension(builder, name, dimension.bound, &length, dimension.is_set_by_caller);
}

Offset<fb::Loop> Pack(Builder& builder, const Loop& loop) {
  const fb::Region condition = Pack(loop.condition);
  return fb::CreateLoop(builder, loop.first, loop.end, loop.passes,
                        loop.condition == Region() ? nullptr : &condition);
}

Offset<fb::EntryPoint> Pack(Builder& builder, const EntryPoint& entry);

template <typename T>
auto PackTables(Builder& builder, const std::vector<T>& items) {
  std::vector<decltype(Pack(builder, items.front()))> tables;
  tables.reserve(items.size());
  for (const T& item : items) tables.push_back(Pack(builder, item));
  return builder.CreateVector(tables);
}

template <typename T>
auto PackOptionalTables(Builder& builder, const std::vector<T>& items) {
  return items.empty() ? decltype(PackTables(builder, items))() : PackTables(builder, items);
}

Offset<fb::EntryPoint> Pack(Builder& builder, const EntryPoint& entry) {
  const auto name = PackOptionalText(builder, entry.name);
  const auto refusal = PackOptionalText(builder, entry.refusal);
  const auto inputs = PackTables(builder, entry.inputs);
  const auto outputs = PackTables(builder, entry.outputs);
  const auto operations = PackTables(builder, entry.operations);
  const auto checks = Pack(builder, entry.checks);
  const auto dimensions = PackOptionalTables(builder, entry.dimensions);
  const auto loops = PackOptionalTables(builder, entry.loops);
  const auto features = PackOptionalTables(builder, FeaturesOf(entry));
  return fb::CreateEntryPoint(builder, name, refusal, inputs, outputs, operations, checks,
                              dimensions, loops, features, entry.bucket_of);
}

// The items of a FlatBuffers vector, each passed through `unpack`.
template <typename Stored, typename Table, typename T>
std::vector<T> UnpackEach(const flatbuffers::Vector<Stored>& items, T (*unpack)(const Table&)) {
  std::vector<T> result;
  result.reserve(items.size());
  for (const Table* item : items) result.push_back(unpack(*item));
  return result;
}

template <typename Stored, typename Table, typename T>
std::vector<T> UnpackOptional(const flatbuffers::Vector<Stored>* items, T (*unpack)(const Table&)) {
  return items == nullptr ? std::vector<T>() : UnpackEach(*items, unpack);
}

BoundedAxis UnpackAxis(const fb::BoundedAxis& axis) { return {axis.axis(), axis.dimension()}; }

BoundedGridAxis UnpackGridAxis(const fb::BoundedGridAxis& axis) {
  return {axis.axis(), axis.dimension(), axis.groups(), axis.elements()};
}

Region UnpackRegion(const fb::Region& region) {
  return {region.buffer(), region.offset(), region.size()};
}

std::array<uint32_t, 3> UnpackExtent(const fb::Extent& extent) {
  return {extent.x(), extent.y(), extent.z()};
}

Buffer UnpackBuffer(const fb::Buffer& table) {
  return {static_cast<BufferRole>(table.role()), table.size(),
          static_cast<StorageType>(table.type()), static_cast<DataType>(table.channel()),
          table.width()};
}

TensorMeaning UnpackMeaning(const fb::TensorMeaning* table) {
  if (table == nullptr) return {};
  return {table->scale(),
          table->zero_point(),
          {table->mean()->begin(), table->mean()->end()},
          {table->deviation()->begin(), table->deviation()->end()},
          UnpackStrings(*table->labels())};
}

std::optional<FrameView> UnpackView(const fb::FrameView* view) {
  if (view == nullptr) return std::nullopt;
  return FrameView{view->frame_input(),
                   {view->frame_width(), view->frame_height()},
                   {view->picture_width(), view->picture_height()}};
}

IoDefinition UnpackIo(const fb::IoDefinition& table) {
  return {.name = table.name()->str(),
          .type = static_cast<DataType>(table.type()),
          .shape = Shape(table.shape()->begin(), table.shape()->end()),
          .storage = static_cast<DataType>(table.storage()),
          .region = UnpackRegion(*table.region()),
          .layout = static_cast<Layout>(table.layout()),
          .object = static_cast<ObjectType>(table.object()),
          .high_words = table.high_words() ? UnpackRegion(*table.high_words()) : Region(),
          .alias = flatbuffers::GetString(table.alias()),
          .bounded_axes = UnpackOptional(table.bounded_axes(), UnpackAxis),
          .meaning = UnpackMeaning(table.meaning()),
          .view = UnpackView(table.view())};
}

Checks UnpackChecks(const fb::Checks* table) {
  if (table == nullptr) return {};
  return {UnpackRegion(*table->region()), UnpackStrings(*table->messages())};
}

std::string UnpackBytes(const flatbuffers::Vector<uint8_t>* bytes) {
  return bytes == nullptr ? "" : std::string(bytes->begin(), bytes->end());
}

Constant UnpackConstant(const fb::Constant& table) { return {UnpackRegion(*table.region())}; }

Digest UnpackDigest(const fb::Constant& table) {
  Digest digest;
  std::copy_n(table.digest()->bytes()->data(), digest.bytes.size(), digest.bytes.begin());
  return digest;
}

Kernel UnpackKernel(const fb::Kernel& table) {
  return {.name = table.name()->str(),
          .source = table.source()->str(),
          .options = table.options()->str(),
          .shared_bytes = table.shared_bytes(),
          .loop_iterations = table.loop_iterations(),
          .binary = UnpackBytes(table.binary())};
}

GPUOperation UnpackOperation(const fb::GPUOperation& table) {
  return {.kernel = table.kernel(),
          .buffers = std::vector<uint32_t>(table.buffers()->begin(), table.buffers()->end()),
          .scalars = std::vector<int32_t>(table.scalars()->begin(), table.scalars()->end()),
          .reads = UnpackEach(*table.reads(), UnpackRegion),
          .writes = UnpackEach(*table.writes(), UnpackRegion),
          .grid = UnpackExtent(*table.grid()),
          .work_group = UnpackExtent(*table.work_group()),
          .bounded_grid = UnpackOptional(table.bounded_grid(), UnpackGridAxis),
          .precision = static_cast<Precision>(table.precision()),
          .description = table.description()->str(),
          .nodes = UnpackStrings(*table.nodes()),
          .flops = table.flops(),
          .bytes = table.bytes(),
          .tuning_keys = UnpackStrings(*table.tuning_keys())};
}

Feature UnpackFeature(const fb::Feature& table) {
  return {table.name()->str(), table.library()->str()};
}

Dimension UnpackDimension(const fb::Dimension& table) {
  return {table.name()->str(), table.bound(), UnpackRegion(*table.length()),
          table.is_set_by_caller()};
}

Loop UnpackLoop(const fb::Loop& table) {
  return {table.first(), table.end(), table.passes(),
          table.condition() ? UnpackRegion(*table.condition()) : Region()};
}

// The FlatBuffers verifier checks that a vector's length is aligned, but not its 64-bit items.
bool IsAlignedList(const auto* items) {
  return items->size() == 0 || reinterpret_cast<uintptr_t>(items->Data()) % sizeof(uint64_t) == 0;
}

// In these three, the table is an fb::EntryPoint or the fb::Plan.
absl::Status CheckReadable(const auto& table) {
  return CheckFeatures(UnpackOptional(table.features(), UnpackFeature), RunnableFeatures());
}

EntryPoint UnpackEntryPoint(const auto& table) {
  const std::string name = flatbuffers::GetString(table.name());
  std::optional<uint32_t> bucket_of;
  if constexpr (requires { table.bucket_of(); }) bucket_of = table.bucket_of();
  if (const absl::Status readable = CheckReadable(table); !readable.ok()) {
    return {.name = name, .refusal = std::string(readable.message()), .bucket_of = bucket_of};
  }
  return {.name = name,
          .refusal = flatbuffers::GetString(table.refusal()),
          .inputs = UnpackEach(*table.inputs(), UnpackIo),
          .outputs = UnpackEach(*table.outputs(), UnpackIo),
          .operations = UnpackEach(*table.operations(), UnpackOperation),
          .checks = UnpackChecks(table.checks()),
          .dimensions = UnpackOptional(table.dimensions(), UnpackDimension),
          .loops = UnpackOptional(table.loops(), UnpackLoop),
          .bucket_of = bucket_of};
}

bool HasAlignedLists(const auto* table) {
  const auto shape_aligned = [&](const fb::IoDefinition* io) { return IsAlignedList(io->shape()); };
  const auto regions_aligned = [&](const fb::GPUOperation* operation) {
    return IsAlignedList(operation->reads()) && IsAlignedList(operation->writes());
  };
  return std::all_of(table->inputs()->begin(), table->inputs()->end(), shape_aligned) &&
         std::all_of(table->outputs()->begin(), table->outputs()->end(), shape_aligned) &&
         std::all_of(table->operations()->begin(), table->operations()->end(), regions_aligned);
}

bool WideItemsAreAligned(const fb::Plan& table) {
  const auto* others = table.other_entry_points();
  return IsAlignedList(table.states()) && HasAlignedLists(&table) &&
         (others == nullptr ||
          std::all_of(others->begin(), others->end(), HasAlignedLists<fb::EntryPoint>));
}

}  // namespace

std::string PackPlan(const Plan& plan, std::span<const Digest> constant_digests) {
  Builder builder;
  const auto compiler_version = builder.CreateString(plan.compiler_version);
  const auto target = Pack(builder, plan.target);
  const auto buffers = PackTables(builder, plan.buffers);
  const auto inputs = PackTables(builder, plan.inputs);
  const auto outputs = PackTables(builder, plan.outputs);
  const auto states = PackRegions(builder, plan.states);
  const auto constants = PackConstants(builder, plan.constants, constant_digests);
  const auto kernels = PackTables(builder, plan.kernels);
  const auto operations = PackTables(builder, plan.operations);
  const auto flush = fb::CreateFlushPolicy(builder, plan.flush.every_operations,
                                           plan.flush.waits_for_previous_run);
  const auto checks = Pack(builder, plan.checks);
  const auto self_check = PackBytes(builder, plan.self_check);
  const auto features = PackOptionalTables(builder, FeaturesOf(plan));
  const auto name = PackOptionalText(builder, plan.name);
  const auto refusal = PackOptionalText(builder, plan.refusal);
  const auto dimensions = PackOptionalTables(builder, plan.dimensions);
  const auto loops = PackOptionalTables(builder, plan.loops);
  const auto others = PackOptionalTables(builder, plan.other_entry_points);
  fb::FinishPlanBuffer(
      builder,
      fb::CreatePlan(builder, compiler_version, target, static_cast<fb::Precision>(plan.precision),
                     plan.tuned_kernels, buffers, inputs, outputs, states, constants, kernels,
                     operations, flush, static_cast<fb::StorageType>(plan.storage), checks,
                     self_check, features, name, refusal, dimensions, loops, others, plan.context));
  return BytesOf(builder);
}

absl::StatusOr<UnpackedPlan> UnpackPlan(std::string_view flatbuffer) {
  const std::vector<uint8_t> aligned(flatbuffer.begin(), flatbuffer.end());
  flatbuffers::Verifier verifier(aligned.data(), aligned.size());
  if (!fb::VerifyPlanBuffer(verifier) || !WideItemsAreAligned(*fb::GetPlan(aligned.data()))) {
    return absl::DataLossError("the plan is damaged: its head is not a valid FlatBuffer");
  }
  const fb::Plan& table = *fb::GetPlan(aligned.data());
  KILN_RETURN_IF_ERROR(CheckReadable(table));
  std::vector<EntryPoint> entries =
      UnpackOptional(table.other_entry_points(), UnpackEntryPoint<fb::EntryPoint>);
  entries.insert(entries.begin(), UnpackEntryPoint(table));
  Plan plan = {
      .compiler_version = table.compiler_version()->str(),
      .target = Unpack(*table.target()),
      .precision = static_cast<Precision>(table.precision()),
      .tuned_kernels = table.tuned_kernels(),
      .buffers = UnpackEach(*table.buffers(), UnpackBuffer),
      .states = UnpackEach(*table.states(), UnpackRegion),
      .constants = UnpackEach(*table.constants(), UnpackConstant),
      .kernels = UnpackEach(*table.kernels(), UnpackKernel),
      .flush = {table.flush()->every_operations(), table.flush()->waits_for_previous_run()},
      .storage = static_cast<StorageType>(table.storage()),
      .self_check = UnpackBytes(table.self_check()),
      .context = table.context()};
  return UnpackedPlan{WithEntryPoints(std::move(plan), std::move(entries)),
                      UnpackEach(*table.constants(), UnpackDigest)};
}

}  // namespace kiln
