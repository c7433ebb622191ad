// Layers under Precision::kFast, whose operands are rounded to int16.
#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <vector>

#include "operators/common/converter.h"
#include "operators/cpu/simd/gemm.h"
#include "tests/operators/literals.h"
#include "tests/operators/twins.h"

namespace caffe2_lite {
namespace {

// Rounding both operands of a product to float16 gives this error.
constexpr double kOneLayer = 2.9e-4;
const Options kFast = {.threads = 1, .precision = Precision::kFast};

// The matrix with each element replaced by `edit(row, col, element)`.
Tensor Edited(const Tensor& matrix, const std::function<float(int64_t, int64_t, float)>& edit) {
  Tensor edited = matrix.Clone();
  const int64_t cols = matrix.shape().back();
  float* const values = edited.mutable_data<float>();
  for (int64_t i = 0; i < matrix.size(); ++i) values[i] = edit(i / cols, i % cols, values[i]);
  return edited;
}

Tensor Row(const Tensor& matrix, int64_t row) {
  const int64_t size = matrix.size() / matrix.shape()[0];
  Shape shape = matrix.shape();
  shape[0] = 1;
  return Floats(shape, {matrix.data<float>() + row * size, matrix.data<float>() + (row + 1) * size});
}

TwinCase Layer(const Tensor& x, const Tensor& w) {
  return {{{"FC", {"x", "w"}, {"y"}}}, {{"x", x}}, {{"w", w}}, {"y"}, kOneLayer};
}

Tensor Result(const TwinCase& twins, const Options& options = kFast) {
  const Net net = {.name = "fast", .ops = twins.ops, .outputs = twins.outputs};
  return CompiledNet(net, twins.feeds, twins.constants, options).Run(twins.feeds)[0];
}

TEST(FastFC, AgreesOnOddAndTailSizes) {
  for (int round = 0; round < 24; ++round) {
    const int64_t m = round % 8 == 0 ? 260 : round % 8;
    const int64_t k = round % 3 == 0 ? RandomInt(1020, 2100) : RandomInt(128, 260);
    const int64_t n = m == 1 ? RandomInt(256, 600) : RandomInt(64, 140);
    SCOPED_TRACE(StrCat(m, "x", k, "x", n));
    const bool transposed = round % 2 == 0;
    ExpectFastTwinsAgree({{{transposed ? "FCTransposed" : "FC", {"x", "w", "b"}, {"t"}},
                           {"Add", {"t", "z"}, {"t"}},
                           {round % 4 < 2 ? "Relu" : "Tanh", {"t"}, {"y"}}},
                          {{"x", RandomFloats({m, k})}, {"z", RandomFloats({m, n})}},
                          {{"w", Weights(transposed ? Shape{k, n} : Shape{n, k}, k)}, {"b", RandomFloats({n})}},
                          {"y"},
                          kOneLayer});
  }
  ExpectFastTwinsAgree(NearMiss(Layer(RandomFloats({0, 64}), Weights({128, 64}, 64))));
}

TEST(FastFC, AgreesInAGatedBlock) {
  for (const int64_t m : {2, 20}) {
    ExpectFastTwinsAgree({{{"FC", {"x", "v"}, {"gate"}},
                           {"Sigmoid", {"gate"}, {"gate"}},
                           {"FC", {"x", "w"}, {"up"}},
                           {"Mul", {"gate", "up"}, {"y"}}},
                          {{"x", RandomFloats({m, 400})}},
                          {{"v", Weights({350, 400}, 400)}, {"w", Weights({350, 400}, 400)}},
                          {"y"},
                          kOneLayer});
  }
}

TEST(FastFC, RoundsWeightsThatAreStoredAsHalves) {
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    ExpectFastTwinsAgree({{{"WidenHalves", {"halves"}, {"w"}}, {"FC", {"x", "w"}, {"y"}}},
                          {{"x", RandomFloats({9, 130})}},
                          {{"halves", Converted(Weights({75, 130}, 130), dtype)}},
                          {"y"},
                          kOneLayer});
  }
}

// A row that is parallel to a column makes the largest sum there can be.
TEST(FastFC, NeverOverflows) {
  for (const int64_t k : {128, 511, 512, 513, 100'000}) {
    SCOPED_TRACE(k);
    const Tensor w = Edited(RandomFloats({64, k}), [](int64_t, int64_t, float v) { return v < 0 ? -3.F : 3.F; });
    for (const float sign : {1.F, -1.F}) {
      const Tensor x = Edited(Row(w, 5), [&](int64_t, int64_t, float v) { return v * sign; });
      ForEachSimdTarget([&] {
        const double expected = 9.0 * static_cast<double>(k) * sign;
        EXPECT_NEAR(Result(Layer(x, w)).data<float>()[5], expected, 1e-3 * std::abs(expected));
      });
    }
  }
  const Tensor spike = Edited(RandomFloats({2, 64}), [](int64_t i, int64_t k, float) {
    return k != 3 ? 0.F : i == 0 ? 7.F : -7.F;
  });
  ExpectFastTwinsAgree(Layer(spike, Weights({128, 64}, 64)));
}

TEST(FastFC, IsAsAccurateAtAnyDepth) {
  ExpectFastTwinsAgree(Layer(RandomFloats({13, 90'001}), Weights({64, 90'001}, 90'001)));
}

TEST(FastFC, GivesTheBiasForARowOfZeros) {
  const Tensor bias = RandomFloats({70});
  TwinCase layer = Layer(Edited(RandomFloats({3, 1100}), [](int64_t i, int64_t, float v) { return i == 1 ? 0 : v; }),
                         Weights({70, 1100}, 1100));
  layer.ops[0].inputs.emplace_back("b");
  layer.constants["b"] = bias;
  ForEachSimdTarget([&] { EXPECT_THAT(Row(Result(layer), 1).Reshaped({70}), TensorEq(bias)); });
}

// Among ordinary rows, one of each kind that cannot be rounded. The residual is added in place.
TEST(FastFC, MultipliesInFloat32WhatItCannotRound) {
  constexpr int64_t kDepth = 1100;
  const auto spoil = [](int64_t i, int64_t k, float v) {
    if (k == 1050 && (i == 0 || i == 8)) return i == 0 ? kNaN : -kInf;
    return i == 9 ? v * 1e30F : i == 19 ? v * 1e-30F : v;
  };
  const Tensor x = Edited(RandomFloats({20, kDepth}), spoil);
  const TwinCase layer = {{{"Sub", {"z", "z"}, {"zeros"}}, {"FC", {"x", "w"}, {"t"}}, {"Add", {"t", "zeros"}, {"y"}}},
                          {{"x", x}, {"z", RandomFloats({20, 150})}},
                          {{"w", Weights({150, kDepth}, kDepth)}}};
  ForEachSimdTarget([&] {
    const Tensor exact = Result(layer, kTuned);
    for (const int threads : {1, 3}) {
      const Tensor fast = Result(layer, {.threads = threads, .precision = Precision::kFast});
      for (int64_t i = 0; i < 20; ++i) {
        const double error = RelativeError(Row(fast, i), Row(exact, i));
        EXPECT_EQ(error > 0, HasInt16() && i != 0 && i != 8 && i != 9 && i != 19) << i;
        EXPECT_LE(error, kOneLayer) << i;
      }
    }
  });
}

TEST(FastFC, GivesARowTheSameBitsInAnyBatch) {
  const Tensor w = Weights({300, 1500}, 1500);
  // The rows differ in scale by 12 orders, and every third is so sparse that it is faster in float32.
  const Tensor x = Edited(RandomFloats({13, 1500}), [](int64_t i, int64_t, float v) {
    return (i % 3 == 1 && v < 0.9F ? 0 : v) * std::pow(10.F, static_cast<float>(i - 6));
  });
  ForEachSimdTarget([&] {
    const Tensor all = Result(Layer(x, w));
    const Tensor plain = Result(Layer(x, w), kPlain);
    for (int64_t i = 0; i < 13; ++i) {
      EXPECT_THAT(Result(Layer(Row(x, i), w)), TensorEq(Row(all, i)));
      EXPECT_LE(RelativeError(Row(all, i), Row(plain, i)), i % 3 == 1 ? 1e-6 : kOneLayer);
    }
  });
}

// With AVX2 alone a tile of several rows crosses its words, unless an element is too large, and one row never does.
TEST(FastFC, GivesTheSameBitsWithCrossedWords) {
  for (const int64_t k : {256, 1056}) {
    // In each column some weights are as large as they may be, and so are some elements of each row, on both sides of
    // the limit.
    const Tensor w =
        Edited(Weights({150, k}, 1), [](int64_t j, int64_t i, float v) { return (i + j) % 150 < 2 ? 9 : v; });
    const Tensor x = Edited(RandomFloats({27, k}), [](int64_t row, int64_t i, float v) {
      return i >= (row % 9 == 8 ? 3 : 5) ? v : row % 2 == 0 ? 300.F : -300.F;
    });
    TwinCase layer = Layer(x, w);
    layer.tolerance = 2 * kOneLayer;  // The large weights leave the others half the range.
    ExpectFastTwinsAgree(layer);
    ForEachSimdTarget([&] {
      const Tensor all = Result(layer);
      for (int64_t i = 0; i < 27; i += 2) EXPECT_THAT(Result(Layer(Row(x, i), w)), TensorEq(Row(all, i)));
    });
  }
}

TEST(FastFC, PartsManyRowsIntoSparseAndDense) {
  const auto thin = [](int64_t i, int64_t, float v) { return i % 7 < 3 && v < 0.9F ? 0 : v; };
  ExpectFastTwinsAgree(Layer(Edited(RandomFloats({530, 260}), thin), Weights({130, 260}, 260)));
}

TEST(FastFC, DoesNotDependOnTheUnitsOfInputsOrOutputs) {
  const auto unit = [](int64_t i) { return std::pow(10.F, static_cast<float>(i % 9 - 4)); };
  const auto input_unit = [](int64_t i) { return std::pow(10.F, static_cast<float>(i % 13 - 6)); };
  const Tensor x = Edited(RandomFloats({200, 90}), [&](int64_t, int64_t k, float v) { return v * input_unit(k); });
  const Tensor w =
      Edited(Weights({99, 90}, 90), [&](int64_t j, int64_t k, float v) { return v * unit(j) / input_unit(k); });
  const auto in_own_units = [&](const Tensor& y) {
    return Edited(y, [&](int64_t, int64_t j, float v) { return v / unit(j); });
  };
  ExpectFastTwinsAgree(Layer(x, w));
  EXPECT_LE(RelativeError(in_own_units(Result(Layer(x, w))), in_own_units(Result(Layer(x, w), kPlain))), kOneLayer);
}

TEST(FastFC, TakesAnInputOfAlmostAnySizeWhoseWeightsMakeUpForIt) {
  for (const float unit : {1e12F, 1e20F, 1e30F}) {
    SCOPED_TRACE(unit);
    ExpectFastTwinsAgree(
        Layer(Edited(RandomFloats({9, 128}), [&](int64_t, int64_t k, float v) { return k == 3 ? v * unit : v; }),
              Edited(Weights({70, 128}, 128), [&](int64_t, int64_t k, float v) { return k == 3 ? v / unit : v; })));
  }
}

TEST(FastFC, BearsOutliersAndDeadUnits) {
  const Tensor x = Edited(RandomFloats({9, 300}), [](int64_t, int64_t k, float v) { return k == 7 ? v * 1e4F : v; });
  // The loud input is not read at all.
  const Tensor w = Edited(Weights({70, 300}, 300), [](int64_t j, int64_t k, float v) {
    return j == 3 || k == 7 ? 0 : j == 4 || k == 8 ? v * 1e-38F : v;
  });
  ExpectFastTwinsAgree(Layer(x, w));
  ExpectFastTwinsAgree(Layer(x, Weights({70, 300}, 300)));
}

TEST(FastFC, GivesZerosOrNaNForWeightsOfZero) {
  const Tensor x =
      Edited(RandomFloats({5, 200}), [](int64_t i, int64_t k, float v) { return i == 2 && k == 7 ? kInf : v; });
  const Tensor expected = Edited(RandomFloats({5, 80}), [](int64_t i, int64_t, float) { return i == 2 ? kNaN : 0; });
  ForEachSimdTarget(
      [&] { EXPECT_EQ(RelativeError(Result(Layer(x, Tensor(DType::kFloat32, {80, 200}))), expected), 0); });
}

TEST(FastFC, StaysExactWhereItWouldGainNothing) {
  for (const auto [k, n] : {std::array<int64_t, 2>{3, 256}, {20, 128}, {64, 64}, {2048, 10}})
    ExpectFastTwinsAgree(NearMiss(Layer(RandomFloats({50, k}), Weights({n, k}, k))));
}

TEST(FastFC, StaysExactWhereItWouldLoseTooMuch) {
  const Tensor x = RandomFloats({5, 200});
  const Tensor w = Weights({80, 200}, 200);
  const std::function<float(int64_t, int64_t, float)> edits[] = {
      [](int64_t j, int64_t k, float v) { return std::abs(k - 2 * j) < 5 ? v : 0; },  // A bank of filters.
      [](int64_t j, int64_t k, float v) { return (j < 40) == (k < 100) ? v : 0; },    // Two diagonal blocks.
      [](int64_t j, int64_t k, float v) { return (j + k) % 4 < 2 ? v : 0; },          // Half are pruned.
      [](int64_t j, int64_t k, float v) { return j != 9   ? v
                                                 : k == 4 ? 1e-3F
                                                          : 0; },  // One input is passed on.
      [](int64_t j, int64_t k, float v) { return j == 9 && k == 4 ? 1e5F : v; },
      [](int64_t j, int64_t k, float v) { return j == 9 && k == 4 ? kInf : v; },
      [](int64_t j, int64_t k, float v) { return j == 9 && k == 4 ? kNaN : v; },
      [](int64_t, int64_t, float v) { return v * 1e-35F; },
      [](int64_t, int64_t, float v) { return v * 1e35F; },
  };
  for (const auto& edit : edits) ExpectFastTwinsAgree(NearMiss(Layer(x, Edited(w, edit))));
}

TEST(Int16Gemm, GathersAndScattersRowsThatItCannotRound) {
  constexpr int64_t kSide = 64;
  const std::vector<int64_t> offsets = {2 * kSide, 0, kSide};
  const Tensor x =
      Edited(RandomFloats({3, kSide}), [](int64_t i, int64_t k, float v) { return i + k == 0 ? kInf : v; });
  const Tensor w = Weights({kSide, kSide}, kSide);
  const Tensor expected = Result(Layer(x, w), kPlain);
  ForEachSimdTarget([&] {
    simd::PackedMatrices b(1, kSide, kSide);
    b.Set(0, {w.data<float>(), kSide, kSide, 1, kSide});
    b = b.WithInt16(1);
    ASSERT_EQ(b[0].has_int16(), HasInt16());
    Tensor y(DType::kFloat32, {3, kSide});
    simd::Multiply({.a = {x.data<float>(), 3, 0, offsets.data()},
                    .b = b[0],
                    .c = y.mutable_data<float>(),
                    .c_stride = kSide,
                    .c_offsets = offsets.data()});
    EXPECT_LE(RelativeError(y, expected), kOneLayer);
  });
}

TwinCase Convolution(const char* type, const Tensor& x, const Shape& w, const Args& args) {
  const int64_t outputs = std::string_view(type) == "Conv" ? w[0] : w[1];
  return {{{type, {"x", "w", "b"}, {"t"}, args}, {"Relu", {"t"}, {"y"}}},
          {{"x", x}},
          {{"w", Weights(w, NumElements(w) / outputs)}, {"b", RandomFloats({outputs})}},
          {"y"},
          kOneLayer};
}

TEST(FastConv, AgreesInEveryDimension) {
  const auto expect = [](const char* type, const Shape& x, const Shape& w, const Args& args) {
    SCOPED_TRACE(StrCat(type, " of ", x, " by ", w));
    ExpectFastTwinsAgree(Convolution(type, RandomFloats(x), w, args));
  };
  expect("Conv", {2, 37, 60}, {70, 37, 3}, {{"strides", Shape{3}}, {"pads", Shape{2, 1}}});
  expect("Conv", {2, 65, 7, 9}, {67, 65, 1, 1}, {});
  expect("Conv", {1, 3, 20, 23}, {64, 3, 7, 7}, {{"strides", Shape{2, 2}}, {"pads", Shape{3, 3, 3, 3}}});
  expect("Conv", {1, 131, 7, 9}, {66, 131, 3, 3}, {{"strides", Shape{2, 2}}, {"dilations", Shape{1, 2}}});
  expect("Conv", {1, 80, 6, 6}, {130, 40, 2, 2}, {{"group", int64_t{2}}});
  expect("Conv", {1, 11, 4, 5, 6}, {64, 11, 2, 3, 3}, {{"pads", Shape{0, 1, 1, 1, 0, 1}}});
  expect("ConvTranspose", {2, 65, 60}, {65, 35, 4}, {{"strides", Shape{2}}, {"pads", Shape{1, 1}}});
  expect("ConvTranspose", {1, 70, 9, 9}, {70, 64, 2, 2}, {{"strides", Shape{2, 2}}});
  expect("ConvTranspose", {2, 100, 2, 2}, {100, 9, 4, 4}, {});
}

TEST(FastConv, StaysExactOnAFewPixelsInAnyBatch) {
  for (const int64_t batch : {1, 50})
    ExpectFastTwinsAgree(NearMiss(Convolution("Conv", RandomFloats({batch, 128, 4}), {64, 128, 3}, {})));
}

TEST(FastConv, KeepsEachWindowToItself) {
  const Args args = {{"strides", Shape{2}}};
  // The signal fades by 12 orders of magnitude, and has an infinity at one step.
  const Tensor x = Edited(RandomFloats({1, 40, 60}), [](int64_t channel, int64_t t, float v) {
    return channel == 5 && t == 2 ? kInf : v * std::pow(10.F, -static_cast<float>(t) / 5);
  });
  TwinCase conv = Convolution("Conv", x, {64, 40, 2}, args);
  conv.ops = {{"Conv", {"x", "w"}, {"t"}, args}, {"Transpose", {"t"}, {"y"}, {{"perm", Shape{2, 1, 0}}}}};
  ExpectFastTwinsAgree(conv);
  const Tensor fast = Result(conv);
  const Tensor plain = Result(conv, kPlain);
  for (int64_t t = 0; t < 30; ++t) EXPECT_LE(RelativeError(Row(fast, t), Row(plain, t)), kOneLayer) << t;
}

TEST(FastConv, AgreesInAChain) {
  ExpectFastTwinsAgree({{{"Conv", {"x", "w0"}, {"t"}},
                         {"Relu", {"t"}, {"t"}},
                         {"Conv", {"t", "w1"}, {"t"}, {{"group", int64_t{150}}, {"auto_pad", "SAME_UPPER"}}},
                         {"Conv", {"t", "w2"}, {"t"}},
                         {"Add", {"t", "x"}, {"y"}}},
                        {{"x", RandomFloats({2, 65, 23, 19})}},
                        {{"w0", Weights({150, 65, 1, 1}, 65)},
                         {"w1", Weights({150, 1, 3, 3}, 9)},
                         {"w2", Weights({65, 150, 1, 1}, 150)}},
                        {"y"},
                        kOneLayer});
}

}  // namespace
}  // namespace caffe2_lite
