#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "executor/runtime/model.h"

namespace kiln {

// How the next token is picked. Top-k comes before top-p, and tokens that tie are kept together.
struct Sampling {
  // 0 picks the likeliest.
  float temperature = 0;
  // 0 keeps all.
  uint32_t top_k = 0;
  float top_p = 1;
  // The draw depends only on this and on the conversation's length.
  uint64_t seed = 0;
};

// A sequence of tokens whose keys and values stay on the GPU. For one thread at a time. Any number
// share a model's weights, and may outlive the model.
class Conversation {
 public:
  static absl::StatusOr<std::unique_ptr<Conversation>> Start(Model& model);

  uint32_t length() const { return length_; }
  uint32_t capacity() const { return models_.context; }
  uint32_t vocabulary() const { return vocabulary_; }

  // Gives a model that has other inputs those, such as an encoder's result. Forgets all tokens.
  absl::Status Begin(std::span<const TensorObject> inputs);
  // Adds at least one token, and picks one to follow, which it does not add. A failure adds none.
  absl::StatusOr<int32_t> Feed(std::span<const int32_t> tokens, const Sampling& sampling = {});
  // Those from which the last Feed picked.
  absl::Status ReadLogits(std::span<float> logits);
  // Forgets all but so many tokens.
  absl::Status Rewind(uint32_t length);

 private:
  explicit Conversation(LanguageModels models) : models_(std::move(models)) {}

  absl::Status Bind();
  // Null if the plan lacks it.
  Model* Find(const std::string& name) const;
  absl::Status CheckFeed(std::span<const int32_t> tokens, const Sampling& sampling) const;
  // The entry point that takes the first of `count` tokens, by its own number of tokens.
  size_t ChooseStep(size_t count) const;
  absl::Status Add(std::span<const int32_t> tokens);

  // What the models have bound, which must outlive them.
  std::vector<int32_t> tokens_;
  int32_t position_ = 0;
  std::array<float, 4> sampling_ = {};
  int32_t picked_ = 0;

  const LanguageModels models_;
  // By how many tokens they take, the most first.
  std::map<size_t, Model*, std::greater<>> steps_;
  uint32_t vocabulary_ = 0;
  uint32_t length_ = 0;
  bool has_begun_ = false;
  bool has_logits_ = false;
};

}  // namespace kiln
