#pragma once

#include <cstdint>
#include <string>

#include "compiler/import/onnx/test_model.h"

// Seeded language models, in the forms that exporters write.
namespace kiln {

// As ONNX Runtime's GenAI builder makes it, with 4-bit weights and a tied embedding.
struct FusedLlama {
  int layers = 2;
  // Of the queries. Keys and values have half as many.
  int heads = 4;
  int head = 16;
  int vocabulary = 203;
  int positions = 64;
  int window = -1;
  int is_interleaved = 0;

  std::string Bytes() const;
};

// The rest have one layer with two heads of 8 features.
inline constexpr int64_t kPlainHeads = 2;
inline constexpr int64_t kPlainHead = 8;
inline constexpr int64_t kPlainVocabulary = 90;
inline constexpr int64_t kPlainPositions = 50;
inline constexpr int64_t kEncoderLength = 7;

// In primitives, as Optimum exports it, with a table of kPlainPositions.
onnx::TestModel PlainDecoder();

// It attends to encoder_hidden_states too. The first is Optimum's merged form of the second, which
// has an empty past.
std::string MergedDecoder();
std::string UnmergedDecoder();

// With the signatures prefill_8 and decode, and caches of kPlainPositions. The values' is
// transposed.
std::string LiteRtDecoder();

}  // namespace kiln
