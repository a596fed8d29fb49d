#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "compiler/graph/graph.h"
#include "compiler/graph/index.h"
#include "compiler/graph/ranges.h"

// Whole numbers that may be known only when running, such as the live length of an axis, and the
// arithmetic that models do on them.
namespace kiln {

// Its variables stand for elements of nodes.
using Size = Index;
using Sizes = std::vector<Size>;

inline Sizes ToSizes(const Ints& numbers) { return {numbers.begin(), numbers.end()}; }
// Unset unless all are constants.
std::optional<Ints> AsConstants(const Sizes& sizes);

// The extent of an axis of that size. It is not 1 unless the size is, so only such axes broadcast.
int64_t ExtentFor(const Size& size);
Shape ShapeFor(const Sizes& sizes);

// What a Map of ints gives, if the sizes' forms or bounds tell. A bool is 0 or 1.
std::optional<Size> ApplyExactly(ScalarOp op, const Size& x, const Size& y);

// Follows the elements of a graph's small tensors as sizes, while the graph grows.
class SizeTracker {
 public:
  struct Element {
    NodeId node;
    int64_t position = 0;
  };

  // Integers and bools always have sizes, which saturate at 32 bits. Reals have them only if they
  // are known to be whole. Unset for a large tensor.
  std::optional<Sizes> Of(const Graph& graph, NodeId id) { return Follow(graph, id, 0); }
  void Record(NodeId id, Sizes sizes) { known_[id] = std::move(sizes); }
  // Whether an operand has been asked for or recorded, and is no constant.
  bool Reaches(const Graph& graph, const Node& node) const;
  Element SourceOf(const std::string& variable) const { return sources_.at(variable); }

 private:
  std::optional<Sizes> Follow(const Graph& graph, NodeId id, int depth);
  std::optional<Sizes> Derive(const Graph& graph, NodeId id, int depth);
  std::optional<Size> Apply(const Graph& graph, Element result, ScalarOp op, const Sizes& operands);
  Size Unknown(const Graph& graph, Element element);
  Size Variable(const std::string& name, ValueRange range, Element source);

  std::map<NodeId, std::optional<Sizes>> known_;
  std::map<std::string, Element> sources_;
  std::vector<ValueRange> ranges_;
};

}  // namespace kiln
