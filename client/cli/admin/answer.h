#pragma once

#include <google/protobuf/message.h>

#include "client/cli/report/report.h"
#include "client/net/connection.h"

namespace kiln {

// Field by field. Names say how to show a value: a digest, a size in bytes, a time in "_unix_us".
// A nested message's fields stand in its place, and an empty next_page is left out.
Report ToReport(const google::protobuf::Message& message);

template <typename Response>
absl::StatusOr<Report> Show(const Connection& server, const google::protobuf::Message& request) {
  KILN_ASSIGN_OR_RETURN(const Response response, server.Ask<Response>(request));
  return ToReport(response);
}

// The request's page of a listing. With `all`, the later ones too.
template <typename Response>
absl::StatusOr<Response> AskPages(const Connection& server, auto request, bool all) {
  Response list;
  do {
    KILN_ASSIGN_OR_RETURN(const Response page, server.Ask<Response>(request));
    list.MergeFrom(page);
    list.set_next_page(page.next_page());
    request.set_page(page.next_page());
  } while (all && !list.next_page().empty());
  return list;
}

}  // namespace kiln
