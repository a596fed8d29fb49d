// The command line of `kiln-admin`.

#include "client/cli/admin_commands.h"
#include "client/cli/program.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

int Main(int argc, char** argv) {
  CLI::App app("Manages the models, plans and tuning records of a kiln-server.", "kiln-admin");
  app.require_subcommand(1)->fallthrough();
  ServerOptions server;
  bool json = false;
  app.add_option("--server", server.address, "The server")->type_name("HOST:PORT")->required();
  app.add_flag("--json", json, "Print JSON");

  std::string path;
  std::string name;
  CLI::App& publish = *app.add_subcommand("publish", "Upload a model and give it a name");
  publish.add_option("FILE", path, "A .tflite or .onnx file")->required();
  publish.add_option("NAME", name, "name[:tag] (default: the file's name, with the tag latest)");

  const CLI::App& list = *app.add_subcommand("ls", "List published models and cached plans");
  const CLI::App& stats = *app.add_subcommand("stats", "Print the server's sizes and counters");

  bool is_plan = false;
  CLI::App& remove = *app.add_subcommand("rm", "Remove a published name or a cached plan");
  remove.add_option("NAME", name, "name[:tag]")->required();
  remove.add_flag("--plan", is_plan, "NAME is the start of a plan's digest");

  CLI::App& records = *app.add_subcommand("records", "Export or import tuning records");
  records.require_subcommand(1);
  const CLI::App& exporting = *records.add_subcommand("export", "Print the server's records");
  CLI::App& importing = *records.add_subcommand("import", "Add the records of an export");
  importing.add_option("FILE", path, "What `records export` printed")->required();

  const auto dispatch = [&](AdminClient& admin) {
    if (publish.parsed()) return PublishCommand(admin, path, name);
    if (list.parsed()) return ListCommand(admin);
    if (stats.parsed()) return StatsCommand(admin);
    if (importing.parsed()) return ImportRecordsCommand(admin, path);
    return is_plan ? RemovePlanCommand(admin, name) : RemoveModelCommand(admin, name);
  };
  return RunProgram(app, argc, argv, [&]() -> absl::Status {
    KILN_ASSIGN_OR_RETURN(const std::unique_ptr<AdminClient> admin, AdminClient::Open(server));
    if (exporting.parsed()) {
      KILN_ASSIGN_OR_RETURN(const std::string text, admin->ExportRecords());
      std::cout << text;
      return absl::OkStatus();
    }
    KILN_ASSIGN_OR_RETURN(const Report report, dispatch(*admin));
    std::cout << Format(report, json);
    return absl::OkStatus();
  });
}

}  // namespace
}  // namespace kiln

int main(int argc, char** argv) { return kiln::Main(argc, argv); }
