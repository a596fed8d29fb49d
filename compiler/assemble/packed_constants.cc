#include "compiler/assemble/packed_constants.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <optional>
#include <span>
#include <vector>

#include "compiler/codegen/dialect.h"
#include "compiler/graph/constants.h"
#include "compiler/partition/bytes.h"
#include "compiler/passes/views.h"
#include "plan_format/support/half.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

constexpr int64_t kMostKeptBytes = int64_t{64} << 20;

// Set if the constant lies in memory or in its file just as the slot has it.
std::optional<std::string_view> FindReadyBytes(const Slot& slot, const Node& node) {
  const auto& [tensor, packed, recipe] = *node.As<op::Constant>();
  const bool is_there = tensor || (packed && packed->IsRowMajor());
  if (!is_there || slot.order != ByteOrder::kAsNode || slot.extents != node.shape ||
      slot.code_offset != 0 ||
      ElementCount(node.shape) * BitsOf(EncodingOf(node)) != 8 * slot.bytes()) {
    return std::nullopt;
  }
  const uint8_t* bytes = tensor ? tensor->bytes.data() : packed->storage().data();
  return std::string_view(reinterpret_cast<const char*>(bytes), slot.bytes());
}

// Floats may become halves. Integers are stored as their distance from the least.
void ToStoredCodes(const Slot& slot, const Node& node, std::span<uint32_t> codes) {
  if (slot.storage == DataType::kFloat16 && !IsPacked(node)) {
    for (uint32_t& code : codes) code = FloatToHalf(std::bit_cast<float>(code));
  } else if (const uint32_t flip = -slot.code_offset; flip != 0) {
    for (uint32_t& code : codes) code ^= flip;
  }
}

Node ViewOf(const Node& constant, Primitive view, Shape shape) {
  const Recipe recipe = {std::move(view), {constant}, EncodingOf(constant)};
  return {op::Constant{.recipe = std::make_shared<Recipe>(recipe)},
          {},
          constant.type,
          std::move(shape)};
}

Node WithLastAxesSwapped(const Node& constant) {
  Ints order = Consecutive(0, constant.rank());
  std::swap(order.back(), order.end()[-2]);
  return ViewOf(constant, op::Transpose{order}, Permute(constant.shape, order));
}

Node InByteOrder(const Node& constant, ByteOrder order, int64_t in_word) {
  if (order == ByteOrder::kAsNode) return constant;
  if (order == ByteOrder::kByColumns) return WithLastAxesSwapped(constant);
  const int64_t columns = constant.shape.back();
  const int64_t rows = ElementCount(constant.shape) / columns / in_word;
  const Node words = WithLastAxesSwapped(ViewOf(constant, op::Reshape(), {rows, in_word, columns}));
  return ViewOf(words, op::Reshape(), {rows, columns * in_word});
}

// Adds where each column of a matrix starts, if the codes of each lie side by side in a file.
bool FindColumns(const Node& matrix, std::vector<const uint8_t*>& columns) {
  const auto& [tensor, packed, recipe] = *matrix.As<op::Constant>();
  const Shape shape = {ElementCount(matrix.shape) / matrix.shape.back(), matrix.shape.back()};
  if (recipe) {
    const auto* concat = std::get_if<op::Concat>(&recipe->primitive);
    const bool keeps_columns = concat != nullptr
                                   ? concat->axis + 1 == matrix.rank()
                                   : std::holds_alternative<op::Reshape>(recipe->primitive) &&
                                         recipe->operands[0].shape.back() == shape[1];
    return keeps_columns && std::ranges::all_of(recipe->operands, [&](const Node& part) {
             return EncodingOf(part) == recipe->encoding && FindColumns(part, columns);
           });
  }
  const std::optional<PackedTensor> flat = packed ? packed->Reshaped(shape) : std::nullopt;
  if (!flat || !flat->Transposed(Ints{1, 0}).IsRowMajor()) return false;
  for (int64_t i = 0; i < shape[1]; ++i) {
    columns.push_back(flat->storage().data() + PackedBytes(flat->encoding(), i * shape[0]));
  }
  return true;
}

// Such columns have their words of 4-bit codes already, which only change places.
absl::Status TransposeWords(const Slot& slot, std::span<const uint8_t* const> columns,
                            const ByteSink& sink) {
  constexpr int64_t kWordsInLine = 16;
  const int64_t width = slot.extents.back() / kNibblesInWord;
  const int64_t rows = ElementCount(slot.extents) / slot.extents.back();
  const uint32_t flip = 0x11111111U * -slot.code_offset;
  for (int64_t first = 0; first < rows; first += kWordsInLine) {
    const int64_t count = std::min(kWordsInLine, rows - first);
    std::vector<uint32_t> words(count * width);
    for (int64_t column = 0; column < std::ssize(columns); ++column) {
      std::array<uint32_t, kWordsInLine> line{};
      std::memcpy(line.data(), columns[column] + first * sizeof(uint32_t),
                  count * sizeof(uint32_t));
      for (int64_t row = 0; row < count; ++row) words[row * width + column] = line[row] ^ flip;
    }
    KILN_RETURN_IF_ERROR(
        sink({reinterpret_cast<const char*>(words.data()), words.size() * sizeof(uint32_t)}));
  }
  return absl::OkStatus();
}

absl::Status PackConstant(const Slot& slot, const Node& given, const ByteSink& sink) {
  if (std::vector<const uint8_t*> columns;
      slot.order == ByteOrder::kByWords && slot.field_bits == 4 && FindColumns(given, columns)) {
    return TransposeWords(slot, columns, sink);
  }
  const Node node = InByteOrder(given, slot.order, 32 / slot.element_bits());
  if (const auto ready = FindReadyBytes(slot, node)) return sink(*ready);
  const int bits = slot.element_bits();
  const size_t codes_in_unit = 8 * SizeOf(slot.storage) / bits;
  // Codes that are being padded, or are left over from a part that ended inside a unit.
  std::vector<uint32_t> pending;
  std::string bytes;
  const auto write_whole_units = [&](std::span<const uint32_t> codes) {
    const size_t count = codes.size() / codes_in_unit * codes_in_unit;
    bytes.resize(count * bits / 8);
    PackCodes(codes.first(count), bits, reinterpret_cast<uint8_t*>(bytes.data()));
    pending = std::vector(codes.begin() + static_cast<int64_t>(count), codes.end());
    return sink(bytes);
  };
  absl::Status status;
  ForEachPart(node.shape, kElementsInPart, [&](const Selection& part) {
    Tensor tensor = ReadCodes(node, part);
    std::span<uint32_t> codes = tensor.As<uint32_t>();
    ToStoredCodes(slot, node, codes);
    const bool ends_rows = part.back().back() + 1 == node.shape.back();
    const int64_t padding = ends_rows ? slot.extents.back() - node.shape.back() : 0;
    if (padding > 0 || !pending.empty()) {
      const int64_t width = std::ssize(part.back());
      for (auto row = codes.begin(); row != codes.end(); row += width) {
        pending.insert(pending.end(), row, row + width);
        pending.resize(pending.size() + padding);
      }
      codes = pending;
    }
    status = write_whole_units(codes);
    return status.ok();
  });
  if (!status.ok() || pending.empty()) return status;
  pending.resize(codes_in_unit);
  return write_whole_units(pending);
}

}  // namespace

bool KeptBytes::TryToAdd(int64_t bytes) {
  if (kept_.fetch_add(bytes) + bytes <= kMostKeptBytes) return true;
  kept_ -= bytes;
  return false;
}

const Digest& PackedConstant::digest() const {
  std::call_once(hashed_, [&] {
    ByteSource source = [&](const ByteSink& sink) { return PackConstant(slot_, node_, sink); };
    if (!FindReadyBytes(slot_, node_) && kept_.TryToAdd(slot_.bytes())) {
      bytes_.reserve(slot_.bytes());
      source(AppendingTo(bytes_)).IgnoreError();
      source = SourceOf(bytes_);
    }
    // Packing fails only if its sink does.
    digest_ = *Digest::OfSource(source);
  });
  return digest_;
}

absl::Status PackedConstant::Write(const ByteSink& sink) const {
  digest();
  return bytes_.empty() ? PackConstant(slot_, node_, sink) : sink(bytes_);
}

PackedConstants::PackedConstants(const Partition& partition, KeptBytes& kept)
    : partition_(partition) {
  for (const Slot& slot : partition.slots) {
    by_slot_.emplace_back(slot, partition.graph[slot.node], kept);
  }
}

void PackedConstants::HashAll(const std::stop_token& stop) const {
  for (size_t index = by_slot_.size(); index-- > 0 && !stop.stop_requested();) {
    if (partition_.slots[index].buffer == BufferRole::kConstants) by_slot_[index].digest();
  }
}

}  // namespace kiln
