#include "compiler/graph/index.h"

#include <algorithm>
#include <numeric>

namespace kiln {
namespace {

using Kind = Index::Atom::Kind;

int64_t FloorDivide(int64_t value, int64_t divisor) {
  return value / divisor - (value % divisor < 0 ? 1 : 0);
}

}  // namespace

uint64_t MixHash(uint64_t hash, uint64_t value) {
  for (int round = 0; round < 2; ++round) {
    hash = (hash + value + 1) * 0x9e3779b97f4a7c15U;
    hash ^= hash >> 29;
  }
  return hash;
}

// The index is quotient * divisor + rest, and the least value of `rest` is below the divisor and
// not negative.
struct Index::Split {
  Index quotient, rest;
};

Index Index::Of(Atom atom) {
  if (atom.min == atom.max) return atom.min;
  atom.hash = MixHash(atom.operand.Hash(), static_cast<uint64_t>(atom.kind));
  for (const int64_t number : {atom.divisor, atom.min, atom.max}) {
    atom.hash = MixHash(atom.hash, number);
  }
  for (const char letter : atom.name) atom.hash = MixHash(atom.hash, letter);
  Index index;
  index.terms_.push_back({std::make_shared<const Atom>(std::move(atom))});
  return index;
}

Index Index::Variable(const std::string& name, int64_t min, int64_t max) {
  return Of({.name = name, .min = min, .max = max});
}

int64_t Index::min() const {
  int64_t sum = constant_;
  for (const auto& [atom, factor] : terms_) sum += factor * (factor > 0 ? atom->min : atom->max);
  return sum;
}

int64_t Index::max() const {
  int64_t sum = constant_;
  for (const auto& [atom, factor] : terms_) sum += factor * (factor > 0 ? atom->max : atom->min);
  return sum;
}

uint64_t Index::Hash() const {
  uint64_t in_any_order = 0;
  for (const auto& [atom, factor] : terms_) in_any_order += MixHash(atom->hash, factor);
  return MixHash(in_any_order, constant_);
}

Index operator+(const Index& a, const Index& b) {
  Index sum = a;
  sum.constant_ += b.constant_;
  for (const Index::Term& term : b.terms_) {
    const auto same = std::ranges::find(sum.terms_, term.atom->hash,
                                        [](const Index::Term& own) { return own.atom->hash; });
    if (same == sum.terms_.end()) {
      sum.terms_.push_back(term);
    } else if (same->factor += term.factor; same->factor == 0) {
      sum.terms_.erase(same);
    }
  }
  return sum;
}

Index operator*(const Index& a, int64_t factor) {
  if (factor == 0) return 0;
  Index product = a;
  product.constant_ *= factor;
  for (Index::Term& term : product.terms_) term.factor *= factor;
  return product;
}

Index::Split Index::SplitBy(int64_t divisor) const {
  Split split;
  for (const auto& [atom, factor] : terms_) {
    if (factor % divisor == 0) {
      split.quotient.terms_.push_back({atom, factor / divisor});
    } else {
      split.rest.terms_.push_back({atom, factor});
    }
  }
  split.quotient.constant_ = FloorDivide(split.rest.min() + constant_, divisor);
  split.rest.constant_ = constant_ - split.quotient.constant_ * divisor;
  return split;
}

// A factor of `divisor` that divides this index with no work at run time, or else 1.
int64_t Index::CommonStep(int64_t divisor) const {
  for (const Term& term : terms_) {
    const int64_t step = std::gcd(term.factor, divisor);
    if (step > 1 && SplitBy(step).rest.max() < step) return step;
  }
  return 1;
}

const Index::Atom* Index::SoleAtom() const {
  const bool is_sole = terms_.size() == 1 && terms_[0].factor == 1 && constant_ == 0;
  return is_sole ? terms_[0].atom.get() : nullptr;
}

Index operator/(const Index& a, int64_t divisor) {
  const auto [quotient, rest] = a.SplitBy(divisor);
  if (rest.max() < divisor) return quotient;
  if (const int64_t step = rest.CommonStep(divisor); step > 1) {
    return quotient + rest / step / (divisor / step);
  }
  if (const Index::Atom* atom = rest.SoleAtom(); atom != nullptr && atom->kind == Kind::kQuotient) {
    return quotient + atom->operand / (atom->divisor * divisor);
  }
  return quotient + Index::Of({.kind = Kind::kQuotient,
                               .operand = rest,
                               .divisor = divisor,
                               .max = rest.max() / divisor});
}

Index operator%(const Index& a, int64_t divisor) {
  Index rest = a.SplitBy(divisor).rest;
  if (rest.max() < divisor) return rest;
  if (const int64_t step = rest.CommonStep(divisor); step > 1) {
    return rest / step % (divisor / step) * step + rest % step;
  }
  return Index::Of(
      {.kind = Kind::kRemainder, .operand = rest, .divisor = divisor, .max = divisor - 1});
}

Index Clamp(const Index& a, int64_t low, int64_t high) {
  if (a.min() >= low && a.max() <= high) return a;
  return Index::Of({.kind = Kind::kClamp,
                    .operand = a,
                    .min = std::clamp(a.min(), low, high),
                    .max = std::clamp(a.max(), low, high)});
}

Index Index::Recombined() const {
  for (const auto& [atom, factor] : terms_) {
    if (atom->kind != Kind::kRemainder) continue;
    const Index quotient = atom->operand / atom->divisor;
    const Index others = *this - (quotient * atom->divisor + Of(*atom)) * factor;
    const bool all_cancelled = others.terms_.size() + quotient.terms_.size() + 1 == terms_.size();
    if (all_cancelled) return (others + atom->operand * factor).Recombined();
  }
  return *this;
}

Index Index::Unclamped() const {
  Index sum = constant_;
  for (const auto& [atom, factor] : terms_) {
    sum = sum + (atom->kind == Kind::kClamp ? atom->operand.Unclamped() : Of(*atom)) * factor;
  }
  return sum;
}

Index Flatten(std::span<const Index> coordinates, std::span<const int64_t> extents) {
  Index position;
  for (size_t axis = 0; axis < coordinates.size(); ++axis) {
    position = position * extents[axis] + coordinates[axis];
  }
  return position.Recombined();
}

Coordinates Unflatten(const Index& position, std::span<const int64_t> extents) {
  Coordinates coordinates(extents.size());
  const auto outermost =
      std::ranges::find_if(extents, [](int64_t extent) { return extent != 1; }) - extents.begin();
  Index rest = position;
  for (auto axis = std::ssize(extents) - 1; axis >= outermost; --axis) {
    coordinates[axis] = axis == outermost ? rest : rest % extents[axis];
    rest = rest / extents[axis];
  }
  return coordinates;
}

Condition Condition::Less(const Index& left, const Index& right) {
  Condition condition;
  const Index margin = right - left;
  condition.never_ = margin.max() <= 0;
  if (!condition.never_ && margin.min() <= 0) condition.clauses_.push_back({left, right});
  return condition;
}

Condition Condition::Within(const Index& index, int64_t extent) {
  return Less(-1, index) & Less(index, extent);
}

Condition operator&(Condition a, const Condition& b) {
  a.never_ = a.never_ || b.never_;
  a.clauses_.insert(a.clauses_.end(), b.clauses_.begin(), b.clauses_.end());
  return a;
}

}  // namespace kiln
