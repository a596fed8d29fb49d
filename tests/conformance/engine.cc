#include "tests/conformance/engine.h"

#include <memory>

#include "compiler/compiler.h"
#include "compiler/graph/interpreter.h"
#include "compiler/passes/simplify.h"
#include "executor/device.h"
#include "plan_format/plan/plan_file.h"
#include "plan_format/support/names.h"
#include "plan_format/support/status_macros.h"

namespace kiln::conformance {
namespace {

absl::StatusOr<std::vector<Tensor>> Interpret(const Graph& graph, std::span<const Tensor> inputs) {
  KILN_ASSIGN_OR_RETURN(const Graph simplified, Simplify(graph));
  return Interpreter(simplified).Run(inputs);
}

absl::StatusOr<std::vector<Tensor>> RunOnDevice(Device& device, const Graph& graph,
                                                std::span<const Tensor> inputs) {
  KILN_ASSIGN_OR_RETURN(const Compilation compilation,
                        Compilation::Create(graph, device.info(), InferenceOptions()));
  KILN_ASSIGN_OR_RETURN(const std::string file, compilation.BuildPlan());
  KILN_ASSIGN_OR_RETURN(const Plan plan, DecodePlan(file));
  KILN_ASSIGN_OR_RETURN(const std::unique_ptr<Model> model, device.Load(plan));
  KILN_RETURN_IF_ERROR(model->Poison());
  return model->Infer(inputs);
}

}  // namespace

absl::StatusOr<Engine> OpenEngine(const std::string& name) {
  if (name == "interpreter") return Engine{"the interpreter", Interpret};
  KILN_ASSIGN_OR_RETURN(const Backend backend, ParseName(name, kBackends.back()));
  KILN_ASSIGN_OR_RETURN(const std::shared_ptr<Device> device, Device::Open({.backend = backend}));
  return Engine{device->info().name + " (" + name + ")",
                [device](const Graph& graph, std::span<const Tensor> inputs) {
                  return RunOnDevice(*device, graph, inputs);
                }};
}

}  // namespace kiln::conformance
