#include "compiler/graph/constants.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <iterator>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "compiler/graph/evaluate.h"
#include "compiler/graph/interval.h"
#include "compiler/graph/rows.h"

namespace kiln {
namespace {

// The codes of `x` in an encoding that is its own or kFloat32.
Tensor ReadAs(Encoding encoding, const Node& x, const Selection& selection) {
  return encoding == Encoding::kFloat32 ? ReadNumbers(x, selection) : ReadCodes(x, selection);
}

// The least selection that holds some row-major positions of a shape.
struct Hull {
  Selection selection;
  // Where each of them then lies.
  Ints positions;
};

Hull HullOf(std::span<const int64_t> shape, Ints positions) {
  if (shape.size() == 1) return {{positions}, Consecutive(0, std::ssize(positions))};
  Hull hull = {Selection(shape.size()), Ints(positions.size())};
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    Ints& coordinates = hull.selection[axis];
    absl::flat_hash_map<int64_t, int64_t> ranks;
    for (size_t i = 0; i < positions.size(); ++i) {
      const auto [rank, is_new] = ranks.try_emplace(positions[i] % shape[axis], ranks.size());
      if (is_new) coordinates.push_back(rank->first);
      hull.positions[i] += rank->second * stride;
      positions[i] /= shape[axis];
    }
    stride *= std::ssize(coordinates);
  }
  return hull;
}

// Reads from `x` as if it had that shape.
Tensor ReadReshaped(Encoding encoding, const Node& x, const Shape& shape,
                    const Selection& selection) {
  // Each group of axes is one axis of `picks`. Extents of 1 go with the next group, or the last.
  Selection source;
  Selection picks;
  Shape extents;
  const std::vector<AxisGroup> groups = GroupAxes(x.shape, shape);
  Interval to;
  for (const AxisGroup& group : groups) {
    const bool is_last = &group == &groups.back();
    const auto from = std::span(x.shape).first(is_last ? x.rank() : group.from.back() + 1);
    to = {to.end, is_last ? std::ssize(shape) : group.to.back() + 1};
    const Ints strides = BroadcastStrides({shape.begin() + to.begin, shape.begin() + to.end});
    Hull hull = HullOf(from.subspan(source.size()),
                       OffsetsOf(std::span(selection).subspan(to.begin, to.size()), strides));
    extents.push_back(ElementCount(ShapeOf(hull.selection)));
    std::ranges::move(hull.selection, std::back_inserter(source));
    picks.push_back(std::move(hull.positions));
  }
  const Shape wanted = ShapeOf(selection);
  constexpr int64_t kMostSurplus = 4;
  if (ElementCount(extents) <= std::max(kMostSurplus * ElementCount(wanted), kElementsInPart / 8)) {
    const Tensor held = ReadAs(encoding, x, source);
    return PackedTensor(Encoding::kFloat32, extents, held.bytes, nullptr).ReadCodes(picks);
  }
  // Scattered positions have a large hull, and fewer of them a much smaller one.
  const auto axis = std::ranges::find_if(wanted, [](int64_t n) { return n > 1; }) - wanted.begin();
  const Ints& all = selection[axis];
  Selection half = selection;
  half[axis].assign(all.begin(), all.begin() + wanted[axis] / 2);
  Tensor both = ReadReshaped(encoding, x, shape, half);
  half[axis].assign(all.begin() + wanted[axis] / 2, all.end());
  const Tensor second = ReadReshaped(encoding, x, shape, half);
  both.bytes.insert(both.bytes.end(), second.bytes.begin(), second.bytes.end());
  return both;
}

// Gives the selected codes of a Recipe, in a tensor of which only the bytes count.
class RecipeReader {
 public:
  RecipeReader(const Recipe& recipe, const Shape& shape, const Selection& selection)
      : recipe_(recipe),
        x_(recipe.operands[0]),
        shape_(shape),
        selection_(selection),
        extents_(ShapeOf(selection)) {}

  Tensor operator()(const op::Reshape& /*reshape*/) const {
    return ReadReshaped(recipe_.encoding, x_, shape_, selection_);
  }

  Tensor operator()(const op::Transpose& transpose) const {
    Selection source(selection_.size());
    for (size_t i = 0; i < source.size(); ++i) source[transpose.permutation[i]] = selection_[i];
    const Tensor codes = ReadAs(recipe_.encoding, x_, source);
    return PackedTensor(Encoding::kFloat32, codes.shape, codes.bytes, nullptr)
        .Transposed(transpose.permutation)
        .ReadCodes(SelectAll(extents_));
  }

  Tensor operator()(const op::Slice& slice) const {
    Selection source = selection_;
    Selection outside(source.size());
    for (size_t axis = 0; axis < source.size(); ++axis) {
      for (int64_t i = 0; i < extents_[axis]; ++i) {
        const int64_t at = slice.start[axis] + selection_[axis][i] * slice.step[axis];
        source[axis][i] = std::clamp<int64_t>(at, 0, x_.shape[axis] - 1);
        if (source[axis][i] != at) outside[axis].push_back(i);
      }
    }
    Tensor codes = ReadAs(recipe_.encoding, x_, source);
    const uint32_t fill = CodeOf(recipe_.encoding, slice.fill).value_or(0);
    for (size_t axis = 0; axis < source.size(); ++axis) {
      ForEachRun(codes, axis, outside[axis], [&](auto run) { std::ranges::fill(run, fill); });
    }
    return codes;
  }

  Tensor operator()(const op::Concat& concat) const {
    Ints starts = {0};
    for (const Node& part : recipe_.operands) {
      starts.push_back(starts.back() + part.shape[concat.axis]);
    }
    // By operand: which of the selected coordinates lie in it.
    std::vector<Ints> shares(recipe_.operands.size());
    const Ints& wanted = selection_[concat.axis];
    for (int64_t i = 0; i < std::ssize(wanted); ++i) {
      shares[std::ranges::upper_bound(starts, wanted[i]) - starts.begin() - 1].push_back(i);
    }
    Tensor codes = Tensor::Zeros(DataType::kUint32, extents_);
    Selection source = selection_;
    for (size_t part = 0; part < shares.size(); ++part) {
      if (shares[part].empty()) continue;
      source[concat.axis] = shares[part];
      for (int64_t& at : source[concat.axis]) at = wanted[at] - starts[part];
      const Tensor own = ReadAs(recipe_.encoding, recipe_.operands[part], source);
      const uint32_t* next = own.As<uint32_t>().data();
      ForEachRun(codes, concat.axis, shares[part], [&](std::span<uint32_t> run) {
        std::copy_n(std::exchange(next, next + run.size()), run.size(), run.begin());
      });
    }
    return codes;
  }

  Tensor operator()(const op::Gather& gather) const {
    const auto first = selection_.begin() + gather.axis;
    const auto after = first + recipe_.operands[1].rank();
    const Tensor indices = ReadNumbers(recipe_.operands[1], {first, after});
    Selection source(selection_.begin(), first);
    Ints& picks = source.emplace_back();
    for (const int64_t index : indices.As<int32_t>()) {
      picks.push_back(std::clamp<int64_t>(index, 0, x_.shape[gather.axis] - 1));
    }
    source.insert(source.end(), after, selection_.end());
    return ReadAs(recipe_.encoding, x_, source);
  }

  Tensor operator()(const op::Map& map) const {
    return Compute(map, [&](const Node& operand, size_t axis) {
      return operand.shape[axis] == 1 ? Ints{0} : selection_[axis];
    });
  }

  Tensor operator()(const op::Reduce& reduce) const {
    return Compute(reduce, [&](const Node& operand, size_t axis) {
      return shape_[axis] == 1 ? Consecutive(0, operand.shape[axis]) : selection_[axis];
    });
  }

  // Each selected code gets a scale and a zero point of its own, on the axes where those change.
  Tensor operator()(const op::Dequantize& dequantize) const {
    return Compute(op::Dequantize{Ints(shape_.size(), 1)}, [&](const Node& operand, size_t axis) {
      if (&operand == &x_) return selection_[axis];
      Ints blocks = operand.shape[axis] == 1 ? Ints{0} : selection_[axis];
      for (int64_t& at : blocks) at /= dequantize.block[axis];
      return blocks;
    });
  }

  // No other primitive is in a Recipe.
  Tensor operator()(const auto& /*other*/) const { return {}; }

 private:
  // Visits the codes at these indices of one axis, in row-major order.
  void ForEachRun(Tensor& codes, size_t axis, const Ints& indices,
                  absl::FunctionRef<void(std::span<uint32_t>)> visit) const {
    const int64_t run = ElementCount({extents_.begin() + std::ptrdiff_t(axis) + 1, extents_.end()});
    const std::span<uint32_t> all = codes.As<uint32_t>();
    for (int64_t first = 0; first < std::ssize(all); first += run * extents_[axis]) {
      for (const int64_t i : indices) visit(all.subspan(first + i * run, run));
    }
  }

  // Evaluates the primitive on the coordinates that `needed` gives for each operand and axis.
  Tensor Compute(const auto& primitive, absl::FunctionRef<Ints(const Node&, size_t)> needed) const {
    std::vector<Tensor> values;
    values.reserve(recipe_.operands.size());
    std::vector<Argument> arguments;
    for (const Node& operand : recipe_.operands) {
      Selection source;
      for (size_t axis = 0; axis < shape_.size(); ++axis) source.push_back(needed(operand, axis));
      const Tensor& value = values.emplace_back(ReadNumbers(operand, source));
      arguments.push_back({operand.type, value.shape, value.bytes.data()});
    }
    Tensor result = Tensor::Zeros(DataType::kFloat32, extents_);
    Evaluate(primitive, arguments, result);
    if (IsInteger(recipe_.encoding)) {
      const uint32_t mask = (1U << BitsOf(recipe_.encoding)) - 1;
      for (uint32_t& word : result.As<uint32_t>()) {
        word = SaturateToInt(std::bit_cast<float>(word)) & mask;
      }
    }
    return result;
  }

  const Recipe& recipe_;
  const Node& x_;
  const Shape& shape_;
  const Selection& selection_;
  const Shape extents_;
};

// How many elements of a constant can be read at once.
int64_t PartSize(const Node& constant) {
  const Recipe* recipe = constant.As<op::Constant>()->recipe.get();
  if (recipe == nullptr || !std::holds_alternative<op::Reduce>(recipe->primitive)) {
    return kElementsInPart;
  }
  const int64_t terms = ElementCount(recipe->operands[0].shape) / ElementCount(constant.shape);
  return std::max<int64_t>(kElementsInPart / terms, 1);
}

}  // namespace

Node AsConstant(const Graph& graph, const Node& node) {
  if (node.Is<op::Constant>()) return {node.primitive, {}, node.type, node.shape};
  Recipe recipe = {node.primitive};
  for (const NodeId id : node.operands) {
    const Node& operand = recipe.operands.emplace_back(AsConstant(graph, graph[id]));
    const Recipe* inner = operand.As<op::Constant>()->recipe.get();
    const int steps = inner == nullptr ? 0 : inner->steps;
    // An element comes from only one part of a concatenation.
    recipe.steps = node.Is<op::Concat>() ? std::max(recipe.steps, steps + 1) : recipe.steps + steps;
  }
  const auto is_alike = [&](const Node& operand) {
    return EncodingOf(operand) == EncodingOf(recipe.operands[0]);
  };
  const auto* slice = node.As<op::Slice>();
  const Encoding first = EncodingOf(recipe.operands[0]);
  if (node.Is<op::Reshape, op::Transpose, op::Gather>() ||
      (slice != nullptr && CodeOf(first, slice->fill)) ||
      (node.Is<op::Concat>() && std::ranges::all_of(recipe.operands, is_alike))) {
    recipe.encoding = first;
  }
  const op::Constant constant = {.recipe = std::make_shared<const Recipe>(std::move(recipe))};
  return {constant, {}, node.type, node.shape};
}

Tensor ReadCodes(const Node& constant, const Selection& selection) {
  const auto& [tensor, packed, recipe] = *constant.As<op::Constant>();
  if (packed) return packed->ReadCodes(selection);
  if (tensor) {
    return PackedTensor(Encoding::kFloat32, constant.shape, tensor->bytes, nullptr)
        .ReadCodes(selection);
  }
  Tensor codes = std::visit(RecipeReader(*recipe, constant.shape, selection), recipe->primitive);
  return {DataType::kUint32, ShapeOf(selection), std::move(codes.bytes)};
}

Tensor ReadNumbers(const Node& constant, const Selection& selection) {
  Tensor numbers = ReadCodes(constant, selection);
  numbers.type = HostTypeOf(constant.type);
  DecodeInPlace(EncodingOf(constant), numbers.type, numbers.As<uint32_t>());
  return numbers;
}

Tensor ReadPositions(const Node& constant, const Ints& positions) {
  Tensor numbers =
      ReadReshaped(Encoding::kFloat32, constant, {ElementCount(constant.shape)}, {positions});
  return {HostTypeOf(constant.type), {std::ssize(positions)}, std::move(numbers.bytes)};
}

Tensor ReadWhole(const Node& constant) {
  if (const auto& tensor = constant.As<op::Constant>()->tensor) {
    return {tensor->type, constant.shape, tensor->bytes};
  }
  const int64_t count = ElementCount(constant.shape);
  if (count <= PartSize(constant)) return ReadNumbers(constant, SelectAll(constant.shape));
  Tensor whole = {HostTypeOf(constant.type), constant.shape};
  whole.bytes.reserve(count * sizeof(float));
  ForEachPart(constant.shape, PartSize(constant), [&](const Selection& part) {
    const Tensor numbers = ReadNumbers(constant, part);
    whole.bytes.insert(whole.bytes.end(), numbers.bytes.begin(), numbers.bytes.end());
    return true;
  });
  return whole;
}

bool AllParts(const Node& constant, absl::FunctionRef<bool(const Tensor&)> holds) {
  if (const auto& tensor = constant.As<op::Constant>()->tensor) return holds(*tensor);
  Node ordered = constant;
  if (const PackedTensor* packed = PackedValue(constant)) {
    const auto view = std::make_shared<const PackedTensor>(packed->InStorageOrder());
    ordered = {op::Constant{.packed = view}, {}, constant.type, view->shape()};
  }
  const auto holds_for = [&](const Selection& part) { return holds(ReadNumbers(ordered, part)); };
  constexpr int64_t kElementsInGlance = 64;
  Selection glance(ordered.rank(), Ints{0});
  glance.back() = Consecutive(0, std::min(ordered.shape.back(), kElementsInGlance));
  return holds_for(glance) && ForEachPart(ordered.shape, kElementsInPart, holds_for);
}

bool IsUniform(const Node& constant) {
  std::optional<int32_t> first;
  return ElementCount(constant.shape) > 0 && AllParts(constant, [&](const Tensor& part) {
           const auto words = part.As<int32_t>();
           if (!first) first = words.front();
           return std::ranges::all_of(words, [&](int32_t word) { return word == *first; });
         });
}

float LargestMagnitude(const Node& constant) {
  float largest = 0;
  AllParts(constant, [&](const Tensor& part) {
    for (const float value : part.As<float>()) largest = std::max(largest, std::abs(value));
    return true;
  });
  return largest;
}

}  // namespace kiln
