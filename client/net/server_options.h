#pragma once

#include <string>

#include "absl/time/time.h"
#include "client/net/http_stack.h"
#include "plan_format/protocol/address.h"

namespace kiln {

// How to reach a kiln-server. Proxies named by the environment are never used.
struct ServerOptions {
  // HOST:PORT, or those of several replicas with commas between them, for gRPC. Or one URL,
  // which takes only the calls of a device. There is no default.
  std::string address;
  // A server that has not answered the connection by then counts as down. The default is
  // MIN_CONNECT_TIMEOUT of gRPC's connection backoff protocol.
  absl::Duration connect_timeout = absl::Seconds(20);

  // TLS is used if one of the next three asks for it, and off loopback unless `insecure` is set.
  bool tls = false;
  // The contents of PEM files. Without an authority, the system's are trusted.
  std::string authority;
  std::string certificate;
  std::string private_key;
  bool insecure = false;
  // Without it or a certificate, a loopback server of this process's user takes it for an admin.
  std::string token;

  // These two go with a URL. Files are first sought at the first and their digest, without the
  // token.
  std::string files_url;
  // In place of libcurl. It sees to TLS by itself.
  HttpStack http;

  bool UsesTls(const Address& to) const {
    return tls || !authority.empty() || !certificate.empty() || (!to.IsLoopback() && !insecure);
  }
};

}  // namespace kiln
