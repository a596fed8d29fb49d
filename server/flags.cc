#include "server/flags.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cstdlib>
#include <thread>

#include "plan_format/support/byte_size.h"
#include "plan_format/support/secret_file.h"

namespace kiln {
namespace {

constexpr size_t kShortestAdminToken = 16;

// `parse` takes the flag's text and returns a StatusOr.
CLI::Option* AddParsed(CLI::App& app, const char* name, const char* type, auto& value, auto parse,
                       const char* help) {
  const auto take = [=, &value](const std::string& text) {
    const auto parsed = parse(text);
    if (!parsed.ok()) throw CLI::ValidationError(name, std::string(parsed.status().message()));
    value = *parsed;
  };
  return app.add_option_function<std::string>(name, take, help)->type_name(type);
}

absl::StatusOr<absl::Duration> ParseSeconds(const std::string& text) {
  absl::Duration time;
  if (absl::ParseDuration(text + "s", &time) && time > absl::ZeroDuration() &&
      time <= absl::Hours(24))
    return time;
  return absl::InvalidArgumentError(text + " is not a number of seconds above 0 and within a day");
}

absl::StatusOr<std::string> ReadAdminToken(const std::string& path) {
  absl::StatusOr<std::string> token = ReadTokenFile(path);
  if (!token.ok() || token->size() >= kShortestAdminToken) return token;
  return absl::InvalidArgumentError("the token has fewer than 16 characters");
}

void AddStorageFlags(CLI::App& app, ServerConfig& config) {
  app.add_option("--data", config.data, "The folder for the catalog and the blobs")
      ->type_name("DIR");
  app.add_option("--catalog", config.catalog, "A PostgreSQL database for the catalog")
      ->type_name("postgres://…")
      ->envname("KILN_CATALOG");
  app.add_option("--blobs", config.s3.url,
                 "An S3 bucket for the blobs; the keys come from AWS_* variables")
      ->type_name("s3://BUCKET[/PREFIX]");
  app.add_option("--s3-endpoint", config.s3.endpoint, "An S3 server other than Amazon's")
      ->type_name("URL")
      ->envname("AWS_ENDPOINT_URL");
  AddParsed(app, "--cache-size", "SIZE", config.cache_limit_bytes, ParseByteSize,
            "The limit on what may be evicted (default 10GiB)");
  AddParsed(app, "--hot-size", "SIZE", config.hot_bytes, ParseByteSize,
            "Memory for the plans most in demand (default 128MiB)");
}

void AddTrustFlags(CLI::App& app, ServerConfig& config) {
  AddParsed(app, "--tls-cert", "FILE", config.rpc.certificate, ReadPemFile,
            "The server's certificate chain");
  AddParsed(app, "--tls-key", "FILE", config.rpc.private_key, ReadPemFile, "Its private key");
  AddParsed(app, "--client-ca", "FILE", config.rpc.client_authority, ReadPemFile,
            "Accept this authority's certificates for ROLE:NAME, and require credentials");
  AddParsed(app, "--admin-token-file", "FILE", config.rpc.admin_token, ReadAdminToken,
            "Accept this token as an admin's, and require credentials");
  app.add_flag("--insecure", config.rpc.insecure,
               "Allow any host without TLS; without credentials, make every caller an admin");
}

void AddLimitFlags(CLI::App& app, ServerConfig& config) {
  const CLI::Range count(1, 100'000);
  app.add_option("--workers", config.workers.workers, "Compiles at a time (default: one per core)")
      ->check(count);
  app.add_option("--queue", config.workers.queue, "Compiles that may wait (default 64)")
      ->check(CLI::Range(0, 100'000));
  AddParsed(app, "--compile-time", "SECONDS", config.workers.time, ParseSeconds,
            "The limit on one compile, and as much again for each GiB of its model (default 120)");
  AddParsed(app, "--compile-memory", "SIZE", config.workers.memory_bytes, ParseByteSize,
            "The limit on one compile (default 4GiB)");
  AddParsed(app, "--max-upload", "SIZE", config.rpc.upload_bytes, ParseByteSize,
            "The limit on one file (default 10GiB)");
  app.add_option("--uploads", config.rpc.uploads, "Uploads at a time (default 4)")->check(count);
  app.add_option("--downloads", config.rpc.downloads, "Downloads at a time (default 2000)")
      ->check(count);
  app.add_option("--rate", config.rpc.rate,
                 "Calls a second from one address (default 1000, and any from loopback)")
      ->check(CLI::Range(0.01, 1e9));
  AddParsed(app, "--stall", "SECONDS", config.rpc.stall, ParseSeconds,
            "The limit on one piece of a transfer (default 60)");
  AddParsed(app, "--lease", "SECONDS", config.tuning_lease, ParseSeconds,
            "How long a silent tuner keeps its work (default 30)");
  AddParsed(app, "--drain", "SECONDS", config.rpc.drain, ParseSeconds,
            "How long calls may go on after SIGTERM (default 25)");
}

void ReadS3Environment(S3Options& s3) {
  for (const auto& [name, value] : {std::pair{"AWS_REGION", &s3.region},
                                    {"AWS_ACCESS_KEY_ID", &s3.access_key},
                                    {"AWS_SECRET_ACCESS_KEY", &s3.secret_key},
                                    {"AWS_SESSION_TOKEN", &s3.session_token}}) {
    if (const char* given = std::getenv(name)) *value = given;
  }
}

}  // namespace

std::variant<ServerConfig, int> ParseFlags(int argc, char** argv) {
  ServerConfig config;
  config.workers.workers = std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
  ReadS3Environment(config.s3);
  CLI::App app("Compiles models for each kind of GPU, and keeps the plans.", "kiln-server");
  app.add_option("--listen", config.listen, "Where to listen; port 0 takes any free one")
      ->type_name("HOST:PORT")
      ->required();
  app.add_option("--http", config.http,
                 "Where to serve devices over HTTP, or HTTPS with --tls-cert")
      ->type_name("HOST:PORT");
  app.add_option("--dashboard", config.dashboard,
                 "Where to serve the dashboard, over HTTPS with --tls-cert")
      ->type_name("HOST:PORT");
  app.add_option("--metrics", config.metrics,
                 "Where to serve /metrics and /healthz, over plain HTTP")
      ->type_name("HOST:PORT");
  app.add_flag("--log-calls", config.rpc.logs_every_call, "Log every call");
  app.add_option("--webhook", config.webhook, "Where to post the decisions of automatic rollouts")
      ->type_name("URL")
      ->envname("KILN_WEBHOOK");
  AddParsed(app, "--watch", "SECONDS", config.watch_interval, ParseSeconds,
            "The pause between looks at automatic rollouts (default 10)");
  AddStorageFlags(*app.add_option_group("Storage"), config);
  AddTrustFlags(*app.add_option_group("Trust"), config);
  AddLimitFlags(*app.add_option_group("Limits"), config);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kUsageError;
  }
  return config;
}

}  // namespace kiln
