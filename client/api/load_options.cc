#include "client/api/load_options.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "executor/api/boundary.h"

namespace kiln {
namespace {

template <typename T>
absl::StatusOr<std::vector<T>> ReadList(const T* items, size_t count) {
  if (items == nullptr && count > 0)
    return absl::InvalidArgumentError("a list has a count but no items");
  return std::vector<T>(items, items + count);
}

absl::StatusOr<IoFormat> ReadFormat(const kiln_format& given) {
  IoFormat format = {.channels_first = given.channels_first != 0,
                     .frame = {given.frame_width, given.frame_height}};
  KILN_ASSIGN_OR_RETURN(format.object, ReadEnum("object type", given.object_type, kLastObjectType));
  KILN_ASSIGN_OR_RETURN(format.type, ReadOptionalEnum("dtype", given.dtype, DataType::kBool));
  KILN_ASSIGN_OR_RETURN(format.layout, ReadEnum("layout", given.layout, Layout::kHdwc4));
  KILN_ASSIGN_OR_RETURN(format.scale, ReadList(given.scale, given.scale_count));
  KILN_ASSIGN_OR_RETURN(format.offset, ReadList(given.offset, given.offset_count));
  return format;
}

absl::Status AddFormat(const kiln_format& given, SignatureOptions& options) {
  KILN_ASSIGN_OR_RETURN(const Side side, ReadEnum("side", given.side, Side::kOutput));
  KILN_ASSIGN_OR_RETURN(const IoFormat format, ReadFormat(given));
  const std::string tensor = given.name != nullptr ? given.name : absl::StrCat(given.index);
  if (given.rank > 0) {
    if (side == Side::kOutput) return absl::InvalidArgumentError("only an input takes a shape");
    KILN_ASSIGN_OR_RETURN(options.input_shapes[tensor], ReadList(given.shape, given.rank));
  }
  // Left out, it shares the plan that a request without it has, which may have been tuned.
  if (format == IoFormat()) return absl::OkStatus();
  auto& formats = side == Side::kInput ? options.input_formats : options.output_formats;
  if (formats.emplace(tensor, format).second) return absl::OkStatus();
  return absl::InvalidArgumentError("'" + tensor + "' is given two formats");
}

}  // namespace

absl::StatusOr<PlanOptions> ReadPlanOptions(const kiln_load_options& given) {
  PlanOptions options;
  InferenceOptions& inference = options.inference;
  KILN_ASSIGN_OR_RETURN(inference.usage, ReadEnum("usage", given.usage, Usage::kFastSingleAnswer));
  KILN_ASSIGN_OR_RETURN(inference.precision,
                        ReadOptionalEnum("precision", given.precision, Precision::kF16Fast));
  KILN_ASSIGN_OR_RETURN(inference.storage,
                        ReadOptionalEnum("storage type", given.storage, StorageType::kTexture));
  inference.context = std::min<uint64_t>(given.context, UINT32_MAX);
  KILN_ASSIGN_OR_RETURN(inference.cache, ReadEnum("cache type", given.cache, CacheType::kF32));
  Priorities priorities;
  for (size_t i = 0; i < priorities.size(); ++i) {
    KILN_ASSIGN_OR_RETURN(priorities[i],
                          ReadEnum("priority", given.priorities[i], Priority::kMemory));
  }
  if (priorities != Priorities()) inference.priorities = priorities;

  std::map<std::string, SignatureOptions>& signatures = inference.signatures;
  // The caller's header decides how far apart the formats lie.
  const auto* next = reinterpret_cast<const char*>(given.formats);
  for (size_t i = 0; i < given.format_count; ++i) {
    if (next == nullptr)
      return absl::InvalidArgumentError("there is a count of formats but no formats");
    KILN_ASSIGN_OR_RETURN(const kiln_format format,
                          ReadOptions(reinterpret_cast<const kiln_format*>(next)));
    SignatureOptions& of_tensor = signatures[format.signature == nullptr ? "" : format.signature];
    KILN_RETURN_IF_ERROR(Annotate(AddFormat(format, of_tensor), absl::StrCat("format ", i)));
    next += format.struct_size;
  }
  SignatureOptions first = std::exchange(signatures[""], {});
  options.input_shapes = std::move(first.input_shapes);
  inference.input_formats = std::move(first.input_formats);
  inference.output_formats = std::move(first.output_formats);
  std::erase_if(signatures, [](const auto& each) { return each.second == SignatureOptions(); });
  KILN_ASSIGN_OR_RETURN(const auto outputs, ReadList(given.outputs, given.output_count));
  if (std::ranges::count(outputs, nullptr) > 0)
    return absl::InvalidArgumentError("an output has no name");
  options.outputs.assign(outputs.begin(), outputs.end());
  KILN_RETURN_IF_ERROR(Validate(inference));
  return options;
}

}  // namespace kiln
