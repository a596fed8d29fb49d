#pragma once

#include <google/protobuf/message.h>

#include "client/cli/report/report.h"
#include "client/net/connection.h"

namespace kiln {

// Field by field. Names say how to show a value: a digest, a size in bytes, a time in "_unix_us".
Report ToReport(const google::protobuf::Message& message);

template <typename Response>
absl::StatusOr<Report> Show(const Connection& server, const google::protobuf::Message& request) {
  KILN_ASSIGN_OR_RETURN(const Response response, server.Ask<Response>(request));
  return ToReport(response);
}

}  // namespace kiln
