#include "compiler/import/tflite/language_ports.h"

#include <algorithm>
#include <cmath>

#include "compiler/graph/iota.h"
#include "compiler/lowering/math.h"

namespace kiln::tflite {

LanguagePorts::LanguagePorts(GraphBuilder& b, const ModelSignature& signature,
                             const LanguageStep& step)
    : b_(b), signature_(signature), step_(step), tokens_(b, step) {
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    b.SetOrigin("input '" + signature.input_aliases[i] + "'");
    inputs_.push_back(ValueOf(signature.input_aliases[i], signature.inputs[i]));
  }
}

NodeId LanguagePorts::ValueOf(const std::string& alias, const ModelInput& input) {
  const auto& [name, type, shape] = input;
  const auto shaped = [&](NodeId x) { return b_.Reshape(Cast(b_, x, ValueTypeOf(type)), shape); };
  if (alias == "tokens") return shaped(tokens_.tokens());
  if (alias == "input_pos") return shaped(tokens_.Positions());
  if (alias == "mask" && !shape.empty() && shape.back() > 0) {
    const NodeId is_seen =
        LessEqual(b_, Iota(b_, shape.back()), b_.Reshape(tokens_.Positions(), {-1, 1}));
    return shaped(type == DataType::kBool ? is_seen : Select(b_, is_seen, 0, -HUGE_VAL));
  }
  if (alias.starts_with("kv_cache_") && IsFloat(type)) {
    return tokens_.AddPast(alias, alias.substr(alias.rfind('_')), ToSizes(shape));
  }
  return b_.Fail("a language model may take only tokens, input_pos, mask and floats as kv_cache_*",
                 absl::StatusCode::kUnimplemented);
}

void LanguagePorts::Finish(const std::vector<NodeId>& outputs) {
  const auto output = [&](const std::string& alias) {
    b_.SetOrigin("output '" + alias + "'");
    const std::vector<std::string>& aliases = signature_.output_aliases;
    const auto found = std::ranges::find(aliases, alias);
    if (found != aliases.end()) return outputs[found - aliases.begin()];
    return b_.Fail("a language model needs it", absl::StatusCode::kUnimplemented);
  };
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (b_.PastOf(inputs_[i]) == nullptr) continue;
    tokens_.CheckPresent(inputs_[i], output(signature_.input_aliases[i]));
  }
  if (step_.kind == LanguageStep::Kind::kDecode) tokens_.PickToken(output("logits"));
}

}  // namespace kiln::tflite
