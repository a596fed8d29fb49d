#pragma once

#include <string_view>

#include "compiler/import/tflite/model.h"
#include "plan_format/plan/plan.h"

namespace kiln::tflite {

// What a tensor's values stand for: its quantisation and, for an input or output of the subgraph,
// what the file's metadata says. No result depends on the metadata, so what is damaged in it is
// left out. `file` is what `model` was read from.
TensorMeaning MeaningOf(std::string_view file, const Model& model, int subgraph, bool is_input,
                        TensorId id);

}  // namespace kiln::tflite
