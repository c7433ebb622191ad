// An output of a Winograd convolution depends on its own window alone.
#include <algorithm>
#include <cmath>

#include "tests/operators/literals.h"
#include "tests/operators/twins.h"

namespace caffe2_lite {
namespace {

struct Geometry {
  Shape x;
  int64_t outputs;
  int64_t dilation = 1;
  Shape kernel = {3, 3};
  int64_t stride = 1;
};

class Winograd : public testing::TestWithParam<Geometry> {
 protected:
  static Shape KernelShape() {
    return {GetParam().outputs, GetParam().x[1], GetParam().kernel[0], GetParam().kernel[1]};
  }
  static int64_t Taps() { return NumElements(GetParam().kernel); }
  static Tensor Kernels() { return Weights(KernelShape(), GetParam().x[1] * Taps()); }

  // Sets the channels in [first, last) of each pixel that is `chosen`.
  static Tensor Painted(Tensor x, float value, FunctionRef<bool(int64_t row, int64_t col)> chosen, int64_t first = 0,
                        int64_t last = 1 << 20) {
    const Shape shape = x.shape();
    for (int64_t i = 0; i < x.size(); ++i) {
      const int64_t channel = i / (shape[2] * shape[3]) % shape[1];
      if (channel >= first && channel < last && chosen(i / shape[3] % shape[2], i % shape[3])) {
        x.mutable_data<float>()[i] = value;
      }
    }
    return x;
  }

  static int64_t Reach() { return GetParam().kernel[1] / 2 * GetParam().dilation; }

  static Op Conv(std::vector<std::string> inputs, std::string output) {
    const int64_t d = GetParam().dilation;
    const int64_t above = GetParam().kernel[0] / 2 * d;
    const Args args = {{"pads", Shape{above, Reach(), above, Reach()}},
                       {"dilations", Shape{d, d}},
                       {"strides", Shape{1, GetParam().stride}}};
    return {"Conv", std::move(inputs), {std::move(output)}, args};
  }

  // With a residual that the result overwrites, and with each kind of activation.
  static void ExpectAsPlain(const Tensor& x, const Tensor& w) {
    Shape y = x.shape();
    y[1] = w.shape()[0];
    y[3] = CeilDiv(y[3], GetParam().stride);
    for (const char* activation : {"Relu", "Softsign"}) {
      ExpectTwinsAgree({{{"Negative", {"z"}, {"residual"}},
                         Conv({"x", "w", "b"}, "t"),
                         {"Add", {"t", "residual"}, {"t"}},
                         {activation, {"t"}, {"y"}}},
                        {{"x", x}, {"z", RandomFloats(y)}},
                        {{"w", w}, {"b", RandomFloats({y[1]})}}});
    }
  }
};

TEST_P(Winograd, KeepsWhatIsNotFiniteInsideItsWindows) {
  for (const float value : {kInf, std::nanf("")}) {
    const auto pixel = [](int64_t row, int64_t col) { return row == 3 && col == 4; };
    ExpectAsPlain(Painted(RandomFloats(GetParam().x), value, pixel, 5, 6), Kernels());
  }
}

TEST_P(Winograd, IsNotSpoiltByALargePixelNextDoor) {
  // Beside these weights a large value has no cancellation in the windows that do read it.
  const Tensor w = RandomFloats(KernelShape(), 0.01F, 0.1F);
  for (const float value : {-300.F, -9999.F, 3e30F}) {
    const auto pixels = [](int64_t row, int64_t col) { return row % 7 == 3 && col % 9 == 4; };
    const Tensor x = RandomFloats(GetParam().x, -0.1F, 0.1F);
    ExpectAsPlain(Painted(x, value, pixels), w);
    ExpectAsPlain(Painted(x, value, pixels, 2, 3), w);
  }
}

TEST_P(Winograd, WeighsAChannelByItsWeights) {
  Tensor w = RandomFloats(KernelShape(), 0.01F, 0.1F);
  for (int64_t i = 0; i < w.size(); ++i) w.mutable_data<float>()[i] *= i / Taps() % GetParam().x[1] == 0 ? 1e-6F : 1;
  const Tensor x = Painted(RandomFloats(GetParam().x), 1e5F, [](int64_t, int64_t) { return true; }, 0, 1);
  ExpectAsPlain(Painted(x, -9999, [](int64_t row, int64_t col) { return row == 3 && col == 4; }, 2, 3), w);
}

TEST_P(Winograd, SeesAnOutlierBesideALoudChannelThatSomeOutputsIgnore) {
  const int64_t inputs = GetParam().x[1];
  const auto pixel = [](int64_t row, int64_t col) { return row == 3 && col == 4; };
  for (const float kept : {0.F, 1e-6F, 1e-3F}) {
    Tensor w = RandomFloats(KernelShape(), 0.01F, 0.1F);
    for (int64_t i = 0; i < w.size(); ++i) w.mutable_data<float>()[i] *= i / Taps() % (2 * inputs) == 0 ? kept : 1;
    for (const float loud : {1e3F, 1e4F}) {
      const Tensor x = Painted(RandomFloats(GetParam().x, 1, 2), loud, [](int64_t, int64_t) { return true; }, 0, 1);
      ExpectAsPlain(Painted(x, 9999, pixel, 3, 4), w);  // A negative one would cancel the loud channel.
    }
  }
}

TEST_P(Winograd, GivesExactlyTheBiasForAWindowOfZeros) {
  const Tensor x = Painted(RandomFloats(GetParam().x), 0, [](int64_t, int64_t col) { return col > 0; });
  const Tensor bias = RandomFloats({GetParam().outputs});
  const Net net = {.name = "conv", .ops = {Conv({"x", "w", "b"}, "y")}, .outputs = {"y"}};
  ForEachSimdTarget([&] {
    const Tensor y = CompiledNet(net, {{"x", x}}, {{"w", Kernels()}, {"b", bias}}).Run({{"x", x}})[0];
    const Shape& shape = y.shape();
    int64_t others = 0;
    for (int64_t i = 0; i < y.size(); ++i) {
      const float expected = bias.data<float>()[i / (shape[2] * shape[3]) % shape[1]];
      others += i % shape[3] > Reach() && y.data<float>()[i] != expected ? 1 : 0;
    }
    EXPECT_EQ(others, 0);
  });
}

TEST_P(Winograd, SumsWholeNumbersAndBinaryFractionsExactly) {
  const auto stepped = [](Tensor tensor, float step) {
    for (float& value : std::span(tensor.mutable_data<float>(), tensor.size())) value = std::round(value) * step;
    return tensor;
  };
  for (const float step : {1.F, 1.F / 16}) {
    ExpectTwinsAgree({.ops = {Conv({"x", "w"}, "y")},
                      .feeds = {{"x", stepped(RandomFloats(GetParam().x, 0, 255), 1)}},
                      .constants = {{"w", stepped(RandomFloats(KernelShape(), -9, 9), step)}},
                      .tolerance = 0});
  }
}

TEST_P(Winograd, PassesNothingThroughAMaskedTapOrChannel) {
  const int64_t inputs = GetParam().x[1];
  const auto masked = [&](const auto& is_zero) {
    Tensor w = RandomFloats(KernelShape(), 0.01F, 0.1F);
    for (int64_t i = 0; i < w.size(); ++i)
      w.mutable_data<float>()[i] *= is_zero(i / Taps() % inputs, i % Taps()) ? 0 : 1;
    return w;
  };
  const Tensor x = RandomFloats(GetParam().x);
  const auto last_row = [&](int64_t row, int64_t) { return row == GetParam().x[2] - 1; };
  ExpectAsPlain(Painted(x, 1e6F, last_row), masked([](int64_t, int64_t tap) { return tap >= Taps() / 3; }));
  ExpectAsPlain(Painted(x, 1e6F, last_row, 4), masked([](int64_t input, int64_t) { return input >= 4; }));
}

TEST_P(Winograd, TakesAnInfiniteWeight) {
  Tensor w = Kernels();
  w.mutable_data<float>()[4] = kInf;
  ExpectTwinsAgree({{Conv({"x", "w"}, "y")}, {{"x", RandomFloats(GetParam().x, 1, 2)}}, {{"w", w}}});
}

TEST_P(Winograd, SeesAnOutlierBesideALoudChannelThatOneOutputIgnores) {
  Tensor w = RandomFloats(KernelShape(), 0.01F, 0.1F);
  std::fill_n(w.mutable_data<float>(), Taps(), 0);
  const Tensor x = Painted(RandomFloats(GetParam().x, 1, 2), 1e4F, [](int64_t, int64_t) { return true; }, 0, 1);
  ExpectAsPlain(Painted(x, 9999, [](int64_t row, int64_t col) { return row == 3 && col == 4; }, 3, 4), w);
}

// The direct sum of a window has the same bits whatever lies beside it, and so shows when it stands in for Winograd's.
TEST_P(Winograd, IsInUse) {
  const Tensor x = RandomFloats(GetParam().x);
  const Tensor spoilt = Painted(x.Clone(), kInf, [](int64_t row, int64_t col) { return row == 3 && col == 4; }, 0, 1);
  const Net net = {.name = "conv", .ops = {Conv({"x", "w"}, "y")}, .outputs = {"y"}};
  CompiledNet compiled(net, {{"x", x}}, {{"w", Kernels()}});
  const Tensor y = compiled.Run({{"x", x}})[0];
  const Tensor mended = compiled.Run({{"x", spoilt}})[0];
  int64_t rounded_otherwise = 0;
  for (int64_t i = 0; i < y.size(); ++i)
    rounded_otherwise +=
        std::isfinite(mended.data<float>()[i]) && mended.data<float>()[i] != y.data<float>()[i] ? 1 : 0;
  EXPECT_GT(rounded_otherwise, 0);
}

// F(4x4, 3x3) with transformed kernels in several blocks, the same dilated, and on a small image. Then F(4, r) down the
// rows of an image, and along lines: short, long and dilated, and strided.
INSTANTIATE_TEST_SUITE_P(Sizes, Winograd,
                         testing::Values(Geometry{{2, 19, 29, 30}, 70}, Geometry{{1, 16, 19, 23}, 9, 2},
                                         Geometry{{3, 33, 7, 8}, 21}, Geometry{{1, 17, 16, 13}, 18, 1, {5, 3}},
                                         Geometry{{1, 33, 4, 83}, 35, 1, {1, 3}},
                                         Geometry{{2, 17, 4, 59}, 19, 3, {1, 11}},
                                         Geometry{{1, 40, 4, 91}, 70, 1, {1, 7}, 2}),
                         [](const auto& info) { return StrCat(info.param.x[2], "x", info.param.x[3]); });

}  // namespace
}  // namespace caffe2_lite
