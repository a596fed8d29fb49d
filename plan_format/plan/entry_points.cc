#include "plan_format/plan/entry_points.h"

#include <algorithm>
#include <iterator>

#include "absl/strings/str_cat.h"
#include "plan_format/support/status_macros.h"

namespace kiln {

std::vector<EntryPoint> EntryPointsOf(const Plan& plan) {
  std::vector<EntryPoint> entries = {{plan.name, plan.refusal, plan.inputs, plan.outputs,
                                      plan.operations, plan.checks, plan.dimensions, plan.loops}};
  entries.insert(entries.end(), plan.other_entry_points.begin(), plan.other_entry_points.end());
  return entries;
}

std::vector<EntryPoint> SignaturesOf(const Plan& plan) {
  std::vector<EntryPoint> entries = EntryPointsOf(plan);
  std::erase_if(entries, [](const EntryPoint& entry) { return entry.bucket_of.has_value(); });
  return entries;
}

Plan WithEntryPoints(Plan plan, std::vector<EntryPoint> entries) {
  EntryPoint& first = entries.front();
  plan.name = std::move(first.name);
  plan.refusal = std::move(first.refusal);
  plan.inputs = std::move(first.inputs);
  plan.outputs = std::move(first.outputs);
  plan.operations = std::move(first.operations);
  plan.checks = std::move(first.checks);
  plan.dimensions = std::move(first.dimensions);
  plan.loops = std::move(first.loops);
  entries.erase(entries.begin());
  plan.other_entry_points = std::move(entries);
  return plan;
}

absl::StatusOr<size_t> FindEntryPoint(std::span<const std::string> names, const std::string& name) {
  if (name.empty()) return 0;
  std::string known;
  for (size_t i = 0; i < names.size(); ++i) {
    if (names[i] == name) return i;
    if (!names[i].empty()) absl::StrAppend(&known, known.empty() ? "only '" : ", '", names[i], "'");
  }
  return absl::InvalidArgumentError(absl::StrCat(
      "there is no signature '", name, "': the model has ", known.empty() ? "none" : known));
}

absl::StatusOr<size_t> FindEntryPoint(std::span<const EntryPoint> entries,
                                      const std::string& name) {
  std::vector<std::string> names;
  for (const EntryPoint& entry : entries) {
    names.push_back(entry.bucket_of && entry.name != name ? "" : entry.name);
  }
  return FindEntryPoint(names, name);
}

absl::Status CheckRuns(const EntryPoint& entry) {
  if (entry.refusal.empty()) return absl::OkStatus();
  const std::string label =
      entry.name.empty() ? "the first subgraph" : absl::StrCat("signature '", entry.name, "'");
  return absl::UnimplementedError(absl::StrCat(label, " cannot run: ", entry.refusal));
}

absl::StatusOr<Plan> SelectEntryPoint(const Plan& plan, const std::string& name) {
  const std::vector<EntryPoint> entries = EntryPointsOf(plan);
  KILN_ASSIGN_OR_RETURN(const size_t index, FindEntryPoint(entries, name));
  KILN_RETURN_IF_ERROR(CheckRuns(entries[index]));
  std::vector<EntryPoint> selected = {entries[index]};
  for (const EntryPoint& entry : entries) {
    if (entry.bucket_of == index) selected.emplace_back(entry).bucket_of = 0;
  }
  return WithEntryPoints(plan, std::move(selected));
}

Plan JoinEntryPoints(Plan plan) {
  std::vector<EntryPoint> joined(1);
  for (EntryPoint& entry : EntryPointsOf(plan)) {
    std::ranges::move(entry.inputs, std::back_inserter(joined[0].inputs));
    std::ranges::move(entry.outputs, std::back_inserter(joined[0].outputs));
    std::ranges::move(entry.operations, std::back_inserter(joined[0].operations));
  }
  return WithEntryPoints(std::move(plan), std::move(joined));
}

}  // namespace kiln
