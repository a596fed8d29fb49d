#pragma once

#include <string_view>

namespace kiln {

// Imports, simplifies and compiles the model for a target that its bytes pick. Aborts unless the
// result is a valid plan or a refusal that blames the model.
void FuzzCompiler(std::string_view model);

}  // namespace kiln
