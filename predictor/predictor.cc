#include "caffe2_lite/predictor.h"

#include <utility>

#include "caffe2_lite/base/describe.h"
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

template <class Map>
std::vector<NamedBlob> ToNamedBlobs(const Map& map) {
  std::vector<NamedBlob> blobs;
  blobs.reserve(map.size());
  for (const auto& [name, value] : map) blobs.push_back({name, value});
  return blobs;
}

BlobMap ToBlobMap(const std::vector<std::string>& names, std::vector<Blob> blobs) {
  BlobMap map;
  for (size_t i = 0; i < blobs.size(); ++i) map.emplace(names[i], std::move(blobs[i]));
  return map;
}

TensorMap ToTensorMap(const std::vector<std::string>& names, std::vector<Blob> blobs) {
  TensorMap map;
  for (size_t i = 0; i < blobs.size(); ++i) {
    C2L_CHECK(blobs[i].is_tensor(), Quoted(names[i]), " is ", Describe(blobs[i]), ", not a tensor; use RunBlobs");
    map.emplace(names[i], std::move(blobs[i]).tensor());
  }
  return map;
}

}  // namespace

Predictor Predictor::Load(const std::filesystem::path& path, const Options& options) {
  return PredictorAccess::FromNets(LoadModel(path), options);
}

Predictor Predictor::LoadFromBuffer(std::span<const std::byte> bytes, const Options& options) {
  return PredictorAccess::FromNets(LoadModel(bytes), options);
}

Predictor::Predictor(const NetDef& init_net, const NetDef& predict_net, const Options& options)
    : Predictor(PredictorAccess::FromNets({FromProto(init_net), FromProto(predict_net)}, options)) {}

Predictor::Predictor(std::shared_ptr<const Model> model) : model_(std::move(model)) {}

TensorMap Predictor::Run(const TensorMap& inputs, const RunOptions& options) const {
  return ToTensorMap(model_->FetchedNames(options.fetch), model_->Run(ToNamedBlobs(inputs), options, nullptr));
}

BlobMap Predictor::RunBlobs(const BlobMap& inputs, const RunOptions& options) const {
  return ToBlobMap(model_->FetchedNames(options.fetch), model_->Run(ToNamedBlobs(inputs), options, nullptr));
}

const std::vector<ValueInfo>& Predictor::inputs() const { return model_->signature().inputs(); }
const std::vector<ValueInfo>& Predictor::outputs() const { return model_->signature().outputs(); }
std::vector<std::string> Predictor::input_names() const { return NamesOf(inputs()); }
std::vector<std::string> Predictor::output_names() const { return NamesOf(outputs()); }
const NetDef& Predictor::def() const { return model_->def(); }
const Workspace& Predictor::ws() const { return model_->weights(); }

bool Predictor::SupportsDevice(std::string_view device) {
  try {
    OpenDevice(device);
    return true;
  } catch (const Error&) {
    return false;
  }
}

Predictor PredictorAccess::FromNets(NetPair nets, const Options& options, Device::Use use) {
  return Predictor(std::make_shared<const Predictor::Model>(std::move(nets), options, use));
}

const NetPair& PredictorAccess::NetsOf(const Predictor& predictor) { return predictor.model_->nets(); }

const Signature& PredictorAccess::SignatureOf(const Predictor& predictor) { return predictor.model_->signature(); }

std::vector<Blob> PredictorAccess::Run(const Predictor& predictor, std::span<const NamedBlob> inputs,
                                       const RunOptions& options) {
  return predictor.model_->Run(inputs, options, nullptr);
}

void PredictorAccess::RunProfiled(const Predictor& predictor, const BlobMap& inputs, const RunOptions& options,
                                  Profile& profile) {
  predictor.model_->Run(ToNamedBlobs(inputs), options, &profile);
}

const Program& PredictorAccess::MainProgramOf(const Predictor& predictor) { return predictor.model_->main_program(); }

}  // namespace caffe2_lite
