#include "plan_format/device/gpu_info_json.h"

#include <algorithm>
#include <concepts>
#include <limits>
#include <nlohmann/json.hpp>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

using Json = nlohmann::ordered_json;

constexpr size_t kLongestDocument = 1 << 16;
constexpr int kDeepestNesting = 8;

// The one list of keys, for reading and for writing.
template <typename Visitor>
void VisitFields(GpuLimits& limits, const Visitor& visit) {
  visit("group_size", limits.group_size);
  visit("shared_bytes", limits.shared_bytes);
  visit("bindings", limits.bindings);
  visit("buffer_bytes", limits.buffer_bytes);
  visit("groups_per_axis", limits.groups_per_axis);
  visit("loop_iterations", limits.loop_iterations);
  visit("read_images", limits.read_images);
  visit("written_images", limits.written_images);
  visit("texture_side", limits.texture_side);
  visit("image_buffer_texels", limits.image_buffer_texels);
}

template <typename Visitor>
void VisitFields(MatrixShape& shape, const Visitor& visit) {
  visit("rows", shape.rows);
  visit("columns", shape.columns);
  visit("depth", shape.depth);
  visit("operands", shape.operands);
  visit("sums", shape.sums);
}

template <typename Visitor>
void VisitFields(GpuFeatures& features, const Visitor& visit) {
  visit("subgroup_size", features.subgroup_size);
  visit("has_16bit_storage", features.has_16bit_storage);
  visit("has_8bit_storage", features.has_8bit_storage);
  visit("has_16bit_integers", features.has_16bit_integers);
  visit("has_8bit_integers", features.has_8bit_integers);
  visit("has_dot_products", features.has_dot_products);
  visit("matrix_shapes", features.matrix_shapes);
}

template <typename Visitor>
void VisitFields(GpuInfo& gpu, const Visitor& visit) {
  visit("backend", gpu.backend);
  visit("vendor", gpu.vendor);
  visit("name", gpu.name);
  visit("driver", gpu.driver);
  visit("is_cpu", gpu.is_cpu);
  visit("compute_units", gpu.compute_units);
  visit("preferred_group_multiple", gpu.preferred_group_multiple);
  visit("has_half_arithmetic", gpu.has_half_arithmetic);
  visit("limits", gpu.limits);
  visit("features", gpu.features);
}

template <typename T>
concept Record = std::same_as<T, GpuInfo> || std::same_as<T, GpuLimits> ||
                 std::same_as<T, GpuFeatures> || std::same_as<T, MatrixShape>;

template <typename T>
Json Write(T value) {
  if constexpr (Record<T>) {
    Json object;
    VisitFields(value, [&](const char* key, const auto& field) { object[key] = Write(field); });
    return object;
  } else if constexpr (std::same_as<T, std::vector<MatrixShape>>) {
    Json array = Json::array();
    for (const MatrixShape& shape : value) array.push_back(Write(shape));
    return array;
  } else if constexpr (std::same_as<T, Backend>) {
    return Name(value);
  } else {
    return Json(std::move(value));
  }
}

absl::Status Expected(const std::string& what, const Json& found) {
  const std::string text =
      found.is_structured() ? absl::StrCat("an ", found.type_name()) : found.dump();
  return absl::InvalidArgumentError(absl::StrCat("expected ", what, ", but found ", text));
}

absl::Status Read(const Json& json, bool& value) {
  if (!json.is_boolean()) return Expected("true or false", json);
  value = json.get<bool>();
  return absl::OkStatus();
}

template <std::unsigned_integral T>
absl::Status Read(const Json& json, T& value) {
  constexpr T kLargest = std::numeric_limits<T>::max();
  if (!json.is_number_unsigned() || json.get<uint64_t>() > kLargest) {
    return Expected(absl::StrCat("a whole number from 0 to ", kLargest), json);
  }
  value = json.get<T>();
  return absl::OkStatus();
}

absl::Status Read(const Json& json, std::string& value) {
  if (!json.is_string()) return Expected("a string", json);
  value = json.get<std::string>();
  return absl::OkStatus();
}

template <Record T>
absl::Status Read(const Json& json, T& record);

template <typename T>
absl::Status Read(const Json& json, std::vector<T>& values) {
  if (!json.is_array())
    return Expected(Record<T> ? "an array of objects" : "an array of strings", json);
  for (const Json& item : json) KILN_RETURN_IF_ERROR(Read(item, values.emplace_back()));
  return absl::OkStatus();
}

absl::Status Read(const Json& json, Backend& value) {
  for (const Backend backend : kBackends) {
    if (json == Name(backend)) {
      value = backend;
      return absl::OkStatus();
    }
  }
  return Expected(R"("cl", "gl" or "vk")", json);
}

template <Record T>
absl::Status Read(const Json& json, T& record) {
  if (!json.is_object()) return Expected("an object", json);
  absl::Status status;
  std::vector<std::string> keys;
  VisitFields(record, [&](const char* key, auto& field) {
    keys.emplace_back(key);
    if (json.contains(key)) status.Update(Annotate(Read(json[key], field), key));
  });
  for (const auto& item : json.items()) {
    if (std::ranges::count(keys, item.key()) == 0) {
      return absl::InvalidArgumentError(absl::StrCat(
          "unknown key \"", item.key(), "\"; the keys are ", absl::StrJoin(keys, ", ")));
    }
  }
  return status;
}

absl::StatusOr<Json> Parse(std::string_view text) {
  if (text.size() > kLongestDocument) {
    return absl::InvalidArgumentError(absl::StrCat("longer than ", kLongestDocument, " bytes"));
  }
  // Copying a value recurses, so what is nested too deeply to be valid is dropped here.
  const auto is_shallow = [](int depth, Json::parse_event_t, Json&) {
    return depth <= kDeepestNesting;
  };
  // Only the exception says where a syntax error is.
  try {
    return Json::parse(text, is_shallow, /*allow_exceptions=*/true, /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    const std::string message = error.what();
    return absl::InvalidArgumentError("not JSON: " + message.substr(message.find(' ') + 1));
  }
}

absl::StatusOr<GpuInfo> ReadGpuInfo(std::string_view text) {
  KILN_ASSIGN_OR_RETURN(const Json json, Parse(text));
  GpuInfo gpu;
  KILN_RETURN_IF_ERROR(Read(json, gpu));
  if (!json.contains("backend")) return absl::InvalidArgumentError("\"backend\" is missing");
  KILN_RETURN_IF_ERROR(Validate(gpu));
  return gpu;
}

}  // namespace

std::string GpuInfoToJson(const GpuInfo& gpu) {
  Json json = Write(gpu);
  if (gpu.features == GpuFeatures()) json.erase("features");
  return json.dump(2, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

absl::StatusOr<GpuInfo> GpuInfoFromJson(std::string_view text) {
  absl::StatusOr<GpuInfo> gpu = ReadGpuInfo(text);
  if (!gpu.ok()) return Annotate(gpu.status(), "invalid GpuInfo");
  return gpu;
}

}  // namespace kiln
