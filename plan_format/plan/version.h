#pragma once

namespace kiln {

// Of the libraries, the programs and their packages, which read it from here.
inline constexpr char kVersion[] = "0.2.0";

}  // namespace kiln
