#include "predictor/server/reports.h"

#include <algorithm>
#include <limits>

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/base/precision_name.h"
#include "predictor/server/http/json.h"
#include "predictor/server/protocol/datatypes.h"

namespace caffe2_lite::server {
namespace {

using namespace std::chrono_literals;

constexpr char kPlatform[] = "caffe2_lite";

// The protocol cannot say that a type or a rank is unknown, as those of Caffe2's nets may be.
std::string DatatypeOf(DType dtype) { return std::string(DatatypeName(dtype).value_or("FP32")); }

// Triton's clients cannot send a scalar, and may send a list of one.
Shape ShapeOf(const Port& port, bool is_input) {
  return is_input && port.shape == Shape() ? Shape{1} : port.shape.value_or(Shape{-1});
}

std::string ConfigTypeOf(DType dtype) { return "TYPE_" + (dtype == DType::kString ? "STRING" : DatatypeOf(dtype)); }

Json Describe(const Port& port, bool is_input) {
  return {{"name", port.name}, {"datatype", DatatypeOf(port.dtype)}, {"shape", ShapeOf(port, is_input)}};
}

Json ConfigOf(const Port& port, bool has_batch_axis, bool is_input) {
  const auto dims = [&](const Shape& shape) {
    return Shape(shape.begin() + (has_batch_axis && !shape.empty() ? 1 : 0), shape.end());
  };
  Json config = {{"name", port.name},
                 {"data_type", ConfigTypeOf(port.dtype)},
                 {"dims", dims(ShapeOf(port, is_input))},
                 {"is_shape_tensor", false}};
  if (port.model_shape) config["reshape"]["shape"] = dims(*port.model_shape);
  if (is_input) {
    config.update({{"format", port.format}, {"optional", port.is_optional}, {"allow_ragged_batch", false}});
  } else {
    config["label_filename"] = port.label_file;
  }
  return config;
}

Json VersionPolicyOf(const ModelConfig& config) {
  if (config.listed_versions) return {{"specific", {{"versions", *config.listed_versions}}}};
  if (config.latest_versions == std::numeric_limits<size_t>::max()) return {{"all", Json::object()}};
  return {{"latest", {{"num_versions", config.latest_versions}}}};
}

Json SequenceBatchingOf(const ModelConfig& config) {
  Json states = Json::array();
  for (const CarriedState& state : config.states)
    states.push_back({{"input_name", state.input}, {"output_name", state.output}});
  return {{"max_sequence_idle_microseconds", config.settings.sequence_idle.count()}, {"state", states}};
}

Json Describe(const Tally& tally) { return {{"count", tally.count}, {"ns", tally.time / 1ns}}; }

Json Describe(const Phases<Tally>& phases) {
  return {{"compute_input", Describe(phases.input)},
          {"compute_infer", Describe(phases.infer)},
          {"compute_output", Describe(phases.output)}};
}

Json StatisticsOf(const ServedModel& model) {
  const Counts counts = model.statistics.counts();
  Json times = Describe(counts.compute);
  times.update({{"success", Describe(counts.success)},
                {"fail", Describe(counts.fail)},
                {"queue", Describe(counts.queue)},
                {"cache_hit", Describe(Tally())},
                {"cache_miss", Describe(Tally())}});
  Json batches = Json::array();
  for (const auto& [rows, phases] : counts.batches) batches.emplace_back(Describe(phases))["batch_size"] = rows;
  return {{"name", model.name},
          {"version", StrCat(model.version)},
          {"last_inference", counts.last_request.time_since_epoch() / 1ms},
          {"inference_count", counts.rows},
          {"execution_count", counts.executions},
          {"inference_stats", times},
          {"batch_stats", batches}};
}

// A label's value is UTF-8, and only three of its characters are escaped.
std::string LabelsOf(const ServedModel& model) {
  std::string name;
  for (const char c : Json::parse(ToText(model.name)).get<std::string>()) {
    if (c == '"' || c == '\\' || c == '\n') name += '\\';
    name += c == '\n' ? 'n' : c;
  }
  return StrCat("model=\"", name, "\",version=\"", model.version, '"');
}

}  // namespace

std::string ServerMetadata(bool any_blob) {
  Json extensions = Json::array(
      {"binary_tensor_data", "classification", "model_configuration", "model_repository", "sequence", "statistics"});
  if (any_blob) extensions.push_back("any_blob");
  return ToText({{"name", kPlatform}, {"version", C2L_VERSION}, {"extensions", extensions}});
}

std::string ModelMetadata(const ServedModels& versions) {
  const ServedModel& model = *versions.back();
  Json metadata = {{"name", model.name}, {"platform", kPlatform}, {"inputs", Json::array()}};
  for (const auto& version : versions) metadata["versions"].push_back(StrCat(version->version));
  // Clients take what is listed here for required.
  const std::vector<Port>& configured = model.interface.config().inputs;
  for (const Port& port : model.interface.inputs()) {
    if (!port.is_optional || std::ranges::count(configured, port.name, &Port::name) > 0)
      metadata["inputs"].push_back(Describe(port, /*is_input=*/true));
  }
  for (const Port& port : model.interface.outputs()) metadata["outputs"].push_back(Describe(port, /*is_input=*/false));
  return ToText(metadata);
}

std::string ConfigReport(const ServedModel& model) {
  const Interface& interface = model.interface;
  const ModelConfig& config = interface.config();
  const ModelSettings& settings = config.settings;
  const Json instances = {{"name", model.name},
                          {"kind", settings.engine.device == "cpu" ? "KIND_CPU" : "KIND_GPU"},
                          {"count", settings.concurrency}};
  Json report = {{"name", model.name},
                 {"platform", kPlatform},
                 {"backend", kPlatform},
                 {"version_policy", VersionPolicyOf(config)},
                 {"max_batch_size", interface.has_batch_axis() ? settings.max_batch : 0},
                 {"input", Json::array()},
                 {"instance_group", Json::array({instances})},
                 {"default_model_filename", config.model_file},
                 {"ignored_settings", config.ignored}};
  for (const Port& port : interface.inputs())
    report["input"].push_back(ConfigOf(port, interface.has_batch_axis(), /*is_input=*/true));
  for (const Port& port : interface.outputs())
    report["output"].push_back(ConfigOf(port, interface.has_batch_axis(), /*is_input=*/false));
  if (!model.why_unbatched()) report["dynamic_batching"]["default_queue_policy"]["max_queue_size"] = settings.max_queue;
  if (config.needs_sequence) report["sequence_batching"] = SequenceBatchingOf(config);
  report["parameters"]["precision"]["string_value"] = NameOf(settings.engine.precision);
  return ToText(report);
}

std::string StatisticsReport(const ServedModels& models) {
  Json list = Json::array();
  for (const auto& model : models) list.push_back(StatisticsOf(*model));
  return ToText({{"model_stats", list}});
}

std::string IndexReport(std::span<const IndexEntry> index, bool only_ready) {
  constexpr std::string_view kStates[] = {"READY", "LOADING", "UNAVAILABLE"};
  Json list = Json::array();
  for (const IndexEntry& entry : index) {
    if (only_ready && entry.state != IndexEntry::State::kReady) continue;
    list.push_back({{"name", entry.name}, {"state", kStates[static_cast<int>(entry.state)]}});
    if (entry.version) list.back()["version"] = StrCat(*entry.version);
    if (!entry.reason.empty()) list.back()["reason"] = entry.reason;
  }
  return ToText(list);
}

std::string Metrics(const ServedModels& models, size_t client_bytes, size_t open_sequences) {
  std::vector<std::string> labels;
  std::vector<Counts> counts;
  for (const auto& model : models) {
    labels.push_back(LabelsOf(*model));
    counts.push_back(model->statistics.counts());
  }
  std::string text;
  const auto begin = [&](std::string_view name, std::string_view type, std::string_view help) {
    text += StrCat("# HELP ", name, ' ', help, "\n# TYPE ", name, ' ', type, '\n');
  };
  const auto counter = [&](std::string_view name, std::string_view help, FunctionRef<uint64_t(const Counts&)> value) {
    begin(name, "counter", help);
    for (size_t i = 0; i < models.size(); ++i) text += StrCat(name, '{', labels[i], "} ", value(counts[i]), '\n');
  };

  counter("nv_inference_request_success", "Requests that were answered with results.",
          [](auto& c) { return c.success.count; });
  counter("nv_inference_count", "Rows in those requests.", [](auto& c) { return c.rows; });
  counter("nv_inference_exec_count", "Calls of the model, each for one request or a batch of them.",
          [](auto& c) { return c.executions; });
  counter("nv_inference_request_duration_us", "Microseconds from a request to its response, in all.",
          [](auto& c) { return c.success.time / 1us; });
  counter("nv_inference_queue_duration_us", "Of those, in the queue.", [](auto& c) { return c.queue.time / 1us; });
  counter("nv_inference_compute_input_duration_us", "Of those, in joining a batch.",
          [](auto& c) { return c.compute.input.time / 1us; });
  counter("nv_inference_compute_infer_duration_us", "Of those, in the model.",
          [](auto& c) { return c.compute.infer.time / 1us; });
  counter("nv_inference_compute_output_duration_us", "Of those, in encoding the results.",
          [](auto& c) { return c.compute.output.time / 1us; });

  begin("nv_inference_request_failure", "counter", "Requests that were answered with an error.");
  for (size_t i = 0; i < models.size(); ++i) {
    for (size_t failure = 0; const std::string_view reason : {"REJECTED", "CANCELED", "BACKEND", "OTHER"}) {
      text += StrCat("nv_inference_request_failure{", labels[i], ",reason=\"", reason, "\"} ",
                     counts[i].failures[failure++], '\n');
    }
  }
  begin("nv_inference_pending_request_count", "gauge", "Requests in the queue.");
  for (size_t i = 0; i < models.size(); ++i) {
    text += StrCat("nv_inference_pending_request_count{", labels[i], "} ", models[i]->statistics.waiting.load(), '\n');
  }
  begin("c2l_buffered_bytes", "gauge", "Memory that requests and responses hold.");
  text += StrCat("c2l_buffered_bytes ", client_bytes, '\n');
  begin("c2l_open_sequences", "gauge", "Sequences that hold a state.");
  return text + StrCat("c2l_open_sequences ", open_sequences, '\n');
}

}  // namespace caffe2_lite::server
