#include "predictor/server/models/config.h"

#include <google/protobuf/text_format.h>

#include <algorithm>
#include <charconv>
#include <limits>
#include <set>
#include <sstream>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/precision_name.h"
#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/files/mapped_file.h"
#include "caffe2_lite/files/text_format_error.h"
#include "caffe2_lite/triton_config.pb.h"
#include "predictor/tensor_files/text.h"

// Each function here clears the settings that it honours. What is left at the end is reported as ignored.
namespace caffe2_lite::server {
namespace {

namespace fs = std::filesystem;
using Sizes = google::protobuf::RepeatedField<int64_t>;
using Control = triton::SequenceBatching::Control;

std::string ReadText(const fs::path& path) {
  const SharedBytes bytes = LoadFile(path);
  std::string converted;
  const std::optional<std::string_view> text = AsText(AsChars(bytes), converted);
  C2L_CHECK(text, Quoted(path.filename().string()), " is not text");
  return std::string(*text);
}

std::vector<std::string> Split(const std::string& text, char separator) {
  std::vector<std::string> pieces;
  std::istringstream stream(text);
  for (std::string piece; std::getline(stream, piece, separator);) {
    if (piece.ends_with('\r')) piece.pop_back();
    pieces.push_back(piece);
  }
  return pieces;
}

void Refuse(bool is_set, std::string_view setting) {
  C2L_CHECK(!is_set, ErrorCode::kUnsupported, "the setting ", setting, " is not supported");
}

std::string FileName(const std::string& name, std::string_view setting) {
  C2L_CHECK(name.find('/') == std::string::npos && name != "..", setting, " is ", Quoted(name),
            " but must be a file's name");
  return name;
}

std::chrono::microseconds Microseconds(uint64_t count) {
  constexpr std::chrono::microseconds kForever = std::chrono::years(100);
  return std::chrono::microseconds(std::min<uint64_t>(count, kForever.count()));
}

Shape ReadShape(const Sizes& sizes, bool is_batched) {
  Shape shape(is_batched ? 1 : 0, -1);
  shape.insert(shape.end(), sizes.begin(), sizes.end());
  C2L_CHECK(std::ranges::all_of(shape, [](int64_t size) { return size >= -1; }), "the shape ", shape,
            " has a size under -1");
  return shape;
}

void CheckReshape(Shape from, Shape to) {
  const std::string message = StrCat("cannot reshape ", from, " to ", to);
  C2L_CHECK(std::erase(from, -1) == std::erase(to, -1) && NumElements(from) == NumElements(to), message);
}

Port ReadPort(const triton::Port& given, bool is_batched, const fs::path& folder) try {
  Refuse(given.is_shape_tensor(), "is_shape_tensor");
  Refuse(given.allow_ragged_batch(), "allow_ragged_batch");
  Refuse(given.is_non_linear_format_io(), "is_non_linear_format_io");
  Port port = {.name = given.name(),
               .dtype = static_cast<DType>(given.data_type()),
               .is_optional = given.optional(),
               .format = triton::Port::Format_Name(given.format()),
               .label_file = FileName(given.label_filename(), "label_filename")};
  if (!given.dims().empty()) port.shape = ReadShape(given.dims(), is_batched);
  if (given.has_reshape()) {
    C2L_CHECK(port.shape, "reshape needs dims");
    port.model_shape = ReadShape(given.reshape().shape(), is_batched);
    CheckReshape(*port.shape, *port.model_shape);
  }
  if (!port.label_file.empty()) port.labels = Split(ReadText(folder / port.label_file), '\n');
  return port;
} catch (const Error& error) {
  Fail(Quoted(given.name()), ": ", error);
}

void ReadIdentity(triton::ModelConfig& given, std::string_view name, ModelConfig& config) {
  C2L_CHECK(given.name().empty() || given.name() == name, "name is ", Quoted(given.name()), " but the folder is ",
            Quoted(name));
  // Those whose files we can read.
  const std::set<std::string> engines = {"", "onnxruntime", "onnxruntime_onnx", "openvino", "caffe2_lite"};
  Refuse(!engines.contains(given.platform()), StrCat("platform: ", Quoted(given.platform())));
  Refuse(!engines.contains(given.backend()), StrCat("backend: ", Quoted(given.backend())));
  Refuse(given.model_transaction_policy().decoupled(), "model_transaction_policy.decoupled");
  config.model_file = FileName(given.default_model_filename(), "default_model_filename");

  const triton::VersionPolicy& policy = given.version_policy();
  if (policy.has_latest()) config.latest_versions = std::max(policy.latest().num_versions(), 1U);
  if (policy.has_all()) config.latest_versions = std::numeric_limits<size_t>::max();
  if (policy.has_specific())
    config.listed_versions.emplace(policy.specific().versions().begin(), policy.specific().versions().end());
  given.clear_name();
  given.clear_platform();
  given.clear_backend();
  given.clear_model_transaction_policy();
  given.clear_default_model_filename();
  given.clear_version_policy();
}

void ReadPorts(triton::ModelConfig& given, const fs::path& folder, ModelConfig& config) {
  C2L_CHECK(given.max_batch_size() >= 0, "max_batch_size must not be negative");
  config.max_batch_size = given.max_batch_size();
  if (given.has_max_batch_size()) config.settings.max_batch = std::max<int64_t>(config.max_batch_size, 1);
  for (const triton::Port& port : given.input())
    config.inputs.push_back(ReadPort(port, config.max_batch_size > 0, folder));
  for (const triton::Port& port : given.output())
    config.outputs.push_back(ReadPort(port, config.max_batch_size > 0, folder));
  given.clear_max_batch_size();
  given.clear_input();
  given.clear_output();
}

void ReadInstances(triton::ModelConfig& given, ModelConfig& config) {
  std::set<std::string> devices;
  uint64_t count = 0;
  for (triton::InstanceGroup& group : *given.mutable_instance_group()) {
    if (group.kind() == triton::InstanceGroup::KIND_CPU) {
      devices.insert("cpu");
    } else if (!group.gpus().empty()) {
      for (const uint32_t gpu : group.gpus()) devices.insert(StrCat("cuda:", gpu));
    } else if (group.kind() == triton::InstanceGroup::KIND_GPU) {
      devices.insert(config.settings.engine.device != "cpu" ? config.settings.engine.device : "cuda");
    }
    count += group.count();
    group.clear_name();
    group.clear_kind();
    group.clear_count();
    group.clear_gpus();
  }
  if (!devices.empty()) config.settings.engine.device = *devices.rbegin();  // A GPU, if there is one.
  if (devices.size() > 1) config.ignored.push_back(StrCat("instance_group (all but ", *devices.rbegin(), ')'));
  if (count > 0) config.settings.concurrency = std::min<uint64_t>(count, config.settings.concurrency);
}

void ReadQueue(triton::DynamicBatching& batching, ModelConfig& config) {
  config.asks_for_batching = true;
  triton::QueuePolicy& policy = *batching.mutable_default_queue_policy();
  if (policy.max_queue_size() > 0) config.settings.max_queue = policy.max_queue_size();
  if (policy.default_timeout_microseconds() > 0 && policy.timeout_action() == triton::QueuePolicy::REJECT) {
    config.settings.queue_timeout = Microseconds(policy.default_timeout_microseconds());
    policy.clear_default_timeout_microseconds();
  }
  policy.clear_max_queue_size();
  policy.clear_allow_timeout_override();
}

template <class T>
Tensor PairOf(const google::protobuf::RepeatedField<T>& values) {
  C2L_CHECK(values.size() == 2, "a control needs two values, for false and for true");
  return Tensor::FromValues<T>({2}, {values[0], values[1]});
}

ControlInput ReadControl(const triton::SequenceBatching::ControlInput& input) try {
  C2L_CHECK(input.control_size() == 1, "there must be one control");
  const Control& control = input.control(0);
  const auto kind = static_cast<ControlInput::Kind>(control.kind());
  if (kind == ControlInput::Kind::kId) {
    C2L_CHECK(control.data_type() != triton::TYPE_INVALID, "the control needs a data_type");
    return {input.name(), kind, Tensor(static_cast<DType>(control.data_type()), {2})};
  }
  if (!control.int32_false_true().empty()) return {input.name(), kind, PairOf(control.int32_false_true())};
  if (!control.fp32_false_true().empty()) return {input.name(), kind, PairOf(control.fp32_false_true())};
  return {input.name(), kind, PairOf(control.bool_false_true())};
} catch (const Error& error) {
  Fail("control_input ", Quoted(input.name()), ": ", error);
}

CarriedState ReadState(const triton::SequenceBatching::State& given) {
  CarriedState state = {given.output_name(), given.input_name(), static_cast<DType>(given.data_type())};
  const Sizes& sizes = given.initial_state().empty() ? given.dims() : given.initial_state(0).dims();
  if (sizes.empty()) return state;
  C2L_CHECK(state.dtype != DType::kUndefined, "the state ", Quoted(state.input), " has dims but no data_type");
  state.first_shape = ReadShape(sizes, /*is_batched=*/false);
  std::ranges::replace(*state.first_shape, -1, 1);
  return state;
}

void ReadSequences(triton::SequenceBatching& sequences, ModelConfig& config) {
  Refuse(sequences.iterative_sequence(), "sequence_batching.iterative_sequence");
  config.needs_sequence = true;
  if (const uint64_t idle = sequences.max_sequence_idle_microseconds(); idle > 0)
    config.settings.sequence_idle = Microseconds(idle);
  for (const auto& input : sequences.control_input()) config.controls.push_back(ReadControl(input));
  for (const auto& state : sequences.state()) config.states.push_back(ReadState(state));
  sequences.clear_max_sequence_idle_microseconds();
  sequences.clear_control_input();
  sequences.clear_state();
}

void ReadParameter(const std::string& key, const std::string& value, ModelConfig& config) {
  Options& engine = config.settings.engine;
  if (key == "intra_op_thread_count") {
    const auto [end, error] = std::from_chars(value.data(), value.data() + value.size(), engine.threads);
    C2L_CHECK(error == std::errc() && *end == '\0' && engine.threads >= 0, key, " is ", Quoted(value),
              " but must be a count");
  } else if (key == "precision") {
    engine.precision = ParsePrecision(value);
  } else if (key == "keep_exact") {
    engine.keep_exact = Split(value, ',');
  } else if (key == "independent_rows") {
    C2L_CHECK(value == "true" || value == "false", key, " is ", Quoted(value), " but must be true or false");
    config.independent_rows = value == "true";
  } else {
    config.ignored.push_back(StrCat("parameters.", key));
  }
}

// The fields that are left and do not have their defaults, which would ask for nothing.
void ListRemaining(const google::protobuf::Message& message, const std::string& prefix, std::set<std::string>& names) {
  const google::protobuf::Reflection& reflection = *message.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  reflection.ListFields(message, &fields);
  for (const google::protobuf::FieldDescriptor* field : fields) {
    const std::string name = prefix + std::string(field->name());
    const bool is_message = field->message_type() != nullptr;
    if (field->message_type() == triton::InstanceGroup::descriptor()) {
      for (int i = 0; i < reflection.FieldSize(message, field); ++i)
        ListRemaining(reflection.GetRepeatedMessage(message, field, i), name + '.', names);
    } else if (field->is_repeated()) {
      names.insert(name);
    } else if (is_message) {
      ListRemaining(reflection.GetMessage(message, field), name + '.', names);
    } else {
      std::string value;
      std::string default_value;
      google::protobuf::TextFormat::PrintFieldValueToString(message, field, -1, &value);
      google::protobuf::TextFormat::PrintFieldValueToString(
          *reflection.GetMessageFactory()->GetPrototype(message.GetDescriptor()), field, -1, &default_value);
      if (value != default_value) names.insert(name);
    }
  }
}

}  // namespace

ModelConfig ReadConfig(const fs::path& folder, std::string_view model_name, const ModelSettings& defaults) try {
  ModelConfig config = {defaults};
  std::error_code ignored;
  if (fs::symlink_status(folder / kConfigFile, ignored).type() == fs::file_type::not_found) return config;

  triton::ModelConfig given;
  FirstError error;
  google::protobuf::TextFormat::Parser parser;
  parser.RecordErrorsTo(&error);
  C2L_CHECK(parser.ParseFromString(ReadText(folder / kConfigFile), &given), "a setting is wrong or not supported, at ",
            error.text);

  ReadIdentity(given, model_name, config);
  ReadPorts(given, folder, config);
  ReadInstances(given, config);
  if (given.has_dynamic_batching()) ReadQueue(*given.mutable_dynamic_batching(), config);
  if (given.has_sequence_batching()) ReadSequences(*given.mutable_sequence_batching(), config);
  for (const triton::Parameter& parameter : given.parameters())
    ReadParameter(parameter.key(), parameter.value().string_value(), config);
  given.clear_parameters();

  std::set<std::string> remaining;
  ListRemaining(given, "", remaining);
  config.ignored.insert(config.ignored.end(), remaining.begin(), remaining.end());
  return config;
} catch (const Error& error) {
  Fail(kConfigFile, ": ", error);
}

}  // namespace caffe2_lite::server
