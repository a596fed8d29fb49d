// The implicit GEMM of contract.cc for an ungrouped contraction, with a block of the result for
// each work group. The depth runs over the taps, each with its channels padded to whole vectors.
#include "compiler/kernels/families.h"
#include "compiler/kernels/pipeline.h"

namespace kiln {

void EmitBlockOfProduct(Stage& stage, const BlockLayout& layout) {
  KernelBuilder& k = stage.builder;
  const Block& block = layout.block;
  const Geometry& geometry = stage.geometry;
  const Coordinates which =
      Unflatten(stage.group, Shape{geometry.outer, DivideUp(geometry.run, block.rows),
                                   DivideUp(geometry.vectors * kLanes, block.columns)});
  const Spot corner = {which[0], which[1] * block.rows, which[2] * (block.columns / kLanes)};
  const Ints window = ContractedWindow(stage);
  const int64_t channels = RoundUp(ContractedDepth(stage), kLanes);

  const auto locate = [&](auto coordinates_of, const Place& output, const Index& depth) {
    return RunStart{
        coordinates_of(stage, output, Unflatten(depth / channels, window), depth % channels),
        Condition::Less(depth, ElementCount(window) * channels)};
  };
  const auto inputs = [&](const Index& step, const Index& row, const Index& depth) {
    const Cell output = stage.CellAt({corner.outer, corner.position + row, 0});
    RunStart start = locate(ContractedInputsAt, output.place, step * block.depth + depth);
    // Rows past the end would all wait for the same line of the cache.
    start.is_valid = start.is_valid & output.is_valid;
    return start;
  };
  const RightRows form = layout.form;
  const auto weights = [&](const Index& step, Index depth, Index column) {
    if (form == RightRows::kOneColumn) std::swap(depth, column);
    Place output = stage.CellAt({corner.outer, 0, 0}).place;
    output.at.back() = corner.vector * kLanes + column;
    return locate(ContractedWeightsAt, output, step * block.depth + depth);
  };

  const std::unique_ptr<Multiplier> sums = block.unit == MatrixUnit::kCooperative
                                               ? MakeCooperativeMultiplier(k, layout)
                                               : MakeRowMultiplier(k, layout, block.columns);
  RunSteps(stage, layout, layout.steps, {inputs, weights},
           [&](const Index& /*step*/, const Panel& left, const Panel& right,
               absl::FunctionRef<void()> load_ahead) {
             sums->Add(left, right, form, load_ahead);
             sums->Await(layout.lag);
           });
  if (layout.lag > 0) sums->Await(0);
  WriteBlock(stage, layout, *sums, corner);
}

}  // namespace kiln
