// What runs on cuBLAS and cuDNN.
#include <cmath>

#include "tests/operators/cuda/on_gpu.h"

namespace caffe2_lite {
namespace {

using enum DType;
using testing::ElementsAre;

using GpuLayers = GpuTest;

Tensor Small(DType dtype, const Shape& shape) { return As(dtype, RandomFloats(shape, -0.3F, 0.3F)); }

// Windows of 1 to 3 axes with any padding. The input is large enough for one window.
struct RandomWindow {
  explicit RandomWindow(bool dilates) {
    const int64_t rank = RandomInt(1, 3);
    const bool is_symmetric = RandomInt(0, 1) == 0;
    Shape strides, dilations, pads(2 * rank);
    for (int64_t axis = 0; axis < rank; ++axis) {
      const int64_t taps = kernel.emplace_back(RandomInt(1, 3));
      strides.push_back(RandomInt(1, 3));
      const int64_t dilation = dilations.emplace_back(dilates ? RandomInt(1, 2) : 1);
      pads[axis] = RandomInt(0, taps - 1);
      pads[rank + axis] = is_symmetric ? pads[axis] : RandomInt(0, taps - 1);
      input.push_back(taps * dilation + RandomInt(1, 4));
      extra.push_back(RandomInt(0, strides.back() - 1));
    }
    args = {{"kernel_shape", kernel}, {"strides", strides}, {"dilations", dilations}, {"pads", pads}};
  }

  static Shape After(Shape front, const Shape& back) {
    front.insert(front.end(), back.begin(), back.end());
    return front;
  }

  Shape input;
  Shape kernel;
  Shape extra;  // An output_padding.
  Args args;
};

TEST_F(GpuLayers, FullyConnected) {
  for (const DType dtype : {kFloat32, kFloat16}) {
    for (const auto& [m, n, k] : {std::array<int64_t, 3>{1, 1, 1}, {1, 33, 7}, {5, 1, 9}, {37, 19, 65}}) {
      ExpectOpAgrees("FC", {Small(dtype, {m, k}), Small(dtype, {n, k}), Small(dtype, {n})});
      ExpectOpAgrees("FCTransposed", {Small(dtype, {2, m, k}), Small(dtype, {k, n})}, {{"axis", int64_t{-1}}});
    }
  }
  ExpectOpAgrees("FC", {RandomFloats({0, 3}), RandomFloats({2, 3})});
  ExpectGpuAgrees({.ops = {{"FC", {"x", "w", "b"}, {"y"}}},
                   .feeds = {{"x", RandomFloats({3, 0})}, {"w", RandomFloats({2, 0})}, {"b", RandomFloats({2})}},
                   .on_cpu = {"FC"}});
}

TEST_F(GpuLayers, ProductsWithEveryTransposeAndBroadcast) {
  const std::pair<Shape, Shape> batches[] = {{{}, {}},      {{3}, {}},        {{}, {3}},           {{2, 3}, {2, 3}},
                                             {{2, 1}, {3}}, {{2, 3}, {2, 1}}, {{2, 1, 4}, {3, 4}}, {{1}, {1, 1}}};
  for (const auto& [a_batch, b_batch] : batches) {
    for (const int64_t trans_a : {0, 1}) {
      for (const int64_t trans_b : {0, 1}) {
        const DType dtype = RandomInt(0, 2) == 0 ? kFloat16 : kFloat32;
        ExpectOpAgrees("BatchMatMul",
                       {Small(dtype, RandomWindow::After(a_batch, trans_a ? Shape{7, 5} : Shape{5, 7})),
                        Small(dtype, RandomWindow::After(b_batch, trans_b ? Shape{3, 7} : Shape{7, 3}))},
                       {{"trans_a", trans_a}, {"trans_b", trans_b}});
      }
    }
  }
  ExpectOpAgrees("BatchMatMul", {RandomFloats({7}), RandomFloats({2, 7, 3})}, {{"trans_a", int64_t{1}}});
  ExpectOpAgrees("BatchMatMul", {RandomFloats({2, 5, 7}), RandomFloats({7})}, {{"trans_b", int64_t{1}}});
}

TEST_F(GpuLayers, RandomConvolutionsAndTheirTransposes) {
  for (int trial = 0; trial < 60; ++trial) {
    RandomWindow window(/*dilates=*/true);
    const DType dtype = trial % 4 == 0 ? kFloat16 : kFloat32;
    const int64_t groups = RandomInt(1, 3);
    const int64_t inputs = RandomInt(1, 3);
    const int64_t outputs = RandomInt(1, 3);
    window.args.Set("group", groups);
    const Tensor x = Small(dtype, RandomWindow::After({RandomInt(1, 2), groups * inputs}, window.input));
    const Tensor bias = Small(dtype, {groups * outputs});
    ExpectOpAgrees("Conv", {x, Small(dtype, RandomWindow::After({groups * outputs, inputs}, window.kernel)), bias},
                   window.args);
    window.args.Set("output_padding", window.extra);
    ExpectOpAgrees("ConvTranspose",
                   {x, Small(dtype, RandomWindow::After({groups * inputs, outputs}, window.kernel)), bias},
                   window.args);
  }
}

TEST_F(GpuLayers, PaddingThatIsAutomaticOrBeyondTheKernel) {
  const OpInputs inputs = {RandomFloats({1, 2, 6, 7}), RandomFloats({2, 2, 2, 3})};
  for (const char* type : {"Conv", "ConvTranspose"}) {
    for (const char* mode : {"SAME_UPPER", "SAME_LOWER"})
      ExpectOpAgrees(type, inputs, {{"auto_pad", mode}, {"strides", Shape{2, 2}}});
    ExpectOpAgrees(type, inputs, {{"pads", Shape{3, 0, 0, 4}}});
  }
  ExpectOpAgrees("ConvTranspose", inputs, {{"strides", Shape{3, 3}}, {"output_shape", Shape{18, 22}}});
}

TEST_F(GpuLayers, RandomPools) {
  for (int trial = 0; trial < 120; ++trial) {
    RandomWindow window(/*dilates=*/trial % 5 == 0);
    window.args.Set("ceil_mode", RandomInt(0, 1));
    const Tensor x = Small(trial % 4 == 0 ? kFloat16 : kFloat32, RandomWindow::After({2, 3}, window.input));
    ExpectOpAgrees("MaxPool", {x}, window.args);
    window.args.Set("count_include_pad", RandomInt(0, 1));
    ExpectOpAgrees("AveragePool", {x}, window.args);
  }
  const Args args = {{"kernel_shape", Shape{2}}, {"strides", Shape{2}}};
  ExpectOpAgrees("MaxPool", {Floats({1, 1, 6}, {1, NAN, NAN, 1, -2, -3})}, args);
  ExpectOpAgrees("MaxPool", {RandomInts(kInt8, {2, 2, 9}, -128, 127)}, args);
  for (const char* type : {"AveragePool", "MaxPool"})
    ExpectOpAgrees(type, {RandomFloats({1, 4, 2, 12})}, {{"kernel_shape", Shape{3, 2}}, {"strides", Shape{3, 2}}});
  for (const char* type : {"GlobalAveragePool", "GlobalMaxPool"}) ExpectOpAgrees(type, {RandomFloats({2, 5, 7, 7})});
}

TEST_F(GpuLayers, BiasResidualAndActivationAreOneKernel) {
  const TensorMap constants = {{"w", RandomFloats({3, 3, 1, 1})}, {"b", RandomFloats({3})}};
  for (const char* type : {"Conv", "ConvTranspose"}) {
    GpuCase block = {{{type, {"x", "w", "b"}, {"layer"}}, {"Add", {"x", "layer"}, {"sum"}}, {"Relu", {"sum"}, {"y"}}},
                     {{"x", RandomFloats({2, 3, 3, 3})}},
                     constants};
    EXPECT_THAT(ExpectGpuAgrees(block), ElementsAre(type, "ElementwiseChain"));
    block.outputs = {"layer", "sum"};
    EXPECT_THAT(ExpectGpuAgrees(block), ElementsAre(type, "Add"));
  }
  EXPECT_THAT(ExpectGpuAgrees({{{"FC", {"x", "w", "b"}, {"t"}}, {"Gelu", {"t"}, {"y"}}},
                               {{"x", RandomFloats({4, 5})}},
                               {{"w", RandomFloats({3, 5})}, {"b", RandomFloats({3})}}}),
              ElementsAre("FC", "ElementwiseChain"));
}

TEST_F(GpuLayers, AFloat16ProductIsNotRoundedBeforeItsBias) {
  const auto halves = [](const Shape& shape, const std::vector<float>& values) {
    return As(kFloat16, Floats(shape, values));
  };
  EXPECT_THAT(ExpectGpuAgrees({{{"FC", {"x", "w", "b"}, {"t"}}, {"Relu", {"t"}, {"y"}}},
                               {{"x", halves({1, 2}, {200, 200})}},
                               {{"w", halves({2, 2}, {200, 200, 64, 0x1p-8F})}, {"b", halves({2}, {-30000, -12800})}}}),
              ElementsAre("FC", "Relu"));
}

TEST_F(GpuLayers, ABiasOfTheWrongSizeIsNotBroadcast) {
  const Net net = {.name = "net", .ops = {{"FC", {"x", "w", "b"}, {"t"}}, {"Relu", {"t"}, {"y"}}}, .outputs = {"y"}};
  const TensorMap feeds = {{"x", RandomFloats({4, 5})}};
  CompiledNet gpu(net, feeds, {{"w", RandomFloats({3, 5})}, {"b", RandomFloats({1})}}, kCuda);
  EXPECT_THAT(ErrorOf([&] { gpu.Run(feeds); }), testing::HasSubstr("B must have shape [3]"));
}

// TF32 has 10 bits, and so would make this 1 + 2^-12 into 1.
TEST_F(GpuLayers, Float32KeepsItsBits) {
  const Tensor x = Floats({1, 64, 8, 8}, std::vector(4096, 1 + 0x1p-12F));
  const Tensor ones = Floats({64, 64}, std::vector(4096, 1.F));
  ExpectOpAgrees("FC", {x.Reshaped({64, 64}), ones});
  ExpectOpAgrees("Conv", {x, ones.Reshaped({64, 64, 1, 1})});
}

}  // namespace
}  // namespace caffe2_lite
