// Attention under Precision::kFast, whose two products are in int16.
#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "operators/common/converter.h"
#include "tests/operators/literals.h"
#include "tests/operators/twins.h"

namespace caffe2_lite {
namespace {

// With flat weights and values of either sign, rounding the four operands to float16 gives 2.9e-4.
constexpr double kTolerance = 4e-4;
constexpr float kLowest = std::numeric_limits<float>::lowest();
const Options kFast = {.threads = 1, .precision = Precision::kFast};

using Edit = std::function<float(int64_t row, int64_t col, float element)>;

// Edits every matrix of the tensor alike.
void Change(Tensor& tensor, const Edit& edit) {
  tensor = tensor.Clone();
  const int64_t rows = tensor.shape().end()[-2];
  const int64_t cols = tensor.shape().back();
  float* const values = tensor.mutable_data<float>();
  for (int64_t i = 0; i < tensor.size(); ++i) values[i] = edit(i / cols % rows, i % cols, values[i]);
}

// Rows [first, first + count) of the tensor's matrices, counted through all of them.
Tensor Rows(const Tensor& tensor, int64_t first, int64_t count) {
  const int64_t cols = tensor.shape().back();
  const float* const begin = tensor.data<float>() + first * cols;
  return Floats({count, cols}, {begin, begin + count * cols});
}

TwinCase Head(int64_t queries, int64_t keys, int64_t size, int64_t value_size, Args args = {}) {
  return {.ops = {{"Attention", {"q", "k", "v"}, {"y"}, std::move(args)}},
          .feeds = {{"q", RandomFloats({1, 1, queries, size}, -2, 2)},
                    {"k", RandomFloats({1, 1, keys, size}, -2, 2)},
                    {"v", RandomFloats({1, 1, keys, value_size})}},
          .tolerance = kTolerance};
}

void AddMask(TwinCase& twins, const Edit& value) {
  twins.ops[0].inputs.emplace_back("mask");
  twins.feeds["mask"] = RandomFloats({twins.feeds["q"].shape()[2], twins.feeds["k"].shape()[2]});
  Change(twins.feeds["mask"], value);
}

Tensor Result(const TwinCase& twins, const Options& options = kFast) {
  const Net net = {.name = "fast", .ops = twins.ops, .outputs = twins.outputs};
  return CompiledNet(net, twins.feeds, twins.constants, options).Run(twins.feeds)[0];
}

TEST(FastAttention, AgreesOnEveryTail) {
  for (const auto& [queries, keys] : {std::pair{96, 64}, {97, 129}, {100, 128}, {101, 255}, {120, 301}, {137, 65}}) {
    const int64_t size = RandomInt(32, 70);
    const int64_t value_size = RandomInt(32, 70);
    SCOPED_TRACE(StrCat(Shape{queries, keys, size, value_size}));
    ExpectFastTwinsAgree(Head(queries, keys, size, value_size));
  }
  ExpectFastTwinsAgree(Head(96, 70, 63, 33));
}

TEST(FastAttention, LeavesSmallHeadsExact) {
  ExpectFastTwinsAgree(NearMiss(Head(1, 200, 64, 64)));
  ExpectFastTwinsAgree(NearMiss(Head(16, 200, 64, 64)));
  ExpectFastTwinsAgree(NearMiss(Head(100, 16, 64, 64)));
  ExpectFastTwinsAgree(NearMiss(Head(100, 100, 8, 8)));
}

TEST(FastAttention, AgreesWithGroupsLengthsAndMasks) {
  for (int round = 0; round < 8; ++round) {
    SCOPED_TRACE(round);
    const int64_t steps = RandomInt(96, 110);
    const int64_t keys = RandomInt(130, 270);
    TwinCase twins = {.ops = {{"Attention",
                               {"q", "k", "v", round & 1 ? "mask" : "", "", "", round & 2 ? "lengths" : ""},
                               {"y"},
                               {{"is_causal", int64_t{round >> 2}}, {"softcap", round % 3 == 0 ? 1.5F : 0.F}}}},
                      .feeds = {{"q", RandomFloats({2, 2, steps, 33})},
                                {"k", RandomFloats({2, 1, keys, 33})},
                                {"v", RandomFloats({2, 1, keys, 34})},
                                {"lengths", List({RandomInt(steps, keys), RandomInt(0, 1) * keys})},
                                {"mask", RandomFloats({steps, keys})}},
                      .tolerance = kTolerance};
    Change(twins.feeds["mask"], [](int64_t query, int64_t key, float bias) {
      return query % 30 == 2 || key < query % 3 ? -kInf : key < 100 ? 0 : bias;
    });
    ExpectFastTwinsAgree(twins);
  }
}

// Each block of queries needs keys after, before or apart from those that are rounded already.
TEST(FastAttention, AgreesWhereverTheWindowsLie) {
  for (const std::vector<int64_t>& starts : {std::vector<int64_t>{3, 41, 77}, {77, 41, 3}, {211, 5, 139}}) {
    TwinCase twins = Head(144, 280, 32, 32);
    AddMask(twins, [&](int64_t query, int64_t key, float) {
      return key >= starts[query / 48] + query % 5 && key < starts[query / 48] + 60 ? 0 : kLowest;
    });
    ExpectFastTwinsAgree(twins);
  }
}

TEST(FastAttention, ServesTheFusedOperator) {
  TwinCase twins = Head(100, 90, 40, 40);
  twins.ops = {{"BatchMatMul", {"q", "k"}, {"t"}, {{"trans_b", int64_t{1}}}},
               {"Scale", {"t"}, {"t"}, {{"scale", 0.2F}}},
               {"Softmax", {"t"}, {"t"}},
               {"BatchMatMul", {"t", "v"}, {"y"}}};
  ExpectFastTwinsAgree(twins);
}

// Equal weights on equal values of one sign give the largest sums that there are.
TEST(FastAttention, NeverOverflows) {
  for (const float value : {1.F, -3e-9F, 7e15F}) {
    TwinCase twins = Head(96, 256, 64, 32);
    Change(twins.feeds["q"], [](int64_t, int64_t, float) { return 1.F; });
    Change(twins.feeds["k"], [](int64_t, int64_t, float) { return -1.F; });
    Change(twins.feeds["v"], [&](int64_t, int64_t, float) { return value; });
    twins.tolerance = 5e-4;  // Every weight is rounded the same way.
    ExpectFastTwinsAgree(twins);
  }
}

TEST(FastAttention, TakesZeros) {
  for (const char* const name : {"q", "k", "v"}) {
    SCOPED_TRACE(name);
    TwinCase twins = Head(96, 150, 32, 32);
    Change(twins.feeds[name], [](int64_t row, int64_t col, float x) { return row % 3 == 0 || col > 4 ? 0 : x; });
    ExpectFastTwinsAgree(twins);
  }
}

// The yardstick rounds only Q, K and V to float16, and not the weights.
TEST(FastAttention, IsNearFloat16WithLargeScoresAndOutliers) {
  const Edit large = [](int64_t, int64_t, float x) { return 12 * x; };
  const Edit channel = [](int64_t, int64_t col, float x) { return col == 5 ? 30 * x : x; };
  const Edit token = [](int64_t row, int64_t, float x) { return row == 5 ? 1000 * x : x; };
  for (const auto& [name, edit] : {std::pair{"q", large}, {"k", channel}, {"v", channel}, {"v", token}}) {
    SCOPED_TRACE(name);
    TwinCase twins = Head(96, 200, 64, 64);
    Change(twins.feeds[name], edit);
    TwinCase halves = twins;
    for (auto& [_, feed] : halves.feeds) feed = Converted(Converted(feed, DType::kFloat16), DType::kFloat32);
    twins.tolerance = 1.5 * RelativeError(Result(halves, kPlain), Result(twins, kPlain));
    ExpectFastTwinsAgree(twins);
  }
}

TEST(FastAttention, StaysExactWhereItWouldLoseTooMuch) {
  const Edit channel = [](int64_t, int64_t col, float x) { return col == 5 ? 1e4F : x; };
  const Edit huge = [](int64_t, int64_t, float x) { return 1e25F * x; };
  const Edit tiny = [](int64_t, int64_t, float x) { return 1e-25F * x; };
  const Edit units = [](int64_t, int64_t col, float x) { return col < 16 ? 1000 * x : x; };
  for (const auto& [name, edit] :
       {std::pair{"k", channel}, {"v", channel}, {"v", units}, {"v", huge}, {"v", tiny}, {"q", huge}}) {
    SCOPED_TRACE(name);
    TwinCase twins = Head(96, 150, 32, 32);
    Change(twins.feeds["q"], [](int64_t, int64_t col, float x) { return col == 5 ? 0 : x; });
    Change(twins.feeds[name], edit);
    ExpectFastTwinsAgree(NearMiss(twins));
  }
}

TEST(FastAttention, TheFutureChangesNoBit) {
  constexpr int64_t kFirstBad = 61;
  const TwinCase clean = Head(100, 100, 32, 32, {{"is_causal", int64_t{1}}});
  ForEachSimdTarget([&] {
    if (!HasInt16()) return;
    const Tensor expected = Rows(Result(clean), 0, kFirstBad);
    for (const char* const name : {"q", "k", "v"}) {
      for (const float bad : {1e6F, 1e30F, kInf, kNaN}) {
        TwinCase twins = clean;
        Change(twins.feeds[name],
               [&](int64_t row, int64_t col, float x) { return row >= kFirstBad && col < 2 ? bad : x; });
        EXPECT_THAT(Rows(Result(twins), 0, kFirstBad), TensorEq(expected)) << bad << " in " << name;
      }
    }
  });
}

TEST(FastAttention, PaddingChangesNoBit) {
  for (const float hidden : {-kInf, kLowest, -1e4F}) {
    const auto is_padding = [](int64_t key) { return key < 3 || key == 40 || key > 130; };
    TwinCase clean = Head(96, 150, 32, 32);
    AddMask(clean, [&](int64_t, int64_t key, float) { return is_padding(key) ? hidden : 0; });
    TwinCase twins = clean;
    // Only a mask near the lowest float hides anything at all, and only at the ends of a row.
    const Edit spoil = [&](int64_t key, int64_t, float x) {
      return !is_padding(key) ? x : hidden == -1e4F || key == 40 ? 200 * x : kNaN;
    };
    Change(twins.feeds["k"], spoil);
    Change(twins.feeds["v"], spoil);
    ExpectFastTwinsAgree(clean);
    ForEachSimdTarget([&] { EXPECT_THAT(Result(twins), TensorEq(Result(clean))) << hidden; });
  }
}

// The Plan computes only the rows that the sum reads, so the others hold anything, and a NaN there has no effect.
TEST(FastAttention, ReadsNoRowThatWasSkipped) {
  constexpr int64_t kTokens = 150;
  constexpr int64_t kWidth = 64;
  const auto is_padding = [](int64_t sample, int64_t token) {
    return sample == 0 ? token < 13 || token > 122 : sample == 1 ? token > 20 : token == 70;
  };
  TwinCase twins = {.ops = {},
                    .feeds = {{"x", RandomFloats({3, kTokens, kWidth})}, {"mask", RandomFloats({3, kTokens})}},
                    .constants = {{"heads", List({0, 0, 2, -1})},
                                  {"rows", List({0, 0, -1})},
                                  {"middle", List({1, 2})},
                                  {"end", List({-1})},
                                  {"tokens", List({1})},
                                  {"one", Float(1)},
                                  {"hiding", Float(kLowest)}}};
  for (const std::string name : {"q", "k", "v"}) {
    twins.constants[name + "_w"] = Weights({kWidth, kWidth}, kWidth);
    twins.ops.insert(twins.ops.end(), {{"FC", {"x", name + "_w"}, {name}, {{"axis", int64_t{-1}}}},
                                       {"Reshape", {name, "heads"}, {name}},
                                       {"Transpose", {name}, {name}, {{"perm", Shape{0, 2, 1, 3}}}}});
  }
  twins.ops.insert(twins.ops.end(), {{"Sub", {"one", "mask"}, {"t"}},
                                     {"Mul", {"t", "hiding"}, {"t"}},
                                     {"ExpandDims", {"t", "middle"}, {"bias"}},
                                     {"BatchMatMul", {"q", "k"}, {"t"}, {{"trans_b", int64_t{1}}}},
                                     {"Add", {"t", "bias"}, {"t"}},
                                     {"Softmax", {"t"}, {"t"}},
                                     {"BatchMatMul", {"t", "v"}, {"t"}},
                                     {"Transpose", {"t"}, {"t"}, {{"perm", Shape{0, 2, 1, 3}}}},
                                     {"Reshape", {"t", "rows"}, {"t"}},
                                     {"ExpandDims", {"mask", "end"}, {"weights"}},
                                     {"Mul", {"t", "weights"}, {"t"}},
                                     {"ReduceSum", {"t", "tokens"}, {"y"}}});
  Change(twins.feeds["mask"],
         [&](int64_t sample, int64_t token, float) { return is_padding(sample, token) ? 0.F : 1.F; });
  twins.tolerance = kTolerance;
  ExpectFastTwinsAgree(twins);

  const Tensor expected = Result(twins);
  float* const x = twins.feeds["x"].mutable_data<float>();
  for (int64_t row = 0; row < 3 * kTokens; ++row) {
    if (is_padding(row / kTokens, row % kTokens)) x[row * kWidth] = kNaN;
  }
  EXPECT_THAT(Result(twins), TensorEq(expected));
}

TEST(FastAttention, WhatIsNotFiniteReachesTheQueriesThatSeeIt) {
  for (const char* const name : {"q", "k", "v"}) {
    for (const float bad : {kInf, kNaN}) {
      TwinCase twins = Head(100, 100, 32, 32, {{"is_causal", int64_t{1}}});
      Change(twins.feeds[name], [&](int64_t row, int64_t col, float x) { return row == 70 && col == 9 ? bad : x; });
      ForEachSimdTarget(
          [&] { EXPECT_LE(RelativeError(Result(twins), Result(twins, kTuned)), kTolerance) << bad << " in " << name; });
    }
  }
}

TEST(FastAttention, TheOtherSamplesChangeNoBit) {
  TwinCase batch = Head(100, 100, 32, 32);
  TwinCase alone = batch;
  for (auto& [name, feed] : batch.feeds) {
    feed = RandomFloats({13, 1, 100, 32});
    feed.mutable_data<float>()[7] = 1e9F;
    alone.feeds[name] = Rows(feed, 500, 100).Reshaped({1, 1, 100, 32});
  }
  for (const int threads : {1, 3}) {
    const Options options = {.threads = threads, .precision = Precision::kFast};
    EXPECT_THAT(Rows(Result(batch, options), 500, 100), TensorEq(Rows(Result(alone, options), 0, 100)));
  }
}

}  // namespace
}  // namespace caffe2_lite
