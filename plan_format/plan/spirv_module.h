#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

// The outline of a SPIR-V module: a header, and then instructions of whole words.
namespace kiln {

inline constexpr size_t kSpirvHeaderWords = 5;

inline std::vector<uint32_t> WordsOfModule(std::string_view binary) {
  std::vector<uint32_t> words(binary.size() / sizeof(uint32_t));
  binary.copy(reinterpret_cast<char*>(words.data()), words.size() * sizeof(uint32_t));
  return words;
}

// Calls visit(opcode, operands) for each, up to the first that does not fit in the module.
void ForEachInstruction(std::vector<uint32_t>& module, const auto& visit) {
  for (size_t start = kSpirvHeaderWords; start < module.size();) {
    const size_t words = module[start] >> 16;
    if (words == 0 || words > module.size() - start) return;
    visit(module[start] & 0xffff, std::span(module).subspan(start + 1, words - 1));
    start += words;
  }
}

}  // namespace kiln
