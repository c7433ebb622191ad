#include "caffe2_lite/export.h"

#include "caffe2_lite/net/net_proto.h"
#include "operators/caffe2/nets.h"
#include "predictor/editing/export_nets.h"
#include "predictor/predictor_access.h"

namespace caffe2_lite {

void ExportOnnx(const Predictor& predictor, const std::filesystem::path& path, const ExportOptions& options) {
  ExportNets(PredictorAccess::ModelOf(predictor)->ReproducibleNets(), path, options);
}

void ExportOnnx(const NetDef& init_net, const NetDef& predict_net, const std::filesystem::path& path,
                const ExportOptions& options) {
  ExportNets(LowerCaffe2({FromProto(init_net), FromProto(predict_net)}), path, options);
}

}  // namespace caffe2_lite
