#include "compiler/import/tflite/flex_options.h"

#include <bit>
#include <cstring>

namespace kiln::tflite {
namespace {

// The format's numbers. Those of the typed lists follow in the order of their elements'.
enum FlexKind : uint8_t {
  kFlexInt = 1,
  kFlexUnsigned = 2,
  kFlexFloat = 3,
  kFlexMap = 9,
  kFlexList = 10,
  kFlexIntList = 11,
  kFlexFloatList = 13,
  kFlexBool = 26,
};

constexpr uint64_t kMostFlexElements = 1 << 16;

uint64_t KindOf(uint64_t type) { return type / 4; }
uint64_t ElementWidth(uint64_t type) { return uint64_t{1} << type % 4; }

}  // namespace

void FlexOptions::FailAsDamaged() { b_.Fail("the custom options are damaged"); }

uint64_t FlexOptions::Unsigned(uint64_t position, uint64_t width) {
  uint64_t value = 0;
  if (!std::has_single_bit(width) || width > sizeof(value) || position > bytes_.size() ||
      width > bytes_.size() - position) {
    FailAsDamaged();
  }
  if (b_.ok()) std::memcpy(&value, &bytes_[position], width);
  return value;
}

uint64_t FlexOptions::Target(uint64_t position, uint64_t width) {
  return position - Unsigned(position, width);
}

double FlexOptions::NumberOf(const Field& field) {
  const uint64_t bits = Unsigned(field.position, field.width);
  const uint64_t kind = KindOf(field.type);
  if (!b_.ok()) return 0;
  if (kind == kFlexUnsigned || kind == kFlexBool) return static_cast<double>(bits);
  if (kind == kFlexInt) {
    const uint64_t unused = 64 - 8 * field.width;
    return static_cast<double>(static_cast<int64_t>(bits << unused) >> unused);
  }
  if (kind == kFlexFloat && field.width == sizeof(double)) return std::bit_cast<double>(bits);
  if (kind == kFlexFloat && field.width == sizeof(float)) {
    return std::bit_cast<float>(static_cast<uint32_t>(bits));
  }
  FailAsDamaged();
  return 0;
}

// The count comes before the elements. Unless the list is typed, their types come after them.
std::vector<FlexOptions::Field> FlexOptions::Elements(const Field& container) {
  const uint64_t kind = KindOf(container.type);
  const uint64_t width = ElementWidth(container.type);
  const uint64_t first = Target(container.position, container.width);
  const uint64_t count = Unsigned(first - width, width);
  if (kind < kFlexMap || kind > kFlexFloatList || count > kMostFlexElements) FailAsDamaged();
  std::vector<Field> elements;
  for (uint64_t i = 0; i < count && b_.ok(); ++i) {
    const uint64_t type = kind >= kFlexIntList ? 4 * (kind - kFlexIntList + kFlexInt)
                                               : Unsigned(first + count * width + i, 1);
    elements.push_back({first + i * width, width, type});
  }
  return elements;
}

// The buffer ends with the root, its type and its width. Before a map's count come the distance to
// its list of keys and that list's width.
std::optional<FlexOptions::Field> FlexOptions::Find(const std::string& name, bool is_required) {
  const uint64_t root_width = Unsigned(bytes_.size() - 1, 1);
  const Field root = {bytes_.size() - 2 - root_width, root_width, Unsigned(bytes_.size() - 2, 1)};
  if (KindOf(root.type) != kFlexMap) FailAsDamaged();
  const uint64_t width = ElementWidth(root.type);
  const uint64_t first = Target(root.position, root.width);
  uint64_t key = Target(first - 3 * width, width);
  const uint64_t key_width = Unsigned(first - 2 * width, width);
  const std::string_view terminated(name.c_str(), name.size() + 1);
  for (const Field& value : Elements(root)) {
    const uint64_t text = Target(key, key_width);
    if (text < bytes_.size() && bytes_.substr(text).starts_with(terminated)) return value;
    key += key_width;
  }
  if (is_required) b_.Fail("the option '" + name + "' is missing");
  return std::nullopt;
}

double FlexOptions::Number(const std::string& name, std::optional<double> fallback) {
  const std::optional<Field> field = Find(name, !fallback);
  return field ? NumberOf(*field) : fallback.value_or(0);
}

int64_t FlexOptions::Int(const std::string& name) { return SaturateToInt(Number(name)); }

Ints FlexOptions::IntList(const std::string& name) {
  Ints list;
  if (const std::optional<Field> field = Find(name, true)) {
    for (const Field& element : Elements(*field)) list.push_back(SaturateToInt(NumberOf(element)));
  }
  return b_.ok() ? list : Ints{};
}

}  // namespace kiln::tflite
