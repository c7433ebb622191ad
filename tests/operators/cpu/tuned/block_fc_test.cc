// Layers with block-quantised weights, and the gated layer, against their plain twins.
#include <algorithm>

#include "tests/operators/literals.h"
#include "tests/operators/rewrites/variants.h"

namespace caffe2_lite {
namespace {

using testing::ElementsAre;

struct Form {
  int64_t bits = 4;
  int64_t block = 32;
  bool has_zero_points = false;
  bool rounds = true;
};

Tensor Codes(const Shape& shape) {
  Tensor codes(DType::kUInt8, shape);
  std::generate_n(codes.mutable_data<uint8_t>(), codes.size(), [] { return RandomInt(0, 255); });
  return codes;
}

// Appends a layer from "x" to `y`.
void AddLayer(TwinCase& twins, const std::string& y, int64_t outputs, const Form& form) {
  const int64_t inputs = twins.feeds.at("x").shape().back();
  const int64_t blocks = CeilDiv(inputs, form.block);
  twins.constants[y + "_codes"] = Codes({outputs, blocks * form.block * form.bits / 8});
  twins.constants[y + "_scales"] = Weights({outputs, blocks}, inputs << 2 * form.bits);
  twins.constants[y + "_zeros"] = Codes({outputs, CeilDiv(blocks * form.bits, 8)});
  twins.constants[y + "_b"] = RandomFloats({outputs});
  twins.ops.push_back({"DequantizeBlocks",
                       {y + "_codes", y + "_scales", form.has_zero_points ? y + "_zeros" : ""},
                       {y + "_w"},
                       {{"bits", form.bits}, {"block_size", form.block}, {"columns", inputs}}});
  twins.ops.push_back({"FC", {"x", y + "_w", y + "_b"}, {y}, {{"int8_block", form.rounds ? form.block : 0}}});
}

TwinCase Layer(int64_t rows, int64_t inputs, int64_t outputs, const Form& form) {
  TwinCase twins = {{}, {{"x", RandomFloats({rows, inputs})}}};
  AddLayer(twins, "y", outputs, form);
  return twins;
}

TEST(BlockFC, AgreesOnEveryTailAndForm) {
  WithAndWithoutDot([] {
    for (int round = 0; round < 48; ++round) {
      const Form form = {int64_t{2} << round % 3, int64_t{16} << RandomInt(0, 3), (round & 1) != 0, (round & 6) != 0};
      const int64_t rows = round % 4 == 0 || round > 40 ? 1 : RandomInt(2, 30);
      const int64_t inputs = RandomInt(1, 700);
      const int64_t outputs = RandomInt(1, 200);
      SCOPED_TRACE(StrCat(Shape{rows, inputs, outputs, form.bits, form.block}, " in round ", round));
      EXPECT_THAT(ExpectTwinsAgree(Layer(rows, inputs, outputs, form)), ElementsAre("PackedFC"));
    }
  });
}

TEST(BlockFC, TakesNoRows) { ExpectTwinsAgree(NearMiss(Layer(0, 40, 9, {}))); }

TEST(BlockFC, TheLargestProductsDoNotSaturate) {
  WithAndWithoutDot([] {
    for (const int64_t bits : {4, 8}) {
      for (const int64_t rows : {1, 7}) {
        TwinCase twins = Layer(rows, 256, 70, {.bits = bits, .block = 128});
        Tensor& codes = twins.constants["y_codes"];
        std::fill_n(codes.mutable_data<uint8_t>(), codes.size(), 255);
        std::fill_n(twins.feeds["x"].mutable_data<float>(), rows * 256, rows == 1 ? 1.F : -1.F);
        ExpectTwinsAgree(twins);
      }
    }
  });
}

TEST(BlockFC, ZerosOutliersAndNansStayInTheirRows) {
  constexpr int64_t kInputs = 600;
  WithAndWithoutDot([] {
    for (const bool rounds : {false, true}) {
      TwinCase twins = Layer(6, kInputs, 19, {.rounds = rounds});
      float* const x = twins.feeds["x"].mutable_data<float>();
      std::fill_n(x, kInputs + 40, 0);
      x[2 * kInputs + 5] = 90;
      x[3 * kInputs + 599] = kNaN;
      std::fill_n(x + 4 * kInputs, kInputs, 1e-41F);
      if (rounds) x[5 * kInputs + 33] = kInf;
      ExpectTwinsAgree(twins);
    }
  });
}

TwinCase Gated(int64_t rows, int64_t outputs, const Form& form) {
  TwinCase twins = {.ops = {}, .feeds = {{"x", RandomFloats({rows, 75})}}, .rewrite = "fuse-gate"};
  AddLayer(twins, "gate", outputs, form);
  AddLayer(twins, "up", outputs, form);
  twins.ops.insert(twins.ops.end(), {{"Swish", {"gate"}, {"open"}}, {"Mul", {"up", "open"}, {"y"}}});
  return twins;
}

TEST(FuseGate, JoinsTwoLayersOfOneInput) {
  for (const bool rounds : {false, true}) {
    for (const int64_t rows : {1, 5, 130}) {
      for (const int64_t outputs : {3, 64, 1900})
        EXPECT_THAT(ExpectTwinsAgree(Gated(rows, outputs, {.rounds = rounds})), ElementsAre("GatedFC"));
    }
  }
}

TEST(FuseGate, DeclinesLayersThatDifferOrAreKept) {
  const TwinCase twins = Gated(5, 20, {});
  ExpectTwinsAgree(NearMiss(Fetching(twins, "up")));
  ExpectTwinsAgree(NearMiss(WithOp(twins, 3, {"FC", {"x", "up_w", "up_b"}, {"up"}})));
  TwinCase other_input = WithOp(twins, 3, {"FC", {"z", "up_w"}, {"up"}, {{"int8_block", int64_t{32}}}});
  other_input.feeds["z"] = RandomFloats({5, 75});
  ExpectTwinsAgree(NearMiss(other_input));
}

}  // namespace
}  // namespace caffe2_lite
