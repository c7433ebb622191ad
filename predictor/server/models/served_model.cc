#include "predictor/server/models/served_model.h"

#include <algorithm>
#include <utility>

#include "predictor/server/http/log.h"

namespace caffe2_lite::server {
namespace {

Options ForServing(Options options) {
  options.only_inputs = true;
  return options;
}

bool HaveSameInputs(const Interface& a, const Interface& b) {
  return std::ranges::equal(a.inputs(), b.inputs(), [](const Port& x, const Port& y) {
    return x.name == y.name && x.dtype == y.dtype && x.shape == y.shape;
  });
}

}  // namespace

ServedModel::ServedModel(std::string name, int64_t version, const std::filesystem::path& path, ModelConfig config,
                         const ServedModel* predecessor)
    : name(std::move(name)),
      version(version),
      predictor(Predictor::Load(path, ForServing(config.settings.engine))),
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
  WarmUp(predecessor);
  if (!why_unbatched_ && interface.CouldHaveBatchAxis()) interface.AssumeBatchAxis();
}

std::optional<Stream> ServedModel::NewStream() const {
  C2L_CHECK(first_stream_ || interface.config().needs_sequence,
            "the model cannot keep a sequence: ", why_no_stream_->what(), ", as sequence_batching.state in ",
            kConfigFile);
  return first_stream_;
}

// A made-up request may be one that the model rightly refuses, such as an image of one pixel. So a refusal shows that
// the model is broken only if the version before it took that request.
void ServedModel::WarmUp(const ServedModel* predecessor) {
  const bool is_comparable =
      predecessor != nullptr && predecessor->warm_size_ && HaveSameInputs(interface, predecessor->interface);
  std::optional<Error> first_error;
  for (const int64_t size : {1, 64, 224}) {
    try {
      Try(interface.MakeUpRequest(size));
      warm_size_ = size;
      return;
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kCancelled) throw;
      if (!first_error) first_error = error;
      if (error.code() != ErrorCode::kInvalidInput) break;
    }
  }
  const bool is_model_fault = first_error->code() == ErrorCode::kUnsupported ||
                              first_error->code() == ErrorCode::kInvalidModel ||
                              first_error->code() == ErrorCode::kInternal;
  C2L_CHECK(!is_model_fault && !is_comparable, "it fails on a made-up request: ", *first_error);
  Log(Quoted(name), " version ", version, " is not warmed up: ", first_error->what());
}

void ServedModel::Try(InferRequest request) {
  const BoundCall call = interface.Bind(request);
  const RunOptions options = {.fetch = call.fetch, .deadline = Clock::now() + settings().timeout};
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
