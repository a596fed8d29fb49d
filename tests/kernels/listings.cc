#include "tests/kernels/listings.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "compiler/codegen/spirv.h"
#include "compiler/compiler.h"
#include "plan_format/plan/plan_file.h"
#include "plan_format/support/status_macros.h"
#include "tests/kernels/graphs.h"

namespace kiln {
namespace {

std::map<std::string, GpuInfo> Targets() {
  using enum Backend;
  const GpuLimits wide = {.group_size = 1024, .shared_bytes = 49152, .bindings = 16};
  return {
      {"h100-cl",
       {.backend = kOpenCl,
        .vendor = "NVIDIA Corporation",
        .name = "NVIDIA H100",
        .limits = wide,
        .features = {.matrix_shapes = {{16, 8, 8, "tensorfloat32", "float32"},
                                       {16, 8, 16, "float16", "float32"},
                                       {16, 8, 32, "int8", "int32"},
                                       {64, 8, 16, "float16", "float32"},
                                       {64, 8, 32, "int8", "int32"}}}}},
      {"h100-gl",
       {.backend = kOpenGl, .vendor = "NVIDIA Corporation", .name = "NVIDIA H100", .limits = wide}},
      {"h100-vk",
       {.backend = kVulkan,
        .vendor = "NVIDIA",
        .name = "NVIDIA H100",
        .limits = wide,
        .has_half_arithmetic = true,
        .features = {.subgroup_size = 32,
                     .has_dot_products = true,
                     .matrix_shapes = {{16, 16, 16, "float16", "float32"}}}}},
      {"adreno-cl",
       {.backend = kOpenCl,
        .vendor = "QUALCOMM",
        .name = "Adreno 650",
        .limits = wide,
        .has_half_arithmetic = true}},
      {"mali-gl",
       {.backend = kOpenGl, .vendor = "ARM", .name = "Mali-G610", .has_half_arithmetic = true}},
      {"any-cl", {.backend = kOpenCl}},
      {"any-gl", {.backend = kOpenGl}}};
}

absl::StatusOr<std::string> ListingOf(const NamedGraph& named, const GpuInfo& gpu,
                                      Precision precision) {
  GraphBuilder b;
  b.Output("y", DataType::kFloat32, named.build(b));
  KILN_ASSIGN_OR_RETURN(Graph graph, std::move(b).Finish());
  KILN_ASSIGN_OR_RETURN(const Compilation compilation,
                        Compilation::Create(std::move(graph), gpu, {precision}));
  KILN_ASSIGN_OR_RETURN(const std::string file, compilation.BuildPlan());
  KILN_ASSIGN_OR_RETURN(const Plan plan, DecodePlan(file));
  std::string text;
  for (const GPUOperation& operation : plan.operations) {
    const Kernel& kernel = plan.kernels[operation.kernel];
    absl::StrAppend(
        &text, "// ", operation.description, "\n// grid ", absl::StrJoin(operation.grid, " "),
        ", offsets ", absl::StrJoin(operation.scalars, " "), " ", kernel.options, "\n",
        // A kernel is named after its digest, which would differ wherever anything does.
        absl::StrReplaceAll(TextOf(kernel), {{kernel.name, "main"}}), "\n");
  }
  return text;
}

}  // namespace

absl::StatusOr<std::map<std::string, std::string>> ListKernels() {
  std::map<std::string, std::string> listings;
  for (const NamedGraph& graph : FixedGraphs()) {
    for (const auto& [target, gpu] : Targets()) {
      for (const Precision precision : {Precision::kF32, Precision::kF16, Precision::kF16Fast}) {
        const std::string name = absl::StrCat(graph.name, ".", target, ".", Name(precision));
        const absl::StatusOr<std::string> listing = ListingOf(graph, gpu, precision);
        KILN_RETURN_IF_ERROR(Annotate(listing.status(), name));
        listings[name] = *listing;
      }
    }
  }
  return listings;
}

}  // namespace kiln
