// The command line of `kiln`. The commands themselves are in commands/.

#include <malloc.h>

#include <cstdlib>
#include <filesystem>
#include <functional>
#include <map>

#include "absl/strings/str_cat.h"
#include "client/cli/commands/commands.h"
#include "client/cli/commands/shapes.h"
#include "client/cli/options.h"
#include "client/cli/program.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

using Command = absl::Status (*)(const Flags&);

// As the XDG specification has it, a variable that is empty or relative counts as unset.
std::filesystem::path DefaultCacheDir() {
  for (const auto& [variable, below] :
       {std::pair("XDG_CACHE_HOME", "kiln"), {"HOME", ".cache/kiln"}}) {
    const char* folder = std::getenv(variable);
    if (folder != nullptr && folder[0] == '/') return std::filesystem::path(folder) / below;
  }
  return ".kiln-cache";
}

void AddCommonFlags(CLI::App& app, Flags& flags) {
  AddServerFlags(app, flags.remote);
  AddRepeated(app, "--pin", flags.fleet.pinned_keys,
              "Use only what this public key has signed; repeatable")
      ->type_name("KEY")
      ->group("Server");
  app.add_option("--bundle", flags.fleet.bundle, "What `kiln-admin bundle` wrote")
      ->type_name("FILE")
      ->check(NotEmpty)
      ->group("Server");
  app.add_option("--device-id", flags.fleet.device_id,
                 "For rollouts and reports (default: a random one that is kept)")
      ->type_name("ID")
      ->check(NotEmpty)
      ->group("Server");
  app.add_flag("--report", flags.fleet.sends_reports, "Tell the server what runs here")
      ->group("Server");
  AddChoice(app, "--backend", flags.backend,
            {{"auto", std::nullopt},
             {"cl", Backend::kOpenCl},
             {"gl", Backend::kOpenGl},
             {"vk", Backend::kVulkan}},
            "OpenCL, OpenGL ES or Vulkan (default: auto, the fastest that is known)");
  app.add_option("--device", flags.device, "Part of a name, or an index from `info --all`")
      ->type_name("NAME_OR_INDEX");
  AddPrecisionFlag(app, flags.inference.precision, "Overrules --priorities (default: f32)");
  app.add_option("--cache-dir", flags.cache_dir, "Default: $XDG_CACHE_HOME/kiln")
      ->type_name("DIR")
      ->check(NotEmpty);
  app.add_flag("--json", flags.json, "Print JSON");
}

// A format has no colon, and a tensor's name may.
void AddFormatFlag(CLI::App& app, const char* name, std::map<std::string, IoFormat>& formats,
                   const char* help) {
  const auto take = [&formats](const std::string& text) {
    const size_t colon = text.rfind(':');
    const std::string tensor =
        colon == std::string::npos ? absl::StrCat(formats.size()) : text.substr(0, colon);
    if (formats.contains(tensor))
      return absl::InvalidArgumentError("'" + tensor + "' is given two formats");
    KILN_ASSIGN_OR_RETURN(formats[tensor], ParseIoFormat(text.substr(colon + 1)));
    return absl::OkStatus();
  };
  AddParsed(app, name, take, help)->type_name("[TENSOR:]gl-texture,uint8,hwdc4,...");
}

void AddInferenceFlags(CLI::App& app, InferenceOptions& options) {
  AddChoice(app, "--usage", options.usage,
            {{"sustained", Usage::kSustainedSpeed}, {"single", Usage::kFastSingleAnswer}},
            "Run fastest, or give one answer soonest (default: sustained)");
  const auto take_priorities = [&options](const std::string& text) {
    KILN_ASSIGN_OR_RETURN(options.priorities, ParsePriorities(text));
    return absl::OkStatus();
  };
  AddParsed(app, "--priorities", take_priorities,
            "Up to three of latency, precision and memory (default: precision)")
      ->type_name("FIRST,SECOND,THIRD");
  AddChoice(app, "--storage", options.storage,
            {{"auto", std::nullopt},
             {"buffer", StorageType::kBuffer},
             {"image-buffer", StorageType::kImageBuffer},
             {"texture", StorageType::kTexture}},
            "Where intermediates and weights live (default: auto)");
  AddLanguageFlags(app, options);
  AddFormatFlag(app, "--input-format", options.input_formats, "What an app passes; repeatable");
  AddFormatFlag(app, "--output-format", options.output_formats, "What an app receives; repeatable");
}

void AddModelFlags(CLI::App& app, Flags& flags) {
  AddInferenceFlags(app, flags.inference);
  app.add_option("MODEL", flags.model,
                 "A .tflite, .onnx or .kplan file, or a published name[/member][:tag]")
      ->required();
  app.add_option("--signature", flags.signature,
                 "The signature that runs, and that shapes, outputs and formats are for "
                 "(default: the first subgraph)")
      ->type_name("NAME")
      ->check(NotEmpty);
  AddRepeated(app, "--shape", flags.shapes,
              "Bind an input's dynamic dimensions, with ..N for every length up to N; repeatable")
      ->type_name("[INPUT=]1,3,224,224")
      ->check([](const std::string& text) {
        return std::string(ParseShapeFlag(text).status().message());
      });
  AddRepeated(app, "--outputs", flags.outputs, "Cut the graph at these tensors")
      ->type_name("NAME,...")
      ->delimiter(',');
}

void AddInputFlags(CLI::App& app, Flags& flags) {
  AddRepeated(app, "-i,--input", flags.inputs, "A .npy, PNG or JPEG file for each input, in order")
      ->type_name("FILE");
  AddRepeated(app, "--mean", flags.normalization.mean, "Subtract from a picture's 0 to 1 samples")
      ->type_name("X|R,G,B")
      ->delimiter(',')
      ->check(Between(-1e6, 1e6));
  AddRepeated(app, "--std", flags.normalization.deviation, "Then divide them by this")
      ->type_name("X|R,G,B")
      ->delimiter(',')
      ->check(Between(1e-6, 1e6));
}

CLI::Option* AddGpuFlag(CLI::App& app, Flags& flags, const char* help) {
  return AddRepeated(app, "--gpu", flags.gpus, help)->type_name("INFO.json|PROFILE");
}

class CommandLine {
 public:
  CommandLine() {
    app_.require_subcommand(1);
    AddCommonFlags(app_, flags_);
    Add(app_, "info", InfoCommand, "Describe this device; with --json, as a GpuInfo file")
        .add_flag("--all", flags_.info.all, "List every device");
    AddCompile();
    AddRun();
    AddGenerate();
    AddBench();
    AddProfile();
    AddTuning();
    AddCheck();
    AddInspect();
    AddRecords();
  }

  int Run(int argc, char** argv) {
    return RunProgram(app_, argc, argv, [&] {
      UseServerOfEnvironment();
      return command_(flags_);
    });
  }

 private:
  CLI::App& Add(CLI::App& parent, const char* name, Command command, const char* help) {
    CLI::App& app = *parent.add_subcommand(name, help);
    app.callback([this, command] { command_ = command; });
    AddCommonFlags(app, flags_);
    return app;
  }

  CLI::App& AddWithModel(const char* name, Command command, const char* help) {
    CLI::App& app = Add(app_, name, command, help);
    AddModelFlags(app, flags_);
    return app;
  }

  void AddCompile() {
    CLI::App& app =
        AddWithModel("compile", CompileCommand, "Write a plan; with --gpu, needs no GPU");
    AddGpuFlag(app, flags_, "The target (default: this device)")->expected(1);
    app.add_option("-o,--output", flags_.path, "The plan")->type_name("FILE.kplan")->required();
  }

  void AddRun() {
    CLI::App& app = AddWithModel("run", RunCommand, "Run a model once and write its outputs");
    AddInputFlags(app, flags_);
    app.add_option("--output-dir", flags_.path, "Gets output_0.npy, output_1.npy, ...")
        ->type_name("DIR")
        ->check(NotEmpty)
        ->required();
    app.add_flag("--png", flags_.run.png, "Also write outputs that are pictures as output_N.png");
  }

  void AddGenerate() {
    CLI::App& app = AddWithModel("generate", GenerateCommand,
                                 "Continue tokens greedily with a language model, and time that");
    AddRepeated(app, "--tokens", flags_.generate.tokens, "The prompt")
        ->type_name("ID,...")
        ->delimiter(',')
        ->required();
    app.add_option("--count", flags_.generate.count, "Tokens to generate (default: 32)")
        ->check(Between(1, kLongestContext));
    app.add_option("--repeat", flags_.generate.repeats,
                   "Times are medians of this many (default: 1)")
        ->check(Between(1, 1e4));
  }

  void AddBench() {
    CLI::App& app = AddWithModel("bench", BenchCommand, "Time a model on this device");
    AddInputFlags(app, flags_);
    app.add_option("--runs", flags_.timing.runs, "Timed runs (default: 500, or about 5 seconds)")
        ->check(Between(1, 1e7));
    app.add_option("--warmup", flags_.timing.warmup, "Runs before (default: 50, or about 1 second)")
        ->check(Between(0, 1e7));
  }

  // A model's file is not sent anywhere unless --server says so.
  void UseServerOfEnvironment() {
    std::error_code ignored;
    const bool has_name = !flags_.model.empty() && !std::filesystem::exists(flags_.model, ignored);
    const char* server = std::getenv(kServerVariable);
    if (server != nullptr && !flags_.is_remote() && (has_name || command_ == AgentCommand)) {
      flags_.remote.server = server;
    }
  }

  void AddProfile() {
    CLI::App& app = AddWithModel("profile", ProfileCommand, "Time each operation of a model");
    AddInputFlags(app, flags_);
    app.add_option("--runs", flags_.timing.runs, "Times are medians of this many (default: 20)")
        ->check(Between(1, 1e4));
    app.add_option("--trace", flags_.path, "Write a trace that Perfetto opens")
        ->type_name("FILE.json");
  }

  void AddTuning() {
    CLI::App& tune = AddWithModel("tune", TuneCommand, "Measure kernels here and keep the fastest");
    CLI::App& agent = Add(app_, "agent", AgentCommand,
                          "Prove and tune whatever this device's class asks a server for");
    for (CLI::App* app : {&tune, &agent}) {
      app->add_option("--budget", flags_.tune.budget_seconds,
                      "Start no measurement of a model after this long")
          ->type_name("SECONDS")
          ->check(Between(app == &agent ? 1 : 0, 1e7));
      app->add_option("--candidates", flags_.tune.candidates, "Configs to try for each kernel")
          ->check(Between(1, 1e4));
    }
    agent.add_flag("--once", flags_.agent.once, "Exit when no work is left");
    agent.add_option("--poll", flags_.agent.poll_seconds, "Between looks for work (default: 30)")
        ->type_name("SECONDS")
        ->check(Between(0.1, 1e6));
    agent
        .add_option("--hang", flags_.agent.hang_seconds,
                    "A step that takes longer has hung (default: 300)")
        ->type_name("SECONDS")
        ->check(Between(1, 1e6));
  }

  void AddCheck() {
    CLI::App& app = AddWithModel("check", CheckCommand,
                                 "Say which devices run a model, and with inputs if f16 holds it");
    AddGpuFlag(app, flags_, "A target; repeatable (default: every built-in profile)");
    AddInputFlags(app, flags_);
  }

  void AddInspect() {
    CLI::App& app =
        AddWithModel("inspect", InspectCommand, "List a plan's signatures, tensors and operations");
    AddGpuFlag(app, flags_, "The target (default: this device)")->expected(1);
    app.add_flag("--source", flags_.inspect.source, "Print the kernels' source instead");
  }

  void AddRecords() {
    CLI::App& app = *app_.add_subcommand("records", "Carry local tuning records between devices");
    app.require_subcommand(1);
    Add(app, "export", ExportRecordsCommand, "Print the records of the cache folder");
    Add(app, "import", ImportRecordsCommand, "Add exported records to the cache folder")
        .add_option("FILE", flags_.path, "What `records export` printed")
        ->required();
  }

  CLI::App app_{"Compiles neural networks for a GPU and runs them.", "kiln"};
  Flags flags_{.cache_dir = DefaultCacheDir()};
  Command command_ = nullptr;
};

}  // namespace
}  // namespace kiln

int main(int argc, char** argv) {
  // A compile frees and takes many blocks of weights. Reusing their pages saves faulting in new
  // ones.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 64 << 20);
  return kiln::CommandLine().Run(argc, argv);
}
