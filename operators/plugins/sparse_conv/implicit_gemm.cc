// A thread takes a tile of output rows through all the taps, so the tile stays in its cache. For each tap it multiplies
// just the rows that have an input, read where they lie. The order of every sum is fixed, whatever the threads.
#include <algorithm>
#include <cmath>

#include "operators.h"

namespace sparse_conv {
namespace {

using caffe2_lite::DType;
using plugin::Check;
using plugin::TensorView;

enum Input : uint8_t { kFeatures, kFilters, kPairs, kMasks, kOrder, kBias };

// The floats in a tile of the output. With the rows that it reads and one tap's weights, it fits in 512 KB of cache.
constexpr int64_t kTileFloats = 1 << 15;

// A tensor's elements in float32.
class Floats {
 public:
  Floats(plugin::Call& call, const TensorView& tensor) : data_(static_cast<const float*>(tensor.raw_data())) {
    if (tensor.dtype() == DType::kFloat32) return;
    widened_.resize(tensor.size());
    call.Convert(tensor.dtype(), tensor.raw_data(), DType::kFloat32, widened_.data(), tensor.size());
    data_ = widened_.data();
  }

  const float* data() const { return data_; }

 private:
  const float* data_;
  std::vector<float> widened_;
};

// For each tap, its weights as [inputs, outputs].
std::vector<plugin::Matrix> PackTaps(plugin::Call& call, const TensorView& filters, int64_t taps) {
  const Floats weights(call, filters);
  const int64_t inputs = filters.shape().back();
  std::vector<plugin::Matrix> matrices;
  matrices.reserve(taps);
  for (int64_t tap = 0; tap < taps; ++tap) {
    matrices.push_back(call.CreateMatrix(weights.data() + tap * inputs, inputs, filters.shape()[0], 1, taps * inputs));
  }
  return matrices;
}

// A few long copies are quicker than one for each short row.
void Repeat(std::span<const float> row, std::span<float> rows) {
  std::ranges::copy(row, rows.begin());
  for (size_t done = row.size(); done < rows.size(); done *= 2)
    std::copy_n(rows.data(), std::min(done, rows.size() - done), &rows[done]);
}

void Prefetch(std::span<const int32_t> values) {
  for (size_t i = 0; i < values.size(); i += 64 / sizeof(int32_t)) __builtin_prefetch(&values[i], 0, 2);
}

// The rows of a tile that have an input through one tap.
struct Selection {
  explicit Selection(int64_t capacity) : sources(capacity), targets(capacity) {}

  // Returns how many there are.
  int64_t Select(std::span<const int32_t> inputs, int64_t input_rows, int64_t depth, int64_t width) {
    int64_t* const from = sources.data();
    int64_t* const to = targets.data();
    int64_t count = 0;
    // A branch here would be mispredicted half the time.
    for (int64_t row = 0; row < std::ssize(inputs); ++row) {
      to[count] = row;
      count += inputs[row] != -1 ? 1 : 0;
    }
    for (int64_t i = 0; i < count; ++i) {
      const int64_t input = inputs[to[i]];
      if (input < 0 || input >= input_rows)
        Check(false, "pair_fwd holds ", input, " but there are ", input_rows, " rows of features");
      from[i] = input * depth;
      to[i] *= width;
    }
    return count;
  }

  std::vector<int64_t> sources;  // Where in the features each begins.
  std::vector<int64_t> targets;  // And where in the tile.
};

}  // namespace

ImplicitGemm::ImplicitGemm(plugin::Node& node) : alpha_(node.Float("act_alpha", 0)) {
  const int64_t type = node.Int("act_type", 0);
  Check(type >= 0 && type <= static_cast<int64_t>(Activation::kLeakyRelu), "act_type is ", type,
        " but must be from 0 to 3");
  activation_ = static_cast<Activation>(type);
  Check(node.Float("output_scale", 1) == 1 && node.Float("output_add_scale", 0) == 0,
        "output_scale must be 1, and output_add_scale 0");
  // These have no bearing on the result.
  node.Int("is_subm", 0);
  node.Int("is_train", 0);
  node.Float("act_beta", 0);
  if (activation_ == Activation::kNone) node.DeclareLayer(kBias);
}

void ImplicitGemm::Infer(plugin::Shapes& shapes) const {
  const TensorView features = shapes.Input(kFeatures);
  const TensorView filters = shapes.Input(kFilters);
  const TensorView pairs = shapes.Input(kPairs);
  const DType dtype = features.dtype();
  Check((dtype == DType::kFloat32 || dtype == DType::kFloat16) && filters.dtype() == dtype,
        "the features and the filters must both be float32 or float16");
  Check(features.rank() == 2 && filters.rank() == 5 && filters.size() > 0 && filters.shape()[4] == features.shape()[1],
        "the features must be [N, Cin] and the filters [Cout, k0, k1, k2, Cin]");
  const int64_t outputs = filters.shape()[0];
  const int64_t taps = filters.shape()[1] * filters.shape()[2] * filters.shape()[3];
  Check(pairs.dtype() == DType::kInt32 && pairs.rank() == 2 && pairs.shape()[0] == taps, "pair_fwd must be int32[",
        taps, ", M]");
  Check(!shapes.HasInput(kBias) || (shapes.Input(kBias).dtype() == dtype && shapes.Input(kBias).size() == outputs),
        "the bias must be ", features.dtype_name(), "[", outputs, "]");
  shapes.SetOutput(0, dtype, {pairs.shape()[1], outputs});
}

void ImplicitGemm::Activate(std::span<float> values) const {
  if (activation_ == Activation::kNone) return;
  for (float& x : values) {
    if (activation_ == Activation::kSigmoid) {
      x = 1 / (1 + std::exp(-x));
    } else if (x < 0) {
      x = activation_ == Activation::kRelu ? 0 : alpha_ * x;
    }
  }
}

void ImplicitGemm::Run(plugin::Call& call) const {
  const TensorView features = call.Input(kFeatures);
  const TensorView filters = call.Input(kFilters);
  const TensorView pairs = call.Input(kPairs);
  const int64_t taps = pairs.shape()[0];
  const int64_t rows = pairs.shape()[1];
  const int64_t input_rows = features.shape()[0];
  const int64_t depth = features.shape()[1];
  const int64_t width = filters.shape()[0];
  const std::vector<plugin::Matrix>& weights =
      call.Packed(kFilters, "taps", [&] { return PackTaps(call, filters, taps); });
  const Floats x(call, features);
  std::vector<float> bias(width);
  if (call.HasInput(kBias))
    call.Convert(features.dtype(), call.Input(kBias).raw_data(), DType::kFloat32, bias.data(), width);

  void* const output = call.RawOutput(0, features.dtype(), {rows, width});
  std::vector<float> wide(features.dtype() == DType::kFloat32 ? 0 : rows * width);
  float* const y = wide.empty() ? static_cast<float*>(output) : wide.data();
  const int64_t tile_rows = std::max<int64_t>(1, kTileFloats / width);
  std::vector<Selection> selections(call.threads(), Selection(tile_rows));

  call.ParallelFor((rows + tile_rows - 1) / tile_rows, [&](int64_t task, int worker) {
    Selection& selection = selections[worker];
    const int64_t first = task * tile_rows;
    const int64_t height = std::min(tile_rows, rows - first);
    float* const tile = y + first * width;
    Repeat(bias, {tile, tile + height * width});
    for (int64_t tap = 0; tap < taps; ++tap) {
      const std::span inputs(pairs.data<int32_t>() + tap * rows + first, height);
      if (tap + 1 < taps) Prefetch({inputs.data() + rows, inputs.size()});
      call.Multiply({.rows = selection.Select(inputs, input_rows, depth, width),
                     .a = x.data(),
                     .a_offsets = selection.sources.data(),
                     .b = weights[tap],
                     .c = tile,
                     .c_offsets = selection.targets.data(),
                     .accumulates = true});
    }
    Activate({tile, tile + height * width});
  });
  if (!wide.empty()) call.Convert(DType::kFloat32, wide.data(), features.dtype(), output, rows * width);
}

}  // namespace sparse_conv
