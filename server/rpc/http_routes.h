#pragma once

#include "server/rpc/http_listener.h"
#include "server/rpc/router.h"

// What the server's two HTTP ports answer.
namespace kiln {

// The calls of plan_format/protocol/http.h.
HttpResponse AnswerDevice(Router& router, const HttpRequest& request);
// Those of them that need no waiting.
std::optional<HttpResponse> AnswerDeviceAtOnce(Router& router, const HttpRequest& request);

// /metrics and /healthz.
HttpResponse AnswerMonitor(Metrics& metrics, bool is_draining, const HttpRequest& request);

}  // namespace kiln
