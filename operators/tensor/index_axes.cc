#include "operators/tensor/index_axes.h"

#include <algorithm>
#include <vector>

namespace caffe2_lite {

bool PicksOwnPositions(const AxisContext& ctx, int64_t coordinates, int64_t which) {
  const Track& data = ctx.Input(0);
  const Track& indices = ctx.Input(1);
  const std::optional<int> axis = GrowingAxis(indices.infos, ctx.counts());
  if (indices.fact.form != AxisFact::Form::kCounted || !axis || data.fact.outer != 1) return false;
  const int64_t each = data.shape()[data.fact.axis];
  const std::vector<int64_t> one = ToInt64s(indices.values[0]);
  const int64_t run = NumElements(ShapeView(indices.shape()).subspan(*axis));
  for (int trial = 0; trial < ctx.trials(); ++trial) {
    const std::vector<int64_t> all = ToInt64s(indices.values[trial]);
    const int64_t count = ctx.counts()[trial];
    for (int64_t i = 0; i < std::ssize(all); ++i) {
      const int64_t own = one[i / (run * count) * run + i % run];
      const bool moves = i % coordinates == which;
      if (moves && (own < 0 || own >= each)) return false;
      if (all[i] != own + (moves ? i / run % count * each : 0)) return false;
    }
  }
  return true;
}

bool PicksLastPosition(const AxisContext& ctx) {
  const Track& data = ctx.Input(0);
  const Track& indices = ctx.Input(1);
  if (indices.values.empty() || data.fact.outer != 1) return false;
  const int64_t each = data.shape()[data.fact.axis];
  const auto from_the_end = [&](int trial) {
    std::vector<int64_t> picked = ToInt64s(indices.values[trial]);
    for (int64_t& index : picked) index -= index >= 0 ? each * ctx.counts()[trial] : 0;
    return picked;
  };
  const bool is_built_in = ctx.stretches() && indices.fact.form == AxisFact::Form::kSame;
  for (int trial = 1; trial < ctx.trials() && !is_built_in; ++trial) {
    if (from_the_end(trial) != from_the_end(0)) return false;
  }
  return std::ranges::all_of(from_the_end(0),
                             [&](int64_t index) { return index >= (is_built_in ? -1 : -each) && index < 0; });
}

void PairsElements(AxisContext& ctx, int64_t axis) {
  const std::optional<int> along = ctx.AxisOf(1);
  if (!along) return;
  if (*along == NormalizeAxis(axis, ctx.Input(0).rank())) {
    if (ctx.num_inputs() == 2) ctx.Keep(1);
  } else if (ctx.AxisOf(0) == along && ctx.Input(0).shape()[*along] == ctx.Input(1).shape()[*along]) {
    KeepsEveryInput(ctx);
  }
}

}  // namespace caffe2_lite
