#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/grain.h"
#include "operators/common/strided_loop.h"
#include "operators/nn/group_query.h"

namespace caffe2_lite {
namespace {

using enum GroupQueryArgs::Input;

constexpr TypeSet kFloat32 = {DType::kFloat32};

GroupQueryArgs::Scales ScalesNamed(const Args& args, std::string_view name) {
  return static_cast<GroupQueryArgs::Scales>(args.Choice(name, {"NONE", "PER_TENSOR", "PER_CHANNEL"}));
}

void NormalizeHead(const float* x, const float* weights, float epsilon, float* y, int64_t size) {
  const double mean_square = std::inner_product(x, x + size, x, 0.0) / static_cast<double>(size);
  const auto factor = static_cast<float>(1 / std::sqrt(mean_square + epsilon));
  for (int64_t i = 0; i < size; ++i) y[i] = x[i] * factor * weights[i];
}

}  // namespace

GroupQueryArgs::GroupQueryArgs(const Args& args)
    : heads(args.Int("num_heads")),
      kv_heads(args.Int("kv_num_heads")),
      scale(args.Float("scale", 0)),
      softcap(args.Float("softcap", 0)),
      is_causal(args.Bool("causal", true)),
      rotates(args.Bool("do_rotary", false)),
      interleaved(args.Bool("rotary_interleaved", false)),
      has_zero_sink(args.Int("smooth_softmax", 0) == 1),
      slides(args.Bool("sliding_window_cache", false)),
      key_scales(ScalesNamed(args, "k_quant_type")),
      value_scales(ScalesNamed(args, "v_quant_type")),
      cache_bits(args.Int("kv_cache_bit_width", 0)),
      query_epsilon(args.Float("q_norm_epsilon", args.Float("qk_norm_epsilon", 1e-6F))),
      key_epsilon(args.Float("k_norm_epsilon", args.Float("qk_norm_epsilon", 1e-6F))) {
  C2L_CHECK(kv_heads > 0 && heads > 0 && heads % kv_heads == 0, "num_heads is ", heads,
            " but must be a positive multiple of kv_num_heads, which is ", kv_heads);
  if (const int64_t keys = args.Int("local_window_size", -1); keys >= 0) window = keys;
  C2L_CHECK(!slides || window > 0, "sliding_window_cache needs a positive local_window_size");
  C2L_CHECK(is_causal || !window, ErrorCode::kUnsupported, "local_window_size needs causal to be 1");
  const int64_t mode = args.Int("qk_output", 0);
  C2L_CHECK(mode >= 0 && mode <= 2, "qk_output is ", mode, " but must be 0, 1 or 2");
  shown = static_cast<Shown>(mode);
  C2L_CHECK(is_quantized() == (value_scales != Scales::kNone), ErrorCode::kUnsupported,
            "k_quant_type and v_quant_type must both be NONE, or neither");
  C2L_CHECK(is_quantized() ? cache_bits == 4 || cache_bits == 8 : cache_bits == 0, ErrorCode::kUnsupported,
            "kv_cache_bit_width is ", cache_bits, " but must be 4 or 8 for a quantised cache, and otherwise 0");
}

GroupQueryCall::GroupQueryCall(const PrepareContext& ctx, const GroupQueryArgs& args, int first_input)
    : args_(&args), first_input_(first_input) {
  ReadHeads(ctx);
  const std::vector<int64_t> totals = ctx.Ints(first_input + kTotal);
  C2L_CHECK(totals.size() == 1 && totals[0] >= steps, "total_sequence_length is ", Shape(totals.begin(), totals.end()),
            " but must be one number, and at least the ", steps, " new tokens");
  total = totals[0];

  const bool has_past = ctx.HasInput(first_input + kPastKey);
  C2L_CHECK(has_past == ctx.HasInput(first_input + kPastValue), "past_key and past_value must be given together");
  for (const int past : {first_input + kPastKey, first_input + kPastValue}) {
    if (!has_past) break;
    const Shape& given = ctx.Input(past).shape;
    if (past == first_input + kPastKey && given.size() == 4) past_capacity = given[2];
    const Shape wanted = {batch, args.kv_heads, past_capacity, args.cache_bits == 4 ? CeilDiv(size, 2) : size};
    C2L_CHECK(given == wanted, ctx.InputName(past), " has shape ", given, " but must have ", wanted);
  }
  C2L_CHECK(!args.slides || past_capacity >= *args.window, "a sliding cache has room for ", past_capacity,
            " positions, which is less than local_window_size");

  rotation_ = {size, 0, args.interleaved};
  if (args.rotates) {
    C2L_CHECK(ctx.HasInput(first_input + kCos) && ctx.HasInput(first_input + kSin),
              "do_rotary needs cos_cache and sin_cache");
    const Shape& table = ctx.Input(first_input + kCos, kFloat32).shape;
    C2L_CHECK(table.size() == 2 && table[1] <= size / 2, "cos_cache has shape ", table,
              " but must be [positions,pairs], with at most ", size / 2, " pairs");
    C2L_CHECK(ctx.Input(first_input + kSin, kFloat32).shape == table, "sin_cache must have cos_cache's shape ", table);
    angles_ = table[0];
    rotation_.pairs = table[1];
  }
  CheckExtras(ctx);
}

void GroupQueryCall::ReadHeads(const PrepareContext& ctx) {
  const Shape& query = ctx.Input(first_input_ + kQuery, kFloat32).shape;
  is_packed_ = !ctx.HasInput(first_input_ + kKey);
  C2L_CHECK(is_packed_ != ctx.HasInput(first_input_ + kValue), "key and value must be given together");
  const int64_t heads = is_packed_ ? CheckedAdd(args_->heads, CheckedMul(2, args_->kv_heads)) : args_->heads;
  C2L_CHECK(query.size() == 3 && query[2] > 0 && query[2] % heads == 0, "query has shape ", query,
            " but must be [batch,tokens,features], with features for ", heads, " heads");
  batch = query[0];
  steps = query[1];
  size = query[2] / heads;
  if (is_packed_) return;
  const Shape& key = ctx.Input(first_input_ + kKey, kFloat32).shape;
  shares_cache = steps > 0 && key.size() == 3 && key[1] == 0;
  const Shape wanted = {batch, shares_cache ? 0 : steps, args_->kv_heads * size};
  C2L_CHECK(key == wanted, "key has shape ", key, " but must have ", wanted);
  C2L_CHECK(ctx.Input(first_input_ + kValue, kFloat32).shape == key, "value must have key's shape ", key);
}

void GroupQueryCall::CheckExtras(const PrepareContext& ctx) const {
  const auto check_count = [&](Input input, DType dtype, int64_t count) {
    const int index = first_input_ + input;
    C2L_CHECK(!ctx.HasInput(index) || ctx.Input(index, {dtype}).size() == count, ctx.InputName(index), " has shape ",
              ctx.Input(index).shape, " but must have ", count, " elements");
  };
  check_count(kLastKeys, DType::kInt32, batch);
  check_count(kQueryLengths, DType::kInt32, batch);
  check_count(kSinks, DType::kFloat32, args_->heads);
  check_count(kQueryNorm, DType::kFloat32, size);
  check_count(kKeyNorm, DType::kFloat32, size);
  if (const int positions = first_input_ + kPositions; ctx.HasInput(positions)) {
    const TensorInfo& given = ctx.Input(positions, {DType::kInt64});
    C2L_CHECK(given.shape == Shape({batch, steps}) || (is_first_prompt() && given.size() > 0),
              "position_ids has shape ", given.shape, " but must have ", Shape{batch, steps});
  }
  if (const int bias = first_input_ + kBias; ctx.HasInput(bias)) {
    const Shape& given = ctx.Input(bias, kFloat32).shape;
    const Shape scores = {batch, args_->heads, steps, total};
    C2L_CHECK(given.size() == 4 && given[3] == total && BroadcastsTo(given, scores), "attention_bias has shape ", given,
              " but the scores have ", scores);
  }
}

simd::Weighting GroupQueryCall::weighting() const {
  simd::Weighting weighting = {.scale = args_->scale != 0 ? args_->scale : 1 / std::sqrt(static_cast<float>(size)),
                               .softcap = args_->softcap,
                               .zeros = simd::Weighting::Zeros::kIfAllHidden};
  if (args_->has_zero_sink) weighting.sink = 0;
  return weighting;
}

// A full cache drops as many positions at once as leave the window whole.
int64_t GroupQueryCall::HeldOf(int64_t length) const {
  if (!args_->slides || length <= past_capacity) return length;
  return length - RoundUp(length - past_capacity, past_capacity - *args_->window + 1);
}

GroupQueryCall::Sample GroupQueryCall::SampleAt(const RunContext& run, int64_t sample) const {
  const int64_t length = int64_t{In<int32_t>(run, kLastKeys)[sample]} + 1;
  const int32_t* const counts = In<int32_t>(run, kQueryLengths);
  const int64_t queries = counts != nullptr ? counts[sample] : steps;
  C2L_CHECK(queries >= 0 && queries <= steps, "query_seqlens holds ", queries, " but there are ", steps, " new tokens");
  const bool starts = is_first_prompt() && counts == nullptr;
  const int64_t least = starts ? 0 : queries;
  C2L_CHECK(length >= least && length <= total, "seqlens_k holds ", length - 1, " but must be from ", least - 1, " to ",
            total - 1, ", which is total_sequence_length less one");
  const int64_t first = starts ? 0 : length - queries;
  const int64_t before = shares_cache ? length : first;
  const int64_t held = HeldOf(before);
  C2L_CHECK(held <= past_capacity, "seqlens_k holds ", length - 1, ", which needs ", held,
            " positions of past_key, but that has ", past_capacity);
  return {first, shares_cache ? 0 : queries, length, before - held};
}

KeyRange GroupQueryCall::Visible(const Sample& sample, int64_t step) const {
  const int64_t after = sample.first + step + 1;
  const int64_t end = std::max(args_->is_causal ? std::min(after, sample.length) : sample.length, sample.origin);
  const int64_t begin = std::clamp(after - args_->window.value_or(after), sample.origin, end);
  return {begin - sample.origin, end - sample.origin};
}

int64_t GroupQueryCall::PositionOf(const RunContext& run, const Sample& at, int64_t sample, int64_t step) const {
  const int64_t* const given = In<int64_t>(run, kPositions);
  const bool is_padding = In<int32_t>(run, kQueryLengths) != nullptr && at.first + step >= at.length;
  const int64_t position = is_padding          ? 0
                           : given == nullptr  ? at.first + step
                           : is_first_prompt() ? CheckedAdd(given[0], step)
                                               : given[sample * steps + step];
  C2L_CHECK(position >= 0 && position < angles_, "position ", position, " is outside cos_cache, which has ", angles_,
            " rows");
  return position;
}

void GroupQueryCall::Write(const RunContext& run, Input input, float* buffer, int64_t capacity) const {
  const int64_t heads = input == kQuery ? args_->heads : args_->kv_heads;
  const int64_t width = (is_packed_ ? args_->heads + 2 * args_->kv_heads : heads) * size;
  const int64_t heads_before = input == kQuery ? 0 : args_->heads + (input - kKey) * args_->kv_heads;
  const float* const source = is_packed_ ? In<float>(run, kQuery) + heads_before * size : In<float>(run, input);
  const float* const norm = input == kValue ? nullptr : In<float>(run, input == kQuery ? kQueryNorm : kKeyNorm);
  const float epsilon = input == kQuery ? args_->query_epsilon : args_->key_epsilon;
  const bool rotates = args_->rotates && input != kValue;
  const int64_t grain = GrainFor(kElementsPerTask, heads * size);
  ParallelForRanges(run.threads, batch * steps, grain, [&](int64_t begin, int64_t end) {
    std::vector<float> normalized(norm != nullptr ? size : 0);
    for (int64_t token = begin; token < end; ++token) {
      const int64_t sample = token / steps;
      const int64_t step = token % steps;
      const Sample at = SampleAt(run, sample);
      if (input != kQuery && step >= at.fresh) continue;
      const int64_t row = input == kQuery ? step : at.first - at.origin + step;
      const int64_t angles = rotates ? PositionOf(run, at, sample, step) * rotation_.pairs : 0;
      for (int64_t head = 0; head < heads; ++head) {
        const float* x = source + token * width + head * size;
        float* const y = buffer + ((sample * heads + head) * capacity + row) * size;
        if (norm != nullptr) {
          NormalizeHead(x, norm, epsilon, normalized.data(), size);
          x = normalized.data();
        }
        if (rotates) {
          rotation_(x, In<float>(run, kCos) + angles, In<float>(run, kSin) + angles, y);
        } else {
          std::copy_n(x, size, y);
        }
      }
    }
  });
}

}  // namespace caffe2_lite
