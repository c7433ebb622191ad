// The vector kernels of Resize, GridSample, RoiAlign and DeformConv.
#include <string>
#include <vector>

#include "operators/common/converter.h"
#include "tests/operators/literals.h"
#include "tests/operators/twins.h"

namespace caffe2_lite {
namespace {

Tensor With(const std::vector<float>& outliers, Tensor x) {
  for (const float outlier : outliers) {
    if (x.size() > 0) x.mutable_data<float>()[RandomInt(0, x.size() - 1)] = outlier;
  }
  return x;
}

Tensor Picture(const Shape& shape) { return With({kNaN, kInf, -0.F}, RandomFloats(shape)); }

TwinCase Resizing(const Tensor& x, const Shape& sizes, const Args& args) {
  return {.ops = {{"Resize", {"x", "", "", "sizes"}, {"y"}, args}},
          .feeds = {{"x", x}},
          .constants = {{"sizes", List(sizes)}}};
}

TEST(VectorResize, AlongAnyAxesUpAndDown) {
  const std::vector<std::pair<Shape, Shape>> cases = {
      {{7, 3}, {7, 11}},          {{5, 200}, {5, 3001}},         {{2, 900}, {2, 37}},
      {{3, 9, 70}, {3, 20, 70}},  {{2, 9, 3}, {2, 20, 3}},       {{2, 1, 1}, {2, 3, 2}},
      {{9, 7, 7}, {9, 14, 14}},   {{2, 150, 90}, {2, 301, 170}}, {{3, 90, 333}, {3, 41, 50}},
      {{3, 40, 61}, {3, 23, 35}}, {{2, 9, 40}, {2, 30, 13}},     {{2, 40, 9}, {2, 13, 30}},
      {{50, 70, 3}, {11, 19, 3}}, {{5, 6, 21}, {9, 13, 21}},     {{2, 5, 6, 7}, {2, 11, 4, 19}},
      {{9, 6, 7}, {4, 13, 3}},    {{2, 3, 30000}, {3, 5, 30000}}};
  for (const auto& [from, to] : cases) {
    for (const Args& args : std::vector<Args>{{{"mode", "linear"}},
                                              {{"mode", "cubic"}, {"coordinate_transformation_mode", "align_corners"}},
                                              {{"mode", "linear"}, {"antialias", 1}}}) {
      SCOPED_TRACE(StrCat(from, " to ", to));
      ExpectTwinsAgree(Resizing(Picture(from), to, args));
    }
  }
}

TEST(VectorResize, CropsThatFlipAndReachOutside) {
  TwinCase twins = Resizing(Picture({20, 30}), {45, 50},
                            {{"mode", "linear"}, {"coordinate_transformation_mode", "tf_crop_and_resize"}});
  twins.ops[0].inputs[1] = "roi";
  twins.constants["roi"] = List<float>({-0.3F, 1.2F, 1.4F, 0.1F});
  ExpectTwinsAgree(twins);
}

// These scales have weights with which every sum is exact, however the compiler has arranged it.
TEST(VectorResize, Bytes) {
  for (const auto& [from, to] : std::vector<std::pair<Shape, Shape>>{
           {{40, 100, 3}, {10, 25, 3}}, {{2, 12, 18}, {2, 6, 9}}, {{2, 12, 6}, {2, 6, 3}}, {{5, 9}, {10, 36}}}) {
    ExpectTwinsAgree(Resizing(Converted(RandomFloats(from, 0, 256), DType::kUInt8), to, {{"mode", "linear"}}));
  }
}

TEST(VectorResize, NearestToTwiceTheWidth) {
  for (const int64_t width : {1, 7, 16, 37, 20001}) {
    ExpectTwinsAgree(Resizing(Picture({2, 3, width}), {2, 7, 2 * width}, {}));
  }
}

TEST(VectorGridSample, EveryModeInOneToThreeDimensions) {
  const std::vector<std::pair<Shape, Shape>> cases = {
      {{2, 3, 9, 11}, {2, 17, 19, 2}}, {{1, 77, 5, 4}, {1, 7, 41, 2}}, {{2, 9, 30, 31}, {2, 1, 3, 2}},
      {{3, 2, 1, 3}, {3, 4, 5, 2}},    {{2, 5, 13}, {2, 21, 1}},       {{1, 8, 3, 4, 5}, {1, 3, 5, 7, 3}},
      {{1, 2, 3, 3}, {1, 0, 3, 2}}};
  for (const auto& [image, points] : cases) {
    for (const char* mode : {"linear", "nearest", "cubic"}) {
      for (const char* padding : {"zeros", "border", "reflection"}) {
        for (const int align_corners : {0, 1}) {
          SCOPED_TRACE(StrCat(image, " at ", points, ", ", mode, ", ", padding, ", ", align_corners));
          const Tensor grid = With({kNaN, kInf, -kInf, 3e6F, -1e9F, 7.3F, -1, 0, 1}, RandomFloats(points, -1.3F, 1.3F));
          const Args args = {{"mode", mode}, {"padding_mode", padding}, {"align_corners", align_corners}};
          ExpectTwinsAgree({{{"GridSample", {"x", "grid"}, {"y"}, args}}, {{"x", Picture(image)}, {"grid", grid}}});
        }
      }
    }
  }
}

TEST(VectorRoiAlign, RegionsOfAnySizeAndPlace) {
  const Tensor regions =
      Floats({8, 4}, {1.3F, 2.1F, 9.5F, 7.7F, 0,  0,  13, 11, -9,   -4, 30,  25, 5,    5,    5,    5,
                      8,    9,    2,    1,    40, 40, 50, 50, -500, 2,  300, 4,  0.5F, 0.5F, 6.5F, 6.5F});
  for (const int64_t channels : {3, 70}) {
    for (const char* mode : {"avg", "max"}) {
      for (const int ratio : {0, 1, 2}) {
        for (const int cells : {3, 9}) {
          SCOPED_TRACE(StrCat(channels, " channels, ", mode, ", ", ratio, ", ", cells));
          const Args args = {
              {"mode", mode}, {"sampling_ratio", ratio}, {"output_height", cells}, {"output_width", cells}};
          ExpectTwinsAgree({{{"RoiAlign", {"x", "regions", "samples"}, {"y"}, args}},
                            {{"x", Picture({2, channels, 11, 13})},
                             {"regions", regions},
                             {"samples", List({0, 1, 1, 0, 1, 0, 0, 1})}}});
        }
      }
    }
  }
}

TEST(VectorDeformConv, GroupsOfOffsetsWithAndWithoutAMask) {
  for (const int64_t channels : {4, 18}) {
    TwinCase twins = {
        {{"DeformConv", {"x", "w", "", "offsets"}, {"y"}, {{"offset_group", 2}, {"pads", Shape{1, 0, 1, 0}}}}},
        {{"x", RandomFloats({2, channels, 19, 18})},
         {"w", Weights({5, channels, 3, 2}, channels * 6)},
         {"offsets", With({kNaN, kInf, -1e9F}, RandomFloats({2, 24, 19, 17}, -3, 3))},
         {"mask", RandomFloats({2, 12, 19, 17})}}};
    ExpectTwinsAgree(twins);
    twins.ops[0].inputs.emplace_back("mask");
    ExpectTwinsAgree(twins);
  }
}

}  // namespace
}  // namespace caffe2_lite
