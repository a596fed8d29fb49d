#include "executor/conversation.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "plan_format/plan/language.h"
#include "plan_format/plan/seeded_values.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

template <typename T>
CpuMemory MemoryOf(T* values, size_t count = 1) {
  return {values, count * sizeof(T)};
}

}  // namespace

absl::StatusOr<std::unique_ptr<Conversation>> Conversation::Start(Model& model) {
  KILN_ASSIGN_OR_RETURN(LanguageModels models, model.OpenOnNewCache());
  std::unique_ptr<Conversation> conversation(new Conversation(std::move(models)));
  KILN_RETURN_IF_ERROR(conversation->Bind());
  return conversation;
}

Model* Conversation::Find(const std::string& name) const {
  const auto found = models_.by_name.find(name);
  return found == models_.by_name.end() ? nullptr : found->second.get();
}

absl::Status Conversation::Bind() {
  Model* const decode = Find(kDecode);
  Model* const sample = Find(kSample);
  Model* const logits = Find(kLogits);
  if (decode == nullptr || sample == nullptr || logits == nullptr || logits->outputs().empty()) {
    return absl::InvalidArgumentError("the plan lacks an entry point of a language model");
  }
  vocabulary_ = ElementCount(logits->outputs()[0].shape);
  has_begun_ = Find(kBegin) == nullptr;
  for (const auto& [name, model] : models_.by_name) {
    if (!name.starts_with(kPrefill) || model->inputs().empty()) continue;
    const int64_t count = ElementCount(model->inputs()[0].shape);
    if (count > 1) steps_[count] = model.get();
  }
  steps_[1] = decode;
  tokens_.resize(steps_.begin()->first);
  for (const auto& [count, model] : steps_) {
    KILN_RETURN_IF_ERROR(model->BindInput(0, MemoryOf(tokens_.data(), count)));
    KILN_RETURN_IF_ERROR(model->BindInput(1, MemoryOf(&position_)));
  }
  KILN_RETURN_IF_ERROR(decode->BindOutput(0, MemoryOf(&picked_)));
  KILN_RETURN_IF_ERROR(sample->BindInput(0, MemoryOf(&sampling_)));
  return sample->BindOutput(0, MemoryOf(&picked_));
}

absl::Status Conversation::Begin(std::span<const TensorObject> inputs) {
  Model* const begin = Find(kBegin);
  const size_t wanted = begin == nullptr ? 0 : begin->inputs().size();
  if (inputs.size() != wanted) {
    return absl::InvalidArgumentError(
        absl::StrCat("the model begins with ", wanted, " input(s), but got ", inputs.size()));
  }
  if (begin == nullptr) return Rewind(0);
  for (int i = 0; i < std::ssize(inputs); ++i) KILN_RETURN_IF_ERROR(begin->BindInput(i, inputs[i]));
  has_begun_ = false;
  KILN_RETURN_IF_ERROR(Rewind(0));
  KILN_RETURN_IF_ERROR(begin->Run());
  has_begun_ = true;
  return absl::OkStatus();
}

absl::Status Conversation::CheckFeed(std::span<const int32_t> tokens,
                                     const Sampling& sampling) const {
  if (!has_begun_) {
    return absl::FailedPreconditionError("the model has other inputs: begin with those");
  }
  if (tokens.empty()) return absl::InvalidArgumentError("there is no token to feed");
  if (!std::isfinite(sampling.temperature) || sampling.temperature < 0) {
    return absl::InvalidArgumentError("the temperature must be a number from 0 up");
  }
  if (std::isnan(sampling.top_p) || sampling.top_p <= 0 || sampling.top_p > 1) {
    return absl::InvalidArgumentError("top_p must be above 0 and at most 1");
  }
  // A model's own look-up may count a negative one from the end.
  if (const int32_t least = std::ranges::min(tokens); least < 0) {
    return absl::OutOfRangeError(absl::StrCat("there is no token ", least));
  }
  if (tokens.size() <= capacity() - length_) return absl::OkStatus();
  return absl::ResourceExhaustedError(absl::StrCat("the context holds ", capacity(),
                                                   " tokens, and ", tokens.size(),
                                                   " more do not fit after ", length_));
}

// A step is padded if that takes less time than the smaller ones would.
size_t Conversation::ChooseStep(size_t count) const {
  constexpr size_t kMostDecoded = 2;
  for (auto step = steps_.begin(); step->first > 1; ++step) {
    const bool is_smallest = std::next(step)->first == 1;
    if (step->first <= capacity() - length_ &&
        count > (is_smallest ? kMostDecoded : step->first / 2)) {
      return step->first;
    }
  }
  return 1;
}

// No token sees those that follow it, and later ones overwrite what padding leaves in the cache.
absl::Status Conversation::Add(std::span<const int32_t> tokens) {
  while (!tokens.empty()) {
    // Only a decode gives logits.
    const size_t size = ChooseStep(tokens.size() - 1);
    const size_t taken = std::clamp<size_t>(tokens.size() - 1, 1, size);
    std::fill_n(tokens_.begin(), size, tokens[0]);
    std::ranges::copy(tokens.first(taken), tokens_.begin());
    position_ = static_cast<int32_t>(length_);
    KILN_RETURN_IF_ERROR(steps_.at(size)->Run());
    length_ += taken;
    tokens = tokens.subspan(taken);
  }
  return absl::OkStatus();
}

absl::StatusOr<int32_t> Conversation::Feed(std::span<const int32_t> tokens,
                                           const Sampling& sampling) {
  KILN_RETURN_IF_ERROR(CheckFeed(tokens, sampling));
  const uint32_t before = length_;
  absl::Status status = Add(tokens);
  if (status.ok() && sampling.temperature > 0) {
    constexpr uint64_t kDraws = 1 << 24;
    const auto draw = static_cast<float>(SeededBits(sampling.seed, length_) % kDraws);
    sampling_ = {sampling.temperature, static_cast<float>(sampling.top_k), sampling.top_p,
                 draw / kDraws};
    status = Find(kSample)->Run();
  }
  has_logits_ = status.ok();
  if (status.ok()) return picked_;
  length_ = before;
  return status;
}

absl::Status Conversation::ReadLogits(std::span<float> logits) {
  if (!has_logits_) return absl::FailedPreconditionError("there are no logits: feed a token first");
  Model& model = *Find(kLogits);
  KILN_RETURN_IF_ERROR(model.BindOutput(0, MemoryOf(logits.data(), logits.size())));
  return model.Run();
}

absl::Status Conversation::Rewind(uint32_t length) {
  if (length > length_) {
    return absl::InvalidArgumentError(
        absl::StrCat("cannot rewind to ", length, " tokens from ", length_));
  }
  has_logits_ &= length == length_;
  length_ = length;
  return absl::OkStatus();
}

}  // namespace kiln
