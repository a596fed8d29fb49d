#pragma once

#include "client/java/jni/java.h"

namespace kiln::jni {

// Sets the frame's size and image to those of an android.hardware.HardwareBuffer. The image lasts
// until that is closed.
void ReadHardwareBuffer(Java java, jobject buffer, kiln_frame& frame);

}  // namespace kiln::jni
