#pragma once

#include "compiler/partition/partition.h"

namespace kiln {

// Narrows the float slots that can be narrowed.
//
// Weights become bytes or halves at any precision if that loses nothing, and halves at f16 if they
// are in range. Intermediates become halves at f16, except for sums, squares and the like, which
// outgrow a half, and except where a kernel writes single lanes, since two threads must not share a
// word.
void ChooseStorage(Partition& partition);

}  // namespace kiln
