#include "plan_format/protocol/methods.h"

#include <google/protobuf/descriptor.pb.h>

#include <algorithm>
#include <map>

#include "plan_format/service/admin.pb.h"

namespace kiln {

const std::vector<const Method*>& AllMethods() {
  static const auto* const methods = [] {
    auto* all = new std::vector<const Method*>;
    for (const auto* file : {v1::Empty::descriptor()->file(), v1::Stats::descriptor()->file()}) {
      for (int i = 0; i < file->service_count(); ++i) {
        const google::protobuf::ServiceDescriptor& service = *file->service(i);
        for (int j = 0; j < service.method_count(); ++j) all->push_back(service.method(j));
      }
    }
    return all;
  }();
  return *methods;
}

const Method& MethodOf(const google::protobuf::Descriptor* request) {
  return **std::ranges::find(AllMethods(), request, &Method::input_type);
}

const std::string& PathOf(const Method& method) {
  static const auto* const paths = [] {
    auto* all = new std::map<const Method*, std::string>;
    for (const Method* each : AllMethods()) {
      (*all)[each] = "/" + each->service()->full_name() + "/" + each->name();
    }
    return all;
  }();
  return paths->at(&method);
}

bool IsAdminAction(const Method& method) {
  return method.service()->name() == "Admin" &&
         method.options().idempotency_level() != google::protobuf::MethodOptions::NO_SIDE_EFFECTS;
}

}  // namespace kiln
