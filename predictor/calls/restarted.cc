#include "predictor/calls/restarted.h"

#include <algorithm>

#include "caffe2_lite/operator/randomness.h"

namespace caffe2_lite {

std::shared_ptr<const Model> Restarted(const Model& model) {
  const auto is_random = [](const Op& op) { return IsRandom(op.type, op.args); };
  if (std::ranges::none_of(model.nets().predict.ops, is_random)) return {std::shared_ptr<void>(), &model};
  return std::make_shared<const Model>(model.ReproducibleNets(), model.options(), Device::Use::kRunning);
}

}  // namespace caffe2_lite
