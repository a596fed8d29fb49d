// The native methods of Model.
#include <algorithm>
#include <array>

#include "client/java/jni/hardware_buffer.h"
#include "client/java/jni/java.h"

namespace kiln::jni {
namespace {

using sdk::internal::Check;
using sdk::internal::Get;

constexpr char kBuffer[] = "Ljava/nio/ByteBuffer;";

kiln_model* ModelOf(jlong handle) { return Pointer<kiln_model>(handle); }

kiln_frame ReadFrame(Java java, jobject object) {
  const Fields fields(java, object);
  kiln_frame frame = {.struct_size = sizeof(frame),
                      .width = static_cast<uint32_t>(fields.Int("width")),
                      .height = static_cast<uint32_t>(fields.Int("height")),
                      .colors = fields.Ordinal("colors", "Lkiln/sdk/Frame$Colors;").value_or(0),
                      .tilt = fields.Float("tilt"),
                      .rotation = fields.Int("rotation"),
                      .mirror = fields.Flag("mirror"),
                      .letterbox = fields.Flag("letterbox")};
  const std::vector<float> crop = java.Floats(fields.Object("crop", "[F"));
  if (crop.size() != std::size(frame.crop)) java.Refuse("a crop has four numbers");
  std::ranges::copy(crop, frame.crop);
  if (const int32_t texture = fields.Int("texture"); texture != 0) {
    frame.image = sdk::GlExternalTexture(texture);
    return frame;
  }
  if (jobject buffer = fields.Object("hardwareBuffer", "Ljava/lang/Object;")) {
    ReadHardwareBuffer(java, buffer, frame);
    return frame;
  }
  if (const std::optional<int32_t> order = fields.Ordinal("order", "Lkiln/sdk/Frame$Order;")) {
    const kiln_bytes memory = java.Memory(fields.Object("packed", kBuffer));
    Check(kiln_frame_packed(*order, frame.width, frame.height, memory, &frame));
    return frame;
  }
  std::ranges::transform(java.Objects(fields.Object("planes", "[Lkiln/sdk/Frame$Plane;")),
                         frame.planes, [&](jobject each) -> kiln_plane {
                           const Fields plane(java, each);
                           return {java.Memory(plane.Object("buffer", kBuffer)), 0,
                                   static_cast<uint32_t>(plane.Int("rowStride")),
                                   static_cast<uint32_t>(plane.Int("pixelStride"))};
                         });
  return frame;
}

}  // namespace

KILN_NATIVE(jlong, openPlan, jstring path) {
  return AtBoundary(env, [&](Java java) {
    const sdk::Plan plan(java.Text(path));
    return Handle(Get<kiln_model*>(kiln_model_load, nullptr, plan.get()));
  });
}

KILN_NATIVE(jlong, openSignature, jlong model, jstring name) {
  return AtBoundary(env, [&](Java java) {
    return Handle(
        Get<kiln_model*>(kiln_model_open_signature, ModelOf(model), java.Text(name).c_str()));
  });
}

KILN_NATIVE(void, freeModel, jlong model) { kiln_model_free(ModelOf(model)); }

KILN_NATIVE(jobjectArray, tensors, jlong model, jint side) {
  return AtBoundary(env, [&](Java java) {
    const std::vector<kiln_tensor> tensors =
        sdk::internal::List(kiln_model_tensor, ModelOf(model), side);
    jclass type = java.Class("kiln/sdk/Tensor");
    const auto count = static_cast<jsize>(tensors.size());
    jobjectArray array = java.Checked(java->NewObjectArray(count, type, nullptr));
    for (jsize i = 0; i < count; ++i) {
      const kiln_tensor& tensor = tensors[i];
      java.Checked(java->PushLocalFrame(8));
      java->SetObjectArrayElement(
          array, i,
          java.New(type, "(Ljava/lang/String;I[JJFJ[Ljava/lang/String;)V", java.String(tensor.name),
                   tensor.dtype, java.LongArray(tensor.shape, tensor.rank),
                   static_cast<jlong>(tensor.bytes), tensor.scale, tensor.zero_point,
                   java.Strings(tensor.labels, tensor.label_count)));
      java->PopLocalFrame(nullptr);
    }
    return array;
  });
}

KILN_NATIVE(jint, findTensor, jlong model, jint side, jstring name) {
  return AtBoundary(env, [&](Java java) {
    return static_cast<jint>(
        Get<size_t>(kiln_model_find_tensor, ModelOf(model), side, java.Text(name).c_str()));
  });
}

KILN_NATIVE(void, bind, jlong model, jint side, jint index, jobject buffer) {
  AtBoundary(env, [&](Java java) {
    const auto [data, size] = java.Memory(buffer);
    Check(kiln_model_bind(ModelOf(model), side, index, sdk::CpuMemory(data, size)));
  });
}

KILN_NATIVE(void, setInputShape, jlong model, jint index, jlongArray shape) {
  AtBoundary(env, [&](Java java) {
    const std::vector<int64_t> extents = java.Longs(shape);
    Check(kiln_model_set_input_shape(ModelOf(model), index, extents.data(), extents.size()));
  });
}

KILN_NATIVE(jfloatArray, setFrame, jlong model, jint index, jobject frame) {
  return AtBoundary(env, [&](Java java) {
    const kiln_frame read = ReadFrame(java, frame);
    std::array<float, 6> to_frame{};
    Check(kiln_model_set_frame(ModelOf(model), index, &read, to_frame.data()));
    jfloatArray array = java.Checked(java->NewFloatArray(to_frame.size()));
    java->SetFloatArrayRegion(array, 0, to_frame.size(), to_frame.data());
    return array;
  });
}

KILN_NATIVE(void, run, jlong model) {
  AtBoundary(env, [&](Java) { Check(kiln_model_run(ModelOf(model), KILN_FOREVER)); });
}

KILN_NATIVE(jlongArray, outputShape, jlong model, jint index, jint rank) {
  return AtBoundary(env, [&](Java java) {
    std::vector<int64_t> shape(rank);
    Check(kiln_model_output_shape(ModelOf(model), index, shape.data(), shape.size()));
    return java.LongArray(shape.data(), shape.size());
  });
}

KILN_NATIVE(void, resetState, jlong model) {
  AtBoundary(env, [&](Java) { Check(kiln_model_reset_state(ModelOf(model))); });
}

}  // namespace kiln::jni
