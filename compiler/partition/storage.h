#pragma once

#include "compiler/partition/partition.h"

namespace kiln {

// Narrows the float slots that can be narrowed, and moves those into images that can be moved.
//
// Weights become bytes or halves at any precision if that loses nothing. At f16, weights and
// intermediates become halves, except for FindFloatValues and what is written lane by lane.
void ChooseStorage(Partition& partition);

}  // namespace kiln
