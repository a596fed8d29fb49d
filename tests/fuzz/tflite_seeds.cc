#include "tests/fuzz/tflite_seeds.h"

#include <algorithm>
#include <array>
#include <bit>
#include <set>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "compiler/import/tflite/model_writer.h"
#include "compiler/import/tflite/tflite_importer.h"

namespace kiln {
namespace {

using tflite::ModelWriter;
namespace fb = tflite::fb;
using enum fb::TensorType;

// The operands of an operator, and the types of its results.
struct Signature {
  std::vector<int32_t> (*add_operands)(ModelWriter&);
  std::vector<fb::TensorType> results = {FLOAT32};
};

using Operands = std::vector<int32_t>;
constexpr int kAbsent = -1;

int Image(ModelWriter& w, fb::TensorType type = FLOAT32) { return w.Input({1, 4, 4, 4}, type); }
int Scalar(ModelWriter& w, int32_t value) { return w.Int32s({}, {value}); }
int Variable(ModelWriter& w, Shape shape) {
  return w.Add({.shape = std::move(shape), .is_variable = true});
}

int Quantize(ModelWriter& w, int tensor, size_t channels = 1) {
  w.tensor(tensor).scales.assign(channels, 0.5F);
  w.tensor(tensor).zero_points.assign(channels, 0);
  return tensor;
}

int QuantizedFilter(ModelWriter& w) {
  return Quantize(w, w.Constant(INT8, {4, 1, 1, 4}, std::vector<int8_t>(16, 3)), 4);
}

// The 2x2 identity, as compressed rows.
int SparseMatrix(ModelWriter& w) {
  const auto list = [&](const std::vector<int32_t>& values) {
    return fb::CreateInt32ListDirect(w.buffer(), &values).Union();
  };
  const auto segments = list({0, 1, 2});
  const auto indices = list({0, 1});
  const std::vector levels = {fb::CreateSparseLevel(w.buffer(), false, 2),
                              fb::CreateSparseLevel(w.buffer(), true, 0, fb::IndexList::Int32List,
                                                    segments, fb::IndexList::Int32List, indices)};
  const std::vector<int32_t> axes = {0, 1};
  const int matrix = w.Floats({2, 2}, {1, 1});
  w.tensor(matrix).sparsity = fb::CreateSparsityDirect(w.buffer(), &axes, nullptr, &levels);
  return matrix;
}

Operands LstmOperands(ModelWriter& w, Shape input) {
  Operands operands = {w.Input(std::move(input))};
  // Each gate's input and recurrent weights, three peepholes, each gate's bias, and a projection.
  for (const auto& [count, shape] :
       {std::pair<int, Shape>{8, {2, 2}}, {7, {2}}, {1, {2, 2}}, {1, {2}}}) {
    for (int i = 0; i < count; ++i) operands.push_back(w.RandomFloats(shape));
  }
  operands.insert(operands.end(), {Variable(w, {2, 2}), Variable(w, {2, 2})});
  return operands;
}

Operands RnnOperands(ModelWriter& w, Shape input) {
  return {w.Input(std::move(input)), w.RandomFloats({2, 2}), w.RandomFloats({2, 2}),
          w.RandomFloats({2}), Variable(w, {2, 2})};
}

// clang-format off
#define OPERANDS(...) [](ModelWriter& w) -> Operands { return {__VA_ARGS__}; }
std::vector<Signature> TypicalSignatures() {
  return {
    {OPERANDS(Image(w))},
    {OPERANDS(Image(w)), {INT32}},
    {OPERANDS(Image(w)), {INT8}},
    {OPERANDS(Image(w)), {FLOAT32, FLOAT32}},
    {OPERANDS(w.Input({2, 2})), {FLOAT32, FLOAT32}},
    {OPERANDS(Image(w, BOOL)), {BOOL}},
    {OPERANDS(Quantize(w, Image(w, INT8)))},
    {OPERANDS(SparseMatrix(w))},
    {OPERANDS(Image(w), Image(w))},
    {OPERANDS(Image(w), w.RandomFloats({4}))},
    {OPERANDS(Image(w), w.RandomFloats({4})), {BOOL}},
    {OPERANDS(Image(w), w.Input({1, 4, 4, 2}))},
    {OPERANDS(Image(w, INT32), Scalar(w, 2)), {INT32}},
    {OPERANDS(Image(w, BOOL), Image(w, BOOL)), {BOOL}},
    {OPERANDS(Image(w, BOOL), Scalar(w, 1)), {BOOL}},
    {OPERANDS(Image(w, BOOL), Image(w), Image(w))},
    {OPERANDS(Image(w), Scalar(w, 1))},
    {OPERANDS(Image(w), Scalar(w, 1)), {INT32}},
    {OPERANDS(Image(w), w.Vector({1, 2}))},
    {OPERANDS(Image(w), w.Vector({0, 3, 1, 2}))},
    {OPERANDS(Image(w), w.Vector({2, 4, 4, 4}))},
    {OPERANDS(Image(w), w.Vector({8, -1}))},
    {OPERANDS(Image(w), w.Input({2, 2}, INT32))},
    {OPERANDS(Image(w), w.Int32s({4, 2}, {0, 0, 1, 1, 0, 2, 0, 0}))},
    {OPERANDS(Image(w), w.Int32s({4, 2}, {0, 0, 1, 1, 0, 2, 0, 0}), w.Floats({}, {1}))},
    {OPERANDS(Image(w), w.Vector({0, 1, 0, 0}), w.Vector({1, 2, 2, 3}))},
    {OPERANDS(Image(w), w.Vector({0, 1}), w.Vector({1, 4}), w.Vector({1, 2}))},
    {OPERANDS(w.Input({4, 2, 2, 1}), w.Vector({2, 2}), w.Int32s({2, 2}, {0, 0, 0, 0}))},
    {OPERANDS(Image(w), w.Vector({1, 3}), Scalar(w, 3)), {FLOAT32, FLOAT32}},
    {OPERANDS(Scalar(w, 3), Image(w)), {FLOAT32, FLOAT32}},
    {OPERANDS(Scalar(w, 1), Scalar(w, 9), Scalar(w, 2)), {INT32}},
    {OPERANDS(w.Vector({1, 3}), w.Vector({2, 1})), {INT32}},
    {OPERANDS(w.Vector({2, 3}), w.Input({}))},
    {OPERANDS(w.Input({2}, INT32), w.RandomFloats({4, 4}))},
    {OPERANDS(w.Input({2}, INT32), Scalar(w, 3), w.Floats({}, {1}), w.Floats({}, {0}))},
    {OPERANDS(Image(w), w.RandomFloats({4, 4}), w.RandomFloats({4}))},
    {OPERANDS(Image(w), w.RandomFloats({4, 3, 3, 4}), w.RandomFloats({4}))},
    {OPERANDS(Image(w), w.RandomFloats({1, 3, 3, 4}), w.RandomFloats({4}))},
    {OPERANDS(Quantize(w, Image(w, INT8)), QuantizedFilter(w), kAbsent), {INT8}},
    {OPERANDS(w.Input({1, 3, 3, 3, 2}), w.RandomFloats({2, 2, 2, 2, 2}), kAbsent)},
    {OPERANDS(w.Vector({1, 5, 5, 4}), w.RandomFloats({4, 2, 2, 4}), Image(w))},
    {OPERANDS(w.Vector({1, 3, 3, 3, 2}), w.RandomFloats({2, 2, 2, 2, 2}), w.Input({1, 2, 2, 2, 2}))},
    {[](ModelWriter& w) { return LstmOperands(w, {2, 2}); }},
    {[](ModelWriter& w) { return LstmOperands(w, {2, 2, 2}); }},
    {[](ModelWriter& w) { return RnnOperands(w, {2, 2}); }},
    {[](ModelWriter& w) { return RnnOperands(w, {2, 2, 2}); }},
  };
}
#undef OPERANDS
// clang-format on

// The fields of an options table, whatever its kind.
using Fields = std::vector<int32_t>;

std::vector<Fields> TypicalFields() {
  constexpr int kCount = 12;
  const Fields range_and_bits = {0, std::bit_cast<int32_t>(1.0F), 8, 0};
  return {Fields(kCount, 1), Fields(kCount, 2), Fields(kCount, 0), range_and_bits};
}

// Being little-endian, a small number reads the same at any width. Defaults are written out too, so
// that they are there to be mutated.
ModelWriter::Options WriteOptions(ModelWriter& w, fb::Options type, const Fields& fields) {
  auto options = ModelWriter::Options::Custom(fields);
  const auto start = w.buffer().StartTable();
  for (int field = 0; field < fields.size(); ++field) {
    w.buffer().AddElement(flatbuffers::FieldIndexToOffset(field), fields[field]);
  }
  options.type = type;
  options.table = w.buffer().EndTable(start);
  return options;
}

std::string WriteModel(const std::string& name, const Signature& signature, fb::Options options,
                       const Fields& fields) {
  ModelWriter w;
  const Operands operands = signature.add_operands(w);
  std::vector<int32_t> results;
  for (const fb::TensorType type : signature.results) {
    results.push_back(w.Add({.type = type}));
    if (type == INT8) Quantize(w, results.back());
  }
  w.AddOperator(name, operands, results, WriteOptions(w, options, fields));
  return w.Finish(results);
}

// One model for each graph that the operator gave.
std::vector<std::string> SeedsFor(const std::string& name) {
  std::set<std::string> graphs;
  std::vector<std::string> seeds;
  for (const Signature& signature : TypicalSignatures()) {
    for (const Fields& fields : TypicalFields()) {
      for (const fb::Options options : fb::EnumValuesOptions()) {
        std::string model = WriteModel(name, signature, options, fields);
        const absl::StatusOr<Graph> graph = ImportTflite(model, {});
        if (graph.ok() && graphs.insert(ToString(*graph)).second) seeds.push_back(std::move(model));
      }
    }
  }
  return seeds;
}

// These need subgraphs or each other, so they share one model.
constexpr std::array kControlOperators = {"ASSIGN_VARIABLE", "CALL_ONCE",           "IF",
                                          "READ_VARIABLE",   "STABLEHLO_COMPOSITE", "WHILE"};

std::string ControlSeed() {
  ModelWriter w;
  const auto typed = [&](int tensor, fb::TensorType type) {
    w.tensor(tensor).type = type;
    return tensor;
  };
  const auto variable = [&] {
    const auto options = fb::CreateVarHandleOptionsDirect(w.buffer(), "", "sum");
    return typed(w.Apply("VAR_HANDLE", {}, options), RESOURCE);
  };
  const int negate = w.EndSubgraph({w.Apply("NEG", {w.Input({})})});
  const int is_small =
      w.EndSubgraph({typed(w.Apply("LESS", {w.Input({}), w.Floats({1}, {9})}), BOOL)});
  const int doubled = w.EndSubgraph({w.Apply("MUL", {w.Input({}), w.Floats({1}, {2})})});
  w.AddOperator("ASSIGN_VARIABLE", {variable(), w.Floats({1}, {0})}, {}, {});
  const int initialize = w.EndSubgraph({});

  w.AddSignature("negate", negate, {{"x", 0}}, {{"y", 1}});
  w.AddSignature("initialize", initialize);
  w.AddSignature("sum", 0);

  w.AddOperator("CALL_ONCE", {}, {}, fb::CreateCallOnceOptions(w.buffer(), initialize));
  int x =
      w.Apply("WHILE", {w.Floats({1}, {1})}, fb::CreateWhileOptions(w.buffer(), is_small, doubled));
  x = w.Apply("MUL", {x, w.Input({1})});
  x = w.Apply("IF", {w.Constant<uint8_t>(BOOL, {}, {1}), x},
              fb::CreateIfOptions(w.buffer(), negate, doubled));
  x = w.Apply("STABLEHLO_COMPOSITE", {x},
              fb::CreateCompositeOptionsDirect(w.buffer(), "any", negate));
  x = w.Apply("ADD", {x, w.Apply("READ_VARIABLE", {variable()})});
  w.AddOperator("ASSIGN_VARIABLE", {variable(), x}, {}, {});
  return w.Finish({x});
}

}  // namespace

absl::StatusOr<std::vector<std::string>> MakeTfliteSeeds() {
  std::vector<std::string> seeds = {ControlSeed()};
  if (const absl::StatusOr<Graph> graph = ImportTflite(seeds[0], {}); !graph.ok())
    return graph.status();
  std::vector<std::string> unseeded;
  for (const std::string& name : SupportedTfliteOperators()) {
    if (std::ranges::count(kControlOperators, name) > 0) continue;
    const std::vector<std::string> found = SeedsFor(name);
    if (found.empty()) unseeded.push_back(name);
    seeds.insert(seeds.end(), found.begin(), found.end());
  }
  if (unseeded.empty()) return seeds;
  return absl::NotFoundError(
      absl::StrCat("tflite_seeds.cc has no operands that suit ", absl::StrJoin(unseeded, ", ")));
}

}  // namespace kiln
