#include "compiler/import/buckets.h"

#include <algorithm>
#include <bit>

#include "absl/strings/str_cat.h"

namespace kiln {
namespace {

// Below this, launches take more time than the elements do.
constexpr int64_t kLeastBound = 16;
// Each has kernels of its own for a driver to build.
constexpr size_t kMostBuckets = 5;

// Any other tensor has the layout of the bounds.
bool AreDenseCpuMemory(const std::map<std::string, IoFormat>& formats) {
  return std::ranges::all_of(formats,
                             [](const auto& named) { return named.second.is_dense_on_cpu(); });
}

// Its extents, with -1 for those that are bounded.
std::vector<Shape> OpenShapes(const Graph& graph, bool of_inputs) {
  const GraphDimensions& dimensions = graph.dimensions();
  std::vector<Shape> shapes;
  for (const Port& port : of_inputs ? graph.inputs() : graph.outputs()) {
    shapes.push_back(graph[port.node].shape);
  }
  shapes.resize(shapes.size() - dimensions.CountPorts(of_inputs));
  for (const auto& [port, axes] : of_inputs ? dimensions.inputs : dimensions.outputs) {
    for (const BoundedAxis bounded : axes) shapes[port][bounded.axis] = -1;
  }
  return shapes;
}

}  // namespace

std::vector<EntryPointRequest> ListBuckets(const EntryPointRequest& request, const Graph& graph) {
  const InferenceOptions& inference = request.options.inference;
  // A bucket would have states of its own.
  if (inference.usage == Usage::kFastSingleAnswer || !graph.states().empty() ||
      !AreDenseCpuMemory(inference.input_formats) || !AreDenseCpuMemory(inference.output_formats)) {
    return {};
  }
  uint64_t largest = 1;
  for (const GraphDimensions::Entry& dimension : graph.dimensions().list) {
    if (dimension.is_input) largest = std::max<uint64_t>(largest, dimension.bound);
  }
  std::vector<EntryPointRequest> buckets;
  for (auto bound = static_cast<int64_t>(std::bit_floor(largest - 1));
       bound >= kLeastBound && buckets.size() < kMostBuckets; bound /= 2) {
    EntryPointRequest& bucket = buckets.emplace_back(request);
    bucket.is_required = false;
    absl::StrAppend(&bucket.signature.name, "..", bound);
    for (auto& [name, shape] : bucket.options.import.input_shapes) {
      for (int64_t& extent : shape) extent = std::max(extent, -bound);
    }
  }
  return buckets;
}

bool CanStandIn(const Graph& bucket, const Graph& whole) {
  return bucket.dimensions().guessed_bound == whole.dimensions().guessed_bound &&
         OpenShapes(bucket, /*of_inputs=*/true) == OpenShapes(whole, /*of_inputs=*/true) &&
         OpenShapes(bucket, /*of_inputs=*/false) == OpenShapes(whole, /*of_inputs=*/false);
}

}  // namespace kiln
