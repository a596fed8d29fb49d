#include "compiler/partition/dataflow.h"

#include <algorithm>
#include <map>
#include <set>

namespace kiln {
namespace {

std::vector<Dataflow::Use> FindUses(const Partition& partition,
                                    const std::vector<const Fusion*>& order) {
  std::vector<Dataflow::Use> uses(partition.slots.size());
  for (int position = 0; position < std::ssize(order); ++position) {
    for (const auto& [node, slot] : order[position]->reads) {
      uses[slot.index].readers.push_back(position);
    }
    for (const Store& store : order[position]->stores) {
      uses[store.slot.index].writers.push_back(position);
    }
  }
  return uses;
}

// Depth first, but a fusion that nothing could follow yet goes as soon as it is ready. Put off, it
// would come between two that might be chained, as an attention's values would before their use.
std::vector<const Fusion*> FollowProducers(const Partition& partition,
                                           const std::vector<const Fusion*>& fusions) {
  std::vector<std::set<int>> dependents(fusions.size());
  std::vector<int> waits_for(fusions.size());
  for (const Dataflow::Use& use : FindUses(partition, fusions)) {
    for (const int writer : use.writers) {
      for (const int reader : use.readers) {
        if (dependents[writer].insert(reader).second) ++waits_for[reader];
      }
    }
  }

  std::vector<const Fusion*> order;
  std::vector<int> ready;
  const auto release = [&](int fusion) {
    const auto waits_for_others = [&](int next) { return waits_for[next] > 1; };
    if (std::ranges::all_of(dependents[fusion], waits_for_others)) {
      order.push_back(fusions[fusion]);
      for (const int next : dependents[fusion]) --waits_for[next];
    } else {
      ready.push_back(fusion);
    }
  };
  for (int fusion = static_cast<int>(fusions.size()) - 1; fusion >= 0; --fusion) {
    if (waits_for[fusion] == 0) release(fusion);
  }
  while (!ready.empty()) {
    const int fusion = ready.back();
    ready.pop_back();
    order.push_back(fusions[fusion]);
    for (auto next = dependents[fusion].rbegin(); next != dependents[fusion].rend(); ++next) {
      if (--waits_for[*next] == 0) release(*next);
    }
  }
  return order;
}

}  // namespace

bool WritesState(const Partition& partition, const Fusion& fusion) {
  return std::ranges::any_of(fusion.stores,
                             [&](const Store& store) { return partition[store.slot].persists; });
}

Dataflow TraceDataflow(const Partition& partition) {
  std::map<int, std::vector<const Fusion*>> sections;
  std::vector<const Fusion*> state_copies;
  for (const Fusion& fusion : partition.fusions) {
    (WritesState(partition, fusion) ? state_copies : sections[fusion.section]).push_back(&fusion);
  }
  Dataflow dataflow;
  for (const auto& [section, fusions] : sections) {
    const std::vector<const Fusion*> order = FollowProducers(partition, fusions);
    dataflow.order.insert(dataflow.order.end(), order.begin(), order.end());
  }
  dataflow.order.insert(dataflow.order.end(), state_copies.begin(), state_copies.end());
  dataflow.uses = FindUses(partition, dataflow.order);
  return dataflow;
}

}  // namespace kiln
