#pragma once

namespace kiln {

// It changes whenever the same request would give another plan or check.
inline constexpr char kCompilerVersion[] = "7";

// It changes when a config comes to mean other code, so that old measurements no longer apply.
inline constexpr char kGeneratorVersion[] = "1";

}  // namespace kiln
