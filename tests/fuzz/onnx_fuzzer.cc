#include <cstdint>
#include <string_view>

#include "compiler/import/onnx/onnx_importer.h"
#include "tests/fuzz/fuzz_compiler.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view model(reinterpret_cast<const char*>(data), size);
  if (kiln::LooksLikeOnnx(model)) kiln::FuzzCompiler(model);
  return 0;
}
