// Attention on a KV cache in which each sample has its own length, with the meaning that ONNX Runtime gives it.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/grain.h"
#include "operators/common/strided_loop.h"
#include "operators/nn/group_query.h"

namespace caffe2_lite {
namespace {

using Input = GroupQueryArgs::Input;
using Output = GroupQueryArgs::Output;
using enum Input;
using enum Output;

DType CacheType(const GroupQueryArgs& args, DType computed) {
  return args.cache_bits == 8 ? DType::kInt8 : args.cache_bits == 4 ? DType::kUInt8 : computed;
}

// How the cache stores one head's elements. Two of 4 bits share a byte, the first in its low half, and each has 8
// added.
struct Coding {
  int64_t RowBytes() const { return bits == 0 ? size * int64_t{sizeof(float)} : CeilDiv(size * bits, 8); }

  void Decode(const uint8_t* from, float* to, int64_t rows) const {
    if (bits == 0) return Copy(from, to, rows);
    for (int64_t row = 0; row < rows; ++row, from += RowBytes(), to += size) {
      for (int64_t i = 0; i < size; ++i) {
        const int code = bits == 8 ? static_cast<int8_t>(from[i]) : (from[i / 2] >> (i % 2 * 4) & 15) - 8;
        to[i] = static_cast<float>(code) * scales[i * scale_stride];
      }
    }
  }

  // `to` must be zero.
  void Encode(const float* from, uint8_t* to, int64_t rows) const {
    if (bits == 0) return Copy(from, to, rows);
    for (int64_t row = 0; row < rows; ++row, from += size, to += RowBytes()) {
      for (int64_t i = 0; i < size; ++i) {
        const int code = CodeOf(from[i], i);
        to[i * bits / 8] |= static_cast<uint8_t>(bits == 8 ? code : (code + 8) << (i % 2 * 4));
      }
    }
  }

  void Round(float* values, int64_t rows) const {
    for (int64_t i = 0; bits != 0 && i < rows * size; ++i)
      values[i] = static_cast<float>(CodeOf(values[i], i % size)) * scales[i % size * scale_stride];
  }

  int CodeOf(float value, int64_t channel) const {
    const float steps = std::nearbyint(value / scales[channel * scale_stride]);
    const float half = bits == 8 ? 128 : 8;
    return std::isnan(steps) ? 0 : static_cast<int>(std::clamp(steps, -half, half - 1));
  }

  void Copy(const void* from, void* to, int64_t rows) const {
    if (rows > 0) std::memcpy(to, from, rows * RowBytes());
  }

  int64_t size;
  int64_t bits;  // 0 for float32.
  const float* scales = nullptr;
  int64_t scale_stride = 0;
};

// Makes the present keys, or values, from the past and the new ones.
class CacheUpdate {
 public:
  CacheUpdate(PrepareContext& ctx, const GroupQueryCall& call, Input input)
      : call_(call),
        input_(input),
        past_(kPastKey + (input - kKey)),
        scales_(kKeyScale + (input - kKey)),
        present_(kPresentKey + (input - kKey)),
        length_(call.args().slides ? call.past_capacity : std::max(call.past_capacity, call.total)),
        capacity_(call.args().slides ? CheckedAdd(length_, call.steps) : length_) {
    const GroupQueryArgs& args = call.args();
    const DType dtype = CacheType(args, DType::kFloat32);
    if (ctx.HasInput(past_)) ctx.Input(past_, {dtype});
    ctx.SetOutput(present_, dtype,
                  {call.batch, args.kv_heads, length_, args.cache_bits == 4 ? CeilDiv(call.size, 2) : call.size});
    has_scale_per_channel_ =
        (input == kKey ? args.key_scales : args.value_scales) == GroupQueryArgs::Scales::kPerChannel;
    const int64_t scales = has_scale_per_channel_ ? args.kv_heads * call.size : 1;
    C2L_CHECK(!args.is_quantized() || (ctx.HasInput(scales_) && ctx.Input(scales_, {DType::kFloat32}).size() == scales),
              "a quantised cache needs ", ctx.InputName(scales_), ", with ", scales, " elements");
    if (args.is_quantized() || args.slides || !ctx.HasOutput(present_))
      scratch_ = ctx.ReserveScratch<float>(NumElements(Shape{call.batch, args.kv_heads, capacity_, call.size}));
  }

  int64_t capacity() const { return capacity_; }

  // Returns the buffer to attend to.
  const float* operator()(const RunContext& run) const {
    float* const buffer = scratch_ ? run.Scratch<float>(*scratch_) : run.Out<float>(present_);
    call_.Write(run, input_, buffer, capacity_);
    const int64_t grain = GrainFor(kElementsPerTask, capacity_ * call_.size);
    ParallelForRanges(run.threads, call_.batch * call_.args().kv_heads, grain, [&](int64_t begin, int64_t end) {
      for (int64_t head = begin; head < end; ++head) Complete(run, head, buffer + head * capacity_ * call_.size);
    });
    return buffer;
  }

 private:
  // Puts the past before a head's new rows, and stores the present, with zeros behind it.
  void Complete(const RunContext& run, int64_t head, float* rows) const {
    const int64_t size = call_.size;
    const int64_t heads = call_.args().kv_heads;
    Coding coding = {size, call_.args().cache_bits, run.In<float>(scales_), has_scale_per_channel_ ? 1 : 0};
    if (has_scale_per_channel_) coding.scales += head % heads * size;
    const GroupQueryCall::Sample at = call_.SampleAt(run, head / heads);
    const int64_t kept = call_.shares_cache ? call_.past_capacity : at.first - at.origin;
    coding.Decode(run.In<uint8_t>(past_) + head * call_.past_capacity * coding.RowBytes(), rows, kept);
    coding.Round(rows + kept * size, at.fresh);

    if (!scratch_) return std::fill(rows + (kept + at.fresh) * size, rows + capacity_ * size, 0);
    if (run.Out(present_) == nullptr) return;
    const bool drops = call_.args().slides && !call_.shares_cache;
    const int64_t end = drops ? at.length - at.origin : kept + at.fresh;
    const int64_t count = drops ? call_.HeldOf(at.length) : end;
    uint8_t* const present = run.Out<uint8_t>(present_) + head * length_ * coding.RowBytes();
    std::fill_n(present, length_ * coding.RowBytes(), 0);
    coding.Encode(rows + (end - count) * size, present, count);
  }

  GroupQueryCall call_;
  Input input_;
  int past_;
  int scales_;
  int present_;
  int64_t length_;    // Of the present.
  int64_t capacity_;  // Of the buffer.
  bool has_scale_per_channel_;
  std::optional<size_t> scratch_;  // Without it, the buffer is the present.
};

class GroupQueryAttention final : public OperatorWith<GroupQueryArgs> {
 public:
  using OperatorWith::OperatorWith;

  Kernel Prepare(PrepareContext& ctx) const override {
    C2L_CHECK(!ctx.HasOutput(kScores) || args_.shown != GroupQueryArgs::Shown::kNothing,
              "the fourth output needs qk_output to be 1 or 2");
    const GroupQueryCall call(ctx, args_);
    const CacheUpdate keys(ctx, call, kKey);
    const CacheUpdate values(ctx, call, kValue);
    ctx.SetOutput(kY, DType::kFloat32, call.ResultShape());
    ctx.SetOutput(kScores, DType::kFloat32, {call.batch, args_.heads, call.steps, call.total});
    return [keys, values, attend = ctx.Output(kY).size() > 0 ? PrepareAttender(ctx, call, keys.capacity()) : nullptr](
               const RunContext& run) {
      const float* const all_keys = keys(run);
      const float* const all_values = values(run);
      if (attend) attend(run, all_keys, all_values);
    };
  }

  DType Type(const Node& node, size_t output) const {
    const DType query = node.input(kQuery).dtype;
    return output == kPresentKey || output == kPresentValue ? CacheType(args_, query) : query;
  }

  void Sizes(SizeContext& ctx) const {
    const Dim width = ctx.Input(kQuery).dim(-1);
    ctx.SetRank(kY, 3);
    ctx.SetShape(kY,
                 ctx.ShapeWith(kQuery, -1,
                               ctx.HasInput(kKey) ? width : width / (args_.heads + 2 * args_.kv_heads) * args_.heads));
    for (const int output : {kPresentKey, kPresentValue, kScores}) ctx.SetRank(output, 4);
    for (const int i : {0, 1}) ctx.SetShape(kPresentKey + i, ctx.ShapeWith(kPastKey + i, 2, {}));
  }

  // A prompt takes its positions from the first sample, so position_ids ties the samples together.
  static void Axes(AxisContext& ctx) {
    ctx.KeepIf(kBias, [](int axis) { return axis == 0; });
    BySample({kQuery, kKey, kValue, kPastKey, kPastValue, kLastKeys, kQueryLengths})(ctx);
  }

  // Each query meets each key twice: for its score, and for its share of the value.
  static double Cost(const CostContext& ctx) {
    const int64_t past = ctx.node.inputs[kPastKey] != nullptr ? ctx.Input(kPastKey)[2] : 0;
    return 2 * CostContext::Count(ctx.Output()) * static_cast<double>(past + ctx.Input(kQuery)[1]);
  }
};

}  // namespace

void RegisterGroupQueryAttention(Registry& registry) {
  registry.Add<GroupQueryAttention>("GroupQueryAttention")
      .Inputs({"query", "key?", "value?", "past_key?", "past_value?", "seqlens_k", "total_sequence_length",
               "cos_cache?", "sin_cache?", "position_ids?", "attention_bias?", "head_sink?", "k_scale?", "v_scale?",
               "q_norm_weight?", "k_norm_weight?", "query_seqlens?"})
      .Outputs({"output", "present_key?", "present_value?", "output_qk?"})
      .ReadsValues({kTotal})
      .WidensHalves(4)
      .Types(TypeRuleOf<GroupQueryAttention>)
      .Sizes(SizeRuleOf<GroupQueryAttention>)
      .Axes(GroupQueryAttention::Axes)
      .Cost(GroupQueryAttention::Cost);
}

}  // namespace caffe2_lite
