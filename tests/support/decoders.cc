#include "tests/support/decoders.h"

#include <span>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/shape.h"
#include "tests/support/onnx_models.h"

namespace caffe2_lite {
namespace {

constexpr int64_t kSlots = 4500;  // Of a cache with a fixed size.

Tensor Filled(const Shape& shape, int64_t value) {
  return Int64s(shape, std::vector<int64_t>(NumElements(shape), value));
}

// Each model ends with this, so that a call can be made to fail after the state has been written.
constexpr const char* kEnd = R"(
    zero = Constant<value = int64 {0}>()
    sum = ReduceSum<keepdims = 0>(attended)
    position = Cast<to = 7>(sum)
    nothing = Mul(position, zero)
    index = Add(pick, nothing)
    y = Gather(attended, index)
  })";

TensorMap Tokens(int64_t /*length*/, int64_t count) {
  return {{"x", RandomFloats({2, count, 32})}, {"pick", Filled({1}, 1)}};
}

// The second sample begins with padding.
TensorMap MaskedTokens(int64_t length, int64_t count) {
  TensorMap inputs = Tokens(length, count);
  Tensor& mask = inputs["mask"] = Filled({2, length + count}, 1);
  if (length > 0) mask.mutable_data<int64_t>()[length + count] = 0;
  return inputs;
}

// Positions, a mask and grouped-query attention as PyTorch spells them, around `caches`. That joins k and v, of the
// shape [2, 2, tokens, 16], to the past, and names the results keys and values, and one part of the past past_k.
std::string SpeltOut(const std::string& signature, const std::string& parts, const std::string& caches, int type = 1) {
  return StrCat(signature, R"( <int64 i0 = {0}, int64 i1 = {1}, int64 i2 = {2}, int64[1] a0 = {0}, int64[1] a1 = {1},
      int64[1] a2 = {2}, int64[1] a3 = {3}, int64[2] a12 = {1, 2}, int64[4] two_heads = {0, 0, 2, 16},
      int64[2] lead = {2, 4}, int64[1] size = {16}, int64[5] twice = {1, 1, 2, 1, 1}, float hidden = {-3e38},
      float shown = {0}, float quarter = {0.25}> {)",
                parts, R"(
    past_shape = Shape(past_k)
    old = Gather(past_shape, i2)
    x_shape = Shape(x)
    count = Gather(x_shape, i1)
    all = Add(old, count)
    new_positions = Range(old, all, i1)
    rows = Unsqueeze(new_positions, a1)
    columns = Range(i0, all, i1)
    is_earlier = LessOrEqual(columns, rows)
    is_token = Cast<to = 9>(mask)
    is_key = Unsqueeze(is_token, a12)
    is_seen = And(is_earlier, is_key)
    wide_bias = Where(is_seen, shown, hidden)
    angles = Cast<to = 1>(rows)
    wave = Sin(angles)
    wide = Add(x, wave)
    placed = Cast<to = )",
                type, R"(>(wide)
    bias = CastLike(wide_bias, placed)
    scale = Cast<to = )",
                type, R"(>(quarter)
    heads = Reshape(placed, two_heads)
    split = Transpose<perm = [0, 2, 1, 3]>(heads)
    k = Sin(split)
    v = Cos(split)
    q = Concat<axis = 1>(k, v)
    )",
                caches, R"(
    length = Shape<start = 2, end = 3>(keys)
    repeated_shape = Concat<axis = 0>(lead, length, size)
    k5 = Unsqueeze(keys, a2)
    k_twice = Expand(k5, twice)
    k4 = Reshape(k_twice, repeated_shape)
    v5 = Unsqueeze(values, a2)
    v_twice = Expand(v5, twice)
    v4 = Reshape(v_twice, repeated_shape)
    kt = Transpose<perm = [0, 1, 3, 2]>(k4)
    scaled = Mul(kt, scale)
    scores = MatMul(q, scaled)
    masked = Add(scores, bias)
    weights = Softmax<axis = -1>(masked)
    mixed = MatMul(weights, v4)
    value_shape = Shape<start = 3>(values)
    tokens = Unsqueeze(count, a0)
    result_shape = Concat<axis = 0>(lead, tokens, value_shape)
    shaped = Reshape(mixed, result_shape)
    attended = Cast<to = 1>(shaped))",
                kEnd);
}

constexpr const char* kConcats = "keys = Concat<axis = 2>(past_k, k) values = Concat<axis = -2>(past_v, v)";

Decoder Separate(const std::string& name, const std::string& type = "float", const std::string& caches = kConcats) {
  const std::string cache = type + "[2, 2, P, 16] ";
  const std::string present = type + "[2, 2, Q, 16] ";
  return {name,
          SpeltOut(StrCat("g (float[2, T, 32] x, int64[2, A] mask, int64[1] pick, ", cache, "past_k, ", cache,
                          "past_v) => (float[1, 4, T, 16] y, ", present, "keys, ", present, "values)"),
                   "", caches, type == "float" ? 1 : 10),
          {{"keys", "past_k"}, {"values", "past_v"}},
          MaskedTokens,
          type == "float" ? 1e-5 : 2e-3};
}

// `stack` joins k1 and v1. The caches' axis comes after the batch, so that neither is contiguous.
Decoder Stacked(const std::string& name, const std::string& stack = "Concat<axis = 1>(k1, v1)") {
  return {name,
          SpeltOut("g (float[2, T, 32] x, int64[2, A] mask, int64[1] pick, float[2, 2, 2, P, 16] past) => "
                   "(float[1, 4, T, 16] y, float[2, 2, 2, Q, 16] present)",
                   "past_k = Gather<axis = 1>(past, i0) sliced = Slice(past, a1, a2, a1) past_v = Squeeze(sliced, a1)",
                   StrCat(kConcats, " k1 = Unsqueeze(keys, a1) v1 = Unsqueeze(values, a1) present = ", stack)),
          {{"present", "past"}},
          MaskedTokens};
}

// `nodes` give `attended` from x, from q, k and v, which have rank 3, and from q4, k4 and v4.
Decoder WithAttention(const std::string& name, const std::string& nodes, const std::string& cache = "[2, 2, P, 16]") {
  return {name,
          StrCat("g (float[2, T, 32] x, int64[1] pick, float", cache, " past_k, float", cache, R"( past_v) =>
      (float[] y, float[] keys, float[] values) <int64[4] heads = {0, 0, 2, 16}, int64[4] q_heads = {0, 0, 4, 16}> {
    k = Sin(x)
    v = Cos(x)
    q = Concat<axis = 2>(k, v)
    qh = Reshape(q, q_heads)
    q4 = Transpose<perm = [0, 2, 1, 3]>(qh)
    kh = Reshape(k, heads)
    k4 = Transpose<perm = [0, 2, 1, 3]>(kh)
    vh = Reshape(v, heads)
    v4 = Transpose<perm = [0, 2, 1, 3]>(vh)
    )",
                 nodes, kEnd),
          {{"keys", "past_k"}, {"values", "past_v"}},
          Tokens};
}

// One of ONNX Runtime's operators, with a mask.
Decoder Fused(const std::string& name, const std::string& caches, const std::string& nodes,
              std::map<std::string, std::string> carry) {
  return {name,
          StrCat("g (float[2, T, 32] x, int64[2, A] mask, int64[1] pick, ", caches, R"() {
    k = Sin(x)
    v = Cos(x)
    padding = Cast<to = 6>(mask)
    )",
                 nodes, kEnd),
          std::move(carry), MaskedTokens};
}

// As ONNX Runtime's model builder writes it. With `is_padded`, the second sample is shorter, and overwrites its
// padding.
Decoder GroupQuery(const std::string& name, const std::string& type = "float", bool is_padded = false,
                   const std::string& more = "attended = Cast<to = 1>(mixed)") {
  const std::string cache = type + "[2, 2, P, 16] ";
  return {name,
          StrCat("g (float[2, T, 32] x, int64[2, A] mask, int64[1] pick, ", cache, "past_k, ", cache,
                 "past_v) => (float[] y, ", type, "[] keys, ", type, R"([] values)
      <int64[1] a1 = {1}, int64 i1 = {1}, int64 i6 = {6}, float[3] range = {0, 9000, 1}, int64[2] rows = {-1, 2}> {
    first, end, step = Split<num_outputs = 3>(range)
    count = Range(first, end, step)
    mask_shape = Shape(mask)
    total = Gather(mask_shape, i1)
    is_long = Greater(total, i6)
    pace = If<then_branch = t () => (float slow) { slow = Constant<value = float {0.5}>() },
              else_branch = e () => (float fast) { fast = Constant<value = float {1}>() }>(is_long)
    wide_angles = Reshape(count, rows)
    wide_cos = Cos(wide_angles)
    wide_sin = Sin(wide_angles)
    paced = Mul(x, pace)
    k = Sin(paced)
    v = Cos(x)
    wide = Concat<axis = 2>(x, k, k, v)
    qkv = Cast<to = )",
                 type == "float" ? 1 : 10, R"(>(wide)
    cos = CastLike(wide_cos, qkv)
    sin = CastLike(wide_sin, qkv)
    lengths = ReduceSum(mask, a1)
    last = Sub(lengths, i1)
    last32 = Cast<to = 6>(last)
    total32 = Cast<to = 6>(total)
    mixed, keys, values = com.microsoft.GroupQueryAttention<num_heads = 4, kv_num_heads = 2, do_rotary = 1,
        local_window_size = 20>(qkv, , , past_k, past_v, last32, total32, cos, sin)
    )",
                 more, kEnd),
          {{"keys", "past_k"}, {"values", "past_v"}},
          [is_padded](int64_t length, int64_t count) {
            TensorMap inputs = MaskedTokens(length, count);
            if (!is_padded) inputs["mask"] = Filled({2, length + count}, 1);
            return inputs;
          },
          type == "float" ? 1e-5 : 2e-3};
}

Decoder Scattered(const std::string& name, const std::string& more = "") {
  Decoder decoder = WithAttention(name, R"(
    keys = TensorScatter(past_k, k4, at)
    values = TensorScatter<mode = "circular">(past_v, v4, at)
    attended0 = Attention<is_causal = 1>(q4, keys, values, , , , lengths)
    )" + (more.empty() ? "attended = Identity(attended0)" : more),
                                  StrCat("[2, 2, ", kSlots, ", 16]"));
  decoder.graph.insert(decoder.graph.find('(') + 1, "int64[2] at, int64[2] lengths, ");
  decoder.inputs = [](int64_t length, int64_t count) {
    TensorMap inputs = Tokens(length, count);
    inputs["at"] = Filled({2}, length);
    inputs["lengths"] = Filled({2}, length + count);
    return inputs;
  };
  return decoder;
}

}  // namespace

Predictor Decoder::Load(const Options& options) const {
  auto model = ParseOnnx(24, graph);
  auto& vendor = *model.add_opset_import();
  vendor.set_domain("com.microsoft");
  vendor.set_version(1);
  const std::string bytes = model.SerializeAsString();
  return Predictor::LoadFromBuffer(std::as_bytes(std::span(bytes)), options);
}

void PrintTo(const Decoder& decoder, std::ostream* out) { *out << decoder.name; }

std::vector<Decoder> InPlaceDecoders() {
  return {
      Separate("SeparateCaches"),
      Separate("Halves", "float16"),
      Stacked("StackedCaches"),
      WithAttention("PastOfAttention", R"(attended, keys, values = Attention<is_causal = 1, left_window_size = 20>(
                                                q4, k4, v4, , past_k, past_v))"),
      WithAttention("PastOfPackedAttention", R"(attended, keys, values = Attention<is_causal = 1, q_num_heads = 4,
                                                    kv_num_heads = 2>(q, k, v, , past_k, past_v))"),
      WithAttention("ConcatBeforeAttention",
                    R"(keys = Concat<axis = 2>(past_k, k4) values = Concat<axis = 2>(past_v, v4)
                                                attended = Attention(q4, keys, values))"),
      WithAttention("ConcatBeforePackedAttention",
                    R"(keys = Concat<axis = 1>(past_k, k) values = Concat<axis = 1>(past_v, v)
                        attended = Attention<q_num_heads = 4, kv_num_heads = 2>(q, keys, values))",
                    "[2, P, 32]"),
      WithAttention("RepeatedHeadsInRows", R"(keys = Concat<axis = 2>(past_k, k4) values = Concat<axis = 2>(past_v, v4)
          axis = Constant<value = int64[1] {2}>() twice = Constant<value = int64[3] {2, 1, 1}>()
          rows = Constant<value = int64[3] {0, 0, 64}>()
          k5 = Unsqueeze(keys, axis) k6 = Expand(k5, twice) k7 = Transpose<perm = [0, 3, 1, 2, 4]>(k6)
          v5 = Unsqueeze(values, axis) v6 = Expand(v5, twice) v7 = Transpose<perm = [0, 3, 1, 2, 4]>(v6)
          k8 = Reshape(k7, rows) v8 = Reshape(v7, rows)
          attended = com.microsoft.MultiHeadAttention<num_heads = 4>(q, k8, v8))"),
      WithAttention("StepsBeforeHeads", R"(keys = Concat<axis = 1>(past_k, kh) values = Concat<axis = 1>(past_v, vh)
                        kt = Transpose<perm = [0, 2, 1, 3]>(keys) vt = Transpose<perm = [0, 2, 1, 3]>(values)
                        attended = Attention(q4, kt, vt))",
                    "[2, P, 2, 16]"),
      Scattered("TensorScatter"),
      GroupQuery("GroupQuery"),
      GroupQuery("GroupQueryOfHalves", "float16"),
      Fused("MultiHeadAttention",
            "float[2, 2, P, 16] past_k, float[2, 2, P, 16] past_v) => (float[] y, float[] keys, float[] values",
            R"(attended, keys, values = com.microsoft.MultiHeadAttention<num_heads = 2, unidirectional = 1>(
                   x, k, v, , padding, , past_k, past_v))",
            {{"keys", "past_k"}, {"values", "past_v"}}),
      Fused("ProjectedAttention", "float[2, 2, 2, P, 16] past) => (float[] y, float[] present",
            R"(rows = Constant<value = int64[2] {32, 96}>() ones = ConstantOfShape<value = float[1] {1}>(rows)
               upper = Trilu(ones) w = Softmax<axis = 0>(upper)
               attended, present = com.microsoft.Attention<num_heads = 2, unidirectional = 1,
                   mask_filter_value = -3.4028235e38>(k, w, , padding, past)
               keys, values = Split<num_outputs = 2>(present) past_k = Identity(past))",
            {{"present", "past"}}),
  };
}

std::vector<Decoder> NearMissDecoders() {
  return {
      Stacked("SwappedStack", "Concat<axis = 1>(v1, k1)"),
      Stacked("OneCacheTwice", "Concat<axis = 1>(k1, k1)"),
      Separate("Prepended", "float", "keys = Concat<axis = 2>(k, past_k) values = Concat<axis = 2>(v, past_v)"),
      Separate("OneIsChanged", "float",
               "keys = Concat<axis = 2>(past_k, k) less = Mul(past_v, quarter) values = Concat<axis = 2>(less, v)"),
      Separate("DenseReader", "float",
               "keys = Concat<axis = 2>(past_k, k) top = ReduceMax(keys) more = Add(v, top) "
               "values = Concat<axis = 2>(past_v, more)"),
      // What follows from the length is the same in many calls, and then changes.
      Separate("PeriodicShapeArithmetic", "float",
               "seven = Constant<value = int64 {7}>() period = Div(old, seven) factor = CastLike(period, v) "
               "more = Add(v, factor) keys = Concat<axis = 2>(past_k, k) values = Concat<axis = 2>(past_v, more)"),
      WithAttention("ScoresAreRead", R"(mixed, keys, values, scores = Attention(q4, k4, v4, , past_k, past_v)
                                        top = ReduceMax(scores) attended = Add(mixed, top))"),
      GroupQuery("PaddedGroupQuery", "float", /*is_padded=*/true),
      GroupQuery("GroupQueryWhoseKeysAreRead", "float", /*is_padded=*/false,
                 "top = ReduceMax<keepdims = 0>(keys) attended = Add(mixed, top)"),
      Scattered("OldCacheIsRead", "total = ReduceL1(past_k) attended = Add(attended0, total)"),
  };
}

}  // namespace caffe2_lite
