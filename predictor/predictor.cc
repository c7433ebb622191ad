#include "caffe2_lite/predictor.h"

#include <algorithm>
#include <utility>

#include "caffe2_lite/device/device.h"
#include "caffe2_lite/net/net_proto.h"
#include "predictor/model.h"
#include "predictor/model_io.h"
#include "predictor/predictor_access.h"

namespace caffe2_lite {
namespace {

std::vector<std::string> NamesOf(const std::vector<ValueInfo>& infos) {
  std::vector<std::string> names;
  names.reserve(infos.size());
  for (const ValueInfo& info : infos) names.push_back(info.name);
  return names;
}

}  // namespace

Predictor Predictor::Load(const std::filesystem::path& path, const Options& options) {
  return PredictorAccess::FromNets(LoadModel(path), options);
}

Predictor Predictor::LoadFromBuffer(std::span<const std::byte> bytes, const Options& options) {
  // Weights are views of the bytes that they were read from, so those must be ours.
  const auto copy = std::static_pointer_cast<std::byte>(AllocateHost(bytes.size()));
  std::ranges::copy(bytes, copy.get());
  return PredictorAccess::FromNets(LoadModel(SharedBytes{copy, bytes.size()}), options);
}

Predictor::Predictor(const NetDef& init_net, const NetDef& predict_net, const Options& options)
    : Predictor(PredictorAccess::FromNets({FromProto(init_net), FromProto(predict_net)}, options)) {}

Predictor::Predictor(std::shared_ptr<const Model> model) : model_(std::move(model)) {}

TensorMap Predictor::Run(const TensorMap& inputs, const RunOptions& options) const {
  return model_->Run(inputs, options.fetch, nullptr);
}

const std::vector<ValueInfo>& Predictor::inputs() const { return model_->signature().inputs(); }
const std::vector<ValueInfo>& Predictor::outputs() const { return model_->signature().outputs(); }
std::vector<std::string> Predictor::input_names() const { return NamesOf(inputs()); }
std::vector<std::string> Predictor::output_names() const { return NamesOf(outputs()); }
const NetDef& Predictor::def() const { return model_->def(); }
const Workspace& Predictor::ws() const { return model_->weights(); }

bool Predictor::SupportsDevice(std::string_view device) {
  try {
    return OpenDevice(device) != nullptr;
  } catch (const Error&) {
    return false;
  }
}

Predictor PredictorAccess::FromNets(NetPair nets, const Options& options) {
  return Predictor(std::make_shared<const Predictor::Model>(std::move(nets), options));
}

const NetPair& PredictorAccess::NetsOf(const Predictor& predictor) { return predictor.model_->nets(); }

const Signature& PredictorAccess::SignatureOf(const Predictor& predictor) { return predictor.model_->signature(); }

TensorMap PredictorAccess::RunProfiled(const Predictor& predictor, const TensorMap& inputs, const RunOptions& options,
                                       Profile& profile) {
  return predictor.model_->Run(inputs, options.fetch, &profile);
}

const Program& PredictorAccess::MainProgramOf(const Predictor& predictor) { return predictor.model_->main_program(); }

}  // namespace caffe2_lite
