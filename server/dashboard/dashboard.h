#pragma once

#include "server/rpc/http_listener.h"
#include "server/rpc/router.h"

namespace kiln {

// The files of assets/, and as POST /api/METHOD the methods of Admin that they call, in JSON. Those
// pass through the router like any call, so they have its roles, limits and audit log.
HttpResponse AnswerBrowser(Router& router, const HttpRequest& request);

}  // namespace kiln
