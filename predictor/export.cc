#include "caffe2_lite/export.h"

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/net.pb.h"
#include "caffe2_lite/net/net_proto.h"
#include "caffe2_lite/operator/custom.h"
#include "operators/caffe2/nets.h"
#include "predictor/editing/export_nets.h"
#include "predictor/model_files/model_io.h"
#include "predictor/predictor_access.h"

namespace caffe2_lite {
namespace {

template <class Source>
void Translate(const Source& model, NetDef& init_net, NetDef& predict_net, const Options& options) {
  WithinLimits(options.limits, [&] {
    LoadPlugins(options.plugins);
    ReadingModel([&] {
      const NetPair nets = LoadModel(model, options);
      init_net = ToProto(nets.init);
      predict_net = ToProto(nets.predict);
    });
  });
}

}  // namespace

void ExportOnnx(const Predictor& predictor, const std::filesystem::path& path, const ExportOptions& options) {
  ExportNets(PredictorAccess::ModelOf(predictor)->ReproducibleNets(), path, options);
}

void ExportOnnx(const NetDef& init_net, const NetDef& predict_net, const std::filesystem::path& path,
                const ExportOptions& options) {
  NetPair nets;
  ReadingModel([&] { nets = LowerCaffe2({FromProto(init_net), FromProto(predict_net)}); });
  ExportNets(nets, path, options);
}

void ExportOnnx(const std::filesystem::path& model, const std::filesystem::path& path, const ExportOptions& options) {
  ExportModel(model, path, options);
}

void LoadNets(const std::filesystem::path& model, NetDef& init_net, NetDef& predict_net, const Options& options) {
  Translate(model, init_net, predict_net, options);
}

void LoadNets(std::span<const std::byte> model, NetDef& init_net, NetDef& predict_net, const Options& options) {
  Translate(model, init_net, predict_net, options);
}

}  // namespace caffe2_lite
