#pragma once

#include "client/java/jni/java.h"
#include "kiln/client.h"

namespace kiln::jni {

// A kiln.sdk.HttpStack, for any of the client's threads.
class JavaHttpStack {
 public:
  JavaHttpStack(Java java, jobject stack);
  JavaHttpStack(const JavaHttpStack&) = delete;
  JavaHttpStack& operator=(const JavaHttpStack&) = delete;
  ~JavaHttpStack();

  // A kiln_http_stack, whose context is one of these.
  static kiln_error* Perform(void* context, const kiln_http_call* call);

 private:
  JavaVM* machine_ = nullptr;
  // Android finds an app's classes only on the app's own threads.
  jclass call_class_;
  jobject stack_;
};

}  // namespace kiln::jni
