#include "client/java/jni/java.h"

namespace kiln::jni {

void Java::Refuse(const char* cause) const {
  env_->ThrowNew(Class("java/lang/IllegalArgumentException"), cause);
  throw PendingException();
}

jobject Java::Given(jobject object) const {
  if (object == nullptr) Refuse("a required value is null");
  return object;
}

std::string Java::Text(jobject string) const {
  auto* const encode = Method(string, "getBytes", "(Ljava/lang/String;)[B");
  jobject charset = Checked(env_->NewStringUTF("UTF-8"));
  auto* const bytes =
      static_cast<jbyteArray>(Checked(env_->CallObjectMethod(string, encode, charset)));
  const jsize size = env_->GetArrayLength(bytes);
  std::string text(size, '\0');
  env_->GetByteArrayRegion(bytes, 0, size, reinterpret_cast<jbyte*>(text.data()));
  env_->DeleteLocalRef(bytes);
  env_->DeleteLocalRef(charset);
  if (text.find('\0') != std::string::npos) Refuse("a text has a zero character");
  return text;
}

jobject Java::String(std::string_view text) const {
  Checked(env_->PushLocalFrame(4));
  jobject bytes = Bytes({text.data(), text.size()});
  jobject charset = Checked(env_->NewStringUTF("UTF-8"));
  return env_->PopLocalFrame(
      New(Class("java/lang/String"), "([BLjava/lang/String;)V", bytes, charset));
}

jobject Java::Strings(const char* const* texts, size_t count) const {
  const auto size = static_cast<jsize>(count);
  jobjectArray array = Checked(env_->NewObjectArray(size, Class("java/lang/String"), nullptr));
  for (jsize i = 0; i < size; ++i) {
    jobject string = String(texts[i]);
    env_->SetObjectArrayElement(array, i, string);
    env_->DeleteLocalRef(string);
  }
  return array;
}

jbyteArray Java::Bytes(kiln_bytes bytes) const {
  const auto size = static_cast<jsize>(bytes.size);
  jbyteArray array = Checked(env_->NewByteArray(size));
  env_->SetByteArrayRegion(array, 0, size, static_cast<const jbyte*>(bytes.data));
  return array;
}

jlongArray Java::LongArray(const int64_t* numbers, size_t count) const {
  jlongArray array = Checked(env_->NewLongArray(static_cast<jsize>(count)));
  env_->SetLongArrayRegion(array, 0, static_cast<jsize>(count), numbers);
  return array;
}

std::vector<int64_t> Java::Longs(jobject array) const {
  auto* const typed = static_cast<jlongArray>(Given(array));
  std::vector<int64_t> numbers(env_->GetArrayLength(typed));
  env_->GetLongArrayRegion(typed, 0, static_cast<jsize>(numbers.size()), numbers.data());
  return numbers;
}

std::vector<float> Java::Floats(jobject array) const {
  auto* const typed = static_cast<jfloatArray>(Given(array));
  std::vector<float> numbers(env_->GetArrayLength(typed));
  env_->GetFloatArrayRegion(typed, 0, static_cast<jsize>(numbers.size()), numbers.data());
  return numbers;
}

std::vector<jobject> Java::Objects(jobject array) const {
  auto* const typed = static_cast<jobjectArray>(Given(array));
  const jsize size = env_->GetArrayLength(typed);
  // With those that their fields take.
  constexpr jsize kReferencesEach = 8;
  Checked(env_->EnsureLocalCapacity(kReferencesEach * (size + 4)));
  std::vector<jobject> objects(size);
  for (jsize i = 0; i < size; ++i) objects[i] = env_->GetObjectArrayElement(typed, i);
  return objects;
}

kiln_bytes Java::Memory(jobject buffer) const {
  const jlong size = env_->GetDirectBufferCapacity(Given(buffer));
  if (size < 0) Refuse("the buffer is not direct");
  return {env_->GetDirectBufferAddress(buffer), static_cast<size_t>(size)};
}

jmethodID Java::Method(jobject object, const char* name, const char* signature) const {
  jclass type = env_->GetObjectClass(Given(object));
  auto* const method = Checked(env_->GetMethodID(type, name, signature));
  env_->DeleteLocalRef(type);
  return method;
}

jfieldID Java::Field(jobject object, const char* name, const char* signature) const {
  jclass type = env_->GetObjectClass(object);
  auto* const field = Checked(env_->GetFieldID(type, name, signature));
  env_->DeleteLocalRef(type);
  return field;
}

std::optional<std::string> Fields::Text(const char* name, const char* type) const {
  jobject value = Object(name, type);
  if (value == nullptr) return std::nullopt;
  auto* const print = java_.Method(value, "toString", "()Ljava/lang/String;");
  return java_.Text(java_.Checked(java_->CallObjectMethod(value, print)));
}

std::optional<int32_t> Fields::Ordinal(const char* name, const char* type) const {
  jobject value = Object(name, type);
  if (value == nullptr) return std::nullopt;
  return java_.Checked(java_->CallIntMethod(value, java_.Method(value, "ordinal", "()I")));
}

void RethrowInJava(Java java) noexcept {
  if (java->ExceptionCheck() == JNI_TRUE) return;
  const auto raise = [&](jint code, const char* message) {
    jobject text = java.String(message);
    java->Throw(static_cast<jthrowable>(
        java.New(java.Class("kiln/sdk/KilnException"), "(ILjava/lang/String;)V", code, text)));
  };
  try {
    try {
      throw;
    } catch (const sdk::Error& error) {
      raise(error.code(), error.what());
    } catch (const std::exception& error) {
      raise(KILN_INTERNAL, error.what());
    }
  } catch (const PendingException&) {
    // Java has no memory for it, and says that instead.
    return;
  }
}

}  // namespace kiln::jni
