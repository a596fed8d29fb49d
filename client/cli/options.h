#pragma once

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "client/cli/server_flags.h"
#include "plan_format/plan/inference_options.h"

// The flags, and the kinds of flag, that `kiln` and `kiln-admin` share.
namespace kiln {

// Unlike CLI::Range, it refuses NaN.
inline CLI::Validator Between(double least, double most) {
  const auto check = [=](const std::string& text) -> std::string {
    const double number = std::strtod(text.c_str(), nullptr);
    if (number >= least && number <= most) return "";
    return absl::StrCat(text, " is not from ", least, " to ", most);
  };
  return {check, ""};
}

// An unset shell variable must not quietly mean "here".
inline std::string NotEmpty(const std::string& text) {
  return text.empty() ? "the value is empty" : "";
}

// An option that takes one value each time it is given, and so never swallows MODEL.
template <typename T>
CLI::Option* AddRepeated(CLI::App& app, const char* name, std::vector<T>& values,
                         const char* help) {
  return app.add_option(name, values, help)->allow_extra_args(false);
}

template <typename T>
void AddChoice(CLI::App& app, const char* name, T& value, const std::map<std::string, T>& choices,
               const char* help) {
  app.add_option_function<std::string>(
         name, [&value, choices](const std::string& choice) { value = choices.at(choice); }, help)
      ->check(CLI::IsMember(choices));
}

// `take` gets each value in turn, and its error is a usage error.
inline CLI::Option* AddParsed(CLI::App& app, const char* name,
                              const std::function<absl::Status(const std::string&)>& take,
                              const char* help) {
  const auto take_all = [name, take](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) {
      if (const absl::Status status = take(text); !status.ok()) {
        throw CLI::ValidationError(name, std::string(status.message()));
      }
    }
  };
  return app.add_option_function<std::vector<std::string>>(name, take_all, help)
      ->allow_extra_args(false);
}

inline void AddPrecisionFlag(CLI::App& app, std::optional<Precision>& precision, const char* help) {
  AddChoice(app, "--precision", precision,
            {{"f32", Precision::kF32}, {"f16", Precision::kF16}, {"f16-fast", Precision::kF16Fast}},
            help);
}

inline void AddLanguageFlags(CLI::App& app, InferenceOptions& options) {
  app.add_option("--context", options.context,
                 "Compile a language model for conversations of up to so many tokens")
      ->type_name("TOKENS")
      ->check(Between(1, kLongestContext));
  AddChoice(app, "--cache", options.cache,
            {{"f16", CacheType::kF16}, {"int8", CacheType::kInt8}, {"f32", CacheType::kF32}},
            "How a language model's keys and values are stored (default: f16)");
}

inline constexpr char kServerVariable[] = "KILN_SERVER";

// Returns --server.
inline CLI::Option* AddServerFlags(CLI::App& app, ServerFlags& flags) {
  const auto add = [&](const char* name, std::string& value, const char* type, const char* help) {
    return app.add_option(name, value, help)->type_name(type)->check(NotEmpty)->group("Server");
  };
  CLI::Option* server = add("--server", flags.server, "HOST:PORT[,...]",
                            "The server, or several replicas (default: $KILN_SERVER)");
  add("--token-file", flags.token_file, "FILE", "The token to show (default: $KILN_TOKEN)");
  add("--ca", flags.authority_file, "FILE",
      "Use TLS, and trust this authority in place of the system's");
  add("--cert", flags.certificate_file, "FILE", "Use TLS, and show this certificate");
  add("--key", flags.key_file, "FILE", "Its private key");
  app.add_flag("--tls", flags.tls, "Use TLS on loopback too")->group("Server");
  app.add_flag("--insecure", flags.insecure, "Do without TLS off loopback")->group("Server");
  return server;
}

}  // namespace kiln
