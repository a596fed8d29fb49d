#include "compiler/proof/element_sampler.h"

#include <algorithm>
#include <iterator>
#include <numeric>

#include "absl/container/flat_hash_map.h"
#include "compiler/graph/constants.h"
#include "compiler/graph/evaluate.h"
#include "compiler/graph/interval.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

// The terms that are held in memory at once.
constexpr int64_t kTermsPerBatch = 1 << 16;
constexpr int64_t kOutside = -1;

// The position in `to` that `move` gives each coordinate of a position in `from`. kOutside if one
// of them lies outside. The ranks are equal.
template <typename Move>
int64_t MoveEachAxis(int64_t position, const Shape& from, const Shape& to, Move move) {
  int64_t moved = 0;
  int64_t stride = 1;
  for (size_t axis = from.size(); axis-- > 0; position /= from[axis], stride *= to[axis]) {
    const int64_t at = move(axis, position % from[axis]);
    if (at < 0 || at >= to[axis]) return kOutside;
    moved += at * stride;
  }
  return moved;
}

// Takes the coordinate on the innermost of the axes that `index` counts over.
int64_t TakeCoordinate(int64_t& index, int64_t extent) {
  const int64_t coordinate = index % extent;
  index /= extent;
  return coordinate;
}

// Where a tap of the window of an output element lies in the input, in that channel.
int64_t TapPosition(const Window& window, const Shape& output, const Shape& input, int64_t position,
                    int64_t tap, int64_t channel) {
  return MoveEachAxis(position, output, input, [&](size_t axis, int64_t at) {
    if (axis == 0) return at;
    if (axis + 1 == output.size()) return channel;
    const size_t i = axis - 1;
    return at * window.stride[i] - window.pad_before[i] +
           TakeCoordinate(tap, window.size[i]) * window.dilation[i];
  });
}

int64_t ElementsAfter(const Shape& shape, int axis) {
  return ElementCount({shape.begin() + axis + 1, shape.end()});
}

// Of doubles that hold ints.
double WrappingMultiplyAdd(double x, double y, double sum) {
  const int64_t exact = static_cast<int64_t>(x) * static_cast<int64_t>(y);
  return static_cast<int32_t>(exact + static_cast<int64_t>(sum));
}

NodeId ConstantOf(GraphBuilder& builder, const std::vector<double>& values, ValueType type,
                  Shape shape) {
  Tensor wide = Tensor::Zeros(DataType::kFloat64, std::move(shape));
  std::ranges::copy(values, wide.As<double>().begin());
  absl::StatusOr<Tensor> tensor =
      Convert(wide, type == ValueType::kBool ? DataType::kBool : HostTypeOf(type));
  return tensor.ok() ? builder.Constant(*std::move(tensor))
                     : builder.Fail(std::string(tensor.status().message()));
}

// Visits all `terms` of `count` elements, as some elements with some of their terms at a time.
void ForEachPart(int64_t count, int64_t terms, absl::FunctionRef<void(Interval, Interval)> visit) {
  const int64_t elements = std::max<int64_t>(kTermsPerBatch / std::max<int64_t>(terms, 1), 1);
  for (int64_t first = 0; first < count; first += elements) {
    for (int64_t term = 0; term < terms; term += kTermsPerBatch) {
      visit({first, std::min(count, first + elements)},
            {term, std::min(terms, term + kTermsPerBatch)});
    }
  }
}

std::vector<int64_t> LocateAll(const std::vector<int64_t>& positions, Interval elements,
                               Interval terms,
                               absl::FunctionRef<int64_t(int64_t, int64_t)> locate) {
  std::vector<int64_t> located;
  located.reserve(elements.size() * terms.size());
  for (int64_t i = elements.begin; i < elements.end; ++i) {
    for (int64_t term = terms.begin; term < terms.end; ++term) {
      located.push_back(locate(positions[i], term));
    }
  }
  return located;
}

}  // namespace

Ints CoordinatesOf(int64_t position, const Shape& shape) {
  Ints coordinates(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    coordinates[axis] = TakeCoordinate(position, shape[axis]);
  }
  return coordinates;
}

int64_t PositionOf(const Ints& coordinates, const Shape& shape) {
  int64_t position = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    position = position * shape[axis] + coordinates[axis];
  }
  return position;
}

absl::StatusOr<ElementSampler::Values> ElementSampler::Sample(NodeId id, Positions positions) {
  Batch batch = {std::move(positions)};
  Values values = At(id, batch);
  KILN_RETURN_IF_ERROR(status_);
  return values;
}

const ElementSampler::Values& ElementSampler::At(NodeId id, Batch& batch) {
  if (const auto known = batch.known.find(id); known != batch.known.end()) return known->second;
  work_ += std::ssize(batch.positions);
  Values values;
  if (const auto source = sources_.find(id); source != sources_.end()) {
    for (const int64_t position : batch.positions) values.push_back(source->second(position));
  } else if (!batch.positions.empty()) {
    values = Compute(id, batch);
    for (size_t i = 0; noise_ && Rounds(graph_[id]) && i < values.size(); ++i) {
      values[i] = noise_->Perturb(static_cast<float>(values[i]), id, batch.positions[i]);
    }
  }
  return batch.known[id] = std::move(values);
}

ElementSampler::Values ElementSampler::AtOr(NodeId id, const Positions& positions, double fill) {
  Batch batch;
  std::ranges::remove_copy(positions, std::back_inserter(batch.positions), kOutside);
  auto found = At(id, batch).begin();
  Values values;
  values.reserve(positions.size());
  for (const int64_t position : positions) values.push_back(position == kOutside ? fill : *found++);
  return values;
}

ElementSampler::Values ElementSampler::AtRepeated(NodeId id, const Positions& positions) {
  if (sources_.contains(id)) return AtOr(id, positions, 0);
  absl::flat_hash_map<int64_t, size_t> numbers;
  Positions distinct;
  for (const int64_t position : positions) {
    if (numbers.try_emplace(position, distinct.size()).second) distinct.push_back(position);
  }
  const Values found = AtOr(id, distinct, 0);
  Values values;
  values.reserve(positions.size());
  for (const int64_t position : positions) values.push_back(found[numbers[position]]);
  return values;
}

ElementSampler::Values ElementSampler::Compute(NodeId id, Batch& batch) {
  const Node& node = graph_[id];
  Positions positions = batch.positions;
  if (node.Is<op::Constant, op::Dequantize>()) return ReadWeights(node, positions);
  if (node.operands.empty()) {
    status_.Update(absl::InternalError("a kernel reads a tensor that its check does not fill"));
    return Values(positions.size());
  }
  if (node.Is<op::Map>()) return ComputeMap(node, batch);
  if (node.Is<op::Concat>()) return ComputeConcat(node, positions);
  if (node.Is<op::Gather>()) return ComputeGather(node, positions);
  if (node.Is<op::Search>()) return ComputeSearch(node, positions);
  const Shape& from = graph_[node.operands[0]].shape;
  double fill = 0;
  if (const auto* transpose = node.As<op::Transpose>()) {
    for (int64_t& position : positions) {
      const Ints at = CoordinatesOf(position, node.shape);
      Ints source(at.size());
      for (size_t axis = 0; axis < at.size(); ++axis)
        source[transpose->permutation[axis]] = at[axis];
      position = PositionOf(source, from);
    }
  } else if (const auto* slice = node.As<op::Slice>()) {
    fill = node.type == ValueType::kFloat ? static_cast<double>(static_cast<float>(slice->fill))
                                          : SaturateToInt(slice->fill);
    for (int64_t& position : positions) {
      position = MoveEachAxis(position, node.shape, from, [&](size_t axis, int64_t at) {
        return slice->start[axis] + at * slice->step[axis];
      });
    }
  } else if (!node.Is<op::Reshape>()) {
    return Recall(id, positions);
  }
  return AtOr(node.operands[0], positions, fill);
}

ElementSampler::Values ElementSampler::ComputeMap(const Node& node, Batch& batch) {
  GraphBuilder builder;
  std::vector<NodeId> operands;
  for (const NodeId id : node.operands) {
    const Node& operand = graph_[id];
    Batch broadcast;
    if (operand.shape != node.shape) {
      for (const int64_t position : batch.positions) {
        broadcast.positions.push_back(
            MoveEachAxis(position, node.shape, operand.shape,
                         [&](size_t axis, int64_t at) { return at % operand.shape[axis]; }));
      }
    }
    const Values& values = At(id, operand.shape == node.shape ? batch : broadcast);
    operands.push_back(ConstantOf(builder, values, operand.type, {std::ssize(values)}));
  }
  return Folded(builder, builder.Map(node.As<op::Map>()->op, operands), batch.positions.size());
}

ElementSampler::Values ElementSampler::ReadWeights(const Node& node, const Positions& positions) {
  work_ += std::ssize(positions) * std::ssize(node.operands);
  const Node constant = AsConstant(graph_, node);
  const auto& [tensor, packed, recipe] = *constant.As<op::Constant>();
  const Tensor computed = recipe ? ReadPositions(constant, positions) : Tensor();
  Values values(positions.size());
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = recipe   ? ElementOf(computed, i)
                : packed ? packed->At(positions[i])
                         : ElementOf(*tensor, positions[i]);
  }
  return values;
}

ElementSampler::Values ElementSampler::ComputeConcat(const Node& node, const Positions& positions) {
  const auto joined = static_cast<size_t>(node.As<op::Concat>()->axis);
  Values values(positions.size());
  int64_t offset = 0;
  for (const NodeId part : node.operands) {
    Positions inside = positions;
    for (int64_t& position : inside) {
      position =
          MoveEachAxis(position, node.shape, graph_[part].shape,
                       [&](size_t axis, int64_t at) { return axis == joined ? at - offset : at; });
    }
    const Values found = AtOr(part, inside, 0);
    for (size_t i = 0; i < found.size(); ++i) {
      if (inside[i] != kOutside) values[i] = found[i];
    }
    offset += graph_[part].shape[joined];
  }
  return values;
}

ElementSampler::Values ElementSampler::ComputeGather(const Node& node, const Positions& positions) {
  const int axis = node.As<op::Gather>()->axis;
  const Shape& data = graph_[node.operands[0]].shape;
  const int64_t item = ElementsAfter(data, axis);
  const int64_t picks = ElementCount(graph_[node.operands[1]].shape);
  Positions sources = positions;
  for (int64_t& position : sources) position = position / item % picks;
  const Values indices = AtOr(node.operands[1], sources, 0);
  for (size_t i = 0; i < sources.size(); ++i) {
    const int64_t index = std::clamp<int64_t>(static_cast<int64_t>(indices[i]), 0, data[axis] - 1);
    sources[i] = (positions[i] / item / picks * data[axis] + index) * item + positions[i] % item;
  }
  return AtOr(node.operands[0], sources, 0);
}

ElementSampler::Values ElementSampler::ComputeSearch(const Node& node, const Positions& positions) {
  const auto broadcast = [&](const Shape& to) {
    Positions moved = positions;
    for (int64_t& position : moved) {
      position = MoveEachAxis(position, node.shape, to,
                              [&](size_t axis, int64_t at) { return at % to[axis]; });
    }
    return moved;
  };
  Shape row_shape = graph_[node.operands[0]].shape;
  const int64_t length = std::exchange(row_shape.back(), 1);
  const Positions rows = broadcast(row_shape);
  std::vector<SearchProgress> searches;
  for (const double query : AtOr(node.operands[1], broadcast(graph_[node.operands[1]].shape), 0)) {
    searches.emplace_back(length, SaturateToInt(query));
  }
  while (!searches.front().is_done()) {
    Positions next = rows;
    for (size_t i = 0; i < next.size(); ++i) next[i] = next[i] * length + searches[i].next();
    const Values seen = AtOr(node.operands[0], next, 0);
    for (size_t i = 0; i < next.size(); ++i) searches[i].See(SaturateToInt(seen[i]));
  }
  Values values;
  for (const SearchProgress& search : searches) {
    values.push_back(search.ResultOf(*node.As<op::Search>()));
  }
  return values;
}

// A pick depends on all the boxes and scores of its row.
ElementSampler::Values ElementSampler::ComputeSuppress(const Node& node,
                                                       const Positions& positions) {
  const int64_t count = TermsOf(graph_, node);
  const int64_t most = node.shape.back();
  std::map<int64_t, Values> picks_by_row;
  Values values;
  for (const int64_t position : positions) {
    const int64_t row = position / most;
    const auto [picks, is_new] = picks_by_row.try_emplace(row);
    if (is_new) {
      GraphBuilder builder;
      const auto read = [&](size_t operand, int64_t block, const Shape& shape) {
        Positions all(ElementCount(shape));
        std::iota(all.begin(), all.end(), block * std::ssize(all));
        return ConstantOf(builder, AtOr(node.operands[operand], all, 0), ValueType::kFloat, shape);
      };
      std::vector operands = {read(0, row / node.shape[1], {1, count, 4}),
                              read(1, row, {1, 1, count})};
      while (operands.size() < node.operands.size())
        operands.push_back(read(operands.size(), 0, {}));
      picks->second = Folded(builder, builder.Suppress(operands, most), most);
    }
    values.push_back(picks->second[position % most]);
  }
  return values;
}

ElementSampler::Values ElementSampler::Recall(NodeId id, const Positions& positions) {
  std::unordered_map<int64_t, double>& known = combined_[id];
  Positions missing;
  for (const int64_t position : positions) {
    if (known.try_emplace(position).second) missing.push_back(position);
  }
  const Values combined = Combine(graph_[id], missing);
  for (size_t i = 0; i < missing.size(); ++i) known[missing[i]] = combined[i];
  Values values;
  values.reserve(positions.size());
  for (const int64_t position : positions) values.push_back(known[position]);
  return values;
}

ElementSampler::Values ElementSampler::Combine(const Node& node, const Positions& positions) {
  if (node.Is<op::Suppress>()) return ComputeSuppress(node, positions);
  const Shape& shape = node.shape;
  const Shape& input = graph_[node.operands[0]].shape;
  if (const auto* conv = node.As<op::Conv>()) {
    const int64_t outputs = shape.back();
    const int64_t depth = input.back() / conv->groups;
    return SumProducts(
        node, positions,
        [&](int64_t position, int64_t term) {
          const int64_t group = position % outputs / (outputs / conv->groups);
          return TapPosition(conv->window, shape, input, position, term / depth,
                             group * depth + term % depth);
        },
        [&](int64_t position, int64_t term) { return term * outputs + position % outputs; });
  }
  if (node.Is<op::MatMul>()) {
    const auto along = [&](const Shape& operand, size_t summed, int64_t position, int64_t term) {
      return MoveEachAxis(position, shape, operand, [&](size_t axis, int64_t at) {
        return axis == summed ? term : at % operand[axis];
      });
    };
    const Shape& right = graph_[node.operands[1]].shape;
    return SumProducts(
        node, positions,
        [&](int64_t at, int64_t term) { return along(input, shape.size() - 1, at, term); },
        [&](int64_t at, int64_t term) { return along(right, shape.size() - 2, at, term); });
  }
  if (const auto* pool = node.As<op::Pool>()) {
    return Fold(node, pool->op, positions, [&](int64_t position, int64_t tap) {
      return TapPosition(pool->window, shape, input, position, tap, position % shape.back());
    });
  }
  if (const auto* scan = node.As<op::Scan>()) {
    const int64_t stride = ElementsAfter(shape, scan->axis);
    const int64_t extent = shape[scan->axis];
    return Fold(node, scan->op, positions, [&](int64_t position, int64_t term) {
      const int64_t at = position / stride % extent;
      return term > at ? kOutside : position + (term - at) * stride;
    });
  }
  return Fold(node, node.As<op::Reduce>()->op, positions, [&](int64_t position, int64_t term) {
    return MoveEachAxis(position, shape, input, [&](size_t axis, int64_t at) {
      return shape[axis] == input[axis] ? at : TakeCoordinate(term, input[axis]);
    });
  });
}

ElementSampler::Values ElementSampler::SumProducts(const Node& node, const Positions& positions,
                                                   Locate left, Locate right) {
  const int64_t terms = TermsOf(graph_, node);
  const bool are_ints = node.type == ValueType::kInt;
  Values sums(positions.size());
  ForEachPart(std::ssize(positions), terms, [&](Interval elements, Interval part) {
    const Positions lefts = LocateAll(positions, elements, part, left);
    const Values x = AtRepeated(node.operands[0], lefts);
    const Values y = AtOr(node.operands[1], LocateAll(positions, elements, part, right), 0);
    for (int64_t i = 0; i < std::ssize(x); ++i) {
      if (lefts[i] == kOutside) continue;
      double& sum = sums[elements.begin + i / part.size()];
      sum = are_ints ? WrappingMultiplyAdd(x[i], y[i], sum) : sum + x[i] * y[i];
    }
  });
  if (are_ints) return sums;
  for (double& sum : sums) sum = static_cast<float>(sum);
  return sums;
}

ElementSampler::Values ElementSampler::Fold(const Node& node, ScalarOp op,
                                            const Positions& positions, Locate term) {
  const int64_t terms = TermsOf(graph_, node);
  const double identity = Identity(op, node.type);
  Values totals(positions.size(), identity);
  ForEachPart(std::ssize(positions), terms, [&](Interval elements, Interval part) {
    const Values x = AtOr(node.operands[0], LocateAll(positions, elements, part, term), identity);
    const Values before(totals.begin() + elements.begin, totals.begin() + elements.end);
    GraphBuilder builder;
    const NodeId reduced =
        builder.Reduce(op, ConstantOf(builder, x, node.type, {elements.size(), part.size()}), {1});
    const NodeId earlier = ConstantOf(builder, before, node.type, {elements.size(), 1});
    std::ranges::copy(Folded(builder, builder.Map(op, {earlier, reduced}), before.size()),
                      totals.begin() + elements.begin);
  });
  return totals;
}

ElementSampler::Values ElementSampler::Folded(const GraphBuilder& builder, NodeId id,
                                              size_t count) {
  Values values(count);
  const Tensor* tensor = builder.ok() ? builder.ConstantValue(id) : nullptr;
  status_.Update(builder.status());
  status_.Update(tensor == nullptr ? absl::InternalError("a sampled node was not folded")
                                   : Convert(tensor->type, tensor->bytes.data(), DataType::kFloat64,
                                             values.data(), count));
  return values;
}

}  // namespace kiln
