#pragma once

#include <string>

#include "compiler/codegen/dialect.h"

// How a GLSL kernel declares its objects and its scalars, on OpenGL ES or on Vulkan.
namespace kiln {

// The type of so many words.
std::string GlslWords(int count);

// For each buffer B this also defines B_getN and B_setN, which take N words, and B_put for less
// than a word. They take a tensor's offset, which is the macro OFFSET of its number. For each
// external texture T it defines T_texel, which stands in for texelFetch.
std::string DeclareGlslArguments(const KernelParts& parts, Backend backend);

}  // namespace kiln
