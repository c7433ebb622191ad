// Single nodes, above all in the forms of old opsets. The expected values are worked out from the standard's text.
#include <cmath>

#include "caffe2_lite/base/check.h"
#include "tests/support/onnx_models.h"

namespace caffe2_lite {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

const TensorMap& Matrix() {
  static const TensorMap feeds = {{"x", Floats({2, 3}, {1, 2, 3, 4, 5, 6})}};
  return feeds;
}

TEST(Rules, AttributesThatBecameInputs) {
  const auto run = [](int opset, const std::string& nodes) { return RunNodes(opset, nodes, Matrix()); };
  EXPECT_THAT(run(9, "y = Slice <starts = [1], ends = [9], axes = [1]> (x)"), TensorEq(Floats({2, 2}, {2, 3, 5, 6})));
  EXPECT_THAT(run(9, "y = Slice <starts = [1], ends = [2]> (x)"), TensorEq(Floats({1, 3}, {4, 5, 6})));
  EXPECT_EQ(run(12, "t = Unsqueeze <axes = [0, -1]> (x)  y = Squeeze <axes = [0]> (t)").shape(), Shape({2, 3, 1}));
  EXPECT_EQ(run(12, "t = Unsqueeze <axes = [0, 2]> (x)  y = Squeeze(t)").shape(), Shape({2, 3}));
  EXPECT_EQ(run(4, "y = Reshape <shape = [3, -1], consumed_inputs = [0]> (x)").shape(), Shape({3, 2}));
  EXPECT_THAT(run(12, "t, y = Split <axis = 1, split = [2, 1]> (x)"), TensorEq(Floats({2, 1}, {3, 6})));
  EXPECT_THAT(run(13, "t, y = Split(x)"), TensorEq(Floats({1, 3}, {4, 5, 6})));
  EXPECT_THAT(run(12, "y = ReduceSum <axes = [1], keepdims = 0> (x)"), TensorEq(Floats({2}, {6, 15})));
  EXPECT_THAT(run(17, "y = ReduceMax <axes = [0]> (x)"), TensorEq(Floats({1, 3}, {4, 5, 6})));
  EXPECT_THAT(run(17, "y = ReduceMean(x)"), TensorEq(Floats({1, 1}, {3.5})));
  EXPECT_THAT(run(9, "y, i = TopK <k = 1, axis = 0> (x)"), TensorEq(Floats({1, 3}, {4, 5, 6})));
  EXPECT_THAT(run(10, "y = Clip <min = 2.0, max = 4.5> (x)"), TensorEq(Floats({2, 3}, {2, 2, 3, 4, 4.5, 4.5})));
  EXPECT_THAT(run(10, "y = Pad <pads = [0, 1, 0, 0], value = 9.0> (x)"),
              TensorEq(Floats({2, 4}, {9, 1, 2, 3, 9, 4, 5, 6})));
}

TEST(Rules, OpsetOne) {
  const auto run = [](const std::string& nodes) { return RunNodes(1, nodes, Matrix()); };
  EXPECT_EQ(run("y = Concat(x, x)").shape(), Shape({2, 6}));
  EXPECT_THAT(run(R"(y = Cast <to = "INT32"> (x))"), TensorEq(Int32s({2, 3}, {1, 2, 3, 4, 5, 6})));
  EXPECT_THAT(run(R"(y = Pad <paddings = [0, 0, 0, 1], mode = "edge"> (x))"),
              TensorEq(Floats({2, 4}, {1, 2, 3, 3, 4, 5, 6, 6})));
  EXPECT_THAT(run("s = Constant <value = float[2] {2, 1}> ()  t, y = Split <axis = 1> (x, s)"),
              TensorEq(Floats({2, 1}, {3, 6})));
  EXPECT_THAT(run("n = Constant <value = float {2}> ()  a = Constant <value = float {1}> ()  y = Tile(x, n, a)"),
              TensorEq(Floats({2, 6}, {1, 2, 3, 1, 2, 3, 4, 5, 6, 4, 5, 6})));
}

TEST(Rules, AnOldClipTakesTheTypeOfItsInput) {
  const Tensor x = Tensor::FromValues<double>({2}, {-1e300, 7});
  EXPECT_THAT(RunNodes(6, "y = Clip <max = 6.0> (x)", {{"x", x}}),
              TensorEq(Tensor::FromValues<double>({2}, {-1e300, 6})));
}

TEST(Rules, TheBoundsOfAnOldClipAfterALayerAreWeights) {
  const NetPair nets = Import(ParseOnnx(10, R"(
    g (float[1, 1, 1, 1] x) => (float[] y) <float[1, 1, 1, 1] w = {2}, float[1] p = {1}> {
      a = GlobalAveragePool(x)
      b = Conv(a, w)
      c = BatchNormalization(b, p, p, p, p)
      y = Clip <min = 0.0, max = 6.0> (c)
    })"));
  EXPECT_THAT(OpTypes(nets.predict), ElementsAre("GlobalAveragePool", "Conv", "SpatialBN", "Clip"));
}

TEST(Rules, OldBroadcastLinesUpAtItsAxis) {
  const TensorMap feeds = {{"a", Floats({2, 2}, {1, 2, 3, 4})}, {"b", Floats({2}, {10, 20})}};
  const auto add = [&](const std::string& attributes) {
    return RunNodes(6, "y = Add " + attributes + " (a, b)", feeds);
  };
  EXPECT_THAT(add("<broadcast = 1>"), TensorEq(Floats({2, 2}, {11, 22, 13, 24})));
  EXPECT_THAT(add("<broadcast = 1, axis = 1>"), TensorEq(Floats({2, 2}, {11, 22, 13, 24})));
  EXPECT_THAT(add("<broadcast = 1, axis = 0>"), TensorEq(Floats({2, 2}, {11, 12, 23, 24})));
  EXPECT_THROW(add("<broadcast = 1, axis = 2>"), Error);
}

TEST(Rules, AnOldPReluHasASlopeForEachChannel) {
  const TensorMap feeds = {{"x", Floats({1, 2, 2}, {-1, -1, -1, -1})}, {"s", Floats({2}, {2, 3})}};
  EXPECT_THAT(RunNodes(6, "y = PRelu(x, s)", feeds), TensorEq(Floats({1, 2, 2}, {-2, -2, -3, -3})));
  EXPECT_THAT(RunNodes(7, "y = PRelu(x, s)", feeds), TensorEq(Floats({1, 2, 2}, {-2, -3, -2, -3})));
}

TEST(Rules, AnOldSoftmaxSpansAllAxesFromItsOwn) {
  const TensorMap feeds = {{"x", Tensor(DType::kFloat32, {1, 2, 2})}};
  const auto all = [](float value) { return TensorNear(Floats({1, 2, 2}, std::vector<float>(4, value))); };
  EXPECT_THAT(RunNodes(12, "y = Softmax(x)", feeds), all(0.25));
  EXPECT_THAT(RunNodes(12, "y = LogSoftmax <axis = -2> (x)", feeds), all(std::log(0.25F)));
  EXPECT_THAT(RunNodes(12, "y = Softmax <axis = -1> (x)", feeds), all(0.5));
  EXPECT_THAT(RunNodes(13, "y = Softmax <axis = 1> (x)", feeds), all(0.5));
  EXPECT_EQ(RunNodes(12, "y = Softmax(x)", {{"x", Tensor(DType::kFloat32, {3, 2, 0})}}).shape(), Shape({3, 2, 0}));
}

TEST(Rules, GemmInAllItsForms) {
  const auto gemm = [](const std::string& rest) {
    return ParseOnnx(13, StrCat(R"(
      g (float[2, 2] x) => (float[2, 2] y)
          <float[2, 2] w = {1, 2, 3, 4}, float[2] row = {10, 20}, float[2, 1] column = {10, 20}, float[1] one = {10}> {
        shared = Identity(row)
        y = Gemm )",
                                rest, "}"));
  };
  const auto expect = [&](const std::string& rest, const std::vector<std::string>& types, const std::vector<float>& y) {
    SCOPED_TRACE(rest);
    EXPECT_EQ(OpTypes(Import(gemm(rest)).predict), types);
    EXPECT_THAT(PredictorOf(gemm(rest)).Run({{"x", Floats({2, 2}, {1, 1, 0, 1})}}).at("y"),
                TensorEq(Floats({2, 2}, y)));
  };
  expect("(x, w)", {"FCTransposed"}, {4, 6, 3, 4});
  expect("<transB = 1> (x, w, shared)", {"FC"}, {13, 27, 12, 24});
  expect("<beta = 0.0> (x, w, column)", {"FCTransposed"}, {4, 6, 3, 4});
  expect("(x, w, column)", {"BatchMatMul", "Add"}, {14, 16, 23, 24});
  expect("(x, w, one)", {"BatchMatMul", "Add"}, {14, 16, 13, 14});
  expect("<transA = 1> (x, w)", {"BatchMatMul"}, {1, 2, 4, 6});
  expect("<alpha = 2.0> (x, w)", {"BatchMatMul", "Scale"}, {8, 12, 6, 8});
  expect("<alpha = 2.0, beta = 0.5> (x, w, row)", {"BatchMatMul", "Scale", "Add"}, {13, 22, 11, 18});
}

TEST(Rules, OldBatchNormalization) {
  const auto feeds = [](const Shape& shape, const std::vector<float>& scale) -> TensorMap {
    return {{"x", Floats({1, 1, 2}, {4, 8})}, {"s", Floats(shape, scale)}, {"z", Tensor(DType::kFloat32, shape)}};
  };
  const auto run = [&](int opset, const std::string& node, const TensorMap& inputs) {
    return RunNodes(opset, node + " (x, s, z, z, z)", inputs);
  };
  EXPECT_THAT(
      run(6, "y = BatchNormalization <epsilon = 4.0, is_test = 1, momentum = 0.5, spatial = 1>", feeds({1}, {3})),
      TensorNear(Floats({1, 1, 2}, {6, 12})));
  EXPECT_THAT(run(7, "y = BatchNormalization <epsilon = 4.0, spatial = 0>", feeds({1, 2}, {3, 5})),
              TensorNear(Floats({1, 1, 2}, {6, 20})));
  EXPECT_THAT(run(6, "y = BatchNormalization <epsilon = 0.0, is_test = 0>", feeds({1}, {3})),
              TensorNear(Floats({1, 1, 2}, {-3, 3})));
}

TEST(Rules, DropoutKeepsEverything) {
  const TensorMap feeds = {{"x", Floats({2}, {3, 4})}};
  EXPECT_THAT(RunNodes(7, "y = Dropout <ratio = 0.9> (x)", feeds), TensorEq(Floats({2}, {3, 4})));
  EXPECT_THAT(RunNodes(7, "t, y = Dropout(x)", feeds), TensorEq(Floats({2}, {1, 1})));
  EXPECT_THAT(RunNodes(13,
                       "r = Constant <value_float = 0.5> ()  m = Constant <value = bool {0}> ()  t, y = Dropout <seed "
                       "= 1> (x, r, m)",
                       feeds),
              TensorEq(Bools({2}, {true, true})));
}

TEST(Rules, UpsampleAndOldResize) {
  const TensorMap pair = {{"x", Floats({1, 1, 1, 2}, {1, 3})}};
  EXPECT_THAT(RunNodes(6, R"(y = Upsample <height_scale = 1.0, width_scale = 2.0, mode = "bilinear"> (x))", pair),
              TensorNear(Floats({1, 1, 1, 4}, {1, 2, 3, 3})));
  EXPECT_THAT(RunNodes(7, "y = Upsample <scales = [1.0, 1.0, 1.0, 3.0]> (x)", pair),
              TensorEq(Floats({1, 1, 1, 6}, {1, 1, 1, 3, 3, 3})));
  // The columns are those of the standard's own example for opset 10.
  const TensorMap mixed = {{"x", Floats({2, 4}, {1, 2, 3, 4, 5, 6, 7, 8})}, {"s", Floats({2}, {1.5, 0.6})}};
  EXPECT_THAT(RunNodes(10, "y = Resize(x, s)", mixed), TensorEq(Floats({3, 2}, {1, 3, 1, 3, 5, 7})));
  const TensorMap halved = {{"x", Floats({4}, {1, 2, 3, 4})}, {"roi", Tensor()}, {"s", Floats({1}, {0.5})}};
  EXPECT_THAT(RunNodes(11, R"(y = Resize <coordinate_transformation_mode = "tf_half_pixel_for_nn",
                                          nearest_mode = "floor"> (x, roi, s))",
                       halved),
              TensorEq(Floats({2}, {2, 4})));
}

TEST(Rules, ConstantInAllItsForms) {
  const auto constant = [](const std::string& value) { return RunNodes(13, "y = Constant <" + value + "> ()", {}); };
  EXPECT_THAT(constant("value_int = 3"), TensorEq(Int64s({}, {3})));
  EXPECT_THAT(constant("value_ints = [3, 4]"), TensorEq(Int64s({2}, {3, 4})));
  EXPECT_THAT(constant("value_floats = [0.5]"), TensorEq(Floats({1}, {0.5})));
  EXPECT_THAT(constant(R"(value_string = "a")"), TensorEq(Tensor::FromValues<std::string>({}, {"a"})));
  EXPECT_THAT(constant(R"(value_strings = ["a", "b"])"), TensorEq(Tensor::FromValues<std::string>({2}, {"a", "b"})));
  EXPECT_THAT(ErrorOf([&] { constant("value_int = 3, value_float = 1.0"); }), HasSubstr("exactly one"));
}

TEST(Rules, ALoopBodysInitializersAreNotParameters) {
  const Predictor predictor = PredictorOf(ParseOnnx(13, R"(
    g (int64 n, bool go, float[1] x) => (float[1] y) {
      y = Loop(n, go, x) <body = b (int64 i, bool c, float[1] v, float[1] k = {2}) => (bool c, float[1] w) {
        w = Mul(v, k)
      }>
    })"));
  EXPECT_THAT(predictor.Run({{"n", Int64s({}, {3})}, {"go", Bools({}, {true})}, {"x", Floats({1}, {1})}}).at("y"),
              TensorEq(Floats({1}, {8})));
}

}  // namespace
}  // namespace caffe2_lite
