// GroupQueryAttention on caches that lie in the buffers of growing tensors. See operators/rewrites/state_in_place.h.
// Each of these operators has the original's arguments, and its inputs beside the buffers.
#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/operator/state_writer.h"
#include "operators/nn/group_query.h"

namespace caffe2_lite {
namespace {

using enum GroupQueryArgs::Input;

// It takes only the shapes of the past.
GroupQueryCall AppendingCall(PrepareContext& ctx, const GroupQueryArgs& args, int first_input) {
  const GroupQueryCall call(ctx, args, first_input);
  C2L_CHECK(!call.shares_cache && call.total == call.past_capacity + call.steps,
            "the cache does not grow by the tokens");
  for (const int past : {kPastKey, kPastValue}) {
    ctx.Input(first_input + past, {DType::kFloat32});
    ctx.Absorb(first_input + past);
  }
  return call;
}

class AppendGroupQuery final : public StateWriter {
 public:
  explicit AppendGroupQuery(const Args& args) : args_(args), input_(args.Bool("values", false) ? kValue : kKey) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const Shape& buffer = ctx.Input(0, {DType::kFloat32}).shape;
    ctx.SetOutput(0, DType::kFloat32, buffer);
    return [this, call = AppendingCall(ctx, args_, 1), capacity = buffer[2]](const RunContext& run) {
      // A shorter sample overwrites its padding, which is part of the past.
      for (int64_t sample = 0; sample < call.batch; ++sample) {
        const GroupQueryCall::Sample at = call.SampleAt(run, sample);
        if (at.first != call.past_capacity || at.fresh != call.steps) throw NotInPlace();
      }
      call.Write(run, input_, run.Out<float>(0), capacity);
    };
  }

 private:
  GroupQueryArgs args_;
  GroupQueryArgs::Input input_;
};

class CachedGroupQuery final : public Operator {
 public:
  explicit CachedGroupQuery(const Args& args) : args_(args) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const GroupQueryCall call = AppendingCall(ctx, args_, 0);
    ctx.SetOutput(0, DType::kFloat32, call.ResultShape());
    return [attend = PrepareAttender(ctx, call, ctx.Input(kInputs).shape[2])](const RunContext& run) {
      attend(run, run.In<float>(kInputs), run.In<float>(kInputs + 1));
    };
  }

 private:
  GroupQueryArgs args_;
};

// The present, which has only a shape. Its buffer is an input so that the append is not swept away.
class GrownCache final : public Operator {
 public:
  Kernel Prepare(PrepareContext& ctx) const override {
    Shape shape = ctx.Input(0).shape;
    shape[2] += ctx.Input(1).shape[1];
    ctx.SetOutput(0, ctx.Input(0).dtype, std::move(shape));
    return {};
  }
};

}  // namespace

void RegisterGroupQueryInPlace(Registry& registry) {
  registry.Add<AppendGroupQuery>("AppendGroupQuery")
      .Inputs({"buffer", "operands?..."})
      .ReadsValues({1 + kTotal})
      .Internal()
      .Types(LikeInput(0))
      .Sizes(ShapedLike(0));
  registry.Add<CachedGroupQuery>("CachedGroupQuery")
      .Inputs({"query", "operands?..."})
      .ReadsValues({kTotal})
      .Internal()
      .Types(LikeInput(0))
      .Sizes(RankedLike(0));
  registry.Add<GrownCache>("GrownCache")
      .Inputs({"past", "query", "buffer"})
      .Internal()
      .Types(LikeInput(0))
      .Sizes(RankedLike(0));
}

}  // namespace caffe2_lite
