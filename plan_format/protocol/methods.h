#pragma once

#include <google/protobuf/descriptor.h>

#include <string>
#include <vector>

// The methods of service.proto and admin.proto. Both sides find them by their request types, so
// neither needs generated stubs.
namespace kiln {

using Method = google::protobuf::MethodDescriptor;

const std::vector<const Method*>& AllMethods();
// There must be one.
const Method& MethodOf(const google::protobuf::Descriptor* request);

// "/kiln.v1.Plans/GetPlan".
const std::string& PathOf(const Method& method);

// Whether it is an admin's, and changes something or gives out secrets.
bool IsAdminAction(const Method& method);

}  // namespace kiln
