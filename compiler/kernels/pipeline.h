#pragma once

#include <array>
#include <functional>

#include "compiler/kernels/multiplier.h"

// What blocks of products and of attentions share: panels are filled some steps before they are
// multiplied, and the sums pass through shared memory to the fusion's tail.
namespace kiln {

// Where a panel's row and column come from.
using PanelSource =
    std::function<RunStart(const Index& step, const Index& row, const Index& column)>;

// Fills a panel that no step changes. It is ready with the first step's.
void FillPanel(Stage& stage, const StreamedPanel& stream, const PanelSource& source);

// Gets the step's number and its two panels. It must call `load_ahead` once, and leave no more than
// the layout's `lag` products unfinished.
using StepBody = absl::FunctionRef<void(const Index& step, const Panel& first, const Panel& second,
                                        absl::FunctionRef<void()> load_ahead)>;
// The group agrees on `steps`, which are from 1 to the layout's.
void RunSteps(Stage& stage, const BlockLayout& layout, const Index& steps,
              const std::array<PanelSource, 2>& sources, StepBody body);

// Takes the sums as the anchor's values from `corner` on, and writes the fusion's results.
void WriteBlock(Stage& stage, const BlockLayout& layout, Multiplier& sums, const Spot& corner);

}  // namespace kiln
