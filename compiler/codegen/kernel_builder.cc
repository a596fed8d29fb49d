#include "compiler/codegen/kernel_builder.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/substitute.h"
#include "plan_format/support/digest.h"

namespace kiln {
namespace {

constexpr int32_t kLeastInt = std::numeric_limits<int32_t>::min();
constexpr int32_t kGreatestInt = std::numeric_limits<int32_t>::max();

// A loop that is only a little too long is unrolled whole, since a remainder would need as much
// code. Otherwise a divisor avoids the remainder.
int64_t UnrollFactor(int64_t count, int64_t wanted) {
  if (wanted > 1 && 2 * count <= 3 * wanted) return count;
  for (int64_t factor = wanted; 2 * factor >= wanted && factor > 1; --factor) {
    if (count % factor == 0) return factor;
  }
  return wanted;
}

int WidestOf(const std::vector<Expr>& values) {
  return std::ranges::max(values, {}, &Expr::lanes).lanes;
}

}  // namespace

KernelBuilder::KernelBuilder(const GpuInfo& gpu, int threads, KernelStyle style)
    : backend_(gpu.backend),
      dialect_(gpu.backend == Backend::kOpenCl ? OpenClDialect(TraitsOf(gpu).takes_ptx)
                                               : GlslDialect(gpu.backend, FaultsOf(gpu))),
      style_(style),
      traits_(TraitsOf(gpu)),
      parts_{.threads = threads, .limits = gpu.limits, .faults = FaultsOf(gpu)},
      scopes_(1) {
  if (traits_.subgroup_size > 0 && threads % traits_.subgroup_size != 0) traits_.subgroup_size = 0;
}

Index KernelBuilder::Thread() const { return Index::Variable("thread", 0, threads() - 1); }

Index KernelBuilder::Group(int64_t width, int64_t height) {
  return Index::Variable("group_y", 0, height - 1) * width +
         Index::Variable("group_x", 0, width - 1);
}

Expr KernelBuilder::Literal(double value, ValueType type) const {
  std::string text;
  if (type != ValueType::kFloat) {
    const int32_t number = SaturateToInt(value);
    text = number == kLeastInt ? "-2147483647 - 1" : absl::StrCat(number);
  } else if (const auto number = static_cast<float>(value); std::isfinite(number)) {
    text = absl::StrFormat("%.9g", number);
    text += text.find_first_of(".e") == std::string::npos ? ".0f" : "f";
  } else {
    text = dialect_.FloatFromBits(std::bit_cast<uint32_t>(number));
  }
  return {.text = text.front() == '-' ? "(" + text + ")" : text, .type = type, .is_literal = true};
}

Expr KernelBuilder::Apply(ScalarOp op, std::vector<Expr> operands) {
  using enum ScalarOp;
  if (op == kAdd || op == kSub || op == kMul || op == kDiv || op == kSelect) HideLiterals(operands);
  std::vector<ValueType> types(operands.size());
  std::ranges::transform(operands, types.begin(), &Expr::type);
  if (op == kDiv && types[0] == ValueType::kFloat) {
    return Divide(operands[0], operands[1]);
  }
  return Instantiate(dialect_.FormulaFor(op, types.back()),
                     ResultType(op, types).value_or(types.back()), operands);
}

Expr KernelBuilder::RoundToInt(const Expr& value) {
  const Formula formula = dialect_.RoundToInt();
  if (formula.text != nullptr) return Instantiate(formula, ValueType::kInt, {value});
  return Apply(ScalarOp::kToInt, {Apply(ScalarOp::kRound, {value})});
}

// An optimiser that saw them might drop a product with 0, or regroup a sum.
void KernelBuilder::HideLiterals(std::vector<Expr>& operands) {
  const Formula opaque = dialect_.Opaque();
  for (Expr& operand : operands) {
    if (opaque.text == nullptr || !operand.is_literal || operand.type != ValueType::kFloat)
      continue;
    operand = Instantiate(opaque, operand.type, {operand});
  }
}

// GPUs may miss a quotient by 2.5 ulps, which floor(6 / 3) turns into 1. One step of refinement
// restores the quotients that are exact.
Expr KernelBuilder::Divide(const Expr& dividend, const Expr& divisor) {
  const Expr rough = Instantiate(dialect_.FormulaFor(ScalarOp::kDiv, ValueType::kFloat),
                                 ValueType::kFloat, {dividend, divisor});
  const Expr refined = Instantiate({"$2 + ($0 - $2 * $1) / $1", true}, ValueType::kFloat,
                                   {dividend, divisor, rough});
  return Instantiate(dialect_.FiniteOr(), ValueType::kFloat, {refined, rough});
}

Expr KernelBuilder::Instantiate(const Formula& formula, ValueType type,
                                const std::vector<Expr>& operands) {
  Include(formula.helper);
  const int lanes = WidestOf(operands);
  if (formula.helper != nullptr) {
    loop_iterations_ += repeats_ * lanes * formula.helper->loop_iterations;
  }
  const auto fill_in = [&](absl::FunctionRef<std::string(const Expr&)> print) {
    std::array<std::string, kMaxArity> texts;
    std::ranges::transform(operands, texts.begin(), print);
    return absl::Substitute(absl::string_view(formula.text), texts[0], texts[1], texts[2],
                            texts[3]);
  };
  if (formula.takes_vectors || lanes == 1) {
    return Let(type, lanes, fill_in([&](const Expr& operand) { return Print(operand, lanes); }));
  }
  std::array<Expr, kLanes> results;
  for (int lane = 0; lane < kLanes; ++lane) {
    results[lane] = {fill_in([&](const Expr& operand) { return Lane(operand, lane).text; }), type};
  }
  return Pack(results);
}

void KernelBuilder::Include(const Helper* helper) {
  if (helper == nullptr) return;
  Include(helper->needs);
  Declare(helper->source);
}

void KernelBuilder::Declare(const std::string& source) {
  if (std::ranges::count(parts_.declarations, source) == 0) parts_.declarations.push_back(source);
}

void KernelBuilder::UseCooperativeMatrices() {
  parts_.has_cooperative_matrices = parts_.has_subgroups = parts_.has_half_arithmetic = true;
}

Expr KernelBuilder::Select(const Condition& condition, const Expr& yes, const Expr& no) {
  if (condition.always()) return yes;
  if (condition.never()) return no;
  const int lanes = std::max(yes.lanes, no.lanes);
  return Let(yes.type, lanes,
             dialect_.Select(Print(condition), Print(yes, lanes), Print(no, lanes), lanes,
                             style_.loads_halves));
}

Expr KernelBuilder::Pack(const std::array<Expr, kLanes>& lanes) {
  const std::string values = absl::StrJoin(
      lanes, ", ", [](std::string* out, const Expr& lane) { out->append(lane.text); });
  return Let(lanes[0].type, kLanes, dialect_.Vector(lanes[0].type, values));
}

Expr KernelBuilder::Lane(const Expr& vector, int lane) {
  if (vector.lanes == 1) return vector;
  return {vector.text + "." + "xyzw"[lane], vector.type};
}

Expr KernelBuilder::Reinterpret(const Expr& value, ValueType type) {
  if (value.type == type) return value;
  return Let(type, value.lanes, dialect_.Reinterpret(type, value.lanes, value.text));
}

Index KernelBuilder::ToIndex(const Expr& value) {
  return Index::Variable(value.text, kLeastInt, kGreatestInt);
}

Expr KernelBuilder::FromIndex(const Index& index) { return Let(ValueType::kInt, 1, Print(index)); }

Condition KernelBuilder::ToCondition(const Expr& value) {
  return Condition::Less(0, ToIndex(value));
}

Condition KernelBuilder::Not(const Condition& condition) {
  if (condition.always()) return Condition::Less(0, 0);
  if (condition.never()) return {};
  return ToCondition(Select(condition, Literal(0, ValueType::kBool), Literal(1, ValueType::kBool)));
}

PrivateArray KernelBuilder::Private(ValueType type, int64_t count) {
  PrivateArray array = {NewName("a"), type};
  Line(absl::StrCat(dialect_.TypeName(type, 1), " ", array.name, "[", count, "];"));
  return array;
}

Expr KernelBuilder::At(const PrivateArray& array, const Index& position) {
  return {absl::StrCat(array.name, "[", Print(position), "]"), array.type};
}

Expr KernelBuilder::Variable(const Expr& initial, int lanes) {
  return Let(initial.type, lanes, Print(initial, lanes));
}

void KernelBuilder::Assign(const Expr& variable, const Expr& value) {
  Line(absl::StrCat(variable.text, " = ", Print(value, variable.lanes), ";"));
}

void KernelBuilder::MultiplyAdd(const Expr& variable, const Expr& a, const Expr& b) {
  if (variable.type == ValueType::kInt) {
    const Expr product = Apply(ScalarOp::kMul, {a, b});
    Assign(variable, Apply(ScalarOp::kAdd, {variable, product}));
    return;
  }
  Line(absl::StrCat(variable.text, " += ", a.text, " * ", b.text, ";"));
}

Expr KernelBuilder::ToHalves(const Expr& value) {
  parts_.has_half_arithmetic = true;
  Expr halves = {NewName("h"), ValueType::kFloat, value.lanes, true};
  Line(dialect_.DeclareHalves(halves.text, value.lanes, value.text));
  return halves;
}

void KernelBuilder::AddHalves(const Expr& variable, const Expr& halves) {
  Line(absl::StrCat(variable.text, " += ", dialect_.FromHalves(halves.lanes, halves.text), ";"));
}

Expr KernelBuilder::Remember(uint64_t key, absl::FunctionRef<Expr()> compute) {
  for (const auto& scope : scopes_) {
    if (const auto known = scope.find(key); known != scope.end()) return known->second;
  }
  Expr value = compute();
  scopes_.back().emplace(key, value);
  return value;
}

void KernelBuilder::For(int64_t count, absl::FunctionRef<void(const Index&)> body, int64_t unroll) {
  Count(count, "", body, unroll);
}

void KernelBuilder::ForUpTo(const Index& count, absl::FunctionRef<void(const Index&)> body) {
  const std::string end = count.is_constant() ? "" : Print(count);
  Count(count.max(), end.empty() ? "" : " && $0 < " + end, body, 1);
}

void KernelBuilder::While(const Expr& goes_on, int64_t count,
                          absl::FunctionRef<void(const Index&)> body) {
  Count(count, absl::StrCat(" && ", goes_on.text, " != 0"), body, 1);
}

// In `condition`, $0 is the counter.
void KernelBuilder::Count(int64_t count, const std::string& condition,
                          absl::FunctionRef<void(const Index&)> body, int64_t unroll) {
  if (count == 1) body(0);
  if (count <= 1) return;
  // Left to itself, a driver unrolls short loops and then loads all their operands at once.
  const bool is_short_of_registers = traits_.vector_registers < GpuTraits().vector_registers;
  if (!style_.unrolls || (is_short_of_registers && unroll == 0)) unroll = 1;
  const int64_t times = unroll > 0 ? UnrollFactor(count, unroll) : 0;
  // Where a language has no hint, only a count that the driver cannot see keeps a loop rolled.
  const bool hides_count =
      is_short_of_registers && times < count && dialect_.UnrollHint(1, count).empty();
  if ((dialect_.UnrollsOnlyWholeLoops() || hides_count) && times > 1 && times < count &&
      count % times == 0 && condition.empty()) {
    const auto run = [&](const Index& outer) {
      For(
          times, [&](const Index& inner) { body(outer * times + inner); }, times);
    };
    For(count / times, run, 1);
    return;
  }
  const std::string counter = NewName("n");
  const std::string hint = times > 0 ? dialect_.UnrollHint(times, count) : "";
  if (!hint.empty()) Line(hint);
  const std::string end =
      absl::Substitute(absl::string_view(hides_count ? dialect_.Opaque().text : "$0"), count);
  const double outer_repeats = repeats_;
  loop_iterations_ += repeats_ * static_cast<double>(count + 1);
  repeats_ *= static_cast<double>(count);
  Block(absl::Substitute("for (int $0 = 0; $0 < $1$2; ++$0)", counter, end,
                         absl::Substitute(condition, counter)),
        [&] { body(Index::Variable(counter, 0, count - 1)); });
  repeats_ = outer_repeats;
}

void KernelBuilder::If(const Condition& condition, absl::FunctionRef<void()> body) {
  if (condition.always()) {
    body();
  } else if (!condition.never()) {
    Block(absl::StrCat("if (", absl::StrJoin(Print(condition), " && "), ")"), body);
  }
}

// PoCL 3.1 loses stores between barriers that lie in a branch, but not in a loop. A grid has one
// layer, so this loop runs once or not at all.
void KernelBuilder::IfGroup(const Condition& condition, absl::FunctionRef<void()> body) {
  if (!parts_.faults.pocl_barriers || condition.always() || condition.never()) {
    If(condition, body);
    return;
  }
  Block(absl::StrCat("for (int done = !(", absl::StrJoin(Print(condition), " && "),
                     "); done < (int)get_num_groups(2); ++done)"),
        body);
}

SharedArray KernelBuilder::Shared(ValueType type, int64_t offset, int64_t count) {
  pools_[type] = std::max(pools_[type], offset + count);
  return {type, offset};
}

Expr KernelBuilder::Load(const SharedArray& array, const Index& position, int lanes) {
  return Let(array.type, lanes, Print(array, position) + (lanes == 1 ? ".x" : ""));
}

void KernelBuilder::Store(const SharedArray& array, const Index& position, const Expr& value) {
  Line(absl::StrCat(Print(array, position), " = ", Print(value, kLanes), ";"));
}

void KernelBuilder::Barrier() {
  Line(dialect_.Barrier());
  ++barriers_;
}

Expr KernelBuilder::Shuffle(const Expr& value, int mask) {
  parts_.has_subgroups = true;
  Expr other = Variable(value, value.lanes);
  Line(dialect_.Shuffle(other.text, other.type, other.lanes, mask));
  return other;
}

int KernelBuilder::AddTensor(TensorArgument tensor) {
  constexpr std::array kSharedObjects = {"arena", "constants", "inputs", "outputs", "cache"};
  tensor.number = static_cast<int>(parts_.tensors.size());
  tensor.object = tensor.has_own_object ? absl::StrCat("object", tensor.number, "x")
                                        : kSharedObjects[static_cast<int>(tensor.buffer)];
  if (tensor.buffer == BufferRole::kCache) {
    const auto first = std::ranges::find_if(parts_.tensors, [&](const TensorArgument& other) {
      return other.buffer == tensor.buffer && other.bank == tensor.bank;
    });
    absl::StrAppend(&tensor.object, first - parts_.tensors.begin(), "x");
  }
  tensor.loads_halves = style_.loads_halves && tensor.storage == DataType::kFloat16;
  parts_.has_half_arithmetic |= tensor.loads_halves;
  if (std::ranges::count(parts_.tensors, tensor.object, &TensorArgument::object) == 0) {
    parts_.bindings.push_back(tensor.number);
  }
  return parts_.tensors.emplace_back(std::move(tensor)).number;
}

Expr KernelBuilder::Load(int tensor, const Index& element, ValueType type, int lanes) {
  TensorArgument& argument = parts_.tensors[tensor];
  const bool is_bytes = argument.storage == DataType::kUint8;
  Expr value;
  if (argument.type == StorageType::kBuffer) {
    argument.widths.insert(WordsOf(argument.storage, lanes));
    value = Let(is_bytes ? ValueType::kInt : type, lanes,
                dialect_.Load(argument, Print(element / lanes), lanes));
  } else {
    const auto [x, y] = PrintTexel(argument, element);
    value = Let(ValueType::kFloat, lanes, dialect_.LoadTexel(argument, x, y));
    if (is_bytes) value = Instantiate({"floor($0 * 255.0f + 0.5f)", true}, value.type, {value});
  }
  return value.type == type ? value : Let(type, lanes, dialect_.Cast(type, lanes, value.text));
}

Expr KernelBuilder::LoadFields(int tensor, const Index& element, int bits, ValueType type,
                               int lanes) {
  constexpr int kWordBits = 32;
  constexpr ValueType kInt = ValueType::kInt;
  const int per_word = kWordBits / bits;
  const Index first = element / lanes * lanes;
  Expr words = Load(tensor, first / per_word, kInt, 1);
  Expr shifts = Let(kInt, 1, Print(first % per_word * bits));
  if (lanes > per_word) {
    const Expr second = Load(tensor, first / per_word + 1, kInt, 1);
    words = Pack({words, words, second, second});
  }
  if (lanes > 1) {
    std::array<Expr, kLanes> steps;
    for (int lane = 0; lane < kLanes; ++lane) steps[lane] = Literal(lane * bits % kWordBits, kInt);
    shifts = Instantiate({"$0 + $1", true}, kInt, {shifts, Pack(steps)});
  }
  Expr fields =
      Instantiate({"($0 >> $1) & $2", true}, kInt, {words, shifts, Literal((1 << bits) - 1, kInt)});
  if (bits == 16) return Instantiate(dialect_.FromBfloat16(), type, {fields});
  return type == kInt ? fields : Let(type, lanes, dialect_.Cast(type, lanes, fields.text));
}

Expr KernelBuilder::LoadWords(int tensor, const Index& position, int lanes) {
  TensorArgument& argument = parts_.tensors[tensor];
  argument.widths.insert(lanes);
  return Let(ValueType::kInt, lanes, dialect_.LoadWords(argument, Print(position), lanes));
}

void KernelBuilder::Store(int tensor, const Index& element, const Expr& value, int lanes) {
  TensorArgument& argument = parts_.tensors[tensor];
  argument.is_written = true;
  if (argument.type == StorageType::kBuffer) {
    argument.widths.insert(WordsOf(argument.storage, lanes));
    argument.has_narrow_stores |= lanes * SizeOf(argument.storage) < 4;
    Line(dialect_.Store(argument, Print(element / lanes), lanes, Print(value, lanes)));
    return;
  }
  Expr texel =
      Let(ValueType::kFloat, lanes, dialect_.Cast(ValueType::kFloat, lanes, Print(value, lanes)));
  if (argument.storage != DataType::kFloat32) {
    const bool is_bytes = argument.storage == DataType::kUint8;
    texel = Instantiate(is_bytes ? Formula{"$0 / 255.0f", true} : dialect_.RoundToHalves(),
                        texel.type, {texel});
  }
  const auto [x, y] = PrintTexel(argument, element);
  Line(dialect_.StoreTexel(argument, x, y, texel.text));
}

void KernelBuilder::ClaimRegisters(int vectors) {
  const auto written = std::ranges::find(parts_.tensors, true, &TensorArgument::is_written);
  if (vectors == 0 || written == parts_.tensors.end()) return;
  const Expr zero = Instantiate(dialect_.Opaque(), ValueType::kInt, {Literal(0, ValueType::kInt)});
  If(ToCondition(zero), [&] {
    std::vector<Expr> held;
    held.reserve(vectors);
    for (int i = 0; i < vectors; ++i) {
      held.push_back(Let(ValueType::kFloat, kLanes,
                         absl::Substitute("vec4(thread + ivec4(0, 1, 2, 3) + $0)", kLanes * i)));
    }
    // Each pass needs all of them, and nobody knows how many passes there are.
    const std::string hint = dialect_.UnrollHint(1, kGreatestInt);
    Block(absl::StrCat(hint, "for (int pass = 0; pass < ", zero.text, "; ++pass)"), [&] {
      for (int i = 0; i < vectors; ++i) {
        Line(absl::StrCat(held[i].text, " *= ", held[(i + 1) % vectors].text, ".yzwx;"));
      }
    });
    Store(written->number, 0, held[0], kLanes);
  });
}

std::array<std::string, 2> KernelBuilder::PrintTexel(const TensorArgument& image,
                                                     const Index& element) {
  const Index texel = element / kLanes;
  if (image.type == StorageType::kImageBuffer) return {Print(texel)};
  return {Print(texel % image.width), Print(texel / image.width)};
}

Kernel KernelBuilder::Finish(const std::string& register_option) && {
  constexpr double kCountlessIterations = 1e18;
  int64_t shared_bytes = 0;
  for (const auto& [type, count] : pools_) {
    parts_.shared_arrays.push_back(
        absl::Substitute("$0 shared_$1[$2]", dialect_.TypeName(type, kLanes), Name(type), count));
    shared_bytes += count * kVectorBytes;
  }
  // PoCL 3.1 gives wrong results once its optimiser merges equal tests on both sides of a barrier.
  parts_.hides_thread = parts_.faults.pocl_barriers && barriers_ > 0;
  // NVIDIA's compiler heeds the option only in a kernel whose group size it does not know.
  parts_.states_threads = register_option.empty();
  parts_.name = "k" + Digest::Of(dialect_.Source(parts_) + register_option).Hex().substr(0, 24);
  return {
      .name = parts_.name,
      .source = dialect_.Source(parts_),
      .options = register_option + dialect_.Options(parts_),
      .shared_bytes = static_cast<uint32_t>(std::min<int64_t>(shared_bytes, kGreatestInt)),
      .loop_iterations = static_cast<uint64_t>(std::min(loop_iterations_, kCountlessIterations))};
}

Expr KernelBuilder::Let(ValueType type, int lanes, const std::string& text) {
  Expr value = {NewName("v"), type, lanes};
  Line(absl::StrCat(dialect_.TypeName(type, lanes), " ", value.text, " = ", text, ";"));
  return value;
}

std::string KernelBuilder::Print(const Expr& value, int lanes) const {
  return value.lanes == lanes ? value.text : dialect_.Vector(value.type, value.text);
}

std::string KernelBuilder::Print(const Index& index) {
  std::string text;
  const auto append = [&](int64_t signed_value, const std::string& magnitude) {
    const char* plus = text.empty() ? "" : " + ";
    const char* minus = text.empty() ? "-" : " - ";
    absl::StrAppend(&text, signed_value < 0 ? minus : plus, magnitude);
  };
  for (const auto& [atom, factor] : index.terms()) {
    const std::string name = Print(*atom);
    append(factor, std::abs(factor) == 1 ? name : absl::StrCat(name, " * ", std::abs(factor)));
  }
  if (index.constant() != 0 || text.empty()) {
    append(index.constant(), absl::StrCat(std::abs(index.constant())));
  }
  return text;
}

// Quotients are taken unsigned, which needs fewer instructions.
std::string KernelBuilder::Print(const Index::Atom& atom) {
  using Kind = Index::Atom::Kind;
  if (atom.kind == Kind::kVariable) return atom.name;
  const auto compute = [&] {
    const std::string operand = Print(atom.operand);
    std::string text;
    if (atom.kind != Kind::kClamp) {
      text = dialect_.Unsigned(operand, atom.kind == Kind::kQuotient ? '/' : '%', atom.divisor);
    } else {
      text = operand;
      if (atom.operand.min() < atom.min) text = absl::StrCat("max(", text, ", ", atom.min, ")");
      if (atom.operand.max() > atom.max) text = absl::StrCat("min(", text, ", ", atom.max, ")");
    }
    return Let(ValueType::kInt, 1, text);
  };
  return Remember(atom.hash, compute).text;
}

std::vector<std::string> KernelBuilder::Print(const Condition& condition) {
  std::vector<std::string> clauses;
  for (const auto& [left, right] : condition.clauses()) {
    const std::string smaller = Print(left);
    clauses.push_back(absl::StrCat(smaller, " < ", Print(right)));
  }
  return clauses;
}

std::string KernelBuilder::Print(const SharedArray& array, const Index& position) {
  return absl::StrCat("shared_", Name(array.type), "[", Print(position + array.offset), "]");
}

void KernelBuilder::Line(const std::string& text) {
  parts_.body.append(2 * scopes_.size(), ' ').append(text).push_back('\n');
}

void KernelBuilder::Block(const std::string& header, absl::FunctionRef<void()> body) {
  Line(header + " {");
  scopes_.emplace_back();
  const int barriers_before = barriers_;
  body();
  // PoCL 3.1 runs what follows a block's last barrier as if every thread were the first.
  if (parts_.faults.pocl_barriers && barriers_ > barriers_before &&
      !parts_.body.ends_with(dialect_.Barrier() + "\n"))
    Barrier();
  scopes_.pop_back();
  Line("}");
}

std::string KernelBuilder::NewName(const char* prefix) { return absl::StrCat(prefix, names_++); }

}  // namespace kiln
