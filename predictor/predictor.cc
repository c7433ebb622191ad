#include "caffe2_lite/predictor.h"

#include <mutex>
#include <set>
#include <utility>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/base/value_infos.h"
#include "caffe2_lite/device/device.h"
#include "caffe2_lite/net.pb.h"
#include "caffe2_lite/net/net_proto.h"
#include "caffe2_lite/operator/randomness.h"
#include "caffe2_lite/threads/mutex.h"
#include "operators/caffe2/nets.h"
#include "predictor/calls/keep_exact.h"
#include "predictor/calls/non_finite.h"
#include "predictor/editing/weights.h"
#include "predictor/model_files/model_io.h"
#include "predictor/model_files/serialized_nets.h"
#include "predictor/predictor_access.h"
#include "predictor/tensor_files/made_up_input.h"

namespace caffe2_lite {

BlobMap Results::ToBlobMap() && {
  BlobMap map;
  for (size_t i = 0; i < names->size(); ++i) map.emplace((*names)[i], std::move(blobs[i]));
  return map;
}

TensorMap Results::ToTensorMap() && {
  CheckTensors(*this);
  TensorMap map;
  for (size_t i = 0; i < names->size(); ++i) map.emplace((*names)[i], std::move(blobs[i]).tensor());
  return map;
}

// What the copies of a Predictor share.
struct Predictor::State {
  explicit State(std::shared_ptr<const Model> model)
      : options(model->options()), signature(model->shared_signature()), model_(std::move(model)) {}

  std::shared_ptr<const Model> model() const {
    const std::scoped_lock lock(swapping_);
    return model_;
  }

  // Calls go on while the next Model is made, and while the last is destroyed.
  void ReplaceWeights(const TensorMap& weights) {
    const std::scoped_lock turn(replacing_);
    std::shared_ptr<const Model> other = model()->WithWeights(weights);
    const std::scoped_lock lock(swapping_);
    model_.swap(other);
  }

  const NetDef& def() {
    std::call_once(defines_, [&] { def_ = ToProto(model()->nets().predict); });
    return def_;
  }

  // These outlast every change of weights.
  const Options options;
  const std::shared_ptr<const Signature> signature;

 private:
  Mutex replacing_;
  mutable Mutex swapping_;
  std::shared_ptr<const Model> model_;
  std::once_flag defines_;
  NetDef def_;
};

Predictor Predictor::Load(const std::filesystem::path& path, const Options& options) {
  return PredictorAccess::Load([&] { return LoadModel(path, options); }, options);
}

Predictor Predictor::LoadFromBuffer(std::span<const std::byte> bytes, const Options& options) {
  return PredictorAccess::Load([&] { return LoadModel(bytes, options); }, options);
}

Predictor Predictor::Deserialize(const SerializedModel& model, const Options& options) {
  return PredictorAccess::Load([&] { return DeserializeNets(model); }, options);
}

Predictor::Predictor(const NetDef& init_net, const NetDef& predict_net, const Options& options)
    : Predictor(init_net, predict_net, nullptr, options) {}

Predictor::Predictor(const NetDef& init_net, const NetDef& predict_net, const Workspace* parent, const Options& options)
    : Predictor(PredictorAccess::Load(
          [&] { return WithBlobsOf(parent, {FromProto(init_net), FromProto(predict_net)}); }, options)) {}

Predictor::Predictor(std::shared_ptr<State> state) : state_(std::move(state)) {}

TensorMap Predictor::Run(const TensorMap& inputs, const RunOptions& options) const try {
  return state_->model()->Run({ToNamedBlobs(inputs), options}).ToTensorMap();
} catch (const std::bad_alloc&) {
  RethrowForUser();
}

BlobMap Predictor::RunBlobs(const BlobMap& inputs, const RunOptions& options) const try {
  return state_->model()->Run({ToNamedBlobs(inputs), options}).ToBlobMap();
} catch (const std::bad_alloc&) {
  RethrowForUser();
}

Results Predictor::Call(std::span<const NamedBlob> inputs, const RunOptions& options) const {
  return state_->model()->Run({inputs, options});
}

Results Predictor::CallByPosition(std::span<const Blob> inputs, const RunOptions& options) const try {
  const std::vector<std::string> names = listed_inputs(inputs.size());
  std::vector<NamedBlob> named;
  named.reserve(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) named.push_back({names[i], inputs[i]});
  return Call(named, options);
} catch (const std::bad_alloc&) {
  RethrowForUser();
}

void Predictor::RunInto(const TensorMap& inputs, std::span<OutputBuffer> outputs, const RunOptions& options) const try {
  C2L_CHECK(!options.keep_on_device, "the buffers are on the host, so keep_on_device must be false");
  state_->model()->Run({.inputs = RecycledInputs(inputs).blobs(), .options = options, .buffers = outputs});
} catch (const std::bad_alloc&) {
  RethrowForUser();
}

bool Predictor::operator()(const TensorList& inputs, TensorList* outputs) const {
  const std::vector<std::string> names = listed_inputs(inputs.size());
  TensorMap named;
  for (size_t i = 0; i < inputs.size(); ++i) named[names[i]] = inputs[i];
  return (*this)(named, outputs);
}

bool Predictor::operator()(const TensorMap& inputs, TensorList* outputs) const {
  const TensorMap results = Run(inputs);
  outputs->clear();
  for (const ValueInfo& output : this->outputs()) outputs->push_back(results.at(output.name));
  return true;
}

bool Predictor::operator()(const TensorMap& inputs, TensorMap* outputs) const {
  *outputs = Run(inputs);
  return true;
}

void Predictor::WarmUp(const DimensionSizes& sizes, const RunOptions& options) const {
  CheckNames(sizes, inputs());
  std::vector<NamedBlob> made_up;
  WithinLimits(state_->options.limits, [&] {
    for (const ValueInfo& input : inputs()) {
      if (!input.has_default && !input.is_optional)
        made_up.push_back({input.name, MakeUpInput(input, sizes, /*seed=*/0)});
    }
  });
  Call(made_up, options);
}

std::optional<std::string> Predictor::WhyRowsMix(std::span<const NamedBlob> inputs, std::vector<int64_t> row_counts,
                                                 const RunOptions& options) const {
  return state_->model()->WhyRowsMix({inputs, options}, std::move(row_counts));
}

void Predictor::CheckFinite(const BlobMap& inputs, const Results& results, const RunOptions& options) const {
  WithinLimits(
      LimitsOf(state_->options, options), [&] { caffe2_lite::CheckFinite(*state_->model(), inputs, options, results); },
      options.deadline, options.cancel);
}

void Predictor::Save(const std::filesystem::path& path) const {
  WithinLimits(options().limits, [&] { SaveArchive(state_->model()->ReproducibleNets(), path); });
}

SerializedModel Predictor::Serialize() const try {
  return SerializeNets(state_->model()->ReproducibleNets());
} catch (const std::bad_alloc&) {
  RethrowForUser();
}

void Predictor::ReplaceWeights(const TensorMap& weights) {
  WithinLimits(options().limits, [&] { state_->ReplaceWeights(weights); });
}

void Predictor::TrimMemory() const { state_->model()->TrimMemory(); }

Predictor Predictor::Append(const Predictor& head, const std::map<std::string, std::string>& inputs) const {
  const std::shared_ptr<const Model> model = state_->model();
  return WithinLimits(model->options().limits, [&] {
    return Predictor(std::make_shared<State>(model->WithHead(*head.state_->model(), inputs)));
  });
}

const std::vector<ValueInfo>& Predictor::inputs() const { return state_->signature->inputs(); }
const std::vector<ValueInfo>& Predictor::outputs() const { return state_->signature->outputs(); }
std::vector<std::string> Predictor::input_names() const { return NamesOf(inputs()); }
std::vector<std::string> Predictor::output_names() const { return NamesOf(outputs()); }
std::vector<std::string> Predictor::blob_names() const { return state_->signature->Blobs(); }
std::vector<std::string> Predictor::listed_inputs(size_t count) const {
  return ListedInputs(state_->model()->nets().predict, count);
}

const ValueInfo* Predictor::find_input(std::string_view name) const { return state_->signature->FindInput(name); }

bool Predictor::has_blob(std::string_view name) const { return state_->signature->HasBlob(name); }

ValueInfo Predictor::blob_info(std::string_view name) const {
  state_->signature->CheckName(name, "describe");
  return WithinLimits(options().limits, [&] { return ValueInfo(*state_->model()->Expected(name)); });
}

std::vector<std::string> Predictor::random_operators() const {
  const std::shared_ptr<const Model> model = state_->model();
  std::set<std::string> types;
  for (const Net* net : {&model->nets().init, &model->nets().predict}) {
    for (const Op& op : net->ops) {
      if (IsRandom(op.type, op.args)) types.insert(op.type);
    }
  }
  return {types.begin(), types.end()};
}

const Options& Predictor::options() const { return state_->options; }

std::map<std::string, std::string> Predictor::metadata() const {
  return state_->model()->nets().predict.metadata.props;
}
const NetDef& Predictor::def() const { return state_->def(); }

std::shared_ptr<const Workspace> Predictor::ws() const {
  const std::shared_ptr<const Model> model = state_->model();
  return {model, &model->weights()};
}

bool Predictor::SupportsDevice(std::string_view device) {
  try {
    OpenDevice(device);
    return true;
  } catch (const Error&) {
    return false;
  }
}

Predictor PredictorAccess::Load(FunctionRef<NetPair()> read, const Options& options, Device::Use use) {
  return WithinLimits(options.limits, [&] {
    const Runtime probe(options, use);  // It loads the plug-ins. A fault in the options is not the model's.
    std::shared_ptr<const Model> loaded;
    ReadingModel([&] {
      auto model = std::make_shared<const Model>(LowerCaffe2(read()), options, use);
      DetachFromFiles(model->nets().init);
      DetachFromFiles(model->nets().predict);
      loaded = std::move(model);
    });
    CheckKeepExact(options.keep_exact, loaded->nets());
    return Predictor(std::make_shared<Predictor::State>(std::move(loaded)));
  });
}

Predictor PredictorAccess::FromNets(NetPair nets, const Options& options, Device::Use use) {
  return Load([&] { return std::move(nets); }, options, use);
}

std::shared_ptr<const Model> PredictorAccess::ModelOf(const Predictor& predictor) { return predictor.state_->model(); }

}  // namespace caffe2_lite
