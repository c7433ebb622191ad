#include "predictor/server/models/interface.h"

#include <algorithm>
#include <utility>

#include "caffe2_lite/base/describe.h"
#include "caffe2_lite/base/name_search.h"
#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/base/types.h"
#include "caffe2_lite/base/value_infos.h"
#include "predictor/server/protocol/datatypes.h"
#include "predictor/tensor_files/made_up_input.h"

namespace caffe2_lite::server {
namespace {

const Port* FindPort(const std::vector<Port>& ports, std::string_view name) {
  const auto found = std::ranges::find(ports, name, &Port::name);
  return found != ports.end() ? &*found : nullptr;
}

std::vector<std::string> NamesOf(const std::vector<Port>& ports) {
  std::vector<std::string> names;
  names.reserve(ports.size());
  for (const Port& port : ports) names.push_back(port.name);
  return names;
}

// A state's names may be globs.
std::vector<std::string> CarriedAmong(const std::vector<std::string>& names, const ModelConfig& config,
                                      std::string CarriedState::* side) {
  std::vector<std::string> patterns(config.states.size());
  std::ranges::transform(config.states, patterns.begin(), side);
  return MatchingNames(patterns, names);
}

bool IsSequenceOfMaps(const ValueInfo& info) {
  return info.kind == Blob::Kind::kSequence && info.key_dtype != DType::kUndefined;
}

bool CanCarry(const ValueInfo& info, bool is_output) {
  const bool has_datatype = info.dtype == DType::kUndefined || DatatypeName(info.dtype);
  return has_datatype && (info.kind == Blob::Kind::kTensor || (is_output && IsSequenceOfMaps(info)));
}

// Whether they agree wherever both have a size.
bool Agree(ShapeView a, ShapeView b) {
  return std::ranges::equal(a, b, [](int64_t x, int64_t y) { return x == y || x == -1 || y == -1; });
}

Port PortOf(const ValueInfo& info) {
  Port port = {.name = info.name, .dtype = info.dtype, .is_optional = info.has_default || info.is_optional};
  if (IsSequenceOfMaps(info)) {
    port.shape = {-1, -1};
  } else if (info.shape) {
    port.shape.emplace();
    for (const Dimension& dimension : *info.shape) port.shape->push_back(dimension.size.value_or(-1));
  }
  return port;
}

// What the configuration says, completed by what the model declares.
Port Merge(Port port, const ValueInfo& info, int64_t max_batch_size) {
  const Port declared = PortOf(info);
  if (port.dtype == DType::kUndefined) port.dtype = declared.dtype;
  if (!port.shape) port.shape = declared.shape;
  // Triton has no scalars, and calls one a list of one.
  if (declared.shape == Shape() && port.shape == Shape{1} && !port.model_shape) port.model_shape.emplace();
  const std::optional<Shape>& seen = port.model_shape ? port.model_shape : port.shape;
  const bool has_type = declared.dtype == DType::kUndefined || declared.dtype == port.dtype;
  C2L_CHECK(has_type && (!declared.shape || Agree(*seen, *declared.shape)), kConfigFile, " makes ", Quoted(port.name),
            ' ', port.dtype, seen.value_or(Shape()), " but the model has ", Describe(info));
  const bool takes_batches = !declared.shape || (!declared.shape->empty() && declared.shape->front() == -1);
  C2L_CHECK(max_batch_size <= 1 || takes_batches, kConfigFile, " has max_batch_size: ", max_batch_size, " but ",
            Quoted(port.name), " is ", Describe(info), ", without a free first size");
  C2L_CHECK(!port.is_optional || declared.is_optional, kConfigFile, " makes ", Quoted(port.name),
            " optional but the model needs it");
  port.is_optional = declared.is_optional;
  if (declared.shape && !port.model_shape) {
    std::ranges::transform(*port.shape, *declared.shape, port.shape->begin(), std::ranges::max);
  }
  return port;
}

// The free sizes of `to` are those that the tensor has for the free sizes of `from`.
Tensor Reshape(const Tensor& tensor, ShapeView from, Shape to) {
  auto next = to.begin();
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == -1) *(next = std::find(next, to.end(), -1)) = tensor.shape()[axis];
  }
  return tensor.Reshaped(std::move(to));
}

// A Stream cannot choose a free size that has no name, and a client cannot feed the state. Triton makes it 1.
void CompleteFirstShape(CarriedState& state, const ValueInfo* input, bool is_batched) {
  const auto is_nameless = [](const Dimension& dimension) { return !dimension.size && dimension.symbol.empty(); };
  if (state.first_shape || input == nullptr || input->has_default || !HasTypeAndRank(*input) ||
      std::ranges::none_of(*input->shape, is_nameless))
    return;
  const Shape shape = ShapeOf(*input, {});
  state.dtype = input->dtype;
  state.first_shape.emplace(shape.begin() + (is_batched ? 1 : 0), shape.end());
}

Tensor ControlValue(const ControlInput& control, const SequenceStep& step, Shape shape) {
  using Kind = ControlInput::Kind;
  const DType dtype = control.false_and_true.dtype();
  const bool truth = control.kind == Kind::kReady || (control.kind == Kind::kStart ? step.is_start : step.is_end);
  const void* value = static_cast<const char*>(control.false_and_true.raw_data()) + (truth ? DTypeSize(dtype) : 0);
  if (control.kind == Kind::kId) {
    C2L_CHECK(std::holds_alternative<std::string>(step.id) == (dtype == DType::kString),
              "the model takes a sequence_id of ", dtype);
    value =
        std::visit([](const auto& id) -> const void* { return &id; }, step.id);  // A narrow type takes the low bits.
  }
  Tensor tensor(dtype, std::move(shape));
  auto* const elements = static_cast<char*>(tensor.mutable_raw_data());
  for (int64_t i = 0; i < tensor.size(); ++i) CopyElements(dtype, value, elements + i * DTypeSize(dtype), 1);
  return tensor;
}

}  // namespace

Interface::Interface(Predictor predictor, ModelConfig config)
    : predictor_(std::move(predictor)), config_(std::move(config)), has_batch_axis_(config_.max_batch_size > 0) {
  for (CarriedState& state : config_.states)
    CompleteFirstShape(state, predictor_.find_input(state.input), has_batch_axis_);
  ListInputs();
  ListOutputs();
}

void Interface::ListInputs() {
  const std::vector<std::string> names = predictor_.input_names();
  const auto check_name = [&](const std::string& name) {
    C2L_CHECK(predictor_.find_input(name), kConfigFile, " has the input ", Quoted(name), " but the model has not",
              Suggestions(name, names));
  };
  std::vector<std::string> our_own = CarriedAmong(names, config_, &CarriedState::input);  // The server feeds these.
  for (const ControlInput& control : config_.controls) {
    check_name(control.name);
    our_own.push_back(control.name);
  }
  for (const Port& port : config_.inputs) check_name(port.name);

  for (const ValueInfo& info : predictor_.inputs()) {
    if (std::ranges::count(our_own, info.name) > 0) continue;
    const Port* const configured = FindPort(config_.inputs, info.name);
    if (CanCarry(info, /*is_output=*/false)) {
      inputs_.push_back(configured != nullptr ? Merge(*configured, info, config_.max_batch_size) : PortOf(info));
      continue;
    }
    C2L_CHECK(configured == nullptr && PortOf(info).is_optional, ErrorCode::kUnsupported, "the input ",
              Quoted(info.name), " is ", Describe(info), ", which the protocol cannot carry");
  }
}

void Interface::ListOutputs() {
  for (const Port& port : config_.outputs) {
    C2L_CHECK(predictor_.has_blob(port.name), kConfigFile, " has the output ", Quoted(port.name),
              " but the model has not", Suggestions(port.name, predictor_.output_names()));
    const ValueInfo* const declared = FindIn(predictor_.outputs(), port.name);
    const ValueInfo info = declared != nullptr ? *declared : predictor_.blob_info(port.name);
    C2L_CHECK(CanCarry(info, /*is_output=*/true), ErrorCode::kUnsupported, "the output ", Quoted(info.name), " is ",
              Describe(info), ", which the protocol cannot carry");
    if (FindPort(outputs_, port.name) == nullptr) outputs_.push_back(Merge(port, info, config_.max_batch_size));
  }
  if (!outputs_.empty()) return;

  std::vector<std::string> carried = CarriedAmong(predictor_.output_names(), config_, &CarriedState::output);
  if (carried.size() == predictor_.outputs().size()) carried.clear();
  for (const ValueInfo& declared : predictor_.outputs()) {
    if (std::ranges::count(carried, declared.name) > 0 || FindPort(outputs_, declared.name) != nullptr) continue;
    const ValueInfo info = declared.dtype != DType::kUndefined ? declared : predictor_.blob_info(declared.name);
    if (CanCarry(info, /*is_output=*/true)) {
      outputs_.push_back(PortOf(info));
    } else {
      omitted_.push_back(StrCat(Quoted(info.name), " (", Describe(info), ')'));
    }
  }
  C2L_CHECK(!outputs_.empty(), ErrorCode::kUnsupported,
            "the protocol can carry none of the outputs: ", Join(omitted_, ", "));
}

bool Interface::CouldHaveBatchAxis() const {
  const auto has_rows = [](const Port& port) {
    return port.shape && !port.shape->empty() && port.shape->front() == -1;
  };
  return config_.inputs.empty() &&
         std::ranges::all_of(inputs_, [&](const Port& port) { return port.is_optional || has_rows(port); }) &&
         std::ranges::all_of(outputs_, has_rows);
}

BoundCall Interface::Bind(InferRequest& request) const {
  C2L_CHECK(request.step || !config_.needs_sequence,
            "the model keeps state, so a request needs the parameter sequence_id");
  BoundCall call;
  BindInputs(request, call);
  BindOutputs(request, call);
  if (request.step) BindStep(*request.step, call);
  return call;
}

void Interface::BindInputs(const InferRequest& request, BoundCall& call) const {
  std::optional<int64_t> rows;
  for (const auto& [name, tensor] : request.inputs) {
    const Port* const port = FindPort(inputs_, name);
    C2L_CHECK(port != nullptr, "the model has no input ", Quoted(name), Suggestions(name, NamesOf(inputs_)));
    C2L_CHECK(port->dtype == DType::kUndefined || port->dtype == tensor.dtype(), "the input ", Quoted(name), " is ",
              *DatatypeName(tensor.dtype()), " but the model takes ", *DatatypeName(port->dtype));
    // Triton has no scalars, so its clients send a list of one.
    const bool is_listed_scalar = port->shape == Shape() && tensor.shape() == Shape{1};
    C2L_CHECK(!port->shape || Agree(*port->shape, tensor.shape()) || is_listed_scalar, "the input ", Quoted(name),
              " has the shape ", tensor.shape(), " but the model takes ", *port->shape);
    if (has_batch_axis_ && tensor.rank() > 0 && !port->is_optional) {
      C2L_CHECK(config_.max_batch_size == 0 || rows.value_or(tensor.shape()[0]) == tensor.shape()[0], "the input ",
                Quoted(name), " has ", tensor.shape()[0], " rows but another has ", *rows);
      rows = call.rows = tensor.shape()[0];
    }
    C2L_CHECK(config_.max_batch_size == 0 || call.rows <= config_.max_batch_size, "the input ", Quoted(name), " has ",
              call.rows, " rows but max_batch_size is ", config_.max_batch_size);
    call.inputs.push_back({name, port->model_shape ? Reshape(tensor, *port->shape, *port->model_shape) : tensor});
  }
  if (request.step && !request.step->is_start) return;  // An input may only give the first state. The Stream knows.
  for (const Port& port : inputs_) {
    C2L_CHECK(port.is_optional || std::ranges::binary_search(request.inputs, port.name, {}, &NamedTensor::name),
              "the request lacks the input ", Quoted(port.name));
  }
}

void Interface::BindOutputs(InferRequest& request, BoundCall& call) const {
  if (request.outputs.empty()) {
    for (const Port& port : outputs_) request.outputs.push_back({port.name});
  }
  bool are_all_declared = true;
  for (const RequestedOutput& output : request.outputs) {
    // The message is the same whether or not such a blob exists.
    C2L_CHECK(
        FindPort(outputs_, output.name) != nullptr || (config_.settings.any_blob && predictor_.has_blob(output.name)),
        "the model has no output ", Quoted(output.name),
        Suggestions(output.name, config_.settings.any_blob ? predictor_.blob_names() : NamesOf(outputs_)));
    are_all_declared = are_all_declared && FindIn(predictor_.outputs(), output.name) != nullptr;
  }
  if (are_all_declared && request.outputs.size() == predictor_.outputs().size() && !request.step) return;
  for (const RequestedOutput& output : request.outputs) call.fetch.push_back(output.name);
  std::ranges::sort(call.fetch);  // Each order would get a Program of its own.
}

void Interface::BindStep(const SequenceStep& step, BoundCall& call) const {
  const bool is_batched = config_.max_batch_size > 0;
  for (const ControlInput& control : config_.controls) {
    const ValueInfo& declared = *predictor_.find_input(control.name);
    Shape shape(declared.shape ? declared.shape->size() : 1, 1);
    if (is_batched && !shape.empty()) shape[0] = call.rows;
    call.inputs.push_back({control.name, ControlValue(control, step, std::move(shape))});
  }
  for (const CarriedState& state : config_.states) {
    if (!step.is_start || !state.first_shape) continue;
    Shape shape = *state.first_shape;
    if (is_batched) shape.insert(shape.begin(), call.rows);
    call.inputs.push_back({state.input, Tensor(state.dtype, std::move(shape))});
  }
}

OutputTensor Interface::Present(const RequestedOutput& output, const Tensor& result, bool prefers_binary,
                                Reservation& scratch) const {
  OutputTensor presented = {output.name, result, output.is_binary.value_or(prefers_binary)};
  const Port* const port = FindPort(outputs_, output.name);
  if (port != nullptr && port->model_shape) {
    C2L_CHECK(Agree(*port->model_shape, result.shape()), ErrorCode::kInvalidModel, "the output ", Quoted(output.name),
              " has the shape ", result.shape(), " but ", kConfigFile, " reshapes it from ", *port->model_shape);
    presented.tensor = Reshape(result, *port->model_shape, *port->shape);
  }
  if (output.classes > 0) {
    presented.tensor = Classify(presented.tensor, output.classes, has_batch_axis_,
                                port != nullptr ? port->labels : std::span<const std::string>(), scratch);
  }
  return presented;
}

InferRequest Interface::ReadRaw(std::string_view body, MemoryPool& pool) const {
  const auto is_required = [](const Port& port) { return !port.is_optional; };
  const auto port = std::ranges::find_if(inputs_, is_required);
  C2L_CHECK(std::ranges::count_if(inputs_, is_required) == 1 && port->shape && port->dtype != DType::kUndefined,
            "a request without JSON needs a model with one input, of a known type and rank");
  Shape shape = *port->shape;
  if (has_batch_axis_ && std::ranges::count(shape, -1) > 1) shape[0] = 1;
  return DecodeRawRequest(body, port->name, port->dtype, std::move(shape), pool);
}

InferRequest Interface::MakeUpRequest(int64_t size) const {
  InferRequest request;
  for (const Port& port : inputs_) {
    if (port.is_optional) continue;
    C2L_CHECK(port.shape && port.dtype != DType::kUndefined, "the input ", Quoted(port.name),
              " has no type or no rank");
    ValueInfo info = {.name = port.name, .dtype = port.dtype, .shape = std::vector<Dimension>()};
    Shape shape;
    for (const int64_t given : *port.shape) {
      shape.push_back(given != -1 ? given : shape.empty() ? 1 : size);
      info.shape->push_back({shape.back()});
    }
    constexpr int64_t kMostMadeUp = 1 << 24;
    C2L_CHECK(size == 1 || NumElements(shape) <= kMostMadeUp, "the input ", Quoted(port.name),
              " has too many free sizes");
    request.inputs.push_back(
        {port.name, port.dtype == DType::kString ? Tensor(port.dtype, shape) : MakeUpInput(info, {}, /*seed=*/0)});
  }
  std::ranges::sort(request.inputs, {}, &NamedTensor::name);
  if (config_.needs_sequence) {
    const auto is_text = [](const ControlInput& control) { return control.false_and_true.dtype() == DType::kString; };
    request.step = {std::ranges::any_of(config_.controls, is_text) ? SequenceId("1") : SequenceId(uint64_t{1}), true};
  }
  return request;
}

Tensor ToTensor(std::string_view name, Blob blob) {
  if (blob.is_tensor()) return std::move(blob).tensor();
  const auto is_map = [](const Blob& element) { return element.kind() == Blob::Kind::kMap; };
  C2L_CHECK(blob.kind() == Blob::Kind::kSequence && std::ranges::all_of(blob.sequence(), is_map), Quoted(name), " is ",
            Describe(blob), ", which the protocol cannot carry");
  const Blob::Sequence& rows = blob.sequence();
  if (rows.empty()) return {DType::kFloat32, {0, 0}};
  const Tensor& first = rows[0].map().values;
  Tensor matrix(first.dtype(), {std::ssize(rows), first.size()});
  auto* next = static_cast<char*>(matrix.mutable_raw_data());
  for (const Blob& row : rows) {
    const Tensor& values = row.map().values;
    C2L_CHECK(values.dtype() == first.dtype() && values.size() == first.size(), "the maps in ", Quoted(name),
              " differ in size");
    CopyElements(first.dtype(), values.raw_data(), std::exchange(next, next + first.nbytes()), first.size());
  }
  return matrix;
}

}  // namespace caffe2_lite::server
