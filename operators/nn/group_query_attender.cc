#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/strided_loop.h"
#include "operators/nn/group_query.h"
#include "operators/nn/heads.h"
#include "operators/nn/softmax.h"
#include "operators/nn/tiled_attention.h"

namespace caffe2_lite {
namespace {

using enum GroupQueryArgs::Input;
using enum GroupQueryArgs::Output;
using Shown = GroupQueryArgs::Shown;

GroupQueryAttender PrepareTiled(PrepareContext& ctx, const GroupQueryCall& call, int64_t capacity, size_t queries) {
  const int64_t heads = call.args().heads;
  const StridedLayout cache = Heads{call.batch, call.args().kv_heads, capacity, call.size, false}.Layout(
      heads, call.args().slides ? capacity : call.total);
  const TiledAttention::Layouts layouts = {
      .q = StridedLayout({call.batch, heads, call.steps, call.size}),
      .k = cache,
      .v = cache,
      .y = Heads{call.batch, heads, call.steps, call.size, true}.Layout(heads, call.steps),
      .mask = ctx.HasInput(kBias) ? ctx.Input(kBias).shape : Shape{},
      .limits = {call.batch, 1, call.steps, 1}};
  return [call, queries, attend = TiledAttention(ctx, layouts, call.weighting()),
          scratch = ctx.ReserveScratch<KeyRange>(call.batch * call.steps)](const RunContext& run, const float* keys,
                                                                           const float* values) {
    auto* const limits = run.Scratch<KeyRange>(scratch);
    for (int64_t sample = 0; sample < call.batch; ++sample) {
      const GroupQueryCall::Sample at = call.SampleAt(run, sample);
      for (int64_t step = 0; step < call.steps; ++step) limits[sample * call.steps + step] = call.Visible(at, step);
    }
    call.Write(run, kQuery, run.Scratch<float>(queries), call.steps);
    attend(run, {run.Scratch<float>(queries), keys, values, run.Out<float>(kY), run.In<float>(kBias), limits,
                 run.In<float>(kSinks)});
  };
}

class PlainAttender {
 public:
  PlainAttender(PrepareContext& ctx, const GroupQueryCall& call, int64_t capacity, size_t queries)
      : call_(call),
        capacity_(capacity),
        shown_(ctx.HasOutput(kScores) ? call.args().shown : Shown::kNothing),
        bias_strides_(
            ctx.HasInput(kBias)
                ? BroadcastStrides(ctx.Input(kBias).shape, Shape{call.batch, call.args().heads, call.steps, call.total})
                : Shape(4)),
        queries_(queries),
        scores_(ctx.ReserveScratch<float>(CheckedMul(ctx.threads(), capacity + 1))) {}

  void operator()(const RunContext& run, const float* keys, const float* values) const {
    call_.Write(run, kQuery, run.Scratch<float>(queries_), call_.steps);
    ParallelFor(run.threads, call_.batch * call_.args().heads * call_.steps, [&](int64_t query, int worker) {
      Attend(run, query, keys, values, run.Scratch<float>(scores_) + worker * (capacity_ + 1));
    });
  }

 private:
  // `query` counts [batch, heads, steps].
  void Attend(const RunContext& run, int64_t query, const float* keys, const float* values, float* scores) const {
    const int64_t heads = call_.args().heads;
    const int64_t size = call_.size;
    const int64_t step = query % call_.steps;
    const int64_t head = query / call_.steps % heads;
    const int64_t sample = query / call_.steps / heads;
    const GroupQueryCall::Sample at = call_.SampleAt(run, sample);
    const KeyRange visible = call_.Visible(at, step);
    const int64_t count = visible.size();
    const int64_t start = (query / call_.steps / (heads / call_.args().kv_heads) * capacity_ + visible.begin) * size;
    const int64_t column = at.origin + visible.begin;
    const auto show = [&](Shown stage) {
      if (stage != shown_) return;
      float* const row = run.Out<float>(kScores) + query * call_.total;
      std::fill_n(row, call_.total, 0);
      std::copy_n(scores, count, row + column);
    };

    const simd::Weighting weighting = call_.weighting();
    const float* const q = run.Scratch<float>(queries_) + query * size;
    const int64_t bias = sample * bias_strides_[0] + head * bias_strides_[1] + step * bias_strides_[2] + column;
    for (int64_t i = 0; i < count; ++i) {
      scores[i] = weighting.scale * static_cast<float>(std::inner_product(q, q + size, keys + start + i * size, 0.0));
      if (weighting.softcap > 0) scores[i] = weighting.softcap * std::tanh(scores[i] / weighting.softcap);
      if (run.In(kBias) != nullptr) scores[i] += run.In<float>(kBias)[bias + i];
    }
    show(Shown::kScores);
    scores[count] = run.In(kSinks) != nullptr ? run.In<float>(kSinks)[head] : weighting.sink;
    if (std::all_of(scores, scores + count, [](float x) { return x == -std::numeric_limits<float>::infinity(); })) {
      std::fill_n(scores, count, 0);
    } else {
      SoftmaxLine(scores, scores, count + 1, 1, /*logarithm=*/false);
    }
    show(Shown::kWeights);
    float* const y = run.Out<float>(kY) + ((sample * call_.steps + step) * heads + head) * size;
    std::fill_n(y, size, 0);
    for (int64_t i = 0; i < count; ++i) {
      for (int64_t j = 0; j < size; ++j) y[j] += scores[i] * values[start + i * size + j];
    }
  }

  GroupQueryCall call_;
  int64_t capacity_;
  Shown shown_;
  Shape bias_strides_;
  size_t queries_;
  size_t scores_;
};

}  // namespace

GroupQueryAttender PrepareAttender(PrepareContext& ctx, const GroupQueryCall& call, int64_t capacity) {
  const size_t queries = ctx.ReserveScratch<float>(ctx.Output(kY).size());
  // The bias has a column for each position, and a sliding cache begins at another one in each sample.
  if (ctx.tuned() && !ctx.HasOutput(kScores) && !(call.args().slides && ctx.HasInput(kBias)))
    return PrepareTiled(ctx, call, capacity, queries);
  return PlainAttender(ctx, call, capacity, queries);
}

}  // namespace caffe2_lite
