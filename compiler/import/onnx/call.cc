#include "compiler/import/onnx/call.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "compiler/import/onnx/onnx.pb.h"
#include "compiler/import/onnx/tensors.h"
#include "compiler/lowering/math.h"

namespace kiln::onnx {
namespace {

// No operator has a use for more, and arithmetic on such numbers cannot overflow.
int64_t Saturate(int64_t number) { return SaturateToInt(static_cast<double>(number)); }

// Exporters' own notes, and a hint about memory from the first opsets.
bool HasNoMeaning(const std::string& attribute) {
  return attribute.starts_with('_') || attribute == "consumed_inputs";
}

}  // namespace

Call::Call(GraphBuilder& b, int64_t opset, Values inputs, Attributes attributes,
           std::vector<bool> wanted)
    : b_(b),
      opset_(opset),
      inputs_(std::move(inputs)),
      attributes_(std::move(attributes)),
      wanted_(std::move(wanted)),
      outputs_(wanted_.size()) {}

Value Call::AnyInput(int input) {
  if (!Has(input)) return {b_.Fail(absl::StrCat("input ", input, " is missing"))};
  read_inputs_.insert(input);
  return inputs_[input].value_or(Value{});
}

Value Call::Read(int input) {
  const Value value = AnyInput(input);
  return value.is_tensor() ? value : RequireTensor(b_, value, absl::StrCat("input ", input));
}

Value Call::Sequence(int input) {
  Value value = AnyInput(input);
  if (value.elements) return value;
  b_.Fail(absl::StrCat("input ", input, " must be a sequence"));
  return SequenceValue({}, value.type);
}

DataType Call::type(int input) { return Read(input).type; }

std::optional<Encoding> Call::narrow_type(int input) { return Read(input).narrow_type; }

NodeId Call::Input(int input) { return Read(input).node; }

NodeId Call::InputOfRank(int input, int least_rank, int most_rank) {
  const NodeId node = Input(input);
  if (b_.rank(node) >= least_rank && b_.rank(node) <= most_rank) return node;
  return b_.Fail(absl::StrCat("input ", input, " has the shape ", ToString(b_.shape(node)),
                              ", but needs rank ", least_rank,
                              least_rank == most_rank ? "" : absl::StrCat(" to ", most_rank)));
}

std::optional<NodeId> Call::OptionalInput(int input) {
  if (!Has(input)) return std::nullopt;
  return Input(input);
}

Shape Call::InputShape(int input) { return b_.shape(Read(input).node); }

Sizes Call::InputSizes(int input) { return b_.sizes(Read(input).node); }

void Call::IgnoreInput(int input) { read_inputs_.insert(input); }

const IndexSource* Call::IndexSourceOf(int input) { return Read(input).index_source.get(); }

Ints Call::ConstantInts(int input, const std::string& what) {
  return b_.ConstantInts(Input(input), what);
}

NodeId Call::SingleElement(int input, const std::string& what) {
  const NodeId node = Input(input);
  return ElementCount(b_.shape(node)) == 1 ? node : b_.Fail(what + " must be a single number");
}

int64_t Call::ConstantInt(int input, const std::string& what) {
  const Ints elements = b_.ConstantInts(SingleElement(input, what), what);
  return b_.ok() ? elements[0] : 0;
}

float Call::ConstantFloat(int input, const std::string& what) {
  const std::vector<float> elements = b_.ConstantFloats(SingleElement(input, what), what);
  return b_.ok() ? elements[0] : 0;
}

std::optional<Ints> Call::List(const std::string& name, int input) {
  if (Has(name)) return IntList(name);
  if (Has(input)) return b_.ConstantInts(Read(input).node, "the input '" + name + "'");
  return std::nullopt;
}

Ints Call::RequiredList(const std::string& name, int input) {
  const std::optional<Ints> list = List(name, input);
  if (!list) b_.Fail("'" + name + "' is missing");
  return list.value_or(Ints{});
}

Sizes Call::RequiredSizes(const std::string& name, int input) {
  if (Has(name) || !Has(input)) return ToSizes(RequiredList(name, input));
  return b_.SizesOf(Read(input).node, "the input '" + name + "'");
}

const AttributeProto* Call::Find(const std::string& name, int kind, bool required) {
  const auto found = attributes_.find(name);
  if (found == attributes_.end()) {
    if (required) b_.Fail("the attribute '" + name + "' is missing");
    return nullptr;
  }
  read_attributes_.insert(name);
  if (found->second->kind() == kind) return found->second;
  b_.Fail("the attribute '" + name + "' must be of the kind " + AttributeProto::Kind_Name(kind));
  return nullptr;
}

int64_t Call::Int(const std::string& name, std::optional<int64_t> fallback) {
  const AttributeProto* found = Find(name, AttributeProto::INT, !fallback);
  return found != nullptr ? Saturate(found->i()) : fallback.value_or(0);
}

bool Call::Flag(const std::string& name, bool fallback) { return Int(name, fallback ? 1 : 0) != 0; }

float Call::Float(const std::string& name, std::optional<float> fallback) {
  const AttributeProto* found = Find(name, AttributeProto::FLOAT, !fallback);
  return found != nullptr ? found->f() : fallback.value_or(0);
}

std::string Call::String(const std::string& name, const std::optional<std::string>& fallback) {
  const AttributeProto* found = Find(name, AttributeProto::STRING, !fallback);
  return found != nullptr ? found->s() : fallback.value_or("");
}

DataType Call::Type(const std::string& name, std::optional<DataType> fallback) {
  if (fallback && Int(name, 0) == 0) return *fallback;
  const absl::StatusOr<DataType> decoded = DecodeDataType(Int(name));
  if (!decoded.ok()) b_.Fail(decoded.status());
  return decoded.value_or(DataType::kFloat32);
}

Value Call::TensorAttribute(const std::string& name) {
  const AttributeProto* found = Find(name, Has(name) ? attributes_.at(name)->kind() : 0, true);
  if (found == nullptr) return {b_.Scalar(0)};
  return ValueOrFail(b_, found->kind() == AttributeProto::TENSOR
                             ? ConstantValue(b_, found->t())
                             : ConstantValue(b_, DecodeTensor(*found, b_.file())));
}

const GraphProto& Call::Subgraph(const std::string& name) {
  const AttributeProto* found = Find(name, AttributeProto::GRAPH, true);
  return found != nullptr ? found->g() : GraphProto::default_instance();
}

Ints Call::IntList(const std::string& name) {
  Ints list;
  if (const AttributeProto* found = Find(name, AttributeProto::INTS)) {
    for (const int64_t number : found->ints()) list.push_back(Saturate(number));
  }
  return list;
}

std::vector<float> Call::FloatList(const std::string& name) {
  const AttributeProto* found = Find(name, AttributeProto::FLOATS);
  if (found == nullptr) return {};
  return {found->floats().begin(), found->floats().end()};
}

std::vector<std::string> Call::StringList(const std::string& name) {
  const AttributeProto* found = Find(name, AttributeProto::STRINGS);
  if (found == nullptr) return {};
  return {found->strings().begin(), found->strings().end()};
}

void Call::IgnoreAttribute(const std::string& name) { read_attributes_.insert(name); }

void Call::SetOutput(int output, NodeId node, std::optional<DataType> output_type) {
  if (!Wants(output) || !b_.ok()) return;
  const bool is_like_input = !output_type && b_.type(node) != ValueType::kBool;
  if (!output_type) output_type = b_.type(node) == ValueType::kBool ? DataType::kBool : type(0);
  // Shapes and positions are made as ints, and unsigned results may have wrapped.
  if (ValueTypeOf(*output_type) == ValueType::kLong && IsInteger(b_.type(node))) {
    node = Cast(b_, node, *output_type);
  }
  if (ValueTypeOf(*output_type) != b_.type(node)) Refuse(b_, "the dtype " + Name(*output_type));
  Value value = {node, *output_type};
  if (is_like_input) value.narrow_type = narrow_type(0);
  // Indices keep their source through an operator that changes nothing, such as Identity.
  if (const Value first = Has(0) ? inputs_[0].value_or(Value{}) : Value{}; first.node == node) {
    value.index_source = first.index_source;
  }
  outputs_[output] = std::move(value);
}

void Call::SetIndexSource(int output, IndexSource source) {
  if (std::optional<Value>& value = outputs_[output]) {
    value->index_source = std::make_shared<const IndexSource>(std::move(source));
  }
}

NodeId Call::Typed(NodeId node, DataType type, std::optional<Encoding> narrow) {
  result_type_ = type;
  result_narrow_type_ = narrow;
  return node;
}

NodeId Call::Result(Value value) { return result_.emplace(std::move(value)).node; }

NodeId Call::WithInputs(Values inputs, absl::FunctionRef<NodeId()> lower) {
  Values own_inputs = std::exchange(inputs_, std::move(inputs));
  std::set<int> own_read_inputs = std::exchange(read_inputs_, {});
  const NodeId result = lower();
  RefuseUnreadInputs();
  inputs_ = std::move(own_inputs);
  read_inputs_ = std::move(own_read_inputs);
  return result;
}

void Call::RefuseUnreadInputs() {
  for (int input = 0; input < input_count(); ++input) {
    if (Has(input) && !read_inputs_.contains(input)) Refuse(b_, absl::StrCat("input ", input));
  }
}

Values Call::TakeOutputs() {
  RefuseUnreadInputs();
  for (const auto& [name, attribute] : attributes_) {
    if (!read_attributes_.contains(name) && !HasNoMeaning(name)) {
      Refuse(b_, "the attribute '" + name + "'");
    }
  }
  for (int output = 0; output < output_count(); ++output) {
    if (Wants(output) && !outputs_[output]) Refuse(b_, absl::StrCat("output ", output));
  }
  return std::move(outputs_);
}

Values Call::Finish(NodeId result) && {
  if (result_) return std::move(*this).Finish(std::vector{*result_});
  SetOutput(0, result, result_type_);
  if (result_narrow_type_ && Wants(0)) {
    if (std::optional<Value>& value = outputs_[0]) value->narrow_type = result_narrow_type_;
  }
  return TakeOutputs();
}

Values Call::Finish(const std::vector<Value>& results) && {
  std::copy_n(results.begin(), std::min(results.size(), outputs_.size()), outputs_.begin());
  return TakeOutputs();
}

}  // namespace kiln::onnx
