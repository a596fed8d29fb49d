#include "compiler/import/onnx/schedule.h"

#include <algorithm>
#include <set>
#include <string_view>
#include <unordered_map>

#include "plan_format/support/status_macros.h"

namespace kiln::onnx {
namespace {

// The node that writes each tensor.
using Writers = std::unordered_map<std::string_view, int>;

absl::StatusOr<Writers> FindWriters(const Nodes& nodes) {
  Writers writers;
  for (int i = 0; i < nodes.size(); ++i) {
    for (const std::string& name : nodes[i].output()) {
      if (!name.empty() && !writers.emplace(name, i).second) {
        return absl::InvalidArgumentError("the tensor '" + name + "' is written twice");
      }
    }
  }
  return writers;
}

void AppendWriter(const Writers& writers, std::string_view name, std::vector<int>& list) {
  if (const auto found = writers.find(name); found != writers.end()) list.push_back(found->second);
}

using NameSet = std::set<std::string_view>;

// What a subgraph reads of the tensors around it, which its node does not list as inputs. A name
// that it defines is its own, even if a tensor outside has it too.
NameSet OuterNames(const GraphProto& graph) {
  NameSet names;
  for (const ValueInfoProto& output : graph.output()) names.insert(output.name());
  for (const NodeProto& node : graph.node()) {
    names.insert(node.input().begin(), node.input().end());
    for (const AttributeProto& attribute : node.attribute()) names.merge(OuterNames(attribute.g()));
  }
  for (const ValueInfoProto& input : graph.input()) names.erase(input.name());
  for (const TensorProto& tensor : graph.initializer()) names.erase(tensor.name());
  for (const auto& tensor : graph.sparse_initializer()) names.erase(tensor.values().name());
  for (const NodeProto& node : graph.node()) {
    for (const std::string& name : node.output()) names.erase(name);
  }
  return names;
}

void AppendSources(const Writers& writers, const NodeProto& node, std::vector<int>& sources) {
  for (const std::string& name : node.input()) AppendWriter(writers, name, sources);
  for (const AttributeProto& attribute : node.attribute()) {
    for (const std::string_view name : OuterNames(attribute.g())) {
      AppendWriter(writers, name, sources);
    }
  }
}

// A depth-first search with a stack of its own, since models are deep.
absl::StatusOr<std::vector<int>> SourcesFirst(const Nodes& nodes, const Writers& writers,
                                              const std::vector<int>& roots) {
  enum class Mark : uint8_t { kNew, kOpen, kDone };
  std::vector<Mark> marks(nodes.size(), Mark::kNew);
  std::vector<int> order;
  std::vector<int> stack(roots.rbegin(), roots.rend());
  while (!stack.empty()) {
    const int index = stack.back();
    if (marks[index] != Mark::kNew) {
      if (marks[index] == Mark::kOpen) order.push_back(index);
      marks[index] = Mark::kDone;
      stack.pop_back();
      continue;
    }
    marks[index] = Mark::kOpen;
    const auto first_source = std::ssize(stack);
    AppendSources(writers, nodes[index], stack);
    if (std::any_of(stack.begin() + first_source, stack.end(),
                    [&](int source) { return marks[source] == Mark::kOpen; })) {
      return absl::InvalidArgumentError("the graph has a cycle through node " +
                                        std::to_string(index));
    }
  }
  return order;
}

}  // namespace

absl::StatusOr<std::vector<int>> Schedule(const Nodes& nodes,
                                          const std::vector<std::string>& results) {
  KILN_ASSIGN_OR_RETURN(const Writers writers, FindWriters(nodes));
  std::vector<int> roots;
  for (const std::string& name : results) AppendWriter(writers, name, roots);
  KILN_ASSIGN_OR_RETURN(std::vector<int> needed, SourcesFirst(nodes, writers, roots));
  std::ranges::sort(needed);
  return SourcesFirst(nodes, writers, needed);
}

}  // namespace kiln::onnx
