// Winograd's convolutions under Precision::kFast, whose points are rounded to int16.
#include <algorithm>
#include <cmath>
#include <functional>
#include <vector>

#include "tests/operators/literals.h"
#include "tests/operators/twins.h"

namespace caffe2_lite {
namespace {

// The transforms amplify the error of a product, by up to 8e-4 for F(4x4, 3x3) on a segment of 256 channels.
constexpr double kOneLayer = 1e-3;
const Options kFast = {.threads = 1, .precision = Precision::kFast};

struct Geometry {
  Shape x;
  int64_t outputs;
  Shape kernel = {3, 3};
  int64_t dilation = 1;
  int64_t stride = 1;
};

struct Place {
  int64_t image;
  int64_t channel;
  int64_t row;
  int64_t col;
};

// The tensor with each element replaced by `edit(place, element)`.
Tensor Edited(const Tensor& tensor, const std::function<float(Place, float)>& edit) {
  Tensor edited = tensor.Clone();
  const Shape& shape = tensor.shape();
  float* value = edited.mutable_data<float>();
  for (int64_t i = 0; i < shape[0] * shape[1]; ++i) {
    for (int64_t j = 0; j < shape[2] * shape[3]; ++j, ++value)
      *value = edit({i / shape[1], i % shape[1], j / shape[3], j % shape[3]}, *value);
  }
  return edited;
}

Tensor Filters(const Geometry& geometry) {
  const Shape& kernel = geometry.kernel;
  return Weights({geometry.outputs, geometry.x[1], kernel[0], kernel[1]}, geometry.x[1] * NumElements(kernel));
}

int64_t Reach(const Geometry& geometry, int axis) { return geometry.kernel[axis] / 2 * geometry.dilation; }

Op Conv(const Geometry& geometry, std::vector<std::string> inputs, std::string output) {
  const Args args = {{"pads", Shape{Reach(geometry, 0), Reach(geometry, 1), Reach(geometry, 0), Reach(geometry, 1)}},
                     {"dilations", Shape{geometry.dilation, geometry.dilation}},
                     {"strides", Shape{geometry.stride, geometry.stride}}};
  return {"Conv", std::move(inputs), {std::move(output)}, args};
}

TwinCase Layer(const Geometry& geometry, const Tensor& x, const Tensor& w) {
  return {{Conv(geometry, {"x", "w"}, "y")}, {{"x", x}}, {{"w", w}}, {"y"}, kOneLayer};
}

Tensor Result(const TwinCase& twins, const Options& options = kFast) {
  const Net net = {.name = "fast", .ops = twins.ops, .outputs = twins.outputs};
  return CompiledNet(net, twins.feeds, twins.constants, options).Run(twins.feeds)[0];
}

// The largest RelativeError of any one pixel.
double WorstPixel(const Tensor& actual, const Tensor& expected) {
  const Shape& shape = expected.shape();
  const int64_t pixels = shape[2] * shape[3];
  const auto pixel = [&](const Tensor& tensor, int64_t index) {
    std::vector<float> values(shape[1]);
    for (int64_t c = 0; c < shape[1]; ++c)
      values[c] = tensor.data<float>()[(index / pixels * shape[1] + c) * pixels + index % pixels];
    return Floats({shape[1]}, values);
  };
  double worst = 0;
  for (int64_t i = 0; i < shape[0] * pixels; ++i)
    worst = std::max(worst, RelativeError(pixel(actual, i), pixel(expected, i)));
  return worst;
}

class FastWinograd : public testing::TestWithParam<Geometry> {
 protected:
  static Tensor Input() { return RandomFloats(GetParam().x); }
  static bool IsSpot(Place at) { return at.image == 0 && at.row == 2 && at.col == 4; }

  // The guard lets a tile be 5 times as loud as a window, where it is commonly twice.
  static void ExpectEachPixelNear(const Tensor& x, const Tensor& w) {
    const TwinCase twins = Layer(GetParam(), x, w);
    const Tensor plain = Result(twins, kPlain);
    ForEachSimdTarget([&] {
      const Tensor fast = Result(twins);
      EXPECT_LE(WorstPixel(fast, plain), 3 * kOneLayer);
      EXPECT_EQ(WorstPixel(Result(twins, {.threads = 3, .precision = Precision::kFast}), fast), 0);
    });
  }
};

TEST_P(FastWinograd, AgreesWithAResidualAndEachKindOfActivation) {
  const Geometry& geometry = GetParam();
  const Shape y = {geometry.x[0], geometry.outputs, CeilDiv(geometry.x[2], geometry.stride),
                   CeilDiv(geometry.x[3], geometry.stride)};
  for (const char* activation : {"Relu", "Softsign"}) {
    ExpectFastTwinsAgree({{{"Negative", {"z"}, {"residual"}},
                           Conv(geometry, {"x", "w", "b"}, "t"),
                           {"Add", {"t", "residual"}, {"t"}},
                           {activation, {"t"}, {"y"}}},
                          {{"x", Input()}, {"z", RandomFloats(y, -0.1F, 0.1F)}},
                          {{"w", Filters(geometry)}, {"b", RandomFloats({y[1]}, -0.1F, 0.1F)}},
                          {"y"},
                          kOneLayer});
  }
}

// In a direct product a pixel has no effect beyond its windows. Here the rest of its tile is then computed in float32.
TEST_P(FastWinograd, IsInUse) {
  if (!HasInt16()) GTEST_SKIP() << "nothing is rounded on this processor";
  const Tensor x = Input();
  const Tensor w = Filters(GetParam());
  const Tensor y = Result(Layer(GetParam(), x, w));
  const Tensor mended =
      Result(Layer(GetParam(), Edited(x, [](Place at, float v) { return IsSpot(at) ? kInf : v; }), w));
  float largest = 0;
  for (int64_t i = 0; i < y.size(); ++i) {
    if (std::isfinite(mended.data<float>()[i]))
      largest = std::max(largest, std::abs(mended.data<float>()[i] - y.data<float>()[i]));
  }
  EXPECT_GT(largest, 3e-5);
}

TEST_P(FastWinograd, KeepsEachErrorInProportionToItsOwnWindow) {
  const Tensor w = Filters(GetParam());
  for (const float factor : {5.F, 12.F, 1e4F, 1e30F, kInf, std::nanf("")}) {
    SCOPED_TRACE(factor);
    const auto scaled = [&](Place at, float v) {
      return IsSpot(at) && (std::isfinite(factor) || at.channel == 5) ? v * factor : v;
    };
    ExpectEachPixelNear(Edited(Input(), scaled), w);
  }
}

TEST_P(FastWinograd, TakesInputsOfAnySizeAndInAnyUnits) {
  const Tensor w = Filters(GetParam());
  for (const float size : {1e-25F, 1e-15F, 1e13F}) {
    SCOPED_TRACE(size);
    ExpectEachPixelNear(RandomFloats(GetParam().x, -size, size), w);
  }
  for (const float unit : {1e4F, 1e20F, 1e30F}) {
    SCOPED_TRACE(unit);
    const auto in_units = [&](Place at, float v) {
      return at.channel == 3 && (unit < 1e5F || IsSpot(at)) ? v * unit : v;
    };
    ExpectEachPixelNear(Edited(Input(), in_units),
                        Edited(w, [&](Place at, float v) { return at.channel == 3 ? v / unit : v; }));
  }
}

TEST_P(FastWinograd, GivesExactlyTheBiasForAWindowOfZeros) {
  const Tensor x = Edited(Input(), [](Place at, float v) { return at.col == 0 ? v : 0; });
  const Tensor bias = RandomFloats({GetParam().outputs});
  const TwinCase twins = {
      {Conv(GetParam(), {"x", "w", "b"}, "y")}, {{"x", x}}, {{"w", Filters(GetParam())}, {"b", bias}}};
  ForEachSimdTarget([&] {
    const Tensor y = Result(twins);
    const auto expected = [&](Place at, float v) {
      return at.col > Reach(GetParam(), 1) ? bias.data<float>()[at.channel] : v;
    };
    EXPECT_THAT(y, TensorEq(Edited(y, expected)));
  });
}

TEST_P(FastWinograd, GivesAnImageTheSameBitsInAnyBatch) {
  Shape shape = GetParam().x;
  shape[0] = 3;
  const Tensor batch = Edited(RandomFloats(shape), [](Place at, float v) { return at.image == 1 ? v : v * 1e3F; });
  const auto second = [](const Tensor& images) {
    Shape one = images.shape();
    one[0] = 1;
    return Floats(one, {images.data<float>() + NumElements(one), images.data<float>() + 2 * NumElements(one)});
  };
  const Tensor w = Filters(GetParam());
  EXPECT_THAT(second(Result(Layer(GetParam(), batch, w))), TensorEq(Result(Layer(GetParam(), second(batch), w))));
}

// F(4x4, 3x3) in two blocks, and dilated. F(4, 3) on a small image. Then F(4, r) with a stride, and along lines: long
// and dilated, and with 8 points.
INSTANTIATE_TEST_SUITE_P(Sizes, FastWinograd,
                         testing::Values(Geometry{{2, 49, 17, 18}, 70}, Geometry{{1, 64, 11, 15}, 50, {3, 3}, 2},
                                         Geometry{{1, 128, 7, 8}, 67}, Geometry{{1, 64, 23, 21}, 96, {5, 3}, 1, 2},
                                         Geometry{{1, 51, 3, 59}, 49, {1, 11}, 3},
                                         Geometry{{2, 64, 3, 50}, 64, {1, 5}}),
                         [](const auto& info) { return StrCat(info.param.x[2], "x", info.param.x[3]); });

// Every height and width of a register tile, the sizes that have a rounding of their own, and several segments.
TEST(FastWinogradSizes, AgreeOnOddAndTailChannels) {
  const std::vector<Geometry> geometries = {
      {{1, 32, 12, 12}, 129},         {{1, 128, 4, 25}, 57},         {{1, 256, 10, 10}, 41},
      {{1, 257, 10, 13}, 33},         {{1, 32, 1, 83}, 144, {1, 7}}, {{1, 515, 1, 50}, 90, {1, 3}},
      {{1, 1100, 1, 41}, 40, {1, 3}}, {{1, 96, 1, 12}, 80, {1, 11}}, {{1, 70, 1, 28}, 104, {1, 9}}};
  for (const Geometry& geometry : geometries) {
    SCOPED_TRACE(StrCat(geometry.x, " to ", geometry.outputs));
    ExpectFastTwinsAgree(Layer(geometry, RandomFloats(geometry.x), Filters(geometry)));
  }
}

TEST(FastWinogradSizes, StayExactOnFewChannels) {
  const Geometry geometry = {{1, 17, 12, 12}, 19};
  ExpectFastTwinsAgree(NearMiss(Layer(geometry, RandomFloats(geometry.x), Filters(geometry))));
}

// The last point is the last tap. A channel that is faint in the filters, and so to the guard, may be all that it has.
TEST(FastWinogradWeights, LeaveALinesPointWithNoFiniteNormToTheDirectProduct) {
  const Geometry geometry = {{1, 64, 1, 200}, 64, {1, 3}};
  const Tensor w =
      Edited(Filters(geometry), [](Place at, float v) { return at.channel == 3 || at.col == 2 ? v * 1e-5F : v; });
  ExpectFastTwinsAgree(Layer(geometry, RandomFloats(geometry.x), w));
  const auto spotted = [](Place at, float v) { return at.channel == 3 && at.col % 21 == 0 ? 1.5e19F : v; };
  const TwinCase twins = Layer(geometry, Edited(RandomFloats(geometry.x), spotted), w);
  const Tensor plain = Result(twins, kPlain);
  ForEachSimdTarget([&] { EXPECT_LE(WorstPixel(Result(twins), plain), 3 * kOneLayer); });
}

// Such an output would carry the rounding error of all the channels that it hardly reads.
TEST(FastWinogradWeights, StayExactIfAnOutputReadsFewChannels) {
  for (const Geometry& geometry : {Geometry{{1, 64, 12, 12}, 64}, Geometry{{1, 64, 1, 200}, 64, {1, 3}}}) {
    const auto narrowed = [](Place at, float v) { return at.image != 7 ? v : at.channel < 2 ? v * 20 : v / 50; };
    ExpectFastTwinsAgree(NearMiss(Layer(geometry, RandomFloats(geometry.x), Edited(Filters(geometry), narrowed))));
  }
}

}  // namespace
}  // namespace caffe2_lite
