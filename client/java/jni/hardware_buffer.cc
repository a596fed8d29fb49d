#include "client/java/jni/hardware_buffer.h"

#include <dlfcn.h>

namespace kiln::jni {
namespace {

using Unwrap = void*(JNIEnv*, jobject);

// It is looked up, so that the library also loads where there is no Android.
Unwrap* FindUnwrap() {
  void* const library = dlopen("libandroid.so", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return nullptr;
  return reinterpret_cast<Unwrap*>(dlsym(library, "AHardwareBuffer_fromHardwareBuffer"));
}

}  // namespace

void ReadHardwareBuffer(Java java, jobject buffer, kiln_frame& frame) {
  static Unwrap* const kUnwrap = FindUnwrap();
  if (kUnwrap == nullptr) java.Refuse("this system lacks AHardwareBuffer_fromHardwareBuffer");
  // These throw for a buffer that is closed, which must not be unwrapped.
  frame.width = java.Checked(java->CallIntMethod(buffer, java.Method(buffer, "getWidth", "()I")));
  frame.height = java.Checked(java->CallIntMethod(buffer, java.Method(buffer, "getHeight", "()I")));
  frame.image = sdk::HardwareBuffer(kUnwrap(java.operator->(), buffer));
}

}  // namespace kiln::jni
