#include "client/api/client_options.h"

#include "absl/strings/str_split.h"
#include "executor/api/boundary.h"
#include "plan_format/support/secret_file.h"

namespace kiln {
namespace {

std::string Text(const char* given) { return given == nullptr ? "" : given; }

absl::Status CallAppsStack(kiln_http_stack stack, void* context, const HttpCall& call) {
  std::vector<const char*> headers;
  headers.reserve(call.headers.size());
  for (const std::string& header : call.headers) headers.push_back(header.c_str());
  const kiln_http_call given = {
      .method = call.method,
      .url = call.url.c_str(),
      .headers = headers.data(),
      .header_count = headers.size(),
      .body = {call.body.data(), call.body.size()},
      .connect_timeout = call.connect_seconds,
      .receive =
          [](const kiln_http_call* self, int status, kiln_bytes piece) {
            const std::string_view bytes(static_cast<const char*>(piece.data), piece.size);
            return static_cast<const HttpCall*>(self->state)->receive(status, bytes) ? 1 : 0;
          },
      .is_wanted =
          [](const kiln_http_call* self) {
            return static_cast<const HttpCall*>(self->state)->is_wanted() ? 1 : 0;
          },
      .state = &call};
  return TakeError(stack(context, &given));
}

}  // namespace

absl::StatusOr<RemoteOptions> ReadRemoteOptions(const kiln_client_options& given) {
  RemoteOptions options = {
      {.address = Text(given.server), .tls = given.tls != 0, .insecure = given.insecure != 0},
      {.folder = Text(given.cache_dir), .bundle = Text(given.bundle)},
      Text(given.device_id)};
  ServerOptions& server = options.server;
  DeviceCacheOptions& cache = options.cache;
  if (cache.bundle.empty() && (server.address.empty() || cache.folder.empty())) {
    return absl::InvalidArgumentError("a client needs a server and a cache folder, or a bundle");
  }
  if (!cache.folder.empty()) cache.folder = std::filesystem::absolute(cache.folder);
  if (given.cache_bytes != 0) cache.capacity = given.cache_bytes;
  // An empty text is refused, since a key that failed to be read must not turn the check off.
  if (given.pinned_keys != nullptr) cache.pinned_keys = absl::StrSplit(given.pinned_keys, ',');
  if (given.token != nullptr) {
    KILN_ASSIGN_OR_RETURN(server.token, CleanToken(given.token));
  }
  KILN_ASSIGN_OR_RETURN(server.authority, ReadPemFile(Text(given.ca_file)));
  KILN_ASSIGN_OR_RETURN(server.certificate, ReadPemFile(Text(given.certificate_file)));
  KILN_ASSIGN_OR_RETURN(server.private_key, ReadPemFile(Text(given.key_file)));
  server.files_url = Text(given.files_url);
  if (given.http != nullptr)
    server.http = std::bind_front(CallAppsStack, given.http, given.http_context);
  return options;
}

absl::StatusOr<LoaderOptions> ReadLoaderOptions(const kiln_client_options& given) {
  LoaderOptions options = {.switches_manually = given.switches_manually != 0,
                           .sends_reports = given.sends_reports != 0};
  if (given.refresh_interval == 0) return options;
  options.refresh_interval = absl::Seconds(given.refresh_interval);
  if (given.refresh_interval >= 1) return options;
  return absl::InvalidArgumentError("the refresh interval is at least a second");
}

}  // namespace kiln
