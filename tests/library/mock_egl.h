#pragma once

#include <cstdint>
#include <map>
#include <string>

// A libEGL.so.1 that passes calls on to the system's, and adds what a phone's has:
//  - a dma-buf is any file, in ABGR8888 or in NV12 of BT.601 with full range;
//  - an AHardwareBuffer is the struct below;
//  - a sync file is a pipe or an eventfd, which has signalled once it can be read.
// An import copies the pixels, and a wait blocks the thread that has the context.
struct AHardwareBuffer {
  int32_t width, height;
  // Null for a buffer that a GPU cannot sample.
  const uint8_t* rgba;
};

struct MockEgl {
  // An extension that is not listed.
  std::string hidden;
  // Unless empty, GL_RENDERER and GL_VERSION.
  std::string renderer, version;
  // How many an external texture says that it takes.
  int texture_units = 1;
  // A letter for each: Waited for a fence, Drew, dispatched a Kernel, made a Sync, Flushed,
  // Exported it.
  std::string calls;
  // Those of the last dma-buf.
  std::map<int32_t, int32_t> attributes;
  // How many have not been destroyed.
  int images = 0, syncs = 0;
};

MockEgl& TheMockEgl();
