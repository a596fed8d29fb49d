// The command line of `kiln-admin`. Commands of more than one call are in admin/.

#include <functional>
#include <map>

#include "client/cli/admin/commands.h"
#include "client/cli/options.h"
#include "client/cli/program.h"
#include "plan_format/support/byte_size.h"
#include "plan_format/support/secret_file.h"

namespace kiln {
namespace {

using Result = absl::StatusOr<Report>;

class CommandLine {
 public:
  CommandLine() {
    app_.require_subcommand(1)->fallthrough();
    AddServerFlags(app_, flags_)->envname(kServerVariable)->required();
    app_.add_flag("--json", json_, "Print JSON");
    AddPublishing();
    AddTags();
    AddRollouts();
    AddListings();
    AddFleetViews();
    AddPlans(Group("plans", "List, show, pin and remove cached plans"));
    AddTargets();
    AddStore();
    AddRecords(Group("records", "Export or import tuning records"));
    AddOrphans(Group("orphans", "List, restore and purge blobs that the catalog does not know"));
    AddTokens(Group("tokens", "Create, list, revoke and resume tokens"));
    AddCertificates(Group("certificates", "Revoke and resume client certificates"));
    AddKeys(Group("keys", "Add, list and retire the keys that sign"));
  }

  int Run(int argc, char** argv) {
    return RunProgram(app_, argc, argv, [&]() -> absl::Status {
      KILN_ASSIGN_OR_RETURN(const ServerOptions options, flags_.Read());
      KILN_ASSIGN_OR_RETURN(server_, Connection::Open(options));
      KILN_ASSIGN_OR_RETURN(const Report report, command_());
      if (!report.empty()) std::cout << Format(report, json_);
      return outcome_;
    });
  }

 private:
  CLI::App& Group(const char* name, const char* help) {
    return *app_.add_subcommand(name, help)->require_subcommand(1);
  }

  CLI::App& Add(CLI::App& parent, const char* name, const char* help,
                const std::function<Result()>& command) {
    return *parent.add_subcommand(name, help)->callback([this, command] { command_ = command; });
  }

  // A command that is one call. `fill` copies the arguments into its request.
  template <typename Request, typename Response>
  CLI::App& AddCall(CLI::App& parent, const char* name, const char* help,
                    const std::function<void(Request&)>& fill = {}) {
    return Add(parent, name, help, [this, fill] {
      Request request;
      if (fill) fill(request);
      return Show<Response>(server_, request);
    });
  }

  // The same for a listing. With `has_all`, its pages can be joined.
  template <typename Request, typename Response>
  CLI::App& AddListing(CLI::App& parent, const char* name, const char* help,
                       const std::function<void(Request&)>& fill = {}, bool has_all = true) {
    CLI::App& app = Add(parent, name, help, [this, fill] {
      Request request;
      if (fill) fill(request);
      return ShowPages<Response>(request);
    });
    return Paged(app, has_all);
  }

  template <typename Response>
  Result ShowPages(auto request) {
    request.set_page(page_);
    KILN_ASSIGN_OR_RETURN(const Response list, AskPages<Response>(server_, request, is_all_));
    return ToReport(list);
  }

  CLI::App& Paged(CLI::App& app, bool has_all = true) {
    app.add_option("--page", page_, "The next_page of an earlier answer");
    if (has_all) app.add_flag("--all", is_all_, "Every page");
    return app;
  }

  CLI::App& Named(CLI::App& app, const char* what, const char* help) {
    app.add_option(what, name_, help)->required();
    return app;
  }

  CLI::App& Deleting(CLI::App& app) {
    app.add_flag("--dry-run", dry_run_, "Only say what would happen");
    return app;
  }

  CLI::Option* AddChange(CLI::App& app) {
    app.add_flag_callback(
        "--allow-signature-change", [this] { release_.change.set_allow_signature_change(true); },
        "The inputs or outputs may differ from the tag's");
    return app
        .add_option_function<uint32_t>(
            "--percent", [this](uint32_t percent) { release_.change.set_percent(percent); },
            "Roll out to this share of the devices")
        ->check(CLI::Range(0, 100));
  }

  // Returns --auto.
  CLI::Option* AddRules(CLI::App& app) {
    v1::TagChange& change = release_.change;
    CLI::Option* automatic = app.add_flag_callback(
        "--auto",
        [&change] {
          change.set_percent(0);
          change.mutable_automatic();
        },
        "Go through stages, and hold back each driver on which the version is worse");
    using Rules = v1::RolloutRules;
    const auto add = [&]<typename T>(const char* name, void (Rules::*set)(T), const char* help) {
      return app
          .add_option_function<T>(
              name, [&change, set](T value) { (change.mutable_automatic()->*set)(value); }, help)
          ->needs(automatic)
          ->group("With --auto");
    };
    app.add_option_function<std::vector<uint32_t>>(
           "--stages",
           [&change](const std::vector<uint32_t>& stages) {
             change.mutable_automatic()->mutable_stages()->Add(stages.begin(), stages.end());
           },
           "Percentages of each driver's devices, before all (default: 3,20)")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->needs(automatic)
        ->group("With --auto");
    add("--stage-seconds", &Rules::set_stage_seconds,
        "The least that a stage lasts (default: 3600)");
    add("--min-devices", &Rules::set_min_devices, "The fewest that a stage has (default: 8)");
    add("--max-failures", &Rules::set_max_failures,
        "Percent of devices that may fail, beyond the old version's (default: 3)");
    add("--max-slowdown", &Rules::set_max_slowdown, "The new latency over the old (default: 1.25)");
    add("--liars", &Rules::set_liars, "Percent of devices that may lie (default: 2)");
    return automatic;
  }

  void AddPublishing() {
    CLI::App& one = Add(app_, "publish", "Upload a model as a new version, and point a tag to it",
                        [this] { return PublishCommand(server_, release_); });
    one.add_option_function<std::string>(
           "FILE", [this](const std::string& file) { release_.models = {file}; },
           "A .tflite or .onnx file")
        ->required();
    one.add_option("NAME", release_.name,
                   "name[:tag] (default: the file's name, with the tag latest)");
    CLI::App& many =
        Add(app_, "release", "The same for several models that switch together", [this] {
          release_.has_members = true;
          return PublishCommand(server_, release_);
        });
    many.add_option("NAME", release_.name, "name[:tag]")->required()->check(NotEmpty);
    many.add_option("MODELS", release_.models, "MEMBER=FILE for each")->required();
    for (CLI::App* app : {&one, &many}) {
      AddChange(*app);
      AddRepeated(*app, "--shape", release_.shapes,
                  "The shape that devices load, with ..N for every length up to N; repeatable")
          ->type_name(app == &one ? "[INPUT=]1,..512" : "MEMBER=[INPUT=]1,..512");
      AddRepeated(*app, "--outputs", release_.outputs, "The tensors at which devices cut the graph")
          ->type_name(app == &one ? "NAME,..." : "MEMBER=NAME,...");
      const char* type = app == &one ? "FILE.npy" : "MEMBER=FILE.npy";
      AddRepeated(*app, "--check-input", release_.check_inputs,
                  "Your own self-check: each input, in order")
          ->type_name(type);
      CLI::Option* outputs =
          AddRepeated(*app, "--check-output", release_.check_outputs, "And each output")
              ->type_name(type);
      app->add_option("--tolerance", release_.tolerance,
                      "Its relative L2 error (default: by precision)")
          ->check(Between(1e-12, 1))
          ->needs(outputs);
    }
  }

  void AddTags() {
    const auto move = [this](v1::MoveTagRequest& request) {
      request.set_name(name_);
      request.set_version(number_);
      *request.mutable_change() = release_.change;
    };
    for (const auto& [name, help] : {std::pair("tag", "Point a tag to a version"),
                                     {"rollout", "Give a version to a share of a tag's devices"}}) {
      CLI::App& app = Named(AddCall<v1::MoveTagRequest, v1::TagState>(app_, name, help, move),
                            "NAME", "name[:tag]");
      app.add_option("VERSION", number_, "As `ls` shows it")->required();
      CLI::Option* percent = AddChange(app);
      if (app.get_name() != "rollout") continue;
      CLI::Option* automatic = AddRules(app)->excludes(percent);
      app.parse_complete_callback([=] {
        if (percent->empty() && automatic->empty()) throw CLI::RequiredError("--percent or --auto");
      });
    }
    CLI::App& back =
        Named(AddCall<v1::RollBackRequest, v1::TagState>(
                  app_, "rollback", "End a rollout, or return a tag to an earlier version",
                  [this](auto& request) {
                    request.set_name(name_);
                    request.set_steps(steps_);
                    request.set_to_version(number_);
                  }),
              "NAME", "name[:tag]");
    back.add_option("--steps", steps_, "Do so that many times")->check(CLI::PositiveNumber);
    back.add_option("--to", number_, "Or until the tag has this version")
        ->check(CLI::PositiveNumber)
        ->excludes("--steps");
    CLI::App& remove = Add(app_, "rm", "Remove a tag, a version or a whole release", [this] {
      v1::RemoveNameRequest request;
      request.set_name(name_);
      request.set_dry_run(dry_run_);
      return Show<v1::Removal>(server_, request);
    });
    Named(Deleting(remove), "NAME", "name:tag, name@version or name");
  }

  void AddRollouts() {
    const auto fill = [this](auto& request) {
      request.set_name(name_);
      request.set_driver(driver_);
      request.set_device_class(device_class_);
    };
    for (CLI::App* app :
         {&AddCall<v1::AdvanceRequest, v1::RolloutDetails>(
              app_, "advance", "Take a rollout to its next stage, or resume it", fill),
          &AddCall<v1::HaltRequest, v1::RolloutDetails>(
              app_, "halt", "Return a rollout's devices to the version before", fill)}) {
      Named(*app, "NAME", "name[:tag]")
          .add_option("--driver", driver_, "Release or hold only this one: the start of its digest")
          ->check(NotEmpty);
      AddClassOfDriver(*app)->needs("--driver");
    }
    Paged(Add(app_, "rollouts", "Show every tag's rollout, or one by driver",
              [this] {
                if (name_.empty()) return ShowPages<v1::Rollouts>(v1::ListRolloutsRequest());
                v1::ShowRolloutRequest request;
                request.set_name(name_);
                return ShowPages<v1::RolloutDetails>(request);
              }),
          /*has_all=*/false)
        .add_option("NAME", name_, "name[:tag]");
  }

  CLI::Option* AddClassOfDriver(CLI::App& app) {
    return app.add_option("--class", device_class_, "The start of its class, if it has several");
  }

  void AddListings() {
    Paged(Add(app_, "ls", "List tags, versions and the first plans", [this]() -> Result {
      v1::ListModelsRequest request;
      request.set_release(name_);
      filter_.set_model(name_);
      KILN_ASSIGN_OR_RETURN(Report models, ShowPages<v1::ListModelsResponse>(request));
      // The plans have the plain name.
      if (models.back().key == "next_page") models.back().key = "next_page_of_models";
      KILN_ASSIGN_OR_RETURN(const Report plans, Show<v1::ListPlansResponse>(server_, filter_));
      return models + plans;
    })).add_option("NAME", name_, "Only this release");
    AddCall<v1::GetStatsRequest, v1::Stats>(app_, "stats",
                                            "Print sizes, the hit rate and other counters");
    AddCall<v1::ListQueueRequest, v1::TuningQueue>(app_, "queue", "Show what waits for an agent");
    AddListing<v1::ReadAuditLogRequest, v1::AuditLog>(
        app_, "audit", "Show what admins have done, and what rollouts have decided",
        [this](auto& request) { request.set_limit(number_); }, /*has_all=*/false)
        .add_option("--limit", number_, "The latest so many (default: 100; at most 10,000)");
  }

  void AddFleetViews() {
    AddListing<v1::ListDevicesRequest, v1::ListDevicesResponse>(
        app_, "devices", "Show the fleet by class, with its tuning state",
        [this](auto& request) { request.set_device_class(name_); })
        .add_option("CLASS", name_, "The start of a class's digest: list its devices too");
    AddListing<v1::ShowGridRequest, v1::Grid>(app_, "grid",
                                              "Show each model on each class and driver",
                                              [this](auto& request) { request.set_release(name_); })
        .add_option("NAME", name_, "Only this release");
    CLI::App& reports = AddCall<v1::ShowReportsRequest, v1::ReportSums>(
        app_, "reports", "Show what one driver's devices say of a version", [this](auto& request) {
          request.set_name(name_);
          request.set_version(number_);
          request.set_driver(driver_);
          request.set_device_class(device_class_);
        });
    Named(reports, "NAME", "name[/member][:tag]");
    reports.add_option("VERSION", number_, "As `ls` shows it")->required();
    reports.add_option("DRIVER", driver_, "The start of its digest")->required();
    AddClassOfDriver(reports);
  }

  void AddPlans(CLI::App& plans) {
    CLI::App& list = AddListing<v1::ListPlansRequest, v1::ListPlansResponse>(
        plans, "ls", "List them, a page at a time", [this](auto& request) {
          request = filter_;
          request.set_limit(number_);
        });
    list.add_option("--model", *filter_.mutable_model(),
                    "A release, or the start of a model's digest");
    list.add_option("--class", *filter_.mutable_device_class(),
                    "The start of a device class's digest");
    list.add_option("--device", *filter_.mutable_device(), "Part of a device's name");
    list.add_flag_callback(
        "--pinned", [this] { filter_.set_only_pinned(true); }, "Only pinned plans");
    list.add_option("--limit", number_, "Plans to a page (default: 100)")
        ->check(CLI::Range(1, 10'000));

    const char* digest = "The start of its digest";
    Named(AddCall<v1::ShowPlanRequest, v1::PlanDetails>(
              plans, "show", "Show one, with its proofs",
              [this](auto& request) { request.set_plan(name_); }),
          "PLAN", digest);
    Named(AddListing<v1::ListKernelsRequest, v1::Kernels>(
              plans, "kernels", "List one's kernels, with the times that tuners measured",
              [this](auto& request) { request.set_plan(name_); }),
          "PLAN", digest);
    for (const bool pins : {true, false}) {
      const auto fill = [this, pins](v1::PinPlanRequest& request) {
        request.set_plan(name_);
        request.set_pinned(pins);
      };
      Named(AddCall<v1::PinPlanRequest, v1::PlanDetails>(
                plans, pins ? "pin" : "unpin",
                pins ? "Keep one from being evicted or replaced" : "Undo that", fill),
            "PLAN", digest);
    }
    const auto remove = [this](v1::RemovePlanRequest& request) {
      request.set_plan(name_);
      request.set_dry_run(dry_run_);
    };
    Named(Deleting(AddCall<v1::RemovePlanRequest, v1::Removal>(
              plans, "rm", "Remove one, and what devices found out about it", remove)),
          "PLAN", digest);
  }

  void AddTargets() {
    CLI::App& warm = Add(app_, "warm", "Compile for every device class seen",
                         [this] { return WarmCommand(server_, targets_, outcome_); });
    CLI::App& bundle = Add(app_, "bundle", "Write plans, binaries and fallbacks into one file",
                           [this] { return BundleCommand(server_, targets_, name_); });
    bundle.add_option("-o,--output", name_, "The bundle")
        ->type_name("FILE")
        ->required()
        ->check(NotEmpty);
    for (CLI::App* app : {&warm, &bundle}) {
      app->add_option("NAME", targets_.names, "name[:tag] or name@version (default: every tag)");
      AddRepeated(*app, "--class", targets_.device_classes,
                  "The start of a class's digest; repeatable (default: all)");
      AddRepeated(*app, "--gpu", targets_.gpus, "A device that need not have been seen; repeatable")
          ->type_name("INFO.json|PROFILE");
      AddRepeated(*app, "--shape", targets_.shapes,
                  "The shape that devices load, with ..N for every length up to N; repeatable")
          ->type_name("[MEMBER=][INPUT=]1,..512");
      AddPrecisionFlag(*app, targets_.options.precision,
                       "Default: the options that the devices have used");
      AddLanguageFlags(*app, targets_.options);
    }
  }

  void AddStore() {
    CLI::App& collect =
        Deleting(Add(app_, "gc", "Remove what nothing needs, and evict down to the limit", [this] {
          collection_.set_dry_run(dry_run_);
          return Show<v1::Removal>(server_, collection_);
        }));
    AddParsed(
        collect, "--cache-size",
        [this](const std::string& text) {
          KILN_ASSIGN_OR_RETURN(const uint64_t bytes, ParseByteSize(text));
          collection_.set_cache_bytes(bytes);
          return absl::OkStatus();
        },
        "Evict down to this (default: the server's limit)")
        ->type_name("SIZE");
    collect
        .add_option_function<uint32_t>(
            "--spare", [this](uint32_t seconds) { collection_.set_spare_seconds(seconds); },
            "Spare what was used within this time (default: 10)")
        ->type_name("SECONDS");
    Add(app_, "verify", "Check the catalog, and read every stored file",
        [this] { return VerifyCommand(server_, is_all_, outcome_); })
        .add_flag("--repair", is_all_,
                  "Compile damaged plans again, and drop what can be made again");
    Named(Add(app_, "export", "Copy the whole store, signing keys included, into a folder",
              [this] { return ExportCommand(server_, name_, outcome_); }),
          "DIR", "New, or with an earlier export of this store, which is brought up to date")
        .get_option("DIR")
        ->check(NotEmpty);
    Named(Add(app_, "import", "Fill a new server from an export",
              [this] { return ImportCommand(server_, name_, is_up_to_date_, outcome_); }),
          "DIR", "What `export` wrote")
        .add_flag("--up-to-date", is_up_to_date_,
                  "Nothing has changed since the export: suspend nothing, and skip no version");
  }

  void AddOrphans(CLI::App& orphans) {
    const char* digest = "The start of its digest";
    AddCall<v1::ListOrphansRequest, v1::Orphans>(orphans, "ls", "List them");
    CLI::App& restore =
        Named(Add(orphans, "restore", "Publish a copy of an orphaned model",
                  [this] { return RestoreOrphanCommand(server_, name_, release_); }),
              "ORPHAN", digest);
    restore.add_option("NAME", release_.name, "name[:tag]")->required();
    AddChange(restore);
    CLI::App& purge = Deleting(AddCall<v1::PurgeOrphansRequest, v1::Orphans>(
        orphans, "purge", "Delete one or all for good, and list what went", [this](auto& request) {
          request.set_digest(name_);
          request.set_all(is_all_);
          request.set_dry_run(dry_run_);
        }));
    purge.add_option("ORPHAN", name_, digest);
    purge.add_flag("--all", is_all_, "Every orphan, models included");
  }

  void AddRecords(CLI::App& records) {
    Add(records, "export", "Print the server's records", [this]() -> Result {
      KILN_ASSIGN_OR_RETURN(const std::string text,
                            server_.DownloadAll(v1::ExportRecordsRequest()));
      std::cout << text;
      return Report();
    });
    Named(Add(records, "import", "Add the records of an export",
              [this] { return ImportRecordsCommand(server_, name_); }),
          "FILE", "What `records export` printed");
  }

  void AddTokens(CLI::App& tokens) {
    const auto create = [this](v1::CreateTokenRequest& request) {
      request.set_name(name_);
      request.set_role(role_);
    };
    Named(AddCall<v1::CreateTokenRequest, v1::NewToken>(tokens, "create",
                                                        "Make one, and show it this once", create),
          "NAME", "Whose it is")
        .add_option("--role", role_, "What it may do")
        ->required()
        ->check(CLI::IsMember({"device", "tuner", "admin"}));
    AddListing<v1::ListTokensRequest, v1::Tokens>(tokens, "ls", "List them");
    const auto revoke = [this](v1::RevokeTokenRequest& request) {
      request.set_name(name_);
      request.set_dry_run(dry_run_);
    };
    Named(Deleting(AddCall<v1::RevokeTokenRequest, v1::Tokens>(
              tokens, "revoke", "End one, and list the rest", revoke)),
          "NAME", "Whose it is");
    CLI::App& resume = AddCall<v1::ResumeTokensRequest, v1::Tokens>(
        tokens, "resume", "Accept tokens that an import has suspended", [this](auto& request) {
          request.mutable_names()->Add(names_.begin(), names_.end());
          request.set_all(is_all_);
        });
    resume.add_option("NAME", names_, "Whose they are");
    resume.add_flag("--all", is_all_, "Every token");
  }

  void AddCertificates(CLI::App& certificates) {
    AddListing<v1::ListRevocationsRequest, v1::Revocations>(certificates, "ls",
                                                            "List those that are revoked");
    CLI::App& revoke =
        Deleting(Add(certificates, "revoke", "End them for good", [this]() -> Result {
          v1::RevokeCertificateRequest request;
          request.set_name(name_);
          KILN_ASSIGN_OR_RETURN(*request.mutable_certificate(), ReadFirstCertificate(file_));
          request.set_dry_run(dry_run_);
          return Show<v1::Revocations>(server_, request);
        }));
    revoke.add_option("NAME", name_, "ROLE:NAME: every certificate with this common name");
    revoke.add_option("--file", file_, "Or else every one with this certificate's key")
        ->type_name("FILE.pem");
    AddCall<v1::ResumeCertificatesRequest, v1::Revocations>(
        certificates, "resume", "After an import, accept again those that are not revoked");
  }

  void AddKeys(CLI::App& keys) {
    AddCall<v1::AddKeyRequest, v1::Keys>(keys, "add", "Make one, which signs beside the others");
    AddCall<v1::ListKeysRequest, v1::Keys>(keys, "ls", "List the public keys, which devices pin");
    const auto retire = [this](v1::RetireKeyRequest& request) {
      request.set_key(name_);
      request.set_dry_run(dry_run_);
    };
    Named(Deleting(AddCall<v1::RetireKeyRequest, v1::Keys>(
              keys, "retire", "Destroy one, and list the rest", retire)),
          "KEY", "Its start");
  }

  CLI::App app_{"Manages the releases, plans and access of a kiln-server.", "kiln-admin"};
  ServerFlags flags_;
  bool json_ = false;
  // The commands share these, since only one runs.
  std::string name_;
  std::vector<std::string> names_;
  std::string file_;
  std::string role_;
  std::string driver_;
  std::string device_class_;
  std::string page_;
  uint32_t number_ = 0;
  uint32_t steps_ = 0;
  bool dry_run_ = false;
  bool is_all_ = false;
  bool is_up_to_date_ = false;
  NewRelease release_;
  Targets targets_;
  v1::ListPlansRequest filter_;
  v1::CollectGarbageRequest collection_;

  Connection server_;
  std::function<Result()> command_;
  // A command may have a report to print and still fail.
  absl::Status outcome_;
};

}  // namespace
}  // namespace kiln

int main(int argc, char** argv) { return kiln::CommandLine().Run(argc, argv); }
