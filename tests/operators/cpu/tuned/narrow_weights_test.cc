// Weights of float16, bfloat16, 8 bits and 4 bits stay so when they are packed, and give the bits that float32 gives.
#include <algorithm>
#include <limits>

#include "caffe2_lite/base/element_bits.h"
#include "caffe2_lite/memory/stored_weight.h"
#include "caffe2_lite/operator/constant_cache.h"
#include "caffe2_lite/operator/widen.h"
#include "operators/common/converter.h"
#include "operators/common/quantized_matrix.h"
#include "operators/cpu/tuned/pack_weights.h"
#include "tests/operators/twins.h"

namespace caffe2_lite {
namespace {

using testing::ElementsAre;

constexpr DType kHalves[] = {DType::kFloat16, DType::kBFloat16};
constexpr DType kIntegers[] = {DType::kInt8, DType::kUInt8, DType::kInt4, DType::kUInt4};

struct Size {
  int64_t rows;
  int64_t inputs;
  int64_t outputs;
};

// A GEMV over several panels, each height and width of a tile, several passes, and enough tiles to keep the floats.
constexpr Size kSizes[] = {{1, 70, 597}, {1, 1030, 7}, {0, 9, 5},  {2, 33, 17}, {3, 40, 35},
                           {5, 600, 50}, {7, 17, 64},  {8, 20, 1}, {9, 530, 3}, {50, 521, 83}};

Tensor RandomIntegers(DType dtype, const Shape& shape) {
  const int64_t count = int64_t{1} << ElementBits(dtype);
  const int64_t low = dtype == DType::kInt8 || dtype == DType::kInt4 ? -count / 2 : 0;
  Tensor values(DType::kInt64, shape);
  std::generate_n(values.mutable_data<int64_t>(), values.size(), [&] { return RandomInt(low, low + count - 1); });
  return Converted(values, dtype);
}

// Every pattern of bits, NaNs included.
Tensor RandomBits(DType dtype, const Shape& shape) {
  if (!kHalfTypes.Contains(dtype)) return RandomIntegers(dtype, shape);
  Tensor bits(dtype, shape);
  std::generate_n(static_cast<uint16_t*>(bits.mutable_raw_data()), bits.size(), [] { return RandomInt(0, 0xFFFF); });
  return bits;
}

Net NetOf(std::vector<Op> ops, const std::string& output = "y") {
  return {.name = "n", .ops = std::move(ops), .outputs = {output}};
}

// `weights` computes "w" from the constants, and `layer` reads it.
void ExpectBitsOfFloat32(const std::vector<Op>& weights, const std::vector<Op>& layer, const TensorMap& feeds,
                         TensorMap constants) {
  std::vector<Op> ops = weights;
  ops.insert(ops.end(), layer.begin(), layer.end());
  ExpectTwinsAgree({ops, feeds, constants});
  const Tensor floats = CompiledNet(NetOf(weights, "w"), {}, constants, kPlain).Run({})[0].Clone();
  constants["w"] = floats;
  ForEachSimdTarget([&] {
    EXPECT_THAT(CompiledNet(NetOf(ops), feeds, constants).Run(feeds)[0],
                TensorEq(CompiledNet(NetOf(layer), feeds, constants).Run(feeds)[0]));
  });
}

void ExpectFcHasBitsOfFloat32(const std::vector<Op>& weights, Size size, bool transposed, TensorMap constants) {
  SCOPED_TRACE(StrCat(Shape{size.rows, size.inputs, size.outputs}, transposed ? " transposed" : ""));
  constants["b"] = RandomFloats({size.outputs});
  ExpectBitsOfFloat32(weights,
                      {{transposed ? "FCTransposed" : "FC", {"x", "w", "b"}, {"t"}},
                       {"Add", {"t", "z"}, {"u"}},
                       {"Tanh", {"u"}, {"y"}}},
                      {{"x", RandomFloats({size.rows, size.inputs})}, {"z", RandomFloats({size.rows, size.outputs})}},
                      constants);
}

Shape ShapeOfW(Size size, bool transposed) {
  return transposed ? Shape{size.inputs, size.outputs} : Shape{size.outputs, size.inputs};
}

Op Widening() { return {"WidenHalves", {"h"}, {"w"}}; }

TEST(HalfWeights, GiveTheBitsOfFloat32InAnFC) {
  for (const DType dtype : kHalves) {
    bool transposed = dtype == DType::kFloat16;
    for (const Size& size : kSizes) {
      const Tensor halves = Converted(Weights(ShapeOfW(size, transposed), size.inputs), dtype);
      ExpectFcHasBitsOfFloat32({Widening()}, size, transposed, {{"h", halves}});
      transposed = !transposed;
    }
  }
}

TEST(HalfWeights, GiveTheBitsOfFloat32InAConvolution) {
  const auto expect = [](const char* type, const Args& args, const Shape& x, const Shape& w) {
    ExpectBitsOfFloat32({Widening()}, {{type, {"x", "w"}, {"y"}, args}}, {{"x", RandomFloats(x)}},
                        {{"h", Converted(Weights(w, NumElements(w) / w[0]), DType::kFloat16)}});
  };
  expect("Conv", {}, {1, 130, 7, 8}, {67, 130, 2, 3});
  expect("Conv", {{"group", int64_t{3}}}, {2, 15, 9}, {27, 5, 2});
  expect("ConvTranspose", {}, {1, 20, 3, 3}, {20, 17, 2, 3});
}

TEST(HalfWeights, MayBeSubnormalOrNotFinite) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const Tensor values =
      Floats({6, 1}, {0x1p-24F, -0x1p-20F, 0x1p15F, kInfinity, -kInfinity, std::numeric_limits<float>::quiet_NaN()});
  const TensorMap feeds = {{"x", Floats({1, 1}, {1})}};
  for (const DType dtype : kHalves) {
    ForEachSimdTarget([&] {
      CompiledNet net(NetOf({Widening(), {"FC", {"x", "w"}, {"y"}}}), feeds, {{"h", Converted(values, dtype)}});
      EXPECT_THAT(net.Run(feeds)[0], TensorNear(values.Reshaped({1, 6}), 0, 0));
    });
  }
}

// How a matrix shares its scales. A negative axis stands for one scale in all.
struct Sharing {
  int64_t axis;
  int64_t block = 0;
};

TensorMap QuantizedConstants(DType dtype, const Shape& shape, Sharing sharing) {
  Shape parameters = sharing.axis < 0 ? Shape{} : sharing.block == 0 ? Shape{shape[sharing.axis]} : shape;
  if (sharing.block > 0) parameters[sharing.axis] = CeilDiv(shape[sharing.axis], sharing.block);
  const float scale = 0.1F / static_cast<float>(1 << ElementBits(dtype));
  return {{"q", RandomIntegers(dtype, shape)},
          {"scale", RandomFloats(parameters, -scale, scale)},
          {"zero", RandomIntegers(dtype, parameters)}};
}

Op Dequantizing(Sharing sharing, bool has_zero_point = true, const std::string& output = "w") {
  Op op = {"DequantizeLinear", {"q", "scale"}, {output}, {{"axis", sharing.axis}, {"block_size", sharing.block}}};
  if (has_zero_point) op.inputs.emplace_back("zero");
  return op;
}

TEST(QuantizedWeights, GiveTheBitsOfFloat32) {
  constexpr Sharing kSharings[] = {{-1}, {0}, {1}, {0, 32}, {1, 32}, {0, 9}, {1, 9}};
  size_t turn = 0;
  for (const DType dtype : kIntegers) {
    for (const Size& size : kSizes) {
      for (const bool transposed : {false, true}) {
        const Sharing sharing = kSharings[++turn % std::size(kSharings)];
        SCOPED_TRACE(StrCat(dtype, " along ", sharing.axis, " in blocks of ", sharing.block));
        ExpectFcHasBitsOfFloat32({Dequantizing(sharing, turn % 3 != 0)}, size, transposed,
                                 QuantizedConstants(dtype, ShapeOfW(size, transposed), sharing));
      }
    }
  }
}

// The element that an FC packs for the "w" of these operators.
DType PackedElement(const std::vector<Op>& weights, const TensorMap& constants, WeightOrder order) {
  const Tensor w = CompiledNet(NetOf(weights, "w"), {}, constants).Run({})[0];
  const int outputs = order == WeightOrder::kOutputsFirst ? 0 : 1;
  return PackGemmWeights(w, {w.shape()[outputs], w.shape()[1 - outputs]}, order, 1)[0].element;
}

TEST(NarrowWeights, ArePackedInTheirOwnType) {
  const Shape shape = {20, 64};
  for (const DType dtype : kHalves)
    EXPECT_EQ(PackedElement({Widening()}, {{"h", RandomBits(dtype, shape)}}, WeightOrder::kOutputsFirst), dtype);
  for (const DType dtype : kIntegers) {
    const auto element = [&](Sharing sharing) {
      return PackedElement({Dequantizing(sharing)}, QuantizedConstants(dtype, shape, sharing),
                           WeightOrder::kOutputsFirst);
    };
    for (const Sharing sharing : {Sharing{-1}, {0}, {1, 16}})
      EXPECT_EQ(element(sharing), ElementBits(dtype) == 4 ? DType::kUInt4 : DType::kUInt8);
    // A scale for each input would take more than the floats do.
    for (const Sharing sharing : {Sharing{1}, {0, 16}}) EXPECT_EQ(element(sharing), DType::kFloat32);
  }
}

TEST(QuantizedWeights, StayQuantizedBehindATranspose) {
  for (const Sharing sharing : {Sharing{-1}, {0}, {1, 16}}) {
    const std::vector<Op> weights = {Dequantizing(sharing, true, "d"),
                                     {"Transpose", {"d"}, {"w"}, {{"perm", Shape{1, 0}}}}};
    const TensorMap constants = QuantizedConstants(DType::kInt8, {21, 40}, sharing);
    ExpectFcHasBitsOfFloat32(weights, {3, 40, 21}, /*transposed=*/true, constants);
    EXPECT_EQ(PackedElement(weights, constants, WeightOrder::kInputsFirst), DType::kUInt8);
  }
}

TEST(QuantizedWeights, AreNotTransposedIfTheirScaleIsFed) {
  TensorMap constants = QuantizedConstants(DType::kInt8, {21, 40}, {0});
  const TensorMap feeds = {{"scale", constants.extract("scale").mapped()}};
  const std::vector<Op> ops = {Dequantizing({0}), {"Transpose", {"w"}, {"y"}, {{"perm", Shape{1, 0}}}}};
  EXPECT_THAT(ExpectTwinsAgree(NearMiss({ops, feeds, constants})), ElementsAre("DequantizeLinear", "Transpose"));
}

TEST(NarrowWeights, MoveIntoTheirPackingAndAreReadBack) {
  const Shape shape = {147, 149};
  const auto expect = [&](DType dtype, WeightShape layer, WeightOrder order) {
    const Tensor values = RandomBits(dtype, shape);
    const Tensor weight = DerivedWeight(values);
    ConstantCache cache;
    const Tensor w = kHalfTypes.Contains(dtype) ? WidenedConstant(cache, weight)
                                                : Dequantized({weight,
                                                               CodeFormat::OfElements(dtype),
                                                               shape[0],
                                                               shape[1],
                                                               shape[1],
                                                               {shape[0], shape[1]},
                                                               Floats({}, {2})});
    const simd::PackedMatrices packed = PackGemmWeights(w, layer, order, 1);
    ASSERT_NE(UnpackerOf(weight), nullptr);
    EXPECT_EQ(PackGemmWeights(w, layer, order, 1)[0].data, packed[0].data);
    Tensor read(dtype, shape);
    auto* const bytes = static_cast<std::byte*>(read.mutable_raw_data());
    constexpr int64_t kSplit = 1003;
    ReadElements(weight, 0, kSplit, bytes);
    ReadElements(weight, kSplit, read.size() - kSplit, bytes + kSplit * DTypeSize(dtype));
    EXPECT_THAT(read, TensorEq(values));
  };
  ForEachSimdTarget([&] {
    for (const DType dtype : {DType::kFloat16, DType::kBFloat16, DType::kInt8, DType::kInt4, DType::kUInt4}) {
      SCOPED_TRACE(StrCat(dtype));
      expect(dtype, {147, 149}, WeightOrder::kOutputsFirst);
      expect(dtype, {49, 149, 1, 3}, WeightOrder::kOutputsFirst);
      expect(dtype, {149, 147}, WeightOrder::kInputsFirst);
    }
  });
}

}  // namespace
}  // namespace caffe2_lite
