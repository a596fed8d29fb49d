#pragma once

#include <jni.h>

#include <cstdint>
#include <exception>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kiln/executor.hpp"

// Java's values as C++ ones, and back.
namespace kiln::jni {

// Unwinds to the native method, which returns with Java's exception pending.
struct PendingException : std::exception {};

template <typename T>
T* Pointer(jlong handle) {
  return reinterpret_cast<T*>(handle);  // NOLINT(performance-no-int-to-ptr)
}
inline jlong Handle(const void* pointer) { return reinterpret_cast<jlong>(pointer); }

// One thread's access to the virtual machine. What fails throws PendingException.
class Java {
 public:
  explicit Java(JNIEnv* env) : env_(env) {}
  JNIEnv* operator->() const { return env_; }

  template <typename T>
  T Checked(T result) const {
    if (env_->ExceptionCheck() == JNI_TRUE) throw PendingException();
    return result;
  }
  [[noreturn]] void Refuse(const char* cause) const;
  // Refuses null.
  jobject Given(jobject object) const;

  // Text is UTF-8 here, which JNI's own functions do not quite speak.
  std::string Text(jobject string) const;
  jobject String(std::string_view text) const;
  jobject Strings(const char* const* texts, size_t count) const;
  jbyteArray Bytes(kiln_bytes bytes) const;
  jlongArray LongArray(const int64_t* numbers, size_t count) const;
  std::vector<int64_t> Longs(jobject array) const;
  std::vector<float> Floats(jobject array) const;
  std::vector<jobject> Objects(jobject array) const;
  // All of a direct buffer.
  kiln_bytes Memory(jobject buffer) const;

  jclass Class(const char* name) const { return Checked(env_->FindClass(name)); }
  jobject New(jclass type, const char* signature, auto... arguments) const {
    auto* const constructor = Checked(env_->GetMethodID(type, "<init>", signature));
    return Checked(env_->NewObject(type, constructor, arguments...));
  }
  jmethodID Method(jobject object, const char* name, const char* signature) const;
  jfieldID Field(jobject object, const char* name, const char* signature) const;

 private:
  JNIEnv* env_;
};

// The fields of one object, by name.
class Fields {
 public:
  Fields(Java java, jobject object) : java_(java), object_(java.Given(object)) {}

  int32_t Int(const char* name) const { return java_->GetIntField(object_, Id(name, "I")); }
  int64_t Long(const char* name) const { return java_->GetLongField(object_, Id(name, "J")); }
  int32_t Flag(const char* name) const { return java_->GetBooleanField(object_, Id(name, "Z")); }
  float Float(const char* name) const { return java_->GetFloatField(object_, Id(name, "F")); }
  double Double(const char* name) const { return java_->GetDoubleField(object_, Id(name, "D")); }
  jobject Object(const char* name, const char* type) const {
    return java_->GetObjectField(object_, Id(name, type));
  }
  // These two are unset for null. The first also takes a File.
  std::optional<std::string> Text(const char* name, const char* type = "Ljava/lang/String;") const;
  std::optional<int32_t> Ordinal(const char* name, const char* type) const;

 private:
  jfieldID Id(const char* name, const char* type) const { return java_.Field(object_, name, type); }

  Java java_;
  jobject object_;
};

// Makes the C++ exception that is being handled Java's.
void RethrowInJava(Java java) noexcept;

// Runs the body of a native method.
template <typename Body>
auto AtBoundary(JNIEnv* env, Body body) noexcept -> decltype(body(Java(env))) {
  try {
    return body(Java(env));
  } catch (...) {
    RethrowInJava(Java(env));
    return decltype(body(Java(env)))();
  }
}

}  // namespace kiln::jni

// Defines the method of kiln.sdk.Native with that name.
#define KILN_NATIVE(Result, name, ...)                             \
  extern "C" JNIEXPORT Result JNICALL Java_kiln_sdk_Native_##name( \
      [[maybe_unused]] JNIEnv* env, jclass __VA_OPT__(, ) __VA_ARGS__)
