// Each tuned kernel against its plain twin, on odd, empty and tail sizes.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "operators/nn/pool.h"
#include "tests/operators/literals.h"
#include "tests/operators/twins.h"

namespace caffe2_lite {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::Not;

// Scaled so that sums of `depth` products stay near 1.
Tensor Weights(Shape shape, int64_t depth) {
  const float bound = 1 / std::sqrt(static_cast<float>(std::max<int64_t>(depth, 1)));
  return RandomFloats(std::move(shape), -bound, bound);
}

TEST(Activations, AgreeOverTheWholeRange) {
  std::vector<float> values = {0, -0.F, kInf, -kInf, kNaN, 88.5, 89, -87, -104, 1e30F, -1e30F};
  for (float x = 1e-30F; x < 200; x *= x < 0.01F ? 7 : 1.01F) values.insert(values.end(), {x, -x});
  const Tensor x = Floats({std::ssize(values)}, values);
  for (const char* type :
       {"Affine", "Elu", "Erf", "Exp", "Gelu", "HardSigmoid", "HardSwish", "LeakyRelu", "Relu", "Scale", "ScaledTanh",
        "Sigmoid", "Softplus", "Softsign", "Swish", "Tanh", "ThresholdedRelu"}) {
    SCOPED_TRACE(type);
    // These subtract nearly equal numbers. The others are accurate relative to their result, however small.
    const std::string_view name = type;
    const double atol = name == "Gelu" || name.starts_with("Hard") ? 3e-7 : 1e-35;
    ForEachSimdTarget([&] { EXPECT_THAT(RunOp(type, {x}), TensorNear(RunOp(type, {x}, {}, kPlain), 1e-6, atol)); });
  }
  ExpectTwinsAgree({{{"Gelu", {"x"}, {"y"}, {{"approximate", "tanh"}}}}, {{"x", x}}});
  ExpectTwinsAgree({{{"Clip", {"x", "low"}, {"y"}}}, {{"x", x}, {"low", Floats({}, {-1})}}});
}

TEST(RowKernels, AgreeOnEveryTailLength) {
  for (const int64_t n : {0, 1, 3, 15, 16, 17, 50, 9001}) {
    SCOPED_TRACE(n);
    const TensorMap x = {{"x", RandomFloats({5, n}, -8, 8)}};
    const TensorMap parameters = {{"a", RandomFloats({n}, 0.5, 2)}, {"b", RandomFloats({n})}};
    ExpectTwinsAgree({{{"Tanh", {"x"}, {"y"}}}, x});
    ExpectTwinsAgree({{{"Softmax", {"x"}, {"y"}}}, x});
    ExpectTwinsAgree({{{"LayerNormalization", {"x", "a", "b"}, {"y"}}}, x, parameters});
    ExpectTwinsAgree({{{"LayerNormalization", {"x", "a"}, {"y"}}}, x, parameters});
    ExpectTwinsAgree({{{"SpatialBN", {"x", "a", "b", "b", "a"}, {"y"}}}, x, parameters});
    ExpectTwinsAgree(
        {{{"SpatialBN", {"x", "a", "b", "b", "a"}, {"y"}}}, {{"x", RandomFloats({1, n, 19})}}, parameters});
  }
}

TEST(RowKernels, SoftmaxAgreesOnInfinitiesAndNans) {
  const Tensor x = Floats({5, 2}, {-kInf, 1, -kInf, -kInf, kInf, 1, kNaN, 1, -3e38F, 3e38F});
  ExpectTwinsAgree({{{"Softmax", {"x"}, {"y"}}}, {{"x", x}}});
}

TEST(PackedFC, AgreesOnEveryTileShape) {
  for (int64_t m = 0; m <= 9; ++m) {
    for (const int64_t n : {0, 1, 7, 16, 24, 41, 64, 67}) {
      const int64_t k = RandomInt(0, 9);
      SCOPED_TRACE(StrCat(Shape{m, n, k}));
      EXPECT_THAT(ExpectTwinsAgree({{{"FC", {"x", "w", "b"}, {"y"}}},
                                    {{"x", RandomFloats({m, k})}},
                                    {{"w", Weights({n, k}, k)}, {"b", RandomFloats({n})}}}),
                  ElementsAre("PackedFC"));
    }
  }
}

TEST(PackedFC, AgreesAcrossBlocksWithEveryEpilogue) {
  for (const Shape& s : {Shape{1, 300, 1030}, Shape{13, 130, 513}, Shape{700, 70, 300}}) {
    for (const char* activation : {"Relu", "Gelu"}) {
      SCOPED_TRACE(StrCat(s, activation));
      // The residual is computed, so that the result may overwrite it.
      const TwinCase twins = {{{"Abs", {"z"}, {"residual"}},
                               {"FCTransposed", {"x", "w", "b"}, {"t"}},
                               {"Add", {"residual", "t"}, {"t"}},
                               {activation, {"t"}, {"y"}}},
                              {{"x", RandomFloats({s[0], s[2]})}, {"z", RandomFloats({s[0], s[1]})}},
                              {{"w", Weights({s[2], s[1]}, s[2])}, {"b", RandomFloats({s[1]})}}};
      EXPECT_THAT(ExpectTwinsAgree(twins), ElementsAre("Abs", "PackedFC"));
    }
  }
}

TEST(PackedFC, KeepsANanThroughRelu) {
  ExpectTwinsAgree({{{"FC", {"x", "w"}, {"t"}}, {"Relu", {"t"}, {"y"}}},
                    {{"x", Floats({3, 1}, {kNaN, kInf, 1})}},
                    {{"w", Floats({2, 1}, {1, -1})}}});
}

TEST(BatchMatMul, AgreesWithTransposesAndBroadcasting) {
  for (int round = 0; round < 40; ++round) {
    const int64_t m = RandomInt(0, 40), n = RandomInt(0, 70), k = RandomInt(0, 40);
    const int64_t trans_a = round % 2, trans_b = round / 2 % 2;
    const TensorMap feeds = {{"a", RandomFloats({RandomInt(0, 1) * 2 + 1, 1, trans_a ? k : m, trans_a ? m : k})},
                             {"b", Weights({RandomInt(1, 4), trans_b ? n : k, trans_b ? k : n}, k)}};
    SCOPED_TRACE(round);
    ExpectTwinsAgree({{{"BatchMatMul", {"a", "b"}, {"y"}, {{"trans_a", trans_a}, {"trans_b", trans_b}}}}, feeds});
  }
}

// Conv, a residual that has the same shape because it is the same Conv, and an activation.
void ExpectConvTwinsAgree(const Shape& x, const Shape& w, const Args& args, const char* activation = "Relu",
                          const std::string& type = "Conv") {
  SCOPED_TRACE(StrCat(x, " * ", w));
  const int64_t depth = NumElements(ShapeView(w).subspan(1));
  const TwinCase twins = {
      {{type, {"x", "v"}, {"residual"}, args},
       {type, {"x", "w", "b"}, {"t"}, args},
       {"Add", {"t", "residual"}, {"t"}},
       {activation, {"t"}, {"y"}}},
      {{"x", RandomFloats(x)}},
      {{"v", Weights(w, depth)}, {"w", Weights(w, depth)}, {"b", RandomFloats({w[type == "Conv" ? 0 : 1]})}}};
  EXPECT_THAT(ExpectTwinsAgree(twins),
              AllOf(Contains("ChannelsLast" + type), Not(Contains("Add")), Not(Contains(activation))));
}

// A random window, and an input that it fits.
struct RandomWindow {
  RandomWindow(int64_t batch, int64_t channels) : x({batch, channels}) {
    const int64_t rank = RandomInt(1, 3);
    Shape strides, dilations, pads(2 * rank);
    for (int64_t& pad : pads) pad = RandomInt(0, 2);
    for (int64_t i = 0; i < rank; ++i) {
      kernel.push_back(RandomInt(1, 3));
      strides.push_back(RandomInt(1, 3));
      dilations.push_back(RandomInt(1, 2));
      x.push_back((kernel[i] - 1) * dilations[i] + RandomInt(1, 24 / rank / rank + 1));
    }
    args = {{"kernel_shape", kernel}, {"strides", strides}, {"dilations", dilations}, {"pads", pads}};
  }

  Shape x;
  Shape kernel;
  Args args;
};

TEST(ChannelsLastConv, AgreesOnRandomWindows) {
  for (int round = 0; round < 90; ++round) {
    const bool depthwise = round % 3 == 0;
    const int64_t groups = depthwise ? RandomInt(1, 35) : round % 3 == 1 ? 1 : RandomInt(2, 3);
    const int64_t inputs = depthwise ? 1 : RandomInt(0, 6);
    RandomWindow window(RandomInt(0, 5) / 2, groups * inputs);
    Shape w = {groups * (depthwise ? 1 : RandomInt(1, 20)), inputs};
    w.insert(w.end(), window.kernel.begin(), window.kernel.end());
    window.args.Set("group", groups);
    ExpectConvTwinsAgree(window.x, w, window.args, round % 2 == 0 ? "Relu" : "Sigmoid");
  }
}

TEST(ChannelsLastConv, AgreesOnLongSumsAndManyPixels) {
  ExpectConvTwinsAgree({1, 180, 5, 5}, {20, 180, 3, 3}, {{"pads", Shape{1, 1, 1, 1}}});
  ExpectConvTwinsAgree({1, 70, 7, 7}, {9, 70, 3, 3}, {{"dilations", Shape{2, 2}}});
  ExpectConvTwinsAgree({2, 24, 40, 41}, {33, 24, 1, 1}, {});
  ExpectConvTwinsAgree({2, 12, 19, 21}, {15, 4, 1, 1}, {{"group", int64_t{3}}});
  ExpectConvTwinsAgree({2, 12, 19, 21}, {15, 4, 3, 2}, {{"group", int64_t{3}}});
  ExpectConvTwinsAgree({2, 20, 40, 41}, {20, 1, 3, 3}, {{"group", int64_t{20}}, {"auto_pad", "SAME_LOWER"}});
}

TEST(ChannelsLastConv, AgreesOnWinogradTiles) {
  ExpectConvTwinsAgree({1, 16, 12, 12}, {16, 16, 3, 3}, {{"pads", Shape{1, 1, 1, 1}}});
  ExpectConvTwinsAgree({2, 19, 13, 15}, {5, 19, 3, 3}, {}, "Sigmoid");
  ExpectConvTwinsAgree({1, 33, 9, 11}, {70, 33, 3, 3}, {{"pads", Shape{2, 0, 3, 1}}});
  ExpectConvTwinsAgree({3, 40, 46, 45}, {48, 40, 3, 3}, {{"pads", Shape{1, 1, 1, 1}}});
}

TEST(ChannelsLastConvTranspose, AgreesOnRandomWindows) {
  for (int round = 0; round < 30; ++round) {
    RandomWindow window(RandomInt(0, 5) / 2, RandomInt(0, 6));
    for (size_t i = 2; i < window.x.size(); ++i) window.x[i] += 4;  // More than the padding crops.
    Shape w = {window.x[1], round == 0 ? 131 : RandomInt(1, 20)};
    w.insert(w.end(), window.kernel.begin(), window.kernel.end());
    ExpectConvTwinsAgree(window.x, w, window.args, round % 2 == 0 ? "Relu" : "Sigmoid", "ConvTranspose");
  }
}

TEST(Conv, AgreesWithFedWeights) {
  for (const char* type : {"Conv", "ConvTranspose"}) {
    ExpectTwinsAgree(
        {{{type, {"x", "w", "b"}, {"y"}, {{"strides", Shape{2, 1}}, {"pads", Shape{1, 0, 0, 1}}}}},
         {{"x", RandomFloats({2, 5, 9, 7})}, {"w", RandomFloats({5, 5, 2, 3})}, {"b", RandomFloats({5})}}});
  }
}

TEST(ChannelsLastPool, AgreesOnRandomWindows) {
  for (int round = 0; round < 60; ++round) {
    const PoolType& type = kPoolTypes[round % std::size(kPoolTypes)];
    RandomWindow window(RandomInt(0, 5) / 2, RandomInt(1, 35));
    window.args.Set("ceil_mode", RandomInt(0, 1));
    if (!type.is_max) window.args.Set("count_include_pad", RandomInt(0, 1));
    Shape to_last(window.x.size());
    std::iota(to_last.begin() + 1, to_last.end(), 2);
    to_last.back() = 1;
    Tensor x = RandomFloats(Permute(window.x, to_last));
    if (x.size() > 0) x.mutable_data<float>()[RandomInt(0, x.size() - 1)] = kNaN;
    SCOPED_TRACE(round);
    EXPECT_THAT(ExpectTwinsAgree({{{"Transpose", {"x"}, {"t"}, {{"perm", InversePermutation(to_last)}}},
                                   {std::string(type.name), {"t"}, {"y"}, type.is_global ? Args{} : window.args}},
                                  {{"x", x}}}),
                ElementsAre(StrCat("ChannelsLast", type.name), "Transpose"));
  }
}

TEST(Cells, AgreeOnEveryTailLength) {
  for (const int64_t h : {0, 1, 7, 16, 35}) {
    SCOPED_TRACE(h);
    const auto gates = [&](int64_t count) { return RandomFloats({3, count * h}, -4, 4); };
    ExpectTwinsAgree({{{"LSTMUnit", {"x", "r", "c"}, {"y", "next"}}},
                      {{"x", gates(4)}, {"r", gates(4)}, {"c", gates(1)}},
                      {},
                      {"y", "next"}});
    ExpectTwinsAgree({{{"GRUUnit", {"x", "r", "h"}, {"y"}}}, {{"x", gates(3)}, {"r", gates(3)}, {"h", gates(1)}}});
    ExpectTwinsAgree({{{"GRUReset", {"x", "r", "h"}, {"n"}}, {"GRUUnit", {"x", "r", "h", "n"}, {"y"}}},
                      {{"x", gates(3)}, {"r", gates(2)}, {"h", gates(1)}}});
  }
}

template <class T>
Tensor RandomBytes(Shape shape) {
  Tensor tensor(DTypeOf<T>(), std::move(shape));
  std::generate_n(tensor.mutable_data<T>(), tensor.size(), [] { return static_cast<T>(RandomInt(0, 255)); });
  return tensor;
}

TEST(IntegerProduct, AgreesExactlyOnEveryTile) {
  for (const int64_t m : {0, 1, 2, 3, 4, 5, 6, 103}) {
    for (const auto& [k, n] : {std::pair{0, 3}, {1, 1}, {7, 9}, {32, 16}, {131, 81}}) {
      SCOPED_TRACE(StrCat(m, " x ", k, " x ", n));
      ExpectTwinsAgree({.ops = {{"MatMulInteger", {"a", "b", "a0", "b0"}, {"y"}}},
                        .feeds = {{"a", RandomBytes<uint8_t>({m, k})}, {"a0", RandomBytes<uint8_t>({m})}},
                        .constants = {{"b", RandomBytes<int8_t>({k, n})}, {"b0", RandomBytes<int8_t>({n})}},
                        .tolerance = 0});
    }
  }
}

}  // namespace
}  // namespace caffe2_lite
