// Operators that pick, place or blend elements by position.
#include "tests/operators/literals.h"

namespace caffe2_lite {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(GatherTest, AlongAnyAxis) {
  const Tensor x = Iota({3, 2});
  EXPECT_THAT(RunOp("Gather", {x, Int(-1)}), TensorEq(List<float>({4, 5})));
  EXPECT_THAT(RunOp("Gather", {x, Int32s({1, 2}, {1, 0})}, {{"axis", 1}}),
              TensorEq(Floats({3, 1, 2}, {1, 0, 3, 2, 5, 4})));
  EXPECT_THAT(RunOp("Gather", {x, List({})}), TensorEq(Iota({0, 2})));
  EXPECT_THAT(RunOp("Gather", {List<std::string>({"a", "b"}), List({1, 1})}), TensorEq(List<std::string>({"b", "b"})));
  EXPECT_THAT(Refusal("Gather", {x, Int(3)}), HasSubstr("index 3 is out of range for axis 0 of size 3"));
  EXPECT_THAT(Refusal("Gather", {x, Int(kMin64)}), HasSubstr("out of range"));
  EXPECT_THAT(Refusal("Gather", {Iota({0}), Int(0)}), HasSubstr("out of range"));
  EXPECT_THAT(Refusal("Gather", {x, Float(0)}), HasSubstr("indices is float32"));
}

TEST(GatherTest, Elements) {
  const Tensor x = Iota({3, 3});
  EXPECT_THAT(RunOp("GatherElements", {x, Int64s({2, 2}, {2, 0, -2, 1})}), TensorEq(Floats({2, 2}, {6, 1, 3, 4})));
  EXPECT_THAT(RunOp("GatherElements", {x, Int64s({2, 1}, {2, 0})}, {{"axis", 1}}), TensorEq(Floats({2, 1}, {2, 3})));
  EXPECT_THAT(Refusal("GatherElements", {x, Int64s({1, 4}, {0, 0, 0, 0})}), HasSubstr("size 4 along axis 1"));
  EXPECT_THAT(Refusal("GatherElements", {x, List({0})}), HasSubstr("indices has rank 1"));
}

TEST(GatherTest, ByCoordinates) {
  const Tensor x = Iota({2, 2, 2});
  EXPECT_THAT(RunOp("GatherND", {x, Int64s({2, 2}, {0, 1, -1, 0})}), TensorEq(Floats({2, 2}, {2, 3, 4, 5})));
  EXPECT_THAT(RunOp("GatherND", {x, Int64s({2, 2}, {0, 1, 1, 0})}, {{"batch_dims", 1}}), TensorEq(List<float>({1, 6})));
  EXPECT_THAT(Refusal("GatherND", {x, List({0, 0, 0, 0})}), HasSubstr("4 coordinates"));
  EXPECT_THAT(Refusal("GatherND", {x, Int64s({1, 1}, {0})}, {{"batch_dims", 1}}), HasSubstr("must agree"));
}

TEST(ScatterTest, ReductionsSeeEveryUpdate) {
  const auto scatter = [](const char* reduction) {
    const OpInputs inputs = {List<float>({1, 2, 3}), List({1, -2, 0}), List<float>({5, 4, -1})};
    return ToDoubles(RunOp("ScatterElements", inputs, {{"reduction", reduction}}));
  };
  EXPECT_THAT(scatter("none"), ElementsAre(-1, 4, 3));
  EXPECT_THAT(scatter("add"), ElementsAre(0, 11, 3));
  EXPECT_THAT(scatter("mul"), ElementsAre(-1, 40, 3));
  EXPECT_THAT(scatter("max"), ElementsAre(1, 5, 3));
  EXPECT_THAT(scatter("min"), ElementsAre(-1, 2, 3));
  EXPECT_THAT(ErrorOf([&] { scatter("median"); }), HasSubstr("must be one of"));
}

TEST(ScatterTest, ByCoordinates) {
  const Tensor x = Iota({3, 2});
  const Tensor row = List<float>({8, 9});
  EXPECT_THAT(RunOp("ScatterND", {x, List({1}), row}), TensorEq(Floats({3, 2}, {0, 1, 8, 9, 4, 5})));
  EXPECT_THAT(x, TensorEq(Iota({3, 2})));
  EXPECT_THAT(RunOp("ScatterND", {Halves({1, 2}), Int64s({1, 1}, {1}), Halves({3})}, {{"reduction", "add"}}),
              TensorEq(Halves({1, 5})));
  EXPECT_THAT(Refusal("ScatterND", {x, List({3}), row}), HasSubstr("index 3 is out of range"));
  EXPECT_THAT(Refusal("ScatterND", {x, List({0}), Iota({3})}),
              HasSubstr("updates has shape [3] but must have shape [2]"));
}

TEST(TopKTest, IsStableAndRanksNaNHighest) {
  const Tensor x = List<float>({-0.F, 3, kNaN, 0, 3, -kInf});
  EXPECT_THAT(RunOpOutputs(2, "TopK", {x, List({3})}),
              ElementsAre(TensorNear(List<float>({kNaN, 3, 3})), TensorEq(List({2, 1, 4}))));
  EXPECT_THAT(RunOpOutputs(2, "TopK", {x, List({6})}, {{"largest", 0}})[1], TensorEq(List({5, 0, 3, 1, 4, 2})));
  EXPECT_THAT(RunOp("TopK", {x, List({0})}), TensorEq(Iota({0})));
  EXPECT_THAT(Refusal("TopK", {x, List({7})}), HasSubstr("K is 7"));
}

TEST(TopKTest, AlongAnyAxisOfAnyLength) {
  EXPECT_THAT(RunOpOutputs(2, "TopK", {Int64s({3, 2}, {kMin64, 6, 5, -4, 3, kMax64}), List({2})}, {{"axis", 0}}),
              ElementsAre(TensorEq(Int64s({2, 2}, {5, kMax64, 3, 6})), TensorEq(Int64s({2, 2}, {1, 2, 2, 0}))));
  EXPECT_THAT(RunOp("TopK", {Iota({2, 20000}), List({2})}, {}, {.threads = 3}),
              TensorEq(Floats({2, 2}, {19999, 19998, 39999, 39998})));
}

TEST(NonZeroTest, ListsCoordinates) {
  EXPECT_THAT(RunOp("NonZero", {Floats({2, 3}, {0, 0.5, -0.F, kNaN, 0, 1})}),
              TensorEq(Int64s({2, 3}, {0, 1, 1, 1, 0, 2})));
  EXPECT_THAT(RunOp("NonZero", {List<bool>({false})}), TensorEq(Int64s({1, 0}, {})));
  EXPECT_THAT(RunOp("NonZero", {List<std::string>({"", "a"})}), TensorEq(Int64s({1, 1}, {1})));
  EXPECT_THAT(RunOp("NonZero", {Int(5)}), TensorEq(Int64s({0, 1}, {})));
}

TEST(NonMaxSuppressionTest, SuppressesWithinEachClass) {
  // The first two overlap by 1/3, and the second is given by its other corners.
  const Tensor boxes = Floats({1, 3, 4}, {0, 0, 2, 2, 2, 3, 0, 1, 5, 5, 6, 6});
  const Tensor scores = Floats({1, 2, 3}, {0.9, 0.8, 0.5, 0.1, 0.7, kNaN});
  const auto select = [&](int64_t limit, float overlap, const std::optional<Tensor>& threshold = {}) {
    return RunOp("NonMaxSuppression", {boxes, scores, Int(limit), Float(overlap), threshold});
  };
  EXPECT_THAT(select(kMax64, 0.3), TensorEq(Int64s({3, 3}, {0, 0, 0, 0, 0, 2, 0, 1, 1})));
  EXPECT_THAT(select(9, 0.4, Float(0.5)), TensorEq(Int64s({3, 3}, {0, 0, 0, 0, 0, 1, 0, 1, 1})));
  EXPECT_THAT(select(1, 1), TensorEq(Int64s({2, 3}, {0, 0, 0, 0, 1, 1})));
  EXPECT_THAT(RunOp("NonMaxSuppression", {boxes, scores}), TensorEq(Int64s({0, 3}, {})));
  EXPECT_THAT(Refusal("NonMaxSuppression", {boxes, Iota({1, 2, 4})}), HasSubstr("must be float32[1,classes,3]"));
}

TEST(NonMaxSuppressionTest, CenteredBoxes) {
  const OpInputs inputs = {Floats({1, 2, 4}, {1, 1, 4, 4, 1, 1, 3, 4}), Floats({1, 1, 2}, {1, 2}), Int(2), Float(0.7)};
  EXPECT_THAT(RunOp("NonMaxSuppression", inputs, {{"center_point_box", 1}}), TensorEq(Int64s({1, 3}, {0, 0, 1})));
}

Tensor ResizeTo(const Tensor& x, const Shape& sizes, const Args& args) {
  return RunOp("Resize", {x, std::nullopt, std::nullopt, List(sizes)}, args);
}

Tensor ResizeBy(const Tensor& x, const std::vector<float>& scales, const Args& args = {}) {
  return RunOp("Resize", {x, std::nullopt, List(scales)}, args);
}

TEST(ResizeTest, Nearest) {
  EXPECT_THAT(ResizeBy(Iota({2, 2}), {2, 1.5}), TensorEq(Floats({4, 3}, {0, 0, 1, 0, 0, 1, 2, 2, 3, 2, 2, 3})));
  const auto round = [](const char* mode) {
    return ToDoubles(
        ResizeTo(Iota({3}), {4}, {{"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", mode}}));
  };
  EXPECT_THAT(round("floor"), ElementsAre(0, 0, 1, 2));
  EXPECT_THAT(round("ceil"), ElementsAre(0, 1, 2, 2));
  EXPECT_THAT(round("round_prefer_floor"), ElementsAre(0, 1, 1, 2));
  EXPECT_THAT(round("round_prefer_ceil"), ElementsAre(0, 1, 2, 2));
}

TEST(ResizeTest, CoordinateModes) {
  // Interpolating a ramp gives the coordinates themselves, clamped.
  const auto coordinates = [](const char* mode, float scale) {
    return ResizeBy(Iota({4}), {scale}, {{"mode", "linear"}, {"coordinate_transformation_mode", mode}});
  };
  EXPECT_THAT(coordinates("half_pixel", 1.25), TensorNear(List<float>({0, 0.7, 1.5, 2.3, 3})));
  EXPECT_THAT(coordinates("asymmetric", 1.25), TensorNear(List<float>({0, 0.8, 1.6, 2.4, 3})));
  EXPECT_THAT(coordinates("align_corners", 1.25), TensorNear(List<float>({0, 0.75, 1.5, 2.25, 3})));
  EXPECT_THAT(coordinates("align_corners", 1.4F), TensorNear(List<float>({0, 0.75, 1.5, 2.25, 3})));  // PyTorch's.
  EXPECT_THAT(coordinates("half_pixel_symmetric", 0.625), TensorNear(List<float>({0.7, 2.3})));
  EXPECT_THAT(coordinates("tf_half_pixel_for_nn", 0.5), TensorNear(List<float>({1, 3})));
  EXPECT_THAT(coordinates("half_pixel", 0.25), TensorNear(List<float>({1.5})));
  EXPECT_THAT(coordinates("pytorch_half_pixel", 0.25), TensorNear(List<float>({0})));
}

TEST(ResizeTest, Filters) {
  const Tensor step = List<float>({0, 0, 32, 32});
  // Halfway between samples the cubic weights are (-3, 19, 19, -3) / 32, and the widened linear ones (1, 3, 3, 1) / 8.
  EXPECT_THAT(ResizeTo(step, {2}, {{"mode", "cubic"}}), TensorNear(List<float>({-3, 35})));
  EXPECT_THAT(ResizeTo(step, {2}, {{"mode", "cubic"}, {"cubic_coeff_a", -0.5F}}), TensorNear(List<float>({-2, 34})));
  EXPECT_THAT(ResizeTo(step, {2}, {{"mode", "linear"}, {"antialias", 1}}), TensorNear(List<float>({4, 28})));
  EXPECT_THAT(ResizeTo(step, {2}, {{"mode", "linear"}, {"antialias", 1}, {"exclude_outside", 1}}),
              TensorNear(List<float>({32.F / 7, 192.F / 7})));
}

TEST(ResizeTest, SeveralAxesAndNarrowTypes) {
  const Args corners = {{"mode", "linear"}, {"coordinate_transformation_mode", "align_corners"}};
  EXPECT_THAT(ResizeTo(Floats({2, 2}, {0, 10, 22, 32}), {3, 11}, corners), TensorNear(Iota({3, 11})));
  EXPECT_THAT(ResizeTo(List<uint8_t>({0, 2}), {4}, corners), TensorEq(List<uint8_t>({0, 1, 1, 2})));
  EXPECT_THAT(ResizeTo(Halves({1, 2}), {3}, corners), TensorEq(Halves({1, 1.5, 2})));
  EXPECT_THAT(ResizeTo(List<uint8_t>({0, 0, 255, 255}), {2}, {{"mode", "cubic"}}), TensorEq(List<uint8_t>({0, 255})));
}

TEST(ResizeTest, CropsAndExtrapolates) {
  const Args args = {
      {"mode", "linear"}, {"coordinate_transformation_mode", "tf_crop_and_resize"}, {"extrapolation_value", 9}};
  EXPECT_THAT(RunOp("Resize", {Iota({5}), List<float>({0.375, 1.375}), std::nullopt, List({3})}, args),
              TensorNear(List<float>({1.5, 3.5, 9})));
  EXPECT_THAT(ErrorOf([&] { ResizeTo(Iota({5}), {3}, args); }), HasSubstr("roi is required"));
}

TEST(ResizeTest, OutputShapes) {
  const auto fit = [](const char* policy) {
    return ResizeTo(Iota({2, 4, 6}), {3, 3}, {{"axes", Shape{2, 1}}, {"keep_aspect_ratio_policy", policy}}).shape();
  };
  EXPECT_THAT(fit("not_larger"), ElementsAre(2, 2, 3));
  EXPECT_THAT(fit("not_smaller"), ElementsAre(2, 3, 5));
  EXPECT_THAT(ResizeBy(Iota({10}), {0.7}).shape(), ElementsAre(7));
  EXPECT_THAT(ResizeBy(Iota({0, 2}), {1, 2}).shape(), ElementsAre(0, 4));
  EXPECT_THAT(Refusal("Resize", {Iota({2})}), HasSubstr("exactly one of scales and sizes"));
  EXPECT_THAT(ErrorOf([] { ResizeBy(Iota({2}), {1, 2}); }), HasSubstr("scales has shape [2] but must have shape [1]"));
  EXPECT_THAT(ErrorOf([] { ResizeBy(Iota({2}), {kNaN}); }), HasSubstr("must be positive"));
  EXPECT_THAT(ErrorOf([] { ResizeBy(Iota({2}), {1e30}); }), HasSubstr("overflows"));
  EXPECT_THAT(ErrorOf([] { ResizeTo(Iota({0}), {2}, {}); }), HasSubstr("cannot resize an axis of size 0"));
}

TEST(SamplingTest, ThreadsDoNotChangeTheResult) {
  const Tensor x = RandomFloats({5, 131, 137});
  const auto expect_same = [](const char* type, const OpInputs& inputs, const Args& args) {
    EXPECT_THAT(RunOp(type, inputs, args, {.threads = 3}), TensorEq(RunOp(type, inputs, args, kPlain))) << type;
  };
  expect_same("Gather", {x, List(Shape(200, 7))}, {{"axis", 1}});
  expect_same("Pad", {x, List({1, 2, 3, 0, 1, 2})}, {{"mode", "edge"}});
  expect_same("Trilu", {x}, {});
  expect_same("Resize", {x, std::nullopt, List<float>({1, 1.5, 0.9})}, {{"mode", "cubic"}});
  expect_same("Resize", {x, std::nullopt, List<float>({1, 3, 2})}, {});
}

}  // namespace
}  // namespace caffe2_lite
