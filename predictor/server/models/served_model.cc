#include "predictor/server/models/served_model.h"

#include <algorithm>
#include <utility>

namespace caffe2_lite::server {
namespace {

Options ForServing(const ModelSettings& settings) {
  Options options = settings.engine;
  options.only_inputs = true;
  options.limits.time = std::chrono::ceil<std::chrono::milliseconds>(std::max(settings.load_timeout, settings.timeout));
  return options;
}

}  // namespace

ServedModel::ServedModel(std::string name, int64_t version, const std::filesystem::path& path, ModelConfig config)
    : name(std::move(name)),
      version(version),
      predictor(Predictor::Load(path, ForServing(config.settings))),
      interface(predictor, std::move(config)),
      row_check(predictor, interface.config()) {
  StreamOptions options;
  for (const CarriedState& state : interface.config().states) {
    C2L_CHECK(options.carry.emplace(state.output, state.input).second, kConfigFile, " carries ", Quoted(state.output),
              " twice");
  }
  try {
    first_stream_.emplace(predictor, options);
  } catch (const Error& error) {
    if (!options.carry.empty()) Fail(kConfigFile, ": sequence_batching.state: ", error);
    why_no_stream_ = error;
  }
  WarmUp();
  if (!why_unbatched_ && interface.CouldHaveBatchAxis()) interface.AssumeBatchAxis();
}

std::optional<Stream> ServedModel::NewStream() const {
  C2L_CHECK(first_stream_ || interface.config().needs_sequence,
            "the model cannot keep a sequence: ", why_no_stream_->what(), ", as sequence_batching.state in ",
            kConfigFile);
  return first_stream_;
}

void ServedModel::TrimIfIdle() {
  const Counts counts = statistics.counts();
  const uint64_t answered = counts.success.count + counts.fail.count;
  if (std::exchange(answered_, answered) != answered) trim_time_ = Clock::now() + settings().trim_after;
  if (Clock::now() < trim_time_) return;
  predictor.TrimMemory();
  trim_time_ = Clock::time_point::max();
}

void ServedModel::WarmUp() {
  for (const int64_t size : {1, 64, 224}) {
    try {
      Try(interface.MakeUpRequest(size));
      return why_cold_.reset();
    } catch (const Error& error) {
      const ErrorCode code = error.code();
      const bool may_be_requests_fault =
          code == ErrorCode::kInvalidInput || code == ErrorCode::kResource || code == ErrorCode::kDeadline;
      C2L_CHECK(may_be_requests_fault, "it fails on a made-up request: ", error);
      if (!why_cold_) why_cold_ = error.what();
      if (code != ErrorCode::kInvalidInput) return;
    }
  }
}

void ServedModel::Try(InferRequest request) {
  const BoundCall call = interface.Bind(request);
  const RunOptions options = {.fetch = call.fetch};
  if (request.step) {
    std::optional<Stream> stream = NewStream();
    stream ? stream->Call(call.inputs, options) : predictor.Call(call.inputs, options);
    why_unbatched_ = "it serves sequences";
    return;
  }
  predictor.Call(call.inputs, options);
  why_unbatched_ = row_check.WhyNot(call, {1, 2});
}

}  // namespace caffe2_lite::server
