#include "compiler/import/control_flow.h"

#include "absl/strings/str_cat.h"

namespace kiln {

bool CheckPasses(GraphBuilder& b, int64_t passes) {
  if (passes > kMaxPasses) {
    b.Fail(absl::StrCat("the loop is over the limit of ", kMaxPasses, " passes"),
           absl::StatusCode::kResourceExhausted);
  }
  return b.ok();
}

NodeId SelectBranch(GraphBuilder& b, NodeId condition, NodeId if_true, NodeId if_false) {
  if (b.shape(if_true) != b.shape(if_false)) return FailForUnlikeBranches(b);
  return b.Map(ScalarOp::kSelect, {condition, if_true, if_false});
}

NodeId FailForUnlikeBranches(GraphBuilder& b) {
  return b.Fail("the shapes of the branches differ, so the condition must be known when compiling",
                absl::StatusCode::kUnimplemented);
}

}  // namespace kiln
