#include <limits>

#include "tests/operators/cuda/on_gpu.h"

namespace caffe2_lite {
namespace {

using enum DType;
using testing::Contains;
using testing::ElementsAre;

using GpuAttention = GpuTest;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

std::vector<Op> SpeltOut() {
  return {{"BatchMatMul", {"q", "k"}, {"products"}, {{"trans_b", int64_t{1}}}},
          {"Scale", {"products"}, {"scaled"}, {{"scale", 0.3F}}},
          {"Add", {"scaled", "mask"}, {"scores"}},
          {"Softmax", {"scores"}, {"weights"}},
          {"BatchMatMul", {"weights", "v"}, {"y"}}};
}

TEST_F(GpuAttention, EverySizeAroundATile) {
  for (const auto& [queries, keys, size, value_size] : {std::array<int64_t, 4>{1, 1, 1, 1},
                                                        {1, 130, 8, 5},
                                                        {16, 64, 64, 64},
                                                        {17, 65, 7, 9},
                                                        {33, 3, 4, 300},
                                                        {18, 40, 900, 2}}) {
    for (const DType dtype : {kFloat32, kFloat16}) {
      EXPECT_THAT(ExpectGpuAgrees({SpeltOut(),
                                   {{"q", As(dtype, RandomFloats({2, 3, queries, size}))},
                                    {"k", As(dtype, RandomFloats({2, 1, keys, size}, -0.3F, 0.3F))},
                                    {"v", As(dtype, RandomFloats({3, keys, value_size}))},
                                    {"mask", As(dtype, RandomFloats({2, 1, 1, keys}))}}}),
                  ElementsAre("FusedAttention"));
    }
  }
}

TEST_F(GpuAttention, AFirstTileThatIsHiddenAndAQueryThatSeesNothing) {
  std::vector<float> mask(2 * 100, -kInfinity);
  mask[90] = mask[99] = 0;
  GpuCase given = {SpeltOut(),
                   {{"q", RandomFloats({2, 4})},
                    {"k", RandomFloats({100, 4})},
                    {"v", RandomFloats({100, 3})},
                    {"mask", Floats({2, 100}, mask)}}};
  ExpectGpuAgrees(given);
  given.ops.insert(given.ops.end() - 1,
                   {{"IsNaN", {"weights"}, {"lost"}}, {"Where", {"lost", "zero", "weights"}, {"weights"}}});
  given.constants = {{"zero", Floats({}, {0})}};
  EXPECT_THAT(ExpectGpuAgrees(given), ElementsAre("FusedAttention"));
}

TEST_F(GpuAttention, ReadsAndWritesThroughViews) {
  const Args swap = {{"perm", Shape{0, 2, 1, 3}}};
  std::vector<Op> ops = {{"Split", {"x"}, {"q0", "k0", "v0"}, {{"axis", int64_t{2}}}}};
  for (const std::string name : {"q", "k", "v"}) {
    ops.push_back({"Reshape", {name + "0", "heads"}, {name + "1"}});
    ops.push_back({"Transpose", {name + "1"}, {name}, swap});
  }
  for (const Op& op : SpeltOut()) ops.push_back(op);
  ops.push_back({"Transpose", {"y"}, {"y"}, swap});
  EXPECT_THAT(ExpectGpuAgrees({ops,
                               {{"x", RandomFloats({2, 19, 36})}, {"mask", RandomFloats({19, 19})}},
                               {{"heads", List({2, 19, 3, 4})}}}),
              Contains("FusedAttention"));
}

TEST_F(GpuAttention, TheOperatorWithItsOptions) {
  for (int trial = 0; trial < 40; ++trial) {
    const DType dtype = trial % 4 == 0 ? kFloat16 : kFloat32;
    const int64_t queries = RandomInt(1, 20);
    const int64_t keys = RandomInt(1, 70);
    const int64_t past = RandomInt(0, 1) * RandomInt(1, 9);
    const bool is_packed = RandomInt(0, 1) == 0;
    const auto heads = [&](int64_t count, int64_t steps, int64_t size, bool packed) {
      return As(dtype, RandomFloats(packed ? Shape{2, steps, count * size} : Shape{2, count, steps, size}));
    };
    OpInputs inputs = {heads(4, queries, 6, is_packed), heads(2, keys, 6, is_packed), heads(2, keys, 5, is_packed)};
    inputs.resize(7);
    const Shape mask = {2, 1, queries, RandomInt(1, past + keys)};
    if (trial % 3 != 0) inputs[3] = trial % 3 == 1 ? RandomInts(kBool, mask, 0, 1) : As(dtype, RandomFloats(mask));
    if (past > 0) {
      inputs[4] = heads(2, past, 6, false);
      inputs[5] = heads(2, past, 5, false);
    } else if (trial % 2 == 0) {
      inputs[6] = RandomInts(kInt64, {2}, 0, keys);
    }
    ExpectOpAgrees("Attention", inputs,
                   {{"q_num_heads", int64_t{4}},
                    {"kv_num_heads", int64_t{2}},
                    {"is_causal", RandomInt(0, 1)},
                    {"softcap", static_cast<float>(RandomInt(0, 1))}},
                   RandomInt(0, 1) == 0 ? 1 : 3);
  }
}

TEST_F(GpuAttention, TooManyKeysAreAnError) {
  const Tensor x = RandomFloats({1, 2, 3, 4});
  EXPECT_THAT(
      ErrorOf([&] { RunOp("Attention", {x, x, x, std::nullopt, std::nullopt, std::nullopt, List({4})}, {}, kCuda); }),
      testing::HasSubstr("nonpad_kv_seqlen holds 4 but there are 3 keys"));
}

}  // namespace
}  // namespace caffe2_lite
