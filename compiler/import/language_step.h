#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "compiler/graph/builder.h"
#include "compiler/options.h"

// What the importers share in making a language model's entry points.
namespace kiln {

// The ports of a decode or a prefill. Errors are left in the builder.
class TokenStep {
 public:
  // Adds the inputs, which are the graph's first.
  TokenStep(GraphBuilder& b, const LanguageStep& step);

  // Int vectors.
  NodeId tokens() const { return tokens_; }
  NodeId Positions();
  // How many tokens there are before the run, and after it.
  const Size& start() const { return start_; }
  Size end() const { return start_ + step_.tokens; }

  // Those of a bank are one layer's.
  NodeId AddPast(const std::string& name, const std::string& bank, const Sizes& sizes);
  // Refuses a model whose `present` is not that past with the new tokens.
  void CheckPresent(NodeId past, NodeId present);
  // For a decode: keeps the logits, and outputs the likeliest token.
  void PickToken(NodeId logits);

 private:
  GraphBuilder& b_;
  const LanguageStep& step_;
  NodeId tokens_;
  Size start_;
};

// A cache that one entry point writes whole, and that the others read.
struct KeptTensor {
  std::string name;
  std::string bank;
  bool is_halves = false;

  // Returns it as it is then stored.
  NodeId Write(GraphBuilder& b, NodeId value) const;
  NodeId Read(GraphBuilder& b, ValueType type, const Shape& shape) const;
};

// For the two kinds that read only the logits.
absl::StatusOr<Graph> BuildReadout(const LanguageStep& step);

// Of a decode: how many logits it keeps, and for how many positions it can run.
int64_t VocabularyOf(const Graph& decode);
uint32_t CapacityOf(const Graph& decode, uint32_t context);

}  // namespace kiln
