#include "client/cli/admin/answer.h"

#include <google/protobuf/reflection.h>

#include <set>

#include "absl/strings/strip.h"
#include "absl/time/time.h"

namespace kiln {
namespace {

using google::protobuf::FieldDescriptor;
using google::protobuf::Message;

Field NumberField(const std::string& name, int64_t number) {
  if (absl::string_view stem = name; absl::ConsumeSuffix(&stem, "_unix_us")) {
    return {std::string(stem), absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::FromUnixMicros(number),
                                                absl::UTCTimeZone())};
  }
  if (name == "size" || name.ends_with("_bytes"))
    return {name, Bytes{static_cast<uint64_t>(number)}};
  return {name, number};
}

Field ListField(const Message& message, const FieldDescriptor& field) {
  const google::protobuf::Reflection& read = *message.GetReflection();
  if (field.cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
    const auto texts = read.GetRepeatedFieldRef<std::string>(message, &field);
    return {field.name(), std::vector<std::string>(texts.begin(), texts.end())};
  }
  if (field.cpp_type() == FieldDescriptor::CPPTYPE_UINT32) {
    const auto numbers = read.GetRepeatedFieldRef<uint32_t>(message, &field);
    return {field.name(), Shape(numbers.begin(), numbers.end())};
  }
  Table rows;
  for (int i = 0; i < read.FieldSize(message, &field); ++i)
    rows.push_back(ToReport(read.GetRepeatedMessage(message, &field, i)));
  return {field.name(), rows};
}

Field ToField(const Message& message, const FieldDescriptor& field) {
  static const auto* const digests =
      new std::set<std::string>{"digest", "model", "plan", "device_class", "driver"};
  const google::protobuf::Reflection& read = *message.GetReflection();
  const std::string& name = field.name();
  if (field.is_repeated()) return ListField(message, field);
  switch (field.cpp_type()) {
    case FieldDescriptor::CPPTYPE_BOOL:
      return {name, read.GetBool(message, &field)};
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return {name, read.GetDouble(message, &field)};
    case FieldDescriptor::CPPTYPE_UINT32:
      return NumberField(name, read.GetUInt32(message, &field));
    case FieldDescriptor::CPPTYPE_UINT64:
      return NumberField(name, Count(read.GetUInt64(message, &field)));
    case FieldDescriptor::CPPTYPE_INT64:
      return NumberField(name, read.GetInt64(message, &field));
    default:
      if (digests->contains(name)) return {name, Hash{read.GetString(message, &field)}};
      return {name, read.GetString(message, &field)};
  }
}

}  // namespace

Report ToReport(const Message& message) {
  const google::protobuf::Descriptor& type = *message.GetDescriptor();
  Report report;
  const google::protobuf::Reflection& read = *message.GetReflection();
  for (int i = 0; i < type.field_count(); ++i) {
    const FieldDescriptor& field = *type.field(i);
    const bool is_nested = field.message_type() != nullptr && !field.is_repeated();
    if ((is_nested || field.name() == "next_page") && !read.HasField(message, &field)) continue;
    report = std::move(report) + (is_nested ? ToReport(read.GetMessage(message, &field))
                                            : Report{ToField(message, field)});
  }
  return report;
}

}  // namespace kiln
