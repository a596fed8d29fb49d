#include "compiler/import/onnx/language_ports.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "compiler/import/input_shapes.h"
#include "compiler/lowering/math.h"
#include "plan_format/support/status_macros.h"

namespace kiln::onnx {
namespace {

constexpr std::string_view kPastPrefix = "past_key_values";

std::string PresentOf(const std::string& past) {
  return "present" + past.substr(kPastPrefix.size());
}

// Without "key" or "value".
std::string LayerOf(const std::string& past) { return past.substr(0, past.rfind('.')); }

}  // namespace

InputRole RoleOf(const std::string& input) {
  using enum InputRole;
  if (input.starts_with(kPastPrefix)) {
    return absl::StrContains(input, ".encoder.") ? kEncoderPast : kPast;
  }
  if (input == "input_ids") return kTokens;
  if (input == "attention_mask" || input == "decoder_attention_mask") return kMask;
  if (input == "position_ids" || input == "cache_position") return kPositions;
  if (input == "num_logits_to_keep") return kKeptLogits;
  return input == "use_cache_branch" ? kBranch : kOther;
}

absl::Status LanguagePorts::DefineInputs(Scope& scope) {
  if (step_.takes_tokens()) tokens_.emplace(b_, step_);
  KILN_RETURN_IF_ERROR(DefineOtherInputs(scope));
  for (const ModelInput& input : inputs_) {
    if (RoleOf(input.name) == InputRole::kOther) continue;
    b_.SetOrigin("input '" + input.name + "'");
    const bool is_past = input.name.starts_with(kPastPrefix);
    const NodeId value =
        is_past ? PastOf(input) : Cast(b_, ValueOf(input), ValueTypeOf(input.type));
    scope.Define(input.name, Value{value, input.type});
  }
  b_.SetOrigin("");
  if (step_.kind == LanguageStep::Kind::kDecode) results_.emplace_back("logits");
  return b_.status();
}

absl::Status LanguagePorts::DefineOtherInputs(Scope& scope) {
  std::vector<ModelInput> others;
  std::map<std::string, Shape> shapes;
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (RoleOf(inputs_[i].name) != InputRole::kOther) continue;
    others.push_back(inputs_[i]);
    for (const std::string& key : {inputs_[i].name, std::to_string(i)}) {
      const auto given = options_.input_shapes.find(key);
      if (given != options_.input_shapes.end()) shapes[inputs_[i].name] = given->second;
    }
  }
  KILN_ASSIGN_OR_RETURN(const BoundShapes bound, BindInputShapes(others, shapes));
  KILN_RETURN_IF_ERROR(bound.unbound);
  for (size_t i = 0; i < others.size(); ++i) {
    const auto& [name, type, declared] = others[i];
    const Shape& shape = bound.shapes[i];
    b_.SetOrigin("input '" + name + "'");
    if (name.starts_with("past")) {
      b_.Fail("a past other than keys and values is not supported",
              absl::StatusCode::kUnimplemented);
    }
    if (shape.empty() || std::ranges::min(shape) < 1) {
      b_.Fail("beside a cache, an input needs a fixed shape of one axis or more",
              absl::StatusCode::kUnimplemented);
      return b_.status();
    }
    if (shape.size() == 3 && !encoder_length_) encoder_length_ = shape[1];
    const KeptTensor kept = {name, "the other inputs"};
    const NodeId value =
        tokens_ ? kept.Read(b_, ValueTypeOf(type), shape) : b_.Input(name, type, shape);
    if (!tokens_) kept.Write(b_, value);
    scope.Define(name, Value{value, type});
  }
  return b_.status();
}

NodeId LanguagePorts::ValueOf(const ModelInput& input) {
  const InputRole role = RoleOf(input.name);
  if (input.shape.size() > 2) {
    return b_.Fail("more than two axes are not supported", absl::StatusCode::kUnimplemented);
  }
  Shape shape(input.shape.size(), 1);
  if (role == InputRole::kBranch) return b_.Filled(tokens_ ? 1 : 0, ValueType::kBool, shape);
  // Nothing that a `begin` keeps depends on the token that it is given.
  if (role == InputRole::kKeptLogits || !tokens_ || shape.empty()) {
    const bool is_one = role == InputRole::kKeptLogits || role == InputRole::kMask;
    return b_.Filled(is_one ? 1 : 0, ValueType::kInt, shape);
  }
  if (role == InputRole::kMask) {
    shape.back() = step_.context;
    return b_.WithSize(b_.Filled(1, ValueTypeOf(input.type), shape), -1, tokens_->end());
  }
  shape.back() = step_.tokens;
  return b_.Reshape(role == InputRole::kTokens ? tokens_->tokens() : tokens_->Positions(), shape);
}

KeptTensor LanguagePorts::EncoderCache(const std::string& past) const {
  return {past, LayerOf(past), step_.cache != CacheType::kF32};
}

// Heads or features that the file leaves open count as 1, until rows come that have them.
NodeId LanguagePorts::PastOf(const ModelInput& input) {
  const auto refuse = [&](const char* why) {
    return b_.Fail(why, absl::StatusCode::kUnimplemented);
  };
  if (input.shape.size() != 4 || !IsFloat(input.type)) {
    return refuse("a past must be floats of [batch, heads, tokens, features]");
  }
  Shape shape = {1, std::max<int64_t>(input.shape[1], 1), 1, std::max<int64_t>(input.shape[3], 1)};
  const bool is_encoders = RoleOf(input.name) == InputRole::kEncoderPast;
  if (is_encoders && (!encoder_length_ ||
                      std::ranges::count(inputs_, "use_cache_branch", &ModelInput::name) == 0)) {
    return refuse("nothing in this file computes it: use the merged decoder");
  }
  NodeId value;
  if (!tokens_) {
    value = b_.Filled(0, ValueType::kFloat, shape);
  } else if (is_encoders) {
    shape[2] = *encoder_length_;
    value = EncoderCache(input.name).Read(b_, ValueType::kFloat, shape);
  } else {
    value = tokens_->AddPast(input.name, LayerOf(input.name),
                             {1, shape[1], tokens_->start(), shape[3]});
  }
  if (is_encoders != tokens_.has_value()) {
    results_.push_back(PresentOf(input.name));
    pasts_.emplace_back(input.name, value);
  }
  return value;
}

void LanguagePorts::Finish(const Values& values) {
  for (size_t i = 0; i < values.size(); ++i) {
    b_.SetOrigin("output '" + results_[i] + "'");
    const NodeId value = RequireTensor(b_, values[i], "it").node;
    if (!tokens_) {
      EncoderCache(pasts_[i].first).Write(b_, value);
    } else if (i < pasts_.size()) {
      tokens_->CheckPresent(pasts_[i].second, value);
    } else {
      tokens_->PickToken(value);
    }
  }
}

}  // namespace kiln::onnx
