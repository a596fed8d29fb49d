#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

// Index arithmetic that simplifies itself. Bounds are known when compiling, so most divisions,
// clamps and bounds checks of a chain of views vanish here and never reach a kernel. Sizes that are
// known only when running are the same kind of number.
namespace kiln {

constexpr int64_t DivideUp(int64_t value, int64_t divisor) {
  return (value + divisor - 1) / divisor;
}
constexpr int64_t RoundUp(int64_t value, int64_t multiple) {
  return DivideUp(value, multiple) * multiple;
}

// An integer: a constant plus multiples of atoms, each with known bounds.
class Index {
 public:
  struct Atom;
  struct Term {
    std::shared_ptr<const Atom> atom;
    int64_t factor = 1;
  };

  Index(int64_t constant = 0) : constant_(constant) {}  // NOLINT(google-explicit-constructor)
  // It has a value from `min` to `max`. In a kernel, `name` is an int expression.
  static Index Variable(const std::string& name, int64_t min, int64_t max);

  const std::vector<Term>& terms() const { return terms_; }
  int64_t constant() const { return constant_; }
  bool is_constant() const { return terms_.empty(); }
  int64_t min() const;
  int64_t max() const;
  // Equal for indices of the same form, on every host.
  uint64_t Hash() const;

  friend Index operator+(const Index& a, const Index& b);
  friend Index operator-(const Index& a, const Index& b) { return a + b * -1; }
  friend Index operator*(const Index& a, int64_t factor);
  // Round down. The kernel never divides a negative number, which GLSL leaves undefined.
  friend Index operator/(const Index& a, int64_t divisor);
  friend Index operator%(const Index& a, int64_t divisor);
  friend Index Clamp(const Index& a, int64_t low, int64_t high);
  // Whether they have the same form, and so always the same value.
  friend bool operator==(const Index& a, const Index& b) {
    const Index difference = a - b;
    return difference.is_constant() && difference.constant_ == 0;
  }

  // The same value, with each (x / d) * d + x % d put back together as x.
  Index Recombined() const;
  // What it would be if the clamps among its terms, and among theirs, let everything through.
  Index Unclamped() const;

 private:
  struct Split;

  static Index Of(Atom atom);
  Split SplitBy(int64_t divisor) const;
  int64_t CommonStep(int64_t divisor) const;
  const Atom* SoleAtom() const;

  std::vector<Term> terms_;
  int64_t constant_ = 0;
};

struct Index::Atom {
  enum class Kind : uint8_t { kVariable, kQuotient, kRemainder, kClamp };

  Kind kind = Kind::kVariable;
  std::string name;
  Index operand;
  int64_t divisor = 0;
  // For kClamp these are also what it clamps to.
  int64_t min = 0;
  int64_t max = 0;
  uint64_t hash = 0;
};

// One index per axis.
using Coordinates = std::vector<Index>;

// The position in row-major order, and back.
Index Flatten(std::span<const Index> coordinates, std::span<const int64_t> extents);
Coordinates Unflatten(const Index& position, std::span<const int64_t> extents);

uint64_t MixHash(uint64_t hash, uint64_t value);

// Comparisons that must all hold. Those that bounds decide are left out.
class Condition {
 public:
  // left < right
  struct Clause {
    Index left, right;
  };

  static Condition Less(const Index& left, const Index& right);
  // 0 <= index < extent
  static Condition Within(const Index& index, int64_t extent);

  bool always() const { return !never_ && clauses_.empty(); }
  bool never() const { return never_; }
  const std::vector<Clause>& clauses() const { return clauses_; }

  friend Condition operator&(Condition a, const Condition& b);

 private:
  std::vector<Clause> clauses_;
  bool never_ = false;
};

}  // namespace kiln
