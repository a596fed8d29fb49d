// The native methods of Conversation.
#include "client/java/jni/java.h"

namespace kiln::jni {
namespace {

kiln_conversation* ConversationOf(jlong handle) { return Pointer<kiln_conversation>(handle); }

}  // namespace

KILN_NATIVE(jlong, startConversation, jlong model) {
  return AtBoundary(env, [&](Java) {
    return Handle(sdk::internal::Get<kiln_conversation*>(kiln_conversation_start,
                                                         Pointer<kiln_model>(model)));
  });
}

KILN_NATIVE(void, freeConversation, jlong handle) {
  kiln_conversation_free(ConversationOf(handle));
}

KILN_NATIVE(jint, length, jlong handle) {
  return static_cast<jint>(kiln_conversation_length(ConversationOf(handle)));
}

KILN_NATIVE(jint, capacity, jlong handle) {
  return static_cast<jint>(kiln_conversation_capacity(ConversationOf(handle)));
}

KILN_NATIVE(void, begin, jlong handle, jobjectArray buffers) {
  AtBoundary(env, [&](Java java) {
    std::vector<kiln_object> inputs;
    for (jobject buffer : java.Objects(buffers)) {
      const auto [data, size] = java.Memory(buffer);
      inputs.push_back(sdk::CpuMemory(data, size));
    }
    sdk::internal::Check(
        kiln_conversation_begin(ConversationOf(handle), inputs.data(), inputs.size()));
  });
}

KILN_NATIVE(jint, feed, jlong handle, jintArray given, jobject how) {
  return AtBoundary(env, [&](Java java) {
    const Fields fields(java, how);
    if (fields.Int("topK") < 0) java.Refuse("topK is negative");
    const kiln_sampling sampling = {sizeof(sampling), fields.Float("temperature"),
                                    static_cast<uint32_t>(fields.Int("topK")), fields.Float("topP"),
                                    static_cast<uint64_t>(fields.Long("seed"))};
    java.Given(given);
    std::vector<int32_t> tokens(java->GetArrayLength(given));
    java->GetIntArrayRegion(given, 0, static_cast<jsize>(tokens.size()), tokens.data());
    return sdk::internal::Get<int32_t>(kiln_conversation_feed, ConversationOf(handle),
                                       tokens.data(), tokens.size(), &sampling);
  });
}

KILN_NATIVE(jfloatArray, logits, jlong handle) {
  return AtBoundary(env, [&](Java java) {
    std::vector<float> logits(kiln_conversation_vocabulary(ConversationOf(handle)));
    sdk::internal::Check(
        kiln_conversation_logits(ConversationOf(handle), logits.data(), logits.size()));
    const auto count = static_cast<jsize>(logits.size());
    jfloatArray array = java.Checked(java->NewFloatArray(count));
    java->SetFloatArrayRegion(array, 0, count, logits.data());
    return array;
  });
}

KILN_NATIVE(void, rewind, jlong handle, jint length) {
  AtBoundary(env, [&](Java) {
    sdk::internal::Check(kiln_conversation_rewind(ConversationOf(handle), length));
  });
}

}  // namespace kiln::jni
