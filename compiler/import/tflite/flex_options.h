#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/graph/builder.h"

namespace kiln::tflite {

// A custom operator's options in the FlexBuffers format: a map from names to numbers and lists of
// numbers. Every read is checked, and errors are left in the builder.
class FlexOptions {
 public:
  // `bytes` outlives this.
  FlexOptions(GraphBuilder& b, std::string_view bytes) : b_(b), bytes_(bytes) {}

  // An option without a fallback is required. Ints saturate at 32 bits.
  double Number(const std::string& name, std::optional<double> fallback = {});
  int64_t Int(const std::string& name);
  Ints IntList(const std::string& name);

 private:
  // A value of `width` bytes at `position`. A container's is the distance back to its elements.
  struct Field {
    uint64_t position = 0;
    uint64_t width = 1;
    // Its kind times 4, plus the logarithm of its elements' width.
    uint64_t type = 0;
  };

  std::optional<Field> Find(const std::string& name, bool is_required);
  std::vector<Field> Elements(const Field& container);
  double NumberOf(const Field& field);
  uint64_t Target(uint64_t position, uint64_t width);
  // 0 after an error.
  uint64_t Unsigned(uint64_t position, uint64_t width);
  void FailAsDamaged();

  GraphBuilder& b_;
  std::string_view bytes_;
};

}  // namespace kiln::tflite
