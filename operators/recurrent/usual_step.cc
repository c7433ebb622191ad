#include "operators/recurrent/usual_step.h"

#include <algorithm>

#include "caffe2_lite/graph/node_args.h"
#include "operators/cpu/tuned/layer_epilogue.h"
#include "operators/nn/matmul.h"
#include "operators/recurrent/args.h"

namespace caffe2_lite {
namespace {

constexpr int kBias = 2;

bool IsPlainProduct(const Node& fc) {
  const auto* const fused = FindArgs<FusedFcArgs>(fc);
  const FcArgs& args = fused != nullptr ? *fused : ArgsOf<FcArgs>(fc);
  return args == FcArgs({}, /*is_transposed=*/false) && !LayerEpilogue::HasActivation(fc.args) &&
         std::all_of(fc.inputs.begin() + kBias + 1, fc.inputs.end(), std::logical_not());
}

}  // namespace

std::optional<UsualStep> UsualStep::Match(const Graph& step, std::string_view fc, const TensorInfo& x, int64_t hidden) {
  if (step.nodes().size() != 2) return {};
  const Node& product = step.nodes().front();
  const Node& cell = step.nodes().back();
  if (product.type() != fc || (cell.type() != "LSTMUnit" && cell.type() != "GRUUnit")) return {};

  const std::vector<Value*>& feeds = step.feeds();
  if (feeds.size() != cell.outputs.size() + 1 || step.fetches() != cell.outputs || product.inputs[0] != feeds[1] ||
      cell.inputs != std::vector<Value*>{feeds[0], product.outputs[0], feeds.back(), nullptr}) {
    return {};
  }
  if (product.device != cell.device || !IsPlainProduct(product) || !ArgsOf<CellArgs>(cell).AreUsual()) return {};

  const Value* const bias = product.inputs[kBias];
  const UsualStep match = {cell.type() == "LSTMUnit" ? 4 : 3, product.input(1).tensor(),
                           bias != nullptr ? bias->tensor() : nullptr};
  const auto is = [&](const Tensor* tensor, const Shape& shape) {
    return tensor != nullptr && tensor->dtype() == x.dtype && tensor->shape() == shape;
  };
  const int64_t columns = CheckedMul(match.gates, hidden);
  if (x.shape[2] != columns || !is(match.weights, {columns, hidden})) return {};
  return bias == nullptr || is(match.bias, {columns}) ? std::optional(match) : std::nullopt;
}

}  // namespace caffe2_lite
