#pragma once

#include <flatbuffers/flatbuffers.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// Files that are one FlatBuffer with an identifier.
namespace kiln {

template <typename Table>
std::string FinishFlatFile(flatbuffers::FlatBufferBuilder& builder, flatbuffers::Offset<Table> root,
                           const char* identifier) {
  builder.Finish(root, identifier);
  return {reinterpret_cast<const char*>(builder.GetBufferPointer()), builder.GetSize()};
}

// A copy of the file, since the original may not be aligned.
template <typename Table>
class FlatFile {
 public:
  FlatFile(std::string_view file, const char* identifier) : bytes_(file.begin(), file.end()) {
    constexpr size_t kSmallest = 12;
    if (file.size() >= kSmallest && file.size() < FLATBUFFERS_MAX_BUFFER_SIZE &&
        flatbuffers::Verifier(bytes_.data(), bytes_.size()).VerifyBuffer<Table>(identifier)) {
      root_ = flatbuffers::GetRoot<Table>(bytes_.data());
    }
  }
  FlatFile(const FlatFile&) = delete;
  FlatFile& operator=(const FlatFile&) = delete;

  // Null if the file is damaged or of another kind.
  const Table* root() const { return root_; }

 private:
  std::vector<uint8_t> bytes_;
  const Table* root_ = nullptr;
};

}  // namespace kiln
