// A libandroid.so for the stand-in HardwareBuffer of this folder and the mock of EGL.
#include <jni.h>

#include "tests/library/mock_egl.h"

// The result lasts until the next call.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" AHardwareBuffer* AHardwareBuffer_fromHardwareBuffer(JNIEnv* env, jobject object) {
  static AHardwareBuffer buffer;
  jclass type = env->GetObjectClass(object);
  jobject rgba =
      env->GetObjectField(object, env->GetFieldID(type, "rgba", "Ljava/nio/ByteBuffer;"));
  buffer = {env->GetIntField(object, env->GetFieldID(type, "width", "I")),
            env->GetIntField(object, env->GetFieldID(type, "height", "I")),
            static_cast<const uint8_t*>(env->GetDirectBufferAddress(rgba))};
  return &buffer;
}
