#include "caffe2_lite/stream.h"

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/base/name_search.h"
#include "predictor/calls/stream_call.h"
#include "predictor/model_files/saved_workspace.h"
#include "predictor/predictor_access.h"

namespace caffe2_lite {

struct Stream::Source {
  Predictor predictor;
  StreamOptions options;
  StreamWiring wiring;
};

Stream::Stream(Predictor predictor, const StreamOptions& options) {
  const std::shared_ptr<const Model> model = PredictorAccess::ModelOf(predictor);
  StreamWiring wiring(model->nets().predict, model->signature(), options);
  source_ = std::make_shared<const Source>(Source{std::move(predictor), options, std::move(wiring)});
}

TensorMap Stream::Run(const TensorMap& inputs, const RunOptions& options) {
  return StreamAccess::Run(*this, ToNamedBlobs(inputs), options, /*only_tensors=*/true).ToTensorMap();
}

BlobMap Stream::RunBlobs(const BlobMap& inputs, const RunOptions& options) {
  return StreamAccess::Run(*this, ToNamedBlobs(inputs), options).ToBlobMap();
}

void Stream::SetState(BlobMap state) {
  const std::shared_ptr<const Model> model = PredictorAccess::ModelOf(source_->predictor);
  std::vector<std::string> names;
  for (const StreamWiring::Wire& wire : source_->wiring.wires) names.push_back(wire.input);
  for (const auto& [name, blob] : state) {
    C2L_CHECK(std::ranges::count(names, name) > 0, "the stream carries no state ", Quoted(name),
              Suggestions(name, names));
    if (const ValueInfo* declared = model->signature().FindInput(name)) CheckFeed(*declared, blob);
    if (source_->wiring.is_inner())
      StreamWiring::CheckInnerState(model->nets().predict, *source_->wiring.FindInput(name), blob);
  }
  for (const std::string& name : names)
    C2L_CHECK(state.empty() || state.contains(name), "the state lacks ", Quoted(name));
  state_ = std::move(state);
}

void Stream::Save(const std::filesystem::path& path) const {
  WriteWorkspace({.stream = StreamAccess::Saved(*this)}, path);
}

void Stream::Restore(const std::filesystem::path& path) {
  const Limits limits = source_->predictor.options().limits;
  SavedWorkspace saved = WithinLimits(limits, [&] { return ReadWorkspace(path, /*with_nets=*/false); });
  C2L_CHECK(saved.stream, Quoted(path.string()), " holds no stream");
  StreamAccess::Resume(*this, *std::move(saved.stream));
}

SavedStream StreamAccess::Saved(const Stream& stream) {
  return {OptionsOf(stream), stream.state_,
          WiringOf(stream).DescribeArchitecture(PredictorAccess::ModelOf(stream.predictor())->nets())};
}

void StreamAccess::Resume(Stream& stream, SavedStream saved) {
  Stream resumed = stream;
  resumed.SetState(std::move(saved.state));
  const std::string own = Saved(stream).architecture;
  C2L_CHECK(saved.architecture.empty() || saved.architecture == own || resumed.state_.empty(),
            "the state is that of another architecture, with ", saved.architecture, "; this model has ", own);
  stream = std::move(resumed);
}

const Predictor& Stream::predictor() const { return source_->predictor; }

Results Stream::Call(std::span<const NamedBlob> inputs, const RunOptions& options) {
  return StreamAccess::Run(*this, inputs, options);
}
const StreamOptions& StreamAccess::OptionsOf(const Stream& stream) { return stream.source_->options; }
const StreamWiring& StreamAccess::WiringOf(const Stream& stream) { return stream.source_->wiring; }

Results StreamAccess::Run(Stream& stream, std::span<const NamedBlob> inputs, const RunOptions& options,
                          bool only_tensors) {
  return RunWithState(*PredictorAccess::ModelOf(stream.predictor()), WiringOf(stream), stream.state_, inputs, options,
                      only_tensors);
}

}  // namespace caffe2_lite
