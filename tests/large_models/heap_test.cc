// The compiler reads weights from the model's file a part at a time, whatever it is asked for.
#include <malloc.h>

#include <atomic>
#include <cstdlib>
#include <new>

#include "compiler/import/onnx/test_model.h"
#include "compiler/import/tflite/model_writer.h"
#include "compiler/tuning/compilable.h"
#include "compiler/tuning/request.h"
#include "compiler/tuning/self_check.h"
#include "plan_format/support/status_matchers.h"

namespace {

std::atomic<size_t> heap_bytes = 0;
std::atomic<size_t> peak_heap_bytes = 0;

}  // namespace

void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  void* block = std::malloc(size);
  const size_t now = heap_bytes += malloc_usable_size(block);
  for (size_t peak = peak_heap_bytes; peak < now;) peak_heap_bytes.compare_exchange_weak(peak, now);
  return block;
}

void* operator new(size_t size) {
  if (void* block = operator new(size, std::nothrow)) return block;
  throw std::bad_alloc();
}

void operator delete(void* block) noexcept {
  heap_bytes -= malloc_usable_size(block);
  std::free(block);
}

void operator delete(void* block, size_t /*size*/) noexcept { operator delete(block); }

namespace kiln {
namespace {

// Less than the largest tensor of each model, in floats.
constexpr size_t kMostHeapBytes = 120 << 20;

// Floats a little above 2^-7 that halves do not hold, or any codes.
std::vector<uint8_t> WeightBytes(size_t count) {
  std::vector<uint8_t> bytes(count, 0x3c);
  for (size_t i = 0; i < 4096; i += 4) bytes[i] = static_cast<uint8_t>(count / 3 + i);
  return bytes;
}

void ExpectLittleHeap(const SharedBytes& model, Precision precision) {
  const size_t before = peak_heap_bytes = heap_bytes.load();
  PlanQuery query = {.gpu = {.limits = {.buffer_bytes = kLargestBuffer}}};
  query.options.inference.precision = precision;
  ASSERT_OK(DescribeSignature(model.view()));
  ASSERT_OK(CheckCompilable(model.view()));
  ASSERT_OK_AND_ASSIGN(const Compilation compilation, StartCompilation(model, query));
  size_t plan_bytes = 0;
  ASSERT_OK(compilation.WritePlan({}, [&](std::string_view piece) {
    plan_bytes += piece.size();
    return absl::OkStatus();
  }));
  EXPECT_GT(plan_bytes, model.size() * 0.49);
  const TuningTask task = compilation.KernelTasks().front();
  ASSERT_OK(compilation.WriteTrial(task.key, std::span(task.configs).first(1), {}, Discard));
  ASSERT_OK(compilation.BuildKernelCheck());
  EXPECT_TRUE(CanInterpretWhole(model.view(), query.options).value());
  ASSERT_OK(ComputeSelfCheck(model.view(), query.options));
  EXPECT_LT(peak_heap_bytes - before, kMostHeapBytes);
}

TEST(LargeModels, OnnxFloatsAreLookedUpTransposedAndScaledInParts) {
  onnx::TestModel model;
  model.proto().set_ir_version(8);
  model.Input("rows", {2}, onnx::kInt64Element)
      .Raw("table", {65536, 512}, onnx::kFloatElement, WeightBytes(128 << 20))
      .Raw("w", {8192, 512}, onnx::kFloatElement, WeightBytes(16 << 20))
      .Node("Gather", {"table", "rows"}, {"x"})
      .Node("Gemm", {"x", "w"}, {"y"}, {{"transB", 1}, {"alpha", 1.5F}});
  ExpectLittleHeap(SharedBytes(model.Bytes()), Precision::kF16);
}

TEST(LargeModels, TfliteCodesAreNeverUnpackedWhole) {
  tflite::ModelWriter writer;
  const int x = writer.Input({1, 4096});
  const int weights = writer.Add({.type = tflite::fb::TensorType::INT8,
                                  .shape = {8192, 4096},
                                  .data = WeightBytes(32 << 20),
                                  .scales = {0.001F}});
  const int y = writer.Apply("FULLY_CONNECTED", {x, weights});
  ExpectLittleHeap(SharedBytes(writer.Finish({y})), Precision::kF16);
}

}  // namespace
}  // namespace kiln
