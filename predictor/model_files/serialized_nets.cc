#include "predictor/model_files/serialized_nets.h"

#include <string>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/files/mapped_file.h"
#include "caffe2_lite/memory/deferred_tensor.h"
#include "caffe2_lite/net.pb.h"
#include "caffe2_lite/net/net_proto.h"
#include "predictor/model_files/net_files.h"

namespace caffe2_lite {

SerializedModel SerializeNets(const NetPair& nets) {
  SerializedModel model;
  const EncodeOptions encoding = {.external = [&](const Tensor& tensor) {
    const ExternalLocation location = {StrCat(model.tensors.size())};
    Tensor& bytes = model.tensors[location.file] =
        Tensor::Uninitialized(DType::kUInt8, {static_cast<int64_t>(tensor.nbytes())});
    ReadElements(tensor, 0, tensor.size(), bytes.mutable_raw_data());
    return location;
  }};
  model.init_net = SerializeNet(ToProto(nets.init, encoding), /*is_text=*/false);
  model.predict_net = SerializeNet(ToProto(nets.predict, encoding), /*is_text=*/false);
  return model;
}

NetPair DeserializeNets(const SerializedModel& model) {
  const auto read = [&](const ExternalLocation& location, size_t size) {
    const auto found = model.tensors.find(location.file);
    C2L_CHECK(found != model.tensors.end(), "the tensor ", Quoted(location.file), " is missing");
    const Tensor& bytes = found->second;
    C2L_CHECK(bytes.dtype() == DType::kUInt8 && bytes.nbytes() == size, "the tensor ", location.file, " has ",
              bytes.nbytes(), " bytes but needs ", size);
    return CopyBytes({static_cast<const char*>(bytes.raw_data()), size});
  };
  const auto parse = [&](const std::string& bytes) {
    NetDef def;
    C2L_CHECK(def.ParseFromString(bytes), "the message is corrupt or not a NetDef");
    return FromProto(def, read);
  };
  return {parse(model.init_net), parse(model.predict_net)};
}

}  // namespace caffe2_lite
