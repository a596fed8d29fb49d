#pragma once

#include "compiler/partition/partition.h"

namespace kiln {

// Turns the float slots that can be halves into halves.
//
// Weights become halves at any precision if that loses nothing, and at f16 if they are in range.
// Intermediates do at f16, except for sums, squares and the like, which outgrow a half, and except
// where a kernel writes single lanes, since two threads must not share a word.
void ChooseStorage(Partition& partition);

}  // namespace kiln
