// GroupedMatMul with constant weights [groups, N, K], which are packed once. The GEMM reads each group's rows where
// they lie in X and writes them where they belong in Y, and the weights of a group that no row chose are not touched.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/cpu/tuned/layer_epilogue.h"
#include "operators/cpu/tuned/pack_weights.h"
#include "operators/nn/grouped_matmul.h"

namespace caffe2_lite {
namespace {

using enum GroupedMatMulArgs::Input;

// The multiply-adds that pay for another thread.
constexpr double kMinThreadWork = 128 * 1024;
// Groups have unequal numbers of rows, so threads need spare tasks to finish together.
constexpr int64_t kTasksPerThread = 8;

// A task is a strip of the columns of one chosen group, so that all groups share one parallel region.
class PackedGroupedKernel {
 public:
  explicit PackedGroupedKernel(PrepareContext& ctx)
      : choices_(ctx),
        n_(ctx.Output(0).shape[2]),
        k_(ctx.Input(kX).shape[1]),
        weights_(GemmWeights(ctx, ConstantWeights(ctx), {n_, k_, 1, choices_.groups()}, WeightOrder::kOutputsFirst)),
        x_offsets_(ctx.ReserveScratch<int64_t>(choices_.size())),
        y_offsets_(ctx.ReserveScratch<int64_t>(choices_.size())),
        chosen_(ctx.ReserveScratch<int64_t>(choices_.groups())) {}

  void operator()(const RunContext& run) const {
    choices_.Sort(run);
    const std::span<const int64_t> order = choices_.All(run);
    for (size_t i = 0; i < order.size(); ++i) {
      run.Scratch<int64_t>(x_offsets_)[i] = choices_.RowOf(order[i]) * k_;
      run.Scratch<int64_t>(y_offsets_)[i] = order[i] * n_;
    }
    auto* const chosen = run.Scratch<int64_t>(chosen_);
    int64_t count = 0;
    for (int64_t group = 0; group < choices_.groups(); ++group) {
      if (!choices_.Of(run, group).empty()) chosen[count++] = group;
    }

    const double work = static_cast<double>(choices_.size()) * static_cast<double>(n_ * k_);
    const auto threads = static_cast<int>(std::clamp<double>(work / kMinThreadWork, 1, run.threads));
    const int64_t wanted = threads > 1 ? CeilDiv(kTasksPerThread * threads, count) : 1;
    const int64_t width = RoundUp(CeilDiv(n_, wanted), simd::kPackedColumnGrain);
    const int64_t strips = CeilDiv(n_, width);
    ParallelFor(threads, count * strips, [&](int64_t task, int) {
      const int64_t column = task % strips * width;
      Multiply(run, chosen[task / strips], column, std::min(width, n_ - column));
    });
  }

 private:
  void Multiply(const RunContext& run, int64_t group, int64_t column, int64_t columns) const {
    const std::span<const int64_t> rows = choices_.Of(run, group);
    const int64_t first = rows.data() - choices_.All(run).data();
    simd::Multiply({.a = {.data = run.In<float>(kX),
                          .rows = std::ssize(rows),
                          .offsets = run.Scratch<int64_t>(x_offsets_) + first},
                    .b = (*weights_)[group].Columns(column, columns),
                    .c = run.Out<float>(0) + column,
                    .c_stride = n_,
                    .epilogue = simd::Epilogue{run.In<float>(kBias)}.At(group * n_ + column, 0),
                    .c_offsets = run.Scratch<int64_t>(y_offsets_) + first});
  }

  ChoicesByGroup choices_;
  int64_t n_;
  int64_t k_;
  std::shared_ptr<const simd::PackedMatrices> weights_;
  // Scratch memory. The offsets are in the order of the sorted choices.
  size_t x_offsets_;
  size_t y_offsets_;
  size_t chosen_;  // The groups that have rows.
};

class PackedGroupedMatMul final : public OperatorWith<GroupedMatMulArgs> {
 public:
  explicit PackedGroupedMatMul(const Args& args) : OperatorWith(args) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    args_.ShapeOutput(ctx);
    ctx.Absorb(kWeights);
    if (ctx.Output(0).size() == 0) return {};
    return PackedGroupedKernel(ctx);
  }

  void Sizes(SizeContext& ctx) const { args_.Sizes(ctx); }
};

}  // namespace

void RegisterPackedGroupedMatMul(Registry& registry) {
  registry.Add<PackedGroupedMatMul>("PackedGroupedMatMul")
      .Inputs({"X", "W", "group_indices", "B?"})
      .WidensHalves()
      .Internal()
      .Sizes(SizeRuleOf<PackedGroupedMatMul>);
}

}  // namespace caffe2_lite
