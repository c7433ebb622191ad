#include "caffe2_lite/execution/placement.h"

#include <glog/logging.h>

#include <algorithm>

#include "caffe2_lite/device/device_tensor.h"
#include "caffe2_lite/execution/evaluate.h"

namespace caffe2_lite {

bool IsShapeArithmetic(const std::vector<Operand>& inputs, const Prepared& on_host) {
  const auto is_large = [](const TensorInfo& info) {
    return info.dtype != DType::kUndefined && BelongsOnDevice(info.dtype, info.shape);
  };
  return std::ranges::none_of(on_host.outputs, is_large) &&
         std::ranges::none_of(inputs, [&](const Operand& input) { return input.info && is_large(*input.info); });
}

std::optional<Prepared> PrepareOnDevice(Runtime& runtime, const Node& node, const std::vector<Operand>& inputs,
                                        const Prepared& on_host, std::string& reason) {
  PrepareContext ctx(runtime, *node.schema, inputs, {node.outputs.begin(), node.outputs.end()}, node.precision);
  for (int i = 0; i < ctx.num_outputs(); ++i) ctx.SetOutput(i, on_host.outputs[i].dtype, on_host.outputs[i].shape);
  for (int i = 0; i < ctx.num_inputs(); ++i) {
    if (node.schema->ReadsValueOf(i)) ctx.Absorb(i);
  }
  try {
    return ctx.Finish(node.device->PrepareKernel(node, ctx));
  } catch (const NoKernel& declined) {
    reason = declined.what();
    VLOG(1) << node.origin.location << " runs on the CPU: " << reason;
    return {};
  } catch (const Error& error) {
    FailAt(node, error, inputs);
  }
}

Tensor UploadConstant(ConstantCache& cache, Device& device, const Tensor& constant) {
  if (ResidenceOf(constant).device == &device) return constant;
  const Tensor flat = constant.Reshaped({constant.size()});
  return cache.GetTensor({&flat}, device.name(), [&] { return CopyTo(&device, flat); }).Reshaped(constant.shape());
}

}  // namespace caffe2_lite
