// The 8-bit kernels and rewrites against the graph as it is written. Scales are powers of two unless a test says
// otherwise, so that the floats of the plain path are exact too and the two must agree to the bit, ties included.
#include <algorithm>
#include <cmath>

#include "operators/cpu/simd/integer_gemm.h"
#include "tests/operators/literals.h"
#include "tests/operators/twins.h"

namespace caffe2_lite {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

constexpr DType kU8 = DType::kUInt8;
constexpr DType kS8 = DType::kInt8;

Tensor Bytes(DType dtype, const Shape& shape, int low = 0, int high = 255) {
  Tensor tensor(dtype, shape);
  std::generate_n(static_cast<uint8_t*>(tensor.mutable_raw_data()), tensor.size(),
                  [&] { return static_cast<uint8_t>(RandomInt(low, high)); });
  return tensor;
}

// Not far from the middle of the range.
Tensor ZeroPoints(DType dtype, const Shape& shape) {
  return dtype == kS8 ? Bytes(dtype, shape, -9, 9) : Bytes(dtype, shape, 119, 137);
}

Tensor Scales(const Shape& shape) {
  std::vector<float> values(NumElements(shape));
  for (float& value : values) value = RandomInt(0, 1) == 0 ? 0x1p-7F : 0x1p-8F;
  return Floats(shape, values);
}

Tensor Offsets(int64_t count) {
  std::vector<int32_t> values(count);
  for (int32_t& value : values) value = static_cast<int32_t>(RandomInt(-9999, 9999));
  return Int32s({count}, values);
}

// Builds a net in which the bytes `name` have the parameters `name_scale` and `name_zero`.
struct QuantizedNet : TwinCase {
  QuantizedNet() : TwinCase{.ops = {}, .feeds = {}, .tolerance = 0} {}

  static std::vector<std::string> Operand(const std::string& name) { return {name, name + "_scale", name + "_zero"}; }

  void Declare(const std::string& name, DType dtype, const Tensor& scale) {
    constants[name + "_scale"] = scale;
    constants[name + "_zero"] = ZeroPoints(dtype, scale.shape());
  }
  void Feed(const std::string& name, DType dtype, const Shape& shape, float scale = 0x1p-4F) {
    feeds[name] = Bytes(dtype, shape);
    Declare(name, dtype, Float(scale));
  }
  void Weights(DType dtype, const Shape& shape, const Shape& parameters) {
    constants["w"] = Bytes(dtype, shape);
    Declare("w", dtype, Scales(parameters));
  }

  std::string Add(const std::string& type, std::vector<std::string> inputs, const Args& args = {},
                  const std::string& output = "") {
    ops.push_back({type, std::move(inputs), {output.empty() ? StrCat("t", ops.size()) : output}, args});
    return ops.back().outputs[0];
  }
  std::string Dequantize(const std::string& name, int64_t axis = 1) {
    return Add("DequantizeLinear", Operand(name), {{"axis", axis}});
  }
  std::string Quantize(const std::string& floats, const std::string& name, DType dtype, float scale = 0.5) {
    Declare(name, dtype, Float(scale));
    return Add("QuantizeLinear", {floats, name + "_scale", name + "_zero"}, {}, name);
  }
  std::string QuantizeLike(const std::string& floats, const std::string& name, const std::string& like) {
    for (const char* suffix : {"_scale", "_zero"}) constants[name + suffix] = constants.at(like + suffix);
    return Add("QuantizeLinear", {floats, name + "_scale", name + "_zero"}, {}, name);
  }
  std::string Constant(const Tensor& value) {
    const std::string name = StrCat("c", constants.size());
    constants[name] = value;
    return name;
  }
  std::string Bias(int64_t channels) {
    return Add("DequantizeLinear", {Constant(Offsets(channels)), Constant(Float(0x1p-12F))});
  }

  // The nodes that are left, other than changes of layout.
  std::vector<std::string> Check(const std::string& also_fetched = "") const {
    TwinCase twins = *this;
    if (!also_fetched.empty()) twins.outputs.push_back(also_fetched);
    std::vector<std::string> types;
    WithAndWithoutDot([&] { types = ExpectTwinsAgree(twins); });
    std::erase(types, "Transpose");
    return types;
  }
};

struct Signs {
  DType x;
  DType w;
  bool symmetric;  // W's zero points are zero.
};
constexpr Signs kSigns[] = {{kU8, kS8, true}, {kS8, kS8, false}, {kU8, kU8, false}, {kS8, kU8, true}};

QuantizedNet Layer(Signs signs, const Shape& x, const Shape& w, const Shape& parameters) {
  QuantizedNet net;
  net.Feed("x", signs.x, x);
  net.Weights(signs.w, w, parameters);
  if (signs.symmetric) net.constants["w_zero"] = Tensor(signs.w, parameters);
  return net;
}

QuantizedNet WithQLinear(QuantizedNet net, const std::string& type, const Args& args = {}) {
  net.Declare("y", net.feeds.at("x").dtype(), Float(0.37F));
  std::vector<std::string> inputs = {"x", "x_scale", "x_zero", "w", "w_scale", "w_zero", "y_scale", "y_zero"};
  if (type == "QLinearConv") inputs.push_back(net.Constant(Offsets(net.constants.at("w").shape()[0])));
  net.Add(type, inputs, args, "y");
  return net;
}

QuantizedNet WithInteger(QuantizedNet net, const std::string& type, const Args& args = {}) {
  net.Add(type, {"x", "w", "x_zero", "w_zero"}, args, "y");
  return net;
}

QuantizedNet Feeding(QuantizedNet net, const std::string& name) {
  net.feeds.insert(net.constants.extract(name));
  return net;
}

TEST(IntegerFC, MultipliesEverySize) {
  const int64_t sizes[][3] = {{1, 1, 1},    {0, 5, 3},      {5, 3, 17},   {7, 64, 64},
                              {25, 33, 65}, {49, 130, 200}, {801, 22, 99}};
  for (const Signs signs : kSigns) {
    for (const auto [m, k, n] : sizes) {
      SCOPED_TRACE(StrCat(signs.x, " ", signs.w, " ", Shape{m, k, n}));
      const QuantizedNet layer = Layer(signs, {m, k}, {k, n}, m % 5 == 0 ? Shape{} : Shape{n});
      EXPECT_THAT(WithInteger(layer, "MatMulInteger").Check(), ElementsAre("IntegerFC"));
      EXPECT_THAT(WithQLinear(layer, "QLinearMatMul").Check(), ElementsAre("IntegerFC"));
      EXPECT_THAT(Feeding(WithInteger(layer, "MatMulInteger"), "w").Check(), ElementsAre("MatMulInteger"));
    }
  }
}

// The instruction for bytes that processors without VNNI have would saturate on these.
TEST(IntegerFC, IsExactAtTheExtremes) {
  for (const int weight : {-128, 127}) {
    const TensorMap feeds = {{"x", Bytes(kU8, {1, 1000}, 255, 255)}};
    const Net net = {.name = "n", .ops = {{"MatMulInteger", {"x", "w"}, {"y"}}}, .outputs = {"y"}};
    const auto check = [&] {
      EXPECT_THAT(CompiledNet(net, feeds, {{"w", Bytes(kS8, {1000, 1}, weight, weight)}}).Run(feeds)[0],
                  TensorEq(Int32s({1, 1}, {255 * weight * 1000})));
    };
    WithAndWithoutDot([&] { ForEachSimdTarget(check); });
  }
}

TEST(IntegerFC, DeclinesAZeroPointForEachRow) {
  QuantizedNet net = WithInteger(Layer(kSigns[1], {7, 9}, {9, 20}, {20}), "MatMulInteger");
  net.constants["x_zero"] = ZeroPoints(kS8, {7});
  EXPECT_THAT(net.Check(), ElementsAre("MatMulInteger"));
  EXPECT_THAT(Feeding(net, "x_zero").Check(), ElementsAre("MatMulInteger"));
}

struct ConvCase {
  Shape x;
  Shape w;
  Args args;
};

std::vector<ConvCase> ConvCases() {
  const Args::Entry pads = {"pads", Shape{1, 1, 1, 1}};
  const auto group = [](int64_t count) { return Args::Entry{"group", count}; };
  return {{{1, 8, 5, 6}, {70, 8, 1, 1}, {}},
          {{2, 3, 19, 17}, {20, 3, 7, 7}, {{"pads", Shape{3, 3, 3, 3}}, {"strides", Shape{2, 2}}}},
          {{1, 16, 30, 31}, {33, 16, 3, 3}, {pads}},
          {{1, 12, 7, 7}, {5, 12, 1, 1}, {{"strides", Shape{2, 3}}}},
          {{2, 6, 20, 18}, {9, 2, 3, 2}, {group(3), {"pads", Shape{0, 2, 1, 0}}}},
          {{1, 5, 20}, {4, 5, 3}, {{"dilations", Shape{2}}, {"pads", Shape{3, 1}}}},
          {{1, 2, 4, 5, 6}, {3, 2, 2, 2, 2}, {{"auto_pad", std::string("SAME_UPPER")}}},
          {{1, 70, 23, 19}, {70, 1, 3, 3}, {group(70), pads}},
          {{2, 16, 9, 8}, {16, 1, 5, 3}, {group(16), {"strides", Shape{2, 2}}, {"dilations", Shape{1, 2}}}},
          {{1, 3, 2, 2}, {3, 1, 1, 1}, {group(3)}},
          {{0, 4, 3, 3}, {2, 4, 3, 3}, {pads}}};
}

TEST(IntegerConv, ConvolvesInEverySpelling) {
  for (const Signs signs : kSigns) {
    for (const auto& [x, w, args] : ConvCases()) {
      SCOPED_TRACE(StrCat(signs.x, " ", signs.w, " ", x, " ", w));
      QuantizedNet net = Layer(signs, x, w, x[0] == 2 ? Shape{} : Shape{w[0]});
      EXPECT_THAT(WithInteger(net, "ConvInteger", args).Check(), ElementsAre("IntegerConv"));
      EXPECT_THAT(WithQLinear(net, "QLinearConv", args).Check(), ElementsAre("IntegerConv"));
      net.Quantize(net.Add("Conv", {net.Dequantize("x"), net.Dequantize("w", 0), net.Bias(w[0])}, args), "y", signs.x);
      EXPECT_THAT(net.Check(), ElementsAre("IntegerConv"));
    }
  }
}

// Weights within `spread` of their zero point, but for one in 400 that is as far from it as can be. Half of the
// activations are the largest there is, so that a sum of 16 bits would overflow wherever it could.
QuantizedNet LayerWithOutliers(Signs signs, const Shape& x, const Shape& w, int spread) {
  QuantizedNet net = Layer(signs, x, w, {});
  const int zero = static_cast<int>(RandomInt(100, 150));  // As unsigned.
  const auto stored = [&](int64_t value) { return static_cast<uint8_t>(value ^ (signs.w == kS8 ? 0x80 : 0)); };
  net.constants["w_zero"] = Bytes(signs.w, {}, stored(zero), stored(zero));
  auto* const weights = static_cast<uint8_t*>(net.constants["w"].mutable_raw_data());
  for (int64_t i = 0; i < NumElements(w); ++i)
    weights[i] = stored(i % 401 == 400 ? 255 * RandomInt(0, 1) : zero + RandomInt(-spread, spread));
  auto* const activations = static_cast<uint8_t*>(net.feeds["x"].mutable_raw_data());
  for (int64_t i = 0; i < NumElements(x); ++i) {
    if (RandomInt(0, 1) == 0) activations[i] = signs.x == kS8 ? 127 : 255;
  }
  return net;
}

// Without VNNI, the spreads lead to sums of four and of two.
TEST(IntegerLayers, CorrectTheWeightsThatWouldSaturate) {
  for (const Signs signs : kSigns) {
    for (const int spread : {32, 64}) {
      SCOPED_TRACE(StrCat(signs.x, " ", signs.w, " ", spread));
      for (const Shape& s : {Shape{1, 77, 70}, Shape{4, 3, 401}, Shape{59, 130, 99}})
        WithInteger(LayerWithOutliers(signs, {s[0], s[1]}, {s[1], s[2]}, spread), "MatMulInteger").Check();
      for (const auto& [x, w, args] : ConvCases())
        WithInteger(LayerWithOutliers(signs, x, w, spread), "ConvInteger", args).Check();
    }
  }
}

TEST(IntegerLayers, PackAsTheirWeightsAllow) {
  const auto packs = [](simd::IntegerForm form, int spread) {
    const QuantizedNet net = LayerWithOutliers(kSigns[2], {1, 200}, {200, 80}, spread);
    const auto bytes = [&](const char* name) { return net.constants.at(name).data<uint8_t>(); };
    const simd::IntegerLayout layout = {1, 200, 80};
    Tensor memory(kU8, {layout.PackedBytes(form)});
    auto* const to = static_cast<std::byte*>(memory.mutable_raw_data());
    return simd::Pack(layout, form, {bytes("w"), false, bytes("w_zero"), false}, to, 1).has_value();
  };
  using enum simd::IntegerForm;
  EXPECT_TRUE(packs(kSumsOfFour, 32));
  EXPECT_FALSE(packs(kSumsOfFour, 64));
  EXPECT_TRUE(packs(kSumsOfTwo, 64));
  EXPECT_FALSE(packs(kSumsOfTwo, 100));
  EXPECT_TRUE(packs(kInt16, 100));
}

// Its float result is "product".
QuantizedNet DequantizedConv(Signs signs = kSigns[0], int64_t axis = 0) {
  QuantizedNet net = Layer(signs, {1, 19, 5, 6}, {19, 19, 1, 1}, {19});
  net.Add("Conv", {net.Dequantize("x"), net.Dequantize("w", axis), net.Bias(19)}, {}, "product");
  return net;
}

TEST(LayerToIntegers, DeclinesWhatIsNotConstantAndPerChannel) {
  QuantizedNet net = DequantizedConv();
  net.Quantize("product", "y", kU8);
  for (const char* name : {"w", "w_scale", "w_zero", "x_scale", "x_zero"}) {
    EXPECT_THAT(Feeding(net, name).Check(), Not(Contains("IntegerConv"))) << name;
  }
  EXPECT_THAT(net.Check("product"), ElementsAre("IntegerConv", "Quantize"));

  QuantizedNet along_inputs = DequantizedConv(kSigns[0], 1);
  along_inputs.outputs = {"product"};
  EXPECT_THAT(along_inputs.Check(), ElementsAre("Dequantize", "ChannelsLastConv"));
}

TEST(LayerToIntegers, DeclinesSumsThatCouldOverflow) {
  QuantizedNet net = Layer(kSigns[0], {1, 40000}, {2, 40000}, {});
  net.feeds["x"] = Bytes(kU8, {1, 40000}, 255, 255);
  net.constants["x_zero"] = Tensor(kU8, {});
  net.constants["w"] = Bytes(kS8, {2, 40000}, -128, -128);
  net.constants["w_zero"] = Bytes(kS8, {}, 127, 127);
  net.Add("FC", {net.Dequantize("x"), net.Dequantize("w")}, {}, "y");
  net.tolerance = 1e-3;
  EXPECT_THAT(net.Check(), Not(Contains("IntegerFC")));
}

TEST(LayerToIntegers, TakesEveryKindOfProduct) {
  for (const std::string type : {"FC", "FCTransposed", "BatchMatMul"}) {
    for (const bool through_transpose : {false, true}) {
      SCOPED_TRACE(StrCat(type, " ", through_transpose));
      const bool by_rows = (type == "FC") != through_transpose;
      QuantizedNet net = Layer(kSigns[2], {3, 11}, by_rows ? Shape{21, 11} : Shape{11, 21}, {21});
      std::string w = net.Dequantize("w", by_rows ? 0 : -1);
      if (through_transpose) w = net.Add("Transpose", {w});
      net.Quantize(net.Add("Add", {net.Add(type, {net.Dequantize("x"), w}), net.Bias(21)}), "y", kU8);
      EXPECT_THAT(net.Check(), ElementsAre("IntegerFC"));
    }
  }
}

TEST(IntegerLayerEpilogue, AddsAQuantizedResidual) {
  for (const Signs signs : kSigns) {
    for (const Shape& z : {Shape{1, 19, 5, 6}, Shape{1, 19, 1, 1}, Shape{2, 1, 5, 6}}) {
      for (const bool rounds_first : {false, true}) {
        SCOPED_TRACE(StrCat(signs.x, " ", z, " ", rounds_first));
        QuantizedNet net = DequantizedConv(signs);
        net.Feed("z", signs.w, z, 0.25);
        const std::string addend =
            rounds_first ? net.Dequantize(net.Quantize(net.Add("Relu", {"product"}), "r", kS8, 0.25)) : "product";
        net.Quantize(net.Add("Relu", {net.Add("Add", {net.Dequantize("z"), addend}, {}, "sum")}), "y", signs.x);
        EXPECT_THAT(net.Check(), ElementsAre("IntegerConv"));
        EXPECT_THAT(net.Check("sum"), Contains("Quantize"));
        if (rounds_first) {
          EXPECT_THAT(net.Check("r"), Contains("Add"));
        }
      }
    }
  }
}

TEST(IntegerLayerEpilogue, KeepsAnAddThatReadsTheLayerWithAnotherScale) {
  QuantizedNet net = DequantizedConv();
  net.Quantize("product", "r", kU8);
  const std::string addend = net.Add("DequantizeLinear", {"r", net.Constant(Float(2)), "r_zero"});
  net.Quantize(net.Add("Add", {addend, net.Dequantize("x")}), "y", kU8);
  EXPECT_THAT(net.Check(), Contains("Add"));
}

TEST(IntegerLayerEpilogue, AddsAFloatResidualAndActivates) {
  for (const Shape& z : {Shape{1, 19, 5, 6}, Shape{3, 1, 1, 6}}) {
    QuantizedNet net = DequantizedConv();
    net.feeds["z"] = RandomFloats(z);
    net.Add("Tanh", {net.Add("Add", {"product", "z"})}, {}, "y");
    net.tolerance = 2e-5;
    EXPECT_THAT(net.Check(), ElementsAre("IntegerConv"));
  }
}

// As ONNX Runtime's quantize_dynamic writes it.
QuantizedNet DynamicLayer(const std::string& type, const Shape& x, const Shape& w, const Shape& scale,
                          const Shape& bias) {
  QuantizedNet net;
  net.feeds["floats"] = RandomFloats(x, -1, 3);
  net.ops.push_back({"DynamicQuantizeLinear", {"floats"}, QuantizedNet::Operand("x")});
  net.Weights(kU8, w, {});
  net.Add(type, {"x", "w", "x_zero", "w_zero"}, type == "ConvInteger" ? Args{{"pads", Shape{1, 1}}} : Args{}, "sums");
  const std::string factor = net.Add("Mul", {"x_scale", net.Constant(RandomFloats(scale, 0.001F, 0.01F))});
  const std::string cast = net.Add("Cast", {"sums"}, {{"to", static_cast<int64_t>(DType::kFloat32)}});
  net.Add("Gelu", {net.Add("Add", {net.Constant(RandomFloats(bias)), net.Add("Mul", {cast, factor})})}, {}, "y");
  net.tolerance = 2e-5;
  return net;
}

TEST(DynamicQuantization, IsTwoOperators) {
  const QuantizedNet fc = DynamicLayer("MatMulInteger", {2, 300, 70}, {70, 35}, {35}, {35});
  EXPECT_THAT(fc.Check("x"), ElementsAre("DynamicQuantizeLinear", "IntegerFC"));
  EXPECT_THAT(fc.Check("sums"), Contains("Cast"));
  EXPECT_THAT(DynamicLayer("ConvInteger", {1, 4, 9}, {6, 4, 3}, {}, {1, 6, 1}).Check(),
              ElementsAre("DynamicQuantizeLinear", "IntegerConv"));
}

TEST(DynamicQuantization, DeclinesAFactorForEachRow) {
  EXPECT_THAT(DynamicLayer("MatMulInteger", {5, 7}, {7, 5}, {5, 1}, {5}).Check(), Contains("Cast"));
}

TEST(Quantize, AgreesOnEverySizeAndValue) {
  for (const DType dtype : {kU8, kS8}) {
    for (const int64_t size : {0, 1, 17, 70001}) {
      QuantizedNet net;
      net.feeds["x"] =
          size == 17 ? List<float>({kNaN, kInf, -kInf, 1e30F, -0.F, 0.15F, 0.45F}) : RandomFloats({size}, -50, 50);
      net.outputs.push_back(net.Dequantize(net.Quantize("x", "y", dtype, 0.3F)));
      EXPECT_THAT(net.Check(), ElementsAre("Quantize", "Dequantize"));
      net.constants["y_scale"] = Float(-0.3F);
      net.is_near_miss = true;
      EXPECT_THAT(net.Check(), ElementsAre("QuantizeLinear", "DequantizeLinear"));
    }
  }
}

TEST(Quantize, TakesAClip) {
  QuantizedNet net;
  net.feeds["x"] = RandomFloats({999}, -9, 9);
  net.constants["low"] = Float(-1.25);
  net.Quantize(net.Add("Clip", {"x", "low", net.Constant(Float(6))}), "y", kS8, 0.1F);
  EXPECT_THAT(net.Check(), ElementsAre("Quantize"));
  EXPECT_THAT(Feeding(net, "low").Check(), ElementsAre("Clip", "Quantize"));
}

TEST(Bytes, CancelOnlyWithTheSameParameters) {
  QuantizedNet net;
  net.Feed("x", kU8, {300}, 0.3F);
  net.QuantizeLike(net.Dequantize("x"), "y", "x");
  EXPECT_THAT(net.Check(), IsEmpty());
  net.constants["y_scale"] = Float(0.31F);
  EXPECT_THAT(net.Check(), ElementsAre("LookUp"));
}

TEST(Bytes, AreMovedAsTheyAre) {
  QuantizedNet net;
  net.Feed("x", kS8, {2, 3, 4}, 0.3F);
  net.Feed("z", kU8, {2, 5}, 0.2F);
  net.QuantizeLike(net.Add("Flatten", {net.Dequantize("x")}, {}, "flat"), "f", "x");
  net.QuantizeLike(net.Add("Concat", {net.Dequantize("f"), net.Dequantize("z")}, {{"axis", int64_t{1}}}), "y", "x");
  EXPECT_THAT(net.Check(), ElementsAre("Flatten", "LookUp", "Concat"));
  EXPECT_THAT(net.Check("flat"), Contains("Quantize"));
}

TEST(Bytes, AreTransposed) {
  for (const Shape& shape : {Shape{3, 700}, Shape{700, 3}, Shape{2, 9}, Shape{5, 11}, Shape{9, 8}, Shape{333, 37}}) {
    QuantizedNet net;
    net.Feed("x", kS8, shape);
    net.Add("Transpose", {net.Dequantize("x")}, {}, "y");
    EXPECT_THAT(ExpectTwinsAgree(net), ElementsAre("Transpose", "Dequantize"));
    net.outputs.emplace_back("t0");
    EXPECT_THAT(ExpectTwinsAgree(net), ElementsAre("Dequantize", "Transpose"));
  }
}

TEST(Bytes, ArePooled) {
  const Args overhanging = {{"kernel_shape", Shape{2, 3}}, {"strides", Shape{2, 2}}, {"ceil_mode", int64_t{1}}};
  const Args padded = {{"kernel_shape", Shape{3, 3}}, {"pads", Shape{1, 1, 1, 1}}, {"dilations", Shape{1, 2}}};
  for (const DType dtype : {kU8, kS8}) {
    for (const int64_t channels : {1, 24, 130}) {
      for (const Args& args : {overhanging, padded}) {
        QuantizedNet net;
        net.Feed("x", dtype, {2, channels, 21, 20}, 0.3F);
        net.QuantizeLike(net.Add("MaxPool", {net.Dequantize("x")}, args), "y", "x");
        EXPECT_THAT(net.Check(), ElementsAre("ChannelsLastByteMaxPool"));
      }
    }
  }
}

TEST(Bytes, LookUpAFunctionOfOneTensor) {
  for (const DType dtype : {kU8, kS8}) {
    QuantizedNet net;
    net.Feed("x", dtype, {7, 101});
    net.Feed("z", dtype, {7, 101});
    const std::string gate = net.Dequantize(net.Quantize(net.Add("Abs", {net.Dequantize("x")}), "gate", kU8));
    QuantizedNet of_two = net;
    net.Quantize(net.Add("Mul", {net.Dequantize("x"), gate}), "y", kS8);
    EXPECT_THAT(net.Check(), ElementsAre("LookUp"));
    of_two.Quantize(of_two.Add("Mul", {of_two.Dequantize("z"), gate}), "y", kS8);
    EXPECT_THAT(of_two.Check(), Contains("Mul"));
  }
}

TEST(IntegerLayers, RefuseBytesOfTheWrongSign) {
  QuantizedNet net = WithInteger(Layer(kSigns[0], {2, 3}, {3, 4}, {}), "MatMulInteger");
  net.constants["x_zero"] = Tensor(kS8, {});
  EXPECT_THAT(ErrorOf([&] {
                CompiledNet({.name = "n", .ops = net.ops, .outputs = {"y"}}, net.feeds, net.constants).Run(net.feeds);
              }),
              HasSubstr("x_zero_point"));
}

}  // namespace
}  // namespace caffe2_lite
