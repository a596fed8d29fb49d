#pragma once

#include <string>
#include <vector>

#include "plan_format/device/gpu_info.h"
#include "plan_format/plan/plan_generated.h"

// Between GpuInfo and its FlatBuffers table. Only plan_format includes this.
namespace kiln {

flatbuffers::Offset<fb::GpuInfo> Pack(flatbuffers::FlatBufferBuilder& builder, const GpuInfo& gpu);

// These take what the FlatBuffers verifier has passed.
GpuInfo Unpack(const fb::GpuInfo& table);
std::vector<std::string> UnpackStrings(
    const flatbuffers::Vector<flatbuffers::Offset<flatbuffers::String>>& strings);

// A copy of the finished buffer.
std::string BytesOf(const flatbuffers::FlatBufferBuilder& builder);

}  // namespace kiln
