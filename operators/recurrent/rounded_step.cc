#include "operators/recurrent/rounded_step.h"

#include <algorithm>

#include "caffe2_lite/memory/stored_weight.h"
#include "caffe2_lite/operator/constant_cache.h"
#include "operators/cpu/tuned/pack_elements.h"

namespace caffe2_lite {
namespace {

// With one sample, each step waits for h to be rounded. An LSTM of 32 units is then 6% slower, and one of 48 7% faster.
constexpr int64_t kMinUnits = 48;

struct RoundedStepKey {
  using Value = std::optional<RoundedStep>;
  int64_t gates;
};

// Where a row of [gate, unit] goes.
int64_t BlockedRow(int64_t row, int64_t gates, int64_t hidden) {
  const int64_t unit = row % hidden;
  const int64_t first = unit / RoundedStep::kBlockUnits * RoundedStep::kBlockUnits;
  return first * gates + row / hidden * std::min(RoundedStep::kBlockUnits, hidden - first) + (unit - first);
}

Tensor Blocked(const Tensor& tensor, int64_t gates, int64_t hidden) {
  const Tensor source = Transient(tensor);
  Tensor blocked = Tensor::Uninitialized(DType::kFloat32, tensor.shape());
  const int64_t length = tensor.size() / (gates * hidden);
  for (int64_t row = 0; row < gates * hidden; ++row) {
    std::copy_n(source.data<float>() + row * length, length,
                blocked.mutable_data<float>() + BlockedRow(row, gates, hidden) * length);
  }
  return blocked;
}

std::optional<RoundedStep> Round(const UsualStep& cell, int threads) {
  const int64_t gates = cell.gates;
  const int64_t hidden = cell.weights->shape()[1];
  const WeightShape shape = {gates * hidden, hidden};
  if (hidden < kMinUnits || QuantizedForm(*cell.weights, shape, WeightOrder::kOutputsFirst) != nullptr) return {};
  const Tensor blocked = DerivedWeight(Blocked(*cell.weights, gates, hidden));
  RoundedStep step = {PackGemmWeights(blocked, shape, WeightOrder::kOutputsFirst, threads).WithInt16(threads), {}};
  if (!step.weights[0].has_int16()) return {};
  if (cell.bias != nullptr) step.bias = Blocked(*cell.bias, gates, hidden);

  // The packing is now the home of `blocked`, and so can be that of the original too.
  MoveToPacked(*cell.weights, [blocked, gates, hidden](int64_t first, int64_t count, void* elements) {
    ForEachRowPart(hidden, first, count, static_cast<float*>(elements),
                   [&](int64_t row, int64_t begin, int64_t end, float* to) {
                     ReadElements(blocked, BlockedRow(row, gates, hidden) * hidden + begin, end - begin, to);
                   });
  });
  return step;
}

}  // namespace

std::shared_ptr<const RoundedStep> RoundedStep::Of(const PrepareContext& ctx, const UsualStep& cell) {
  const auto entry = ctx.cache().Get({cell.weights, cell.bias}, RoundedStepKey{cell.gates},
                                     [&] { return Round(cell, ctx.threads()); });
  return {entry, entry->has_value() ? &entry->value() : nullptr};
}

}  // namespace caffe2_lite
