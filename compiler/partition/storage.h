#pragma once

#include "compiler/partition/partition.h"

namespace kiln {

// Narrows the float slots that can be narrowed, and moves those into images that can be moved.
//
// Weights become bytes or halves at any precision if that loses nothing, and halves at f16 if they
// are in range. Intermediates become halves at f16, with the exceptions that docs/architecture.md
// lists.
void ChooseStorage(Partition& partition);

}  // namespace kiln
