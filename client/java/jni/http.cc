#include "client/java/jni/http.h"

namespace kiln::jni {
namespace {

// Lets this thread call Java, with a frame for its references.
class Attachment {
 public:
  explicit Attachment(JavaVM* machine) : machine_(machine) {
    is_new_ = machine->GetEnv(reinterpret_cast<void**>(&env_), JNI_VERSION_1_6) == JNI_EDETACHED;
#ifdef __ANDROID__
    JNIEnv** const to = &env_;
#else
    auto* const to = reinterpret_cast<void**>(&env_);
#endif
    if (is_new_ && machine->AttachCurrentThreadAsDaemon(to, nullptr) != JNI_OK) env_ = nullptr;
    has_frame_ = env_ != nullptr && env_->PushLocalFrame(kReferences) == JNI_OK;
  }
  Attachment(const Attachment&) = delete;
  Attachment& operator=(const Attachment&) = delete;
  ~Attachment() {
    if (has_frame_) env_->PopLocalFrame(nullptr);
    if (is_new_ && env_ != nullptr) machine_->DetachCurrentThread();
  }

  // Null while the virtual machine shuts down.
  JNIEnv* env() const { return env_; }

 private:
  static constexpr jint kReferences = 16;

  JavaVM* machine_;
  JNIEnv* env_ = nullptr;
  bool is_new_ = false;
  bool has_frame_ = false;
};

kiln_error* Failure(const char* message) { return kiln_error_new(KILN_UNAVAILABLE, message, 0); }

}  // namespace

JavaHttpStack::JavaHttpStack(Java java, jobject stack)
    : call_class_(static_cast<jclass>(java->NewGlobalRef(java.Class("kiln/sdk/HttpCall")))),
      stack_(java->NewGlobalRef(stack)) {
  java->GetJavaVM(&machine_);
}

JavaHttpStack::~JavaHttpStack() {
  JNIEnv* env = nullptr;
  if (machine_->GetEnv(reinterpret_cast<void**>(&env), JNI_VERSION_1_6) != JNI_OK) return;
  env->DeleteGlobalRef(call_class_);
  env->DeleteGlobalRef(stack_);
}

kiln_error* JavaHttpStack::Perform(void* context, const kiln_http_call* call) {
  const auto& self = *static_cast<const JavaHttpStack*>(context);
  const Attachment attachment(self.machine_);
  if (attachment.env() == nullptr) return Failure("Java has stopped");
  const Java java(attachment.env());
  try {
    jobject made =
        java.New(self.call_class_, "(JLjava/lang/String;Ljava/lang/String;[Ljava/lang/String;[BD)V",
                 Handle(call), java.String(call->method), java.String(call->url),
                 java.Strings(call->headers, call->header_count), java.Bytes(call->body),
                 call->connect_timeout);
    auto* const perform =
        java.Method(made, "performWith", "(Lkiln/sdk/HttpStack;)Ljava/lang/String;");
    jobject failure = java.Checked(java->CallObjectMethod(made, perform, self.stack_));
    return failure == nullptr ? nullptr : Failure(java.Text(failure).c_str());
  } catch (const std::exception&) {
    java->ExceptionClear();
    return Failure("Java could not make the call");
  }
}

KILN_NATIVE(jboolean, receive, jlong call, jint status, jbyteArray piece, jint length) {
  return AtBoundary(env, [&](Java java) -> jboolean {
    std::vector<jbyte> bytes(length);
    java->GetByteArrayRegion(piece, 0, length, bytes.data());
    const auto* made = Pointer<const kiln_http_call>(call);
    return made->receive(made, status, {bytes.data(), bytes.size()}) != 0 ? JNI_TRUE : JNI_FALSE;
  });
}

KILN_NATIVE(jboolean, isWanted, jlong call) {
  const auto* made = Pointer<const kiln_http_call>(call);
  return made->is_wanted(made) != 0 ? JNI_TRUE : JNI_FALSE;
}

}  // namespace kiln::jni
