#include "compiler/import/tflite/zip.h"

#include <algorithm>
#include <cstdint>

namespace kiln::tflite {
namespace {

// A record from `start` on. Bytes past the end of the file read as zeros.
class ZipRecord {
 public:
  ZipRecord(std::string_view file, uint64_t start)
      : bytes_(file.substr(std::min<uint64_t>(start, file.size()))) {}

  bool Is(std::string_view signature) const { return bytes_.starts_with(signature); }
  std::string_view Text(uint64_t at, uint64_t size) const {
    return bytes_.substr(std::min<uint64_t>(at, bytes_.size()), size);
  }
  uint64_t Number(uint64_t at, uint64_t size) const {
    const std::string_view digits = Text(at, size);
    uint64_t number = 0;
    for (size_t i = digits.size(); i-- > 0;) number = number << 8 | static_cast<uint8_t>(digits[i]);
    return number;
  }

 private:
  std::string_view bytes_;
};

}  // namespace

// The offsets are those of APPNOTE.TXT, sections 4.3.7, 4.3.12 and 4.3.16.
std::optional<std::string_view> FindZipMember(std::string_view file, std::string_view name) {
  constexpr size_t kLongestEnd = 22 + 0xffff;
  const size_t tail = file.size() - std::min(file.size(), kLongestEnd);
  const size_t found = file.substr(tail).rfind("PK\5\6");
  if (found == std::string_view::npos) return std::nullopt;
  const ZipRecord end(file, tail + found);
  uint64_t next = tail + found - end.Number(12, 4);
  // Offsets count from the start of the file, or from that of an archive that was joined to it.
  const uint64_t origin = next - end.Number(16, 4);
  for (ZipRecord entry(file, next); entry.Is("PK\1\2"); entry = ZipRecord(file, next)) {
    next += 46 + entry.Number(28, 2) + entry.Number(30, 2) + entry.Number(32, 2);
    if (entry.Text(46, entry.Number(28, 2)) != name) continue;
    const ZipRecord member(file, origin + entry.Number(42, 4));
    const uint64_t size = entry.Number(20, 4);
    const std::string_view bytes =
        member.Text(30 + member.Number(26, 2) + member.Number(28, 2), size);
    if (member.Is("PK\3\4") && entry.Number(10, 2) == 0 && bytes.size() == size) return bytes;
  }
  return std::nullopt;
}

}  // namespace kiln::tflite
