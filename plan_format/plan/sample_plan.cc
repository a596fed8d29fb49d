#include "plan_format/plan/sample_plan.h"

namespace kiln {

Plan SamplePlan() {
  const Region image{0, 0, 24};
  const Region weights{1, 0, 16};
  const Region bias{1, 32, 5};
  const Region hidden{2, 0, 64};
  const Region memory{2, 64, 32};
  const Region label{3, 16, 4};
  const Region high_words{3, 32, 4};
  const Region verdicts{3, 48, 4};
  return {
      .compiler_version = "1.2.3",
      .target = {.backend = Backend::kOpenGl,
                 .vendor = "ARM",
                 .name = "Mali-G610",
                 .is_cpu = true,
                 .compute_units = 4,
                 .preferred_group_multiple = 16,
                 .limits = {256, 32768, 8, 1 << 20, 1000, 5000}},
      .precision = Precision::kF16,
      .tuned_kernels = 1,
      .buffers = {{BufferRole::kInputs, 32},
                  {BufferRole::kConstants, 48},
                  {BufferRole::kArena, 96},
                  {BufferRole::kOutputs, 64}},
      .inputs = {{"image", DataType::kUint8, {1, 2, 2, 3}, DataType::kFloat16, image}},
      .outputs = {{"label",
                   DataType::kInt64,
                   {},
                   DataType::kInt32,
                   label,
                   Layout::kBhwc,
                   ObjectType::kCpuMemory,
                   high_words},
                  {"nothing", DataType::kFloat32, {0, 3}, DataType::kFloat32, {}}},
      .states = {memory},
      .constants = {{weights, "sixteen bytes..."}, {bias, "five."}},
      .kernels = {{"first", "source of first", "-cl-mad-enable", 1024, 12},
                  {"second", "source of second"}},
      .operations = {{.kernel = 0,
                      .buffers = {0, 1, 2},
                      .scalars = {0, -8},
                      .reads = {image, weights, bias},
                      .writes = {hidden, memory},
                      .grid = {3, 2, 5},
                      .work_group = {64, 1, 1},
                      .precision = Precision::kF16,
                      .description = "contract 4x4x3",
                      .nodes = {"conv", "relu"},
                      .flops = 96,
                      .bytes = 141,
                      .tuning_keys = {"key"}},
                     {.kernel = 1,
                      .buffers = {2, 3},
                      .reads = {hidden},
                      .writes = {label, high_words, verdicts}}},
      .flush = {16},
      .checks = {verdicts, {"gather: an index is outside its axis"}},
      .self_check = "a check",
  };
}

}  // namespace kiln
