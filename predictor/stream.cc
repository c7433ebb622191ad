#include "caffe2_lite/stream.h"

#include <algorithm>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/base/describe.h"
#include "caffe2_lite/base/name_search.h"
#include "caffe2_lite/memory/undo_log.h"
#include "predictor/calls/blob_types.h"
#include "predictor/model_files/saved_workspace.h"
#include "predictor/predictor_access.h"

namespace caffe2_lite {
namespace {

bool Has(std::span<const NamedBlob> inputs, std::string_view name) {
  return std::ranges::find(inputs, name, &NamedBlob::name) != inputs.end();
}

// The sizes that the inputs give to the named dimensions of their declarations.
DimensionSizes SizesOf(std::span<const NamedBlob> inputs, const Signature& signature) {
  DimensionSizes sizes;
  for (const auto& [name, blob] : inputs) {
    if (const ValueInfo* declared = signature.FindInput(name)) AddSizes(*declared, blob, sizes);
  }
  return sizes;
}

Blob FirstValue(const ValueInfo& input, const DimensionSizes& sizes) {
  if (input.kind == Blob::Kind::kSequence) return Blob(Blob::Sequence());
  const auto is_known = [](const Dimension& dimension) { return dimension.size || !dimension.symbol.empty(); };
  C2L_CHECK(HasTypeAndRank(input) && std::ranges::all_of(*input.shape, is_known),
            "the stream cannot tell the first shape of ", Quoted(input.name), " from ", Describe(input),
            "; feed it in the first call");
  return Tensor(input.dtype, ShapeOf(input, sizes, /*otherwise=*/0));
}

// Adds the carried inputs that are missing and have no default. Returns what to tell if the call then fails.
std::string AddFirstValues(const StreamWiring& wiring, const Signature& signature, std::vector<NamedBlob>& inputs) {
  std::optional<DimensionSizes> sizes;
  std::string guess;
  for (const StreamWiring::Wire& wire : wiring.wires) {
    if (wire.inner || Has(inputs, wire.input)) continue;
    const ValueInfo* const input = signature.FindInput(wire.input);
    if (input == nullptr || input->has_default || input->is_optional) continue;
    if (!sizes) sizes = SizesOf(inputs, signature);
    const Blob first = FirstValue(*input, *sizes);
    inputs.push_back({input->name, first});
    if (guess.empty() && first.is_tensor() && first.tensor().size() == 0) {
      guess = StrCat("\n  The stream began ", Quoted(input->name), " as ", Describe(first),
                     ". For another shape, feed it in the first call.");
    }
  }
  return guess;
}

// A call's inputs, and the state that is not among them. The state is moved and not copied, so that the call can tell
// whether anybody else holds it. It goes back unless it is replaced.
class StateLoan {
 public:
  StateLoan(BlobMap& state, const StreamWiring& wiring, std::span<const NamedBlob> given)
      : state_(state), wiring_(wiring), first_(given.size()) {
    inputs_.reserve(given.size() + wiring.wires.size());
    inputs_.assign(given.begin(), given.end());
    for (auto& [name, blob] : state) {
      if (!Has(given, name)) inputs_.push_back({name, std::move(blob)});
    }
    end_ = inputs_.size();
  }
  StateLoan(const StateLoan&) = delete;
  StateLoan& operator=(const StateLoan&) = delete;
  ~StateLoan() {
    size_t next = first_;
    for (auto held = state_.begin(); held != state_.end() && next < end_; ++held) {
      if (held->first == inputs_[next].name) held->second = std::move(inputs_[next++].blob);
    }
  }

  std::vector<NamedBlob>& inputs() { return inputs_; }

  // Takes a blob for each wire.
  void Replace(std::span<Blob> next) {
    for (size_t i = 0; i < next.size(); ++i) state_[wiring_.wires[i].input] = std::move(next[i]);
    end_ = first_;
  }

 private:
  BlobMap& state_;
  const StreamWiring& wiring_;
  std::vector<NamedBlob> inputs_;
  size_t first_;  // Those in [first_, end_) are on loan.
  size_t end_;
};

}  // namespace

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
  const std::shared_ptr<const Model> model = PredictorAccess::ModelOf(stream.predictor());
  const StreamWiring& wiring = WiringOf(stream);
  StateLoan loan(stream.state_, wiring, inputs);
  const std::string guess = AddFirstValues(wiring, model->signature(), loan.inputs());

  UndoLog undo;
  Results results;
  try {
    results = model->Run({.inputs = loan.inputs(), .options = options, .stream = &wiring, .own_inputs = loan.inputs()});
  } catch (const Error& error) {
    if (guess.empty() || dynamic_cast<const Interrupted*>(&error) != nullptr) throw;
    Fail(error, guess);
  }
  if (only_tensors) CheckTensors(results);
  loan.Replace(std::span(results.blobs).subspan(results.names->size()));
  undo.Commit();
  results.blobs.resize(results.names->size());
  return results;
}

}  // namespace caffe2_lite
