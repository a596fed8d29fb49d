#include "compiler/tuning/launch_floor.h"

#include "compiler/codegen/kernel_builder.h"
#include "compiler/codegen/spirv.h"
#include "compiler/compiler.h"
#include "compiler/target/gpu_traits.h"
#include "plan_format/plan/plan_file.h"
#include "plan_format/support/status_macros.h"

namespace kiln {

absl::StatusOr<std::string> BuildLaunchFloorPlan(const GpuInfo& gpu, int launches) {
  KILN_RETURN_IF_ERROR(Validate(gpu));
  KernelBuilder k(gpu, 1);
  const int counter = k.AddTensor({.storage = DataType::kInt32});
  const Expr count = k.Load(counter, 0, ValueType::kInt, 1);
  k.Store(counter, 0, k.Apply(ScalarOp::kAdd, {count, k.Literal(1, ValueType::kInt)}), 1);

  KILN_ASSIGN_OR_RETURN(Kernel kernel, ForBackend(std::move(k).Finish(), gpu.backend));

  const Region region = {.size = kBufferAlignment};
  Plan plan = {.compiler_version = kCompilerVersion,
               .target = gpu,
               .buffers = {{BufferRole::kArena, region.size}},
               .states = {region},
               .kernels = {std::move(kernel)},
               .flush = TraitsOf(gpu).flush};
  plan.target.driver.clear();
  plan.operations.assign(launches, {.buffers = {0},
                                    .scalars = {0},
                                    .reads = {region},
                                    .writes = {region},
                                    .description = "count"});
  return EncodePlan(plan);
}

}  // namespace kiln
