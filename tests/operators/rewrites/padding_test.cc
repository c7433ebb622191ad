// Leaving out the tokens that nothing reads, against computing them all.
#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <vector>

#include "caffe2_lite/execution/planner.h"
#include "tests/operators/literals.h"
#include "tests/operators/rewrites/variants.h"

namespace caffe2_lite {
namespace {

constexpr int64_t kSamples = 3;
constexpr int64_t kWidth = 12;
constexpr float kLowest = std::numeric_limits<float>::lowest();

// A row for each sample, with a character for each token: real, padding, or half hidden.
Tensor Mask(const std::vector<std::string>& rows) {
  std::vector<float> values;
  for (const std::string& row : rows) {
    for (const char c : row) values.push_back(c == '#' ? 1 : c == '.' ? 0 : c == '+' ? 2 : 0.5F);
  }
  return Tensor::FromValues({std::ssize(rows), std::ssize(rows[0])}, values);
}

std::vector<Tensor> Masks() {
  return {Mask({"#########", "#########", "#########"}),
          Mask({"#########", "######...", "#........"}),
          Mask({"...######", "........#", ".#######."}),
          Mask({"#.#.#.#.#", "##...###.", ".#......#"}),
          Mask({"####.....", ".........", "##......."}),
          Mask({"##h#h....", "hhhh.....", "#+#......"}),
          Mask({std::string(130, '#') + std::string(20, '.'), std::string(33, '.') + std::string(117, '#'),
                std::string(49, '#') + std::string(60, '.') + std::string(41, '#')})};
}

enum class Head : uint8_t { kFirstToken, kMean };

// Two layers from `x` to `hidden`, as in BERT, and a head from that to `y`.
TwinCase Encoder(const Tensor& mask, Head head, float hiding = kLowest, bool has_attention_operator = false) {
  const Args last = {{"axis", int64_t{-1}}};
  TwinCase twins = {{{"LayerNormalization", {"x", "gain", "shift"}, {"hidden"}}},
                    {{"x", RandomFloats({kSamples, mask.shape()[1], kWidth})}, {"mask", mask}},
                    {{"gain", RandomFloats({kWidth}, 0.5, 1.5)},
                     {"shift", RandomFloats({kWidth})},
                     {"heads", List({0, 0, 2, -1})},
                     {"rows", List({0, 0, -1})},
                     {"middle", List({1, 2})},
                     {"end", List({-1})},
                     {"tokens", List({1})},
                     {"one", Float(1)},
                     {"hiding", Float(hiding)},
                     {"first", Int(0)}}};
  const auto add = [&](std::initializer_list<Op> ops) { twins.ops.insert(twins.ops.end(), ops); };
  for (const std::string layer : {"0", "1"}) {
    const auto project = [&](const std::string& from, const std::string& to, int64_t inputs, int64_t outputs) {
      twins.constants[StrCat(to, "_w", layer)] = Weights({outputs, inputs}, inputs);
      twins.constants[StrCat(to, "_b", layer)] = RandomFloats({outputs});
      add({{"FC", {from, StrCat(to, "_w", layer), StrCat(to, "_b", layer)}, {to}, last}});
    };
    for (const std::string name : {"q", "k", "v"}) {
      project("hidden", name, kWidth, kWidth);
      add({{"Reshape", {name, "heads"}, {name}}, Transpose(name, name, {0, 2, 1, 3})});
    }
    add({{"Sub", {"one", "mask"}, {"t"}}, {"Mul", {"t", "hiding"}, {"t"}}, {"ExpandDims", {"t", "middle"}, {"bias"}}});
    if (has_attention_operator) {
      add({{"Attention", {"q", "k", "v", "bias"}, {"t"}, {{"right_window_size", int64_t{3}}}}});
    } else {
      add({{"BatchMatMul", {"q", "k"}, {"t"}, {{"trans_b", int64_t{1}}}},
           {"Add", {"t", "bias"}, {"t"}},
           {"Softmax", {"t"}, {"t"}},
           {"BatchMatMul", {"t", "v"}, {"t"}}});
    }
    add({Transpose("t", "t", {0, 2, 1, 3}), {"Reshape", {"t", "rows"}, {"t"}}});
    project("t", "mixed", kWidth, kWidth);
    add({{"Add", {"mixed", "hidden"}, {"t"}}, {"LayerNormalization", {"t", "gain", "shift"}, {"inner" + layer}}});
    project("inner" + layer, "gate", kWidth, 21);
    project("inner" + layer, "up", kWidth, 21);
    add({{"Gelu", {"gate"}, {"t"}}, {"Mul", {"t", "up"}, {"t"}}});
    project("t", "down", 21, kWidth);
    add({{"Add", {"down", "inner" + layer}, {"t"}}, {"LayerNormalization", {"t", "gain", "shift"}, {"hidden"}}});
  }
  if (head == Head::kFirstToken) {
    add({{"Gather", {"hidden", "first"}, {"y"}, {{"axis", int64_t{1}}}}});
  } else {
    add({{"ExpandDims", {"mask", "end"}, {"weights"}},
         {"Mul", {"hidden", "weights"}, {"weighted"}},
         {"ReduceSum", {"weighted", "tokens"}, {"y"}}});
  }
  return twins;
}

Tensor Result(const TwinCase& twins, const Options& options = kTuned) {
  return CompiledNet({.name = "encoder", .ops = twins.ops, .outputs = twins.outputs}, twins.feeds, twins.constants,
                     options)
      .Run(twins.feeds)[0];
}

// A NaN in the padding spoils a sample's result unless the padding is left out. It is put into the holes, which
// attention does not skip by itself.
bool SkipsPadding(TwinCase twins) {
  twins.feeds["mask"] = Mask({"#.#######", "###...#..", "#.......#"});
  twins.feeds["x"] = RandomFloats({kSamples, 9, kWidth});
  const Tensor expected = Result(twins, kPlain);
  std::vector<float> x(twins.feeds["x"].values<float>().begin(), twins.feeds["x"].values<float>().end());
  for (size_t i = 0; i < x.size(); ++i) {
    if (twins.feeds["mask"].values<float>()[i / kWidth] == 0) x[i] = std::numeric_limits<float>::quiet_NaN();
  }
  twins.feeds["x"] = Tensor::FromValues({kSamples, 9, kWidth}, x);
  const Tensor result = Result(twins);
  if (std::ranges::any_of(result.values<float>(), [](float value) { return std::isnan(value); })) return false;
  EXPECT_THAT(result, TensorNear(expected, twins.tolerance, twins.tolerance));
  return true;
}

TEST(SkipPadding, IsExactForAnyMask) {
  for (const Head head : {Head::kFirstToken, Head::kMean}) {
    for (const float hiding : {kLowest, -1e4F, -5.F}) {
      for (const bool has_attention_operator : {false, true}) {
        SCOPED_TRACE(StrCat("head ", static_cast<int>(head), " hiding ", hiding, " operator ", has_attention_operator));
        for (const Tensor& mask : Masks()) {
          TwinCase twins = Encoder(mask, head, hiding, has_attention_operator);
          // A score that is added to -10000 keeps three decimals, so it may round either way.
          if (hiding == -1e4F) twins.tolerance = 2e-3;
          ExpectTwinsAgree(twins);
        }
        if (has_attention_operator && head == Head::kMean) continue;
        EXPECT_EQ(SkipsPadding(Encoder(Masks()[0], head, hiding, has_attention_operator)), hiding < -5);
      }
    }
  }
}

TEST(SkipPadding, ComputesWhatIsFetched) {
  for (const Head head : {Head::kFirstToken, Head::kMean}) {
    for (const std::string name : {"hidden", "inner0", "inner1", "k"}) {
      ExpectTwinsAgree(Fetching(Encoder(Masks()[3], head), name));
      EXPECT_FALSE(SkipsPadding(Fetching(Encoder(Masks()[3], head), name))) << name;
    }
  }
}

TEST(SkipPadding, ComputesWhatIsPicked) {
  const TwinCase twins = Encoder(Masks()[1], Head::kFirstToken);
  for (const Tensor& picked : {Int(-1), List({7, 2}), List({})}) ExpectTwinsAgree(WithConstant(twins, "first", picked));
  ExpectTwinsAgree(Feeding(twins, "first"));
  ExpectTwinsAgree(WithOp(twins, twins.ops.size() - 1, {"Gather", {"hidden", "first"}, {"y"}}));
  EXPECT_THAT(ErrorOf([&] { Result(WithConstant(twins, "first", Int(9))); }), testing::HasSubstr("out of range"));
}

// Keys this large outweigh a mask of -10000.
TEST(SkipPadding, ComputesEverythingIfAPaddedKeyMayHaveWeight) {
  TwinCase twins = Encoder(Masks()[1], Head::kMean, -1e4F);
  twins.constants["k_w1"] = RandomFloats({kWidth, kWidth}, -1e5, 1e5);
  twins.tolerance = 1e-3;
  ExpectTwinsAgree(twins);
  EXPECT_FALSE(SkipsPadding(twins));
}

TEST(SkipPadding, ComputesEverythingIfALaterMaskShowsMore) {
  TwinCase twins = Encoder(Masks()[1], Head::kFirstToken);
  std::ranges::find(twins.ops.rbegin(), twins.ops.rend(), "Sub", &Op::type)->inputs[1] = "other";
  for (const Tensor& other : {Masks()[0], Masks()[2], Masks()[4]}) {
    twins.feeds["other"] = other;
    ExpectTwinsAgree(twins);
  }
}

TEST(SkipPadding, FiltersOnlyProductsThatAreReduced) {
  TwinCase twins = Encoder(Masks()[1], Head::kMean);
  twins.rewrite = "filter-pooled-rows";
  ExpectTwinsAgree(twins);
  ExpectTwinsAgree(NearMiss(Fetching(twins, "weighted")));
  ExpectTwinsAgree(NearMiss(WithOp(twins, twins.ops.size() - 2, {"Add", {"hidden", "weights"}, {"weighted"}})));
  // The pooling may have a mask of its own, and may have it along another axis.
  twins = WithOp(twins, twins.ops.size() - 3, {"ExpandDims", {"pooled", "end"}, {"weights"}});
  twins.feeds["pooled"] = Masks()[2];
  ExpectTwinsAgree(twins);
  twins.feeds["pooled"] = Mask({"#.#........#", "............", "###........."});
  ExpectTwinsAgree(WithConstant(twins, "end", List({1})));
}

TEST(SkipPadding, NeedsOnePlanForAllMasks) {
  TwinCase twins = Encoder(Masks()[0], Head::kMean);
  twins.rewrite = "compute-mask-first";
  ExpectTwinsAgree(twins);
  CompiledNet net({.name = "encoder", .ops = twins.ops, .outputs = twins.outputs}, twins.feeds, twins.constants);
  net.Run(twins.feeds);
  for (const int i : {1, 2, 3, 4, 0}) {
    twins.feeds["mask"] = Masks()[i];
    const Tensor expected = Result(twins);
    const int64_t plans = PlansMade();
    EXPECT_THAT(net.Run(twins.feeds)[0], TensorEq(expected));
    EXPECT_EQ(PlansMade(), plans);
  }
}

}  // namespace
}  // namespace caffe2_lite
