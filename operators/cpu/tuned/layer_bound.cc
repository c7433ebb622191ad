#include "operators/cpu/tuned/layer_bound.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/memory/deferred_tensor.h"
#include "operators/nn/normalization.h"

namespace caffe2_lite {
namespace {

// Weights may be packed in panels, from which a few rows cost as much to read back as many.
constexpr int64_t kLinesPerRead = 64;

const Value* InputOrNull(const Node& node, int input) {
  return input < std::ssize(node.inputs) ? node.inputs[input] : nullptr;
}

// An input that is left out counts as zeros.
std::vector<float> Elements(const Node& node, int input, int64_t count) {
  std::vector<float> elements(count);
  if (const Value* value = InputOrNull(node, input)) ReadElements(*value->tensor(), 0, count, elements.data());
  return elements;
}

}  // namespace

std::optional<LayerBound> LayerBound::Of(const Node& layer, int64_t depth, bool transposed) {
  const Value* x = layer.inputs[0];
  while (x->producer != nullptr && x->producer->schema->reshapes(*x->producer)) x = x->producer->inputs[0];
  const Node* const norm = x->producer;
  const auto* const args = norm != nullptr && norm->outputs[0] == x ? FindArgs<LayerNormArgs>(*norm) : nullptr;
  if (args == nullptr || !(args->epsilon >= 0) || !norm->input(0).IsLastAxis(args->axis) || depth < 2) return {};
  const auto is_constant = [](const Value* value) {
    return value->tensor() != nullptr && value->dtype == DType::kFloat32;
  };
  const auto is_row = [&](const Value* value) {
    return value == nullptr || (is_constant(value) && value->tensor()->shape() == Shape{depth});
  };
  const Value* const bias = InputOrNull(layer, 2);
  if (!std::all_of(norm->inputs.begin() + 1, norm->inputs.end(), is_row) || !is_constant(layer.inputs[1]) ||
      (bias != nullptr && !is_constant(bias))) {
    return {};
  }
  return LayerBound(layer, *norm, depth, transposed);
}

// A row of X is z * gain + shift, where z has a 2-norm of at most sqrt(depth). Cauchy and Schwarz give the rest.
float LayerBound::Compute() const {
  const Tensor& w = *layer_->input(1).tensor();
  const int64_t outputs = w.size() / depth_;
  const std::vector<float> gain = Elements(*norm_, 1, depth_);
  const std::vector<float> shift = Elements(*norm_, 2, depth_);
  const std::vector<float> bias = Elements(*layer_, 2, outputs);
  std::vector<double> squares(outputs);
  std::vector<double> offsets(bias.begin(), bias.end());

  const int64_t length = transposed_ ? outputs : depth_;
  const int64_t lines = transposed_ ? depth_ : outputs;
  std::vector<float> block(std::min(lines, kLinesPerRead) * length);
  for (int64_t line = 0; line < lines; ++line) {
    if (line % kLinesPerRead == 0) {
      CheckInterrupt();
      ReadElements(w, line * length, std::min(kLinesPerRead, lines - line) * length, block.data());
    }
    for (int64_t i = 0; i < length; ++i) {
      const double weight = block[line % kLinesPerRead * length + i];
      const int64_t input = transposed_ ? line : i;
      const int64_t output = transposed_ ? i : line;
      squares[output] += weight * weight * gain[input] * gain[input];
      offsets[output] += weight * shift[input];
    }
  }
  double bound = 0;
  for (int64_t output = 0; output < outputs; ++output) {
    const double own = std::sqrt(squares[output] * static_cast<double>(depth_)) + std::abs(offsets[output]);
    if (!(own <= std::numeric_limits<float>::max())) return std::numeric_limits<float>::infinity();
    bound = std::max(bound, own);
  }
  return static_cast<float>(bound);
}

}  // namespace caffe2_lite
