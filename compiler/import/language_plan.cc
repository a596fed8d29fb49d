#include "compiler/import/language_plan.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "compiler/import/import.h"
#include "compiler/import/language_step.h"
#include "compiler/import/onnx/language_ports.h"
#include "compiler/import/onnx/onnx_importer.h"
#include "compiler/import/tflite/tflite_importer.h"
#include "plan_format/plan/language.h"
#include "plan_format/support/names.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

constexpr uint32_t kUsualContext = 2048;

// What a file offers.
struct LanguageOutline {
  // Its signatures.
  std::string decode;
  std::map<int64_t, std::string> prefills;
  bool has_other_inputs = false;
};

std::optional<LanguageOutline> OutlineOnnx(const std::vector<ModelInput>& inputs) {
  const auto has = [&](onnx::InputRole role) {
    return std::ranges::any_of(inputs, [&](const auto& x) { return onnx::RoleOf(x.name) == role; });
  };
  if (!has(onnx::InputRole::kTokens) || !has(onnx::InputRole::kPast)) return std::nullopt;
  LanguageOutline outline = {.has_other_inputs = has(onnx::InputRole::kOther)};
  // The branch with a past may have been traced for one token, and then lacks a causal mask.
  if (!has(onnx::InputRole::kBranch)) outline.prefills = {{32, ""}, {128, ""}, {512, ""}};
  return outline;
}

std::optional<LanguageOutline> OutlineTflite(const std::vector<ModelSignature>& signatures) {
  LanguageOutline outline;
  for (const ModelSignature& each : signatures) {
    const auto tokens = std::ranges::find(each.input_aliases, "tokens");
    if (tokens == each.input_aliases.end() || each.inputs.size() != each.input_aliases.size())
      continue;
    const int64_t count = ElementCount(each.inputs[tokens - each.input_aliases.begin()].shape);
    if (each.name == "decode" && count == 1) outline.decode = each.name;
    if (each.name.starts_with("prefill") && count > 1) outline.prefills.emplace(count, each.name);
  }
  return outline.decode.empty() ? std::nullopt : std::optional(outline);
}

// Whether the options want tensors that a language plan lacks.
bool NamesOwnPorts(const std::vector<ModelInput>& inputs, const ImportOptions& options) {
  return !options.outputs.empty() ||
         std::ranges::any_of(options.input_shapes, [&](const auto& given) {
           const std::optional<size_t> index = FindByNameOrPosition(inputs, given.first);
           return !index || IsMadeByConversation(inputs[*index].name);
         });
}

absl::StatusOr<std::optional<LanguageOutline>> ChooseOutline(std::string_view model,
                                                             const CompileOptions& options) {
  const bool is_asked = AsksForLanguageModel(options.inference);
  std::optional<LanguageOutline> outline;
  std::vector<ModelInput> inputs;
  if (!LooksLikeTflite(model)) {
    if (LooksLikeOnnx(model)) inputs = ListOnnxInputs(model).value_or(inputs);
    outline = OutlineOnnx(inputs);
  } else if (is_asked) {
    KILN_ASSIGN_OR_RETURN(const std::vector<ModelSignature> signatures, ListSignatures(model));
    outline = OutlineTflite(signatures);
  }
  const bool names_own_ports = NamesOwnPorts(inputs, options.import);
  if (!is_asked) {
    const auto is_open_past = [](const ModelInput& input) {
      return onnx::RoleOf(input.name) == onnx::InputRole::kPast && input.shape.size() == 4 &&
             input.shape[2] < 0;
    };
    return names_own_ports || std::ranges::none_of(inputs, is_open_past) ? std::nullopt : outline;
  }
  if (!outline) {
    KILN_RETURN_IF_ERROR(ListModelInputs(model).status());
    return absl::InvalidArgumentError(
        "a context and a cache are for a language model: an .onnx file with the inputs input_ids "
        "and past_key_values.*, or a .tflite file whose signature 'decode' takes one of 'tokens'");
  }
  if (!names_own_ports) return outline;
  return absl::InvalidArgumentError(
      "a language model with a context has no outputs to choose, and takes no shapes for its "
      "tokens, masks or past");
}

}  // namespace

absl::StatusOr<std::vector<LanguageEntryPoint>> ListLanguageEntryPoints(
    std::string_view model, const CompileOptions& options) {
  using Kind = LanguageStep::Kind;
  std::vector<LanguageEntryPoint> entries;
  KILN_ASSIGN_OR_RETURN(const std::optional<LanguageOutline> outline,
                        ChooseOutline(model, options));
  if (!outline) return entries;
  const uint32_t asked = options.inference.context;
  // A past that is always empty would have no length to follow.
  LanguageStep step = {.context = asked == 0 ? kUsualContext : std::max(asked, 2U),
                       .cache = options.inference.cache};
  const auto import = [&](const std::string& signature, Kind kind, int64_t tokens = 1) {
    ImportOptions own = {options.import.input_shapes, {}, signature, step};
    own.step->kind = kind;
    own.step->tokens = tokens;
    return own;
  };
  KILN_ASSIGN_OR_RETURN(const Graph decode, ImportModel(SharedBytes(nullptr, model),
                                                        import(outline->decode, Kind::kDecode)));
  step.context = std::max(CapacityOf(decode, step.context), 2U);
  step.vocabulary = VocabularyOf(decode);

  entries.push_back({kDecode, import(outline->decode, Kind::kDecode)});
  for (const auto& [tokens, signature] : outline->prefills) {
    if (tokens >= step.context) break;
    entries.push_back({absl::StrCat(kPrefill, tokens), import(signature, Kind::kPrefill, tokens)});
  }
  if (outline->has_other_inputs) entries.push_back({kBegin, import("", Kind::kBegin)});
  entries.push_back({kSample, import("", Kind::kSample)});
  entries.push_back({kLogits, import("", Kind::kLogits)});
  return entries;
}

bool IsMadeByConversation(const std::string& input) {
  return onnx::RoleOf(input) != onnx::InputRole::kOther;
}

}  // namespace kiln
