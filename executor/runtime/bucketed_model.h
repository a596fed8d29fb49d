#pragma once

#include <memory>
#include <vector>

#include "executor/runtime/model.h"

namespace kiln {

// An entry point and its buckets as one model. Each run takes the smallest that holds its inputs.
// `buckets` come from the largest to the smallest, and all ports are in CPU memory. Profiles and
// timings are those of `whole`.
std::unique_ptr<Model> WithBuckets(std::unique_ptr<Model> whole,
                                   std::vector<std::unique_ptr<Model>> buckets);

}  // namespace kiln
