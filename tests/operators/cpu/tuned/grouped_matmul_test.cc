// PackedGroupedMatMul against GroupedMatMul.
#include <algorithm>
#include <array>
#include <cstdint>
#include <vector>

#include "caffe2_lite/base/shape.h"
#include "tests/operators/literals.h"
#include "tests/operators/twins.h"

namespace caffe2_lite {
namespace {

using testing::ElementsAre;

constexpr int64_t kGroups = 5;

// No row chooses the last group.
TwinCase Experts(int64_t rows, int64_t choices, int64_t k, int64_t n) {
  std::vector<int64_t> indices(rows * choices);
  std::ranges::generate(indices, [] { return RandomInt(0, kGroups - 2); });
  return {.ops = {{"GroupedMatMul", {"x", "w", "indices", "b"}, {"y"}, {{"transB", 1}}}},
          .feeds = {{"x", RandomFloats({rows, k})}, {"indices", Int64s({rows, choices}, indices)}},
          .constants = {{"w", Weights({kGroups, n, k}, k)}, {"b", RandomFloats({kGroups, n})}},
          .rewrite = "pack-experts"};
}

TEST(PackedGroupedMatMul, AgreesOnEverySize) {
  for (const auto& [rows, choices, k, n] : std::vector<std::array<int64_t, 4>>{
           {0, 2, 9, 5}, {3, 0, 9, 5}, {1, 1, 1, 1}, {1, 3, 530, 597}, {7, 2, 1030, 67}, {301, 2, 33, 131}}) {
    SCOPED_TRACE(StrCat(Shape{rows, choices, k, n}));
    EXPECT_THAT(ExpectTwinsAgree(Experts(rows, choices, k, n)), ElementsAre("PackedGroupedMatMul"));
  }
}

TEST(PackedGroupedMatMul, AgreesOnQuantizedWeights) {
  constexpr int64_t kInputs = 168;
  constexpr int64_t kOutputs = 597;
  constexpr int64_t kBlock = 32;
  for (const int64_t bits : {2, 4, 8}) {
    for (const int64_t rows : {1, 23}) {
      SCOPED_TRACE(StrCat(Shape{bits, rows}));
      Tensor codes(DType::kUInt8, {kGroups, kOutputs, kInputs * bits / 8});
      std::generate_n(codes.mutable_data<uint8_t>(), codes.size(), [] { return RandomInt(0, 255); });
      TwinCase twins = Experts(rows, 3, kInputs, kOutputs);
      twins.constants.erase("w");
      twins.constants["codes"] = codes;
      twins.constants["scales"] = Weights({kGroups, kOutputs, CeilDiv(kInputs, kBlock)}, kInputs << 2 * bits);
      twins.ops.insert(twins.ops.begin(),
                       {"DequantizeBlocks", {"codes", "scales"}, {"w"}, {{"bits", bits}, {"block_size", kBlock}}});
      EXPECT_THAT(ExpectTwinsAgree(twins), ElementsAre("PackedGroupedMatMul"));
    }
  }
}

TEST(PackedGroupedMatMul, KeepsANanInItsRow) {
  TwinCase twins = Experts(9, 2, 17, 19);
  twins.ops[0].inputs.pop_back();
  twins.constants.erase("b");
  twins.feeds["x"].mutable_data<float>()[20] = kNaN;
  twins.feeds["x"].mutable_data<float>()[40] = kInf;
  ExpectTwinsAgree(twins);
}

TEST(PackedGroupedMatMul, DeclinesWeightsThatAreFedOrNotTransposed) {
  TwinCase fed = Experts(4, 2, 8, 8);
  fed.feeds.insert(fed.constants.extract("w"));
  ExpectTwinsAgree(NearMiss(fed));
  TwinCase inputs_first = Experts(4, 2, 8, 8);
  inputs_first.ops[0].args = {};
  ExpectTwinsAgree(NearMiss(inputs_first));
}

}  // namespace
}  // namespace caffe2_lite
