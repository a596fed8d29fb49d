#include "compiler/passes/io_formats.h"

#include <algorithm>
#include <set>
#include <span>

#include "absl/strings/str_join.h"
#include "compiler/lowering/frames.h"
#include "compiler/lowering/math.h"
#include "compiler/lowering/movement.h"
#include "compiler/lowering/quantization.h"
#include "compiler/passes/rewrite.h"
#include "plan_format/support/names.h"
#include "plan_format/support/status_macros.h"

namespace kiln {
namespace {

std::string Label(const char* noun, const Port& port) {
  return absl::StrCat(noun, " '", port.name, "'");
}

absl::StatusOr<size_t> FindPort(const char* noun, std::span<const Port> ports,
                                const std::string& key) {
  if (const std::optional<size_t> index = FindByNameOrPosition(ports, key)) return *index;
  const auto name = [](std::string* out, const Port& port) {
    absl::StrAppend(out, "'", port.name, "'");
  };
  return absl::InvalidArgumentError(
      absl::StrCat("a format is given for ", noun, " '", key, "', but the model has ",
                   ports.empty() ? "none" : "only " + absl::StrJoin(ports, ", ", name)));
}

absl::Status CheckFormat(const IoFormat& format, const Shape& shape, Backend backend) {
  if (format.channels_first && shape.size() < 2) {
    return absl::InvalidArgumentError("channels-first needs two axes or more");
  }
  if (format.object == ObjectType::kCpuMemory) return absl::OkStatus();
  const std::string object = "a " + Name(format.object);
  if (BackendOf(format.object) != backend) {
    return absl::InvalidArgumentError(object + " needs another back end, not " + Name(backend));
  }
  if (ElementCount(shape) == 0) return absl::InvalidArgumentError(object + " cannot be empty");
  const bool is_buffer = StorageTypeOf(format.object) == StorageType::kBuffer;
  if (format.type == DataType::kFloat32 || format.type == DataType::kFloat16 ||
      format.type == DataType::kUint8 || (format.type == DataType::kInt32 && is_buffer)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(object, " cannot hold ", Name(*format.type),
                                                 "; ask for float32, float16",
                                                 is_buffer ? ", int32" : "", " or uint8"));
}

// One format for each port, with its type set.
absl::StatusOr<std::vector<IoFormat>> MatchFormats(const char* noun, const Graph& graph,
                                                   const std::vector<Port>& ports,
                                                   const std::map<std::string, IoFormat>& given,
                                                   Backend backend) {
  const size_t lengths = graph.dimensions().CountPorts(&ports == &graph.inputs());
  const std::span callers = std::span(ports).first(ports.size() - lengths);
  std::vector<IoFormat> formats(ports.size());
  std::set<size_t> matched;
  for (const auto& [key, format] : given) {
    KILN_ASSIGN_OR_RETURN(const size_t index, FindPort(noun, callers, key));
    if (!matched.insert(index).second) {
      return absl::InvalidArgumentError(Label(noun, ports[index]) + " is given two formats");
    }
    formats[index] = format;
  }
  for (size_t i = 0; i < ports.size(); ++i) {
    if (formats[i].takes_frames() && &ports != &graph.inputs()) {
      return absl::InvalidArgumentError(Label(noun, ports[i]) + ": only an input takes frames");
    }
    // Such a model takes a picture's bytes less 128, which a cast alone would clip.
    if (formats[i].takes_frames() && ports[i].type == DataType::kInt8 && formats[i].scale.empty() &&
        formats[i].offset.empty()) {
      formats[i].offset = {INT8_MIN};
    }
    formats[i].type =
        formats[i].type.value_or(formats[i].takes_frames() ? DataType::kUint8 : ports[i].type);
    KILN_RETURN_IF_ERROR(Annotate(CheckFormat(formats[i], graph[ports[i].node].shape, backend),
                                  Label(noun, ports[i])));
  }
  return formats;
}

bool IsAffine(const IoFormat& format) { return !format.scale.empty() || !format.offset.empty(); }

NodeId PerChannel(GraphBuilder& b, NodeId x, const std::vector<float>& numbers) {
  if (numbers.size() == 1) return b.Scalar(numbers[0]);
  const int64_t channels = b.rank(x) == 0 ? 1 : b.extent(x, -1);
  if (std::ssize(numbers) == channels) return b.Floats(numbers, {channels});
  return b.Fail(absl::StrCat("a scale or offset has ", numbers.size(),
                             " numbers, but the tensor has ", channels, " channels"));
}

// `x` holds values of `from`. The result holds those of `to`.
NodeId ScaleAndCast(GraphBuilder& b, NodeId x, const IoFormat& format, DataType from, DataType to) {
  if (IsAffine(format)) x = Cast(b, x, ValueType::kFloat);
  if (!format.scale.empty()) x = Mul(b, x, PerChannel(b, x, format.scale));
  if (!format.offset.empty()) x = Add(b, x, PerChannel(b, x, format.offset));
  const ValueType type = ValueTypeOf(to);
  if (!IsInteger(type) || b.type(x) == ValueType::kBool) return Cast(b, x, type);
  const QuantizedRange range = RangeOf(to);
  if (IsReal(b.type(x))) return SaturateTo(b, Unary(b, ScalarOp::kRound, x), range);
  if (type == ValueType::kLong) x = Cast(b, x, type);
  if (RangeOf(from).min < range.min || RangeOf(from).max > range.max) {
    x = Clamp(b, x, static_cast<double>(range.min), static_cast<double>(range.max));
  }
  return Cast(b, x, type);
}

// An input's shape as the caller has it.
Shape WithChannelsLast(Shape shape, const IoFormat& format) {
  if (format.channels_first) std::rotate(shape.begin() + 1, shape.begin() + 2, shape.end());
  return shape;
}

absl::StatusOr<std::vector<FrameView>> ListViews(const Graph& graph,
                                                 const std::vector<IoFormat>& formats) {
  std::vector<FrameView> views;
  for (uint32_t i = 0; i < formats.size(); ++i) {
    if (!formats[i].takes_frames()) continue;
    const Port& port = graph.inputs()[i];
    const Shape shape = WithChannelsLast(graph[port.node].shape, formats[i]);
    const size_t rank = shape.size();
    if (rank < 3 || ElementCount(shape) == 0 || (shape.back() != 1 && shape.back() != 3) ||
        ElementCount(Shape(shape.begin(), shape.end() - 3)) != 1 ||
        graph.dimensions().inputs.contains(i)) {
      return absl::InvalidArgumentError(absl::StrCat(
          Label("input", port),
          ": a frame becomes one picture of a fixed size with 1 or 3 channels last, not ",
          ToString(shape), "; if the model has its channels second, add channels-first"));
    }
    views.push_back(
        {i,
         formats[i].frame,
         {static_cast<uint32_t>(shape[rank - 2]), static_cast<uint32_t>(shape[rank - 3])}});
  }
  return views;
}

// Gives what stands for each input of the graph. The views come between the caller's and the
// lengths.
std::vector<NodeId> AddInputs(GraphBuilder& b, const std::vector<Port>& ports,
                              const std::vector<Shape>& shapes,
                              const std::vector<IoFormat>& formats,
                              const std::vector<FrameView>& views, size_t callers) {
  std::vector<NodeId> values;
  std::vector<DataType> types;
  const auto add_until = [&](size_t end) {
    for (size_t i = values.size(); i < end; ++i) {
      const IoFormat& format = formats[i];
      const bool loads_as_float =
          format.type == DataType::kUint8 &&
          (IsAffine(format) || IsFloat(ports[i].type) || format.takes_frames());
      types.push_back(loads_as_float ? DataType::kFloat32 : *format.type);
      const Shape shape = format.takes_frames()
                              ? FrameShape(format.frame, IsExternalImage(format.object))
                              : WithChannelsLast(shapes[i], format);
      b.SetOrigin(Label("input", ports[i]));
      values.push_back(b.Input(ports[i].name, types[i], shape));
    }
  };
  add_until(callers);
  for (const auto& [i, frame, picture] : views) {
    b.SetOrigin(Label("input", ports[i]));
    const NodeId view = b.Input(ports[i].name + ":view", DataType::kFloat32, {kViewFloats});
    const Shape shape = WithChannelsLast(shapes[i], formats[i]);
    values[i] = b.Reshape(SampleFrame(b, values[i], view, picture, shape.back()), shape);
  }
  add_until(ports.size());
  for (size_t i = 0; i < ports.size(); ++i) {
    b.SetOrigin(Label("input", ports[i]));
    values[i] = ScaleAndCast(b, values[i], formats[i], types[i], ports[i].type);
    if (formats[i].channels_first) values[i] = MoveAxis(b, values[i], -1, 1);
  }
  return values;
}

void AddOutput(GraphBuilder& b, const Port& port, const IoFormat& format) {
  b.SetOrigin(Label("output", port));
  NodeId x = port.node;
  if (format.channels_first) x = MoveAxis(b, x, 1, -1);
  b.Output(port.name, *format.type, ScaleAndCast(b, x, format, port.type, *format.type));
}

// The caller of a tensor that is channels-first has its second axis last.
void MoveBoundedAxes(const Graph& graph, const std::vector<Port>& ports,
                     const std::vector<IoFormat>& formats,
                     std::map<size_t, std::vector<BoundedAxis>>& bounded) {
  for (auto& [port, axes] : bounded) {
    if (!formats[port].channels_first) continue;
    const uint32_t last = graph[ports[port].node].rank() - 1;
    for (auto& [axis, dimension] : axes) {
      if (axis > 0) axis = axis == 1 ? last : axis - 1;
    }
    std::ranges::sort(axes, {}, &BoundedAxis::axis);
  }
}

std::vector<PortForm> FormsOf(const std::vector<Port>& ports,
                              const std::vector<IoFormat>& formats) {
  std::vector<PortForm> forms;
  forms.reserve(formats.size());
  for (size_t i = 0; i < formats.size(); ++i) {
    const IoFormat& format = formats[i];
    TensorMeaning meaning = ports[i].meaning;
    if (IsAffine(format) || format.takes_frames()) meaning = {.labels = std::move(meaning.labels)};
    const Layout layout = IsExternalImage(format.object) ? kTexelLayout : format.layout;
    forms.push_back({format.object, *format.type, layout, std::move(meaning)});
  }
  return forms;
}

// A quantised output that is asked for as floats gives its real values, unless it is given a scale
// or an offset.
void DequantizeFloats(const std::vector<Port>& outputs, std::vector<IoFormat>& formats) {
  for (size_t i = 0; i < formats.size(); ++i) {
    const TensorMeaning& meaning = outputs[i].meaning;
    IoFormat& format = formats[i];
    if (meaning.scale == 0 || !IsFloat(*format.type) || IsAffine(format)) continue;
    format.scale = {meaning.scale};
    format.offset = {-meaning.scale * static_cast<float>(meaning.zero_point)};
  }
}

}  // namespace

absl::StatusOr<PortForms> ApplyIoFormats(const InferenceOptions& options, Backend backend,
                                         Graph& graph) {
  KILN_ASSIGN_OR_RETURN(const auto inputs, MatchFormats("input", graph, graph.inputs(),
                                                        options.input_formats, backend));
  KILN_ASSIGN_OR_RETURN(auto outputs, MatchFormats("output", graph, graph.outputs(),
                                                   options.output_formats, backend));
  DequantizeFloats(graph.outputs(), outputs);
  PortForms forms = {FormsOf(graph.inputs(), inputs), FormsOf(graph.outputs(), outputs)};
  if (options.input_formats.empty() && options.output_formats.empty()) return forms;

  KILN_ASSIGN_OR_RETURN(const std::vector<FrameView> views, ListViews(graph, inputs));
  GraphDimensions dimensions = graph.dimensions();
  const size_t callers = inputs.size() - dimensions.CountPorts(/*of_inputs=*/true);
  auto after = forms.inputs.begin() + static_cast<ptrdiff_t>(callers);
  for (const FrameView& view : views) after = forms.inputs.insert(after, {.view = view}) + 1;
  for (GraphDimensions::Entry& entry : dimensions.list)
    entry.port += entry.is_input ? views.size() : 0;
  MoveBoundedAxes(graph, graph.inputs(), inputs, dimensions.inputs);
  MoveBoundedAxes(graph, graph.outputs(), outputs, dimensions.outputs);
  const std::vector<Port> old_inputs = graph.inputs();
  std::vector<Shape> shapes;
  shapes.reserve(old_inputs.size());
  for (const Port& port : old_inputs) shapes.push_back(graph[port.node].shape);
  std::vector<NodeId> values;
  const PortRules ports = {.input =
                               [&](GraphBuilder& b, size_t index, const Port&, const Node&) {
                                 if (index == 0)
                                   values =
                                       AddInputs(b, old_inputs, shapes, inputs, views, callers);
                                 return values[index];
                               },
                           .output = [&](GraphBuilder& b, size_t index,
                                         const Port& port) { AddOutput(b, port, outputs[index]); },
                           .dimensions = std::move(dimensions)};
  const auto keep = [](GraphBuilder&, const Site&) { return std::nullopt; };
  KILN_ASSIGN_OR_RETURN(graph, Rewrite(std::move(graph), keep, ports));
  return forms;
}

}  // namespace kiln
