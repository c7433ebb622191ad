#include <algorithm>
#include <numeric>

#include "tests/operators/cuda/on_gpu.h"

namespace caffe2_lite {
namespace {

using enum DType;
using testing::AllOf;
using testing::HasSubstr;

using GpuMovement = GpuTest;

// One of each width, in turn.
Tensor Data(const Shape& shape) {
  constexpr DType kTypes[] = {kFloat32, kUInt8, kBFloat16, kFloat64};
  return RandomInts(kTypes[RandomInt(0, 3)], shape, 1, 200);
}

Shape RandomShape(int64_t rank) {
  Shape shape(rank);
  for (int64_t& size : shape) size = RandomInt(1, 6);
  return shape;
}

TEST_F(GpuMovement, RandomViews) {
  for (int trial = 0; trial < 40; ++trial) {
    const Shape shape = RandomShape(RandomInt(1, 4));
    const Tensor x = Data(shape);
    Shape perm(shape.size());
    std::iota(perm.begin(), perm.end(), 0);
    for (int64_t& axis : perm) std::swap(axis, perm[RandomInt(0, x.rank() - 1)]);
    ExpectOpAgrees("Transpose", {x}, {{"perm", perm}});

    Shape starts, ends, steps, repeats;
    for (const int64_t size : shape) {
      const int64_t step = steps.emplace_back(RandomInt(0, 1) == 0 ? RandomInt(1, 3) : RandomInt(-3, -1));
      starts.push_back(RandomInt(-size, size - 1));
      ends.push_back(step * RandomInt(1, 9));
      repeats.push_back(RandomInt(1, 3));
    }
    ExpectOpAgrees("Slice", {x, List(starts), List(ends), std::nullopt, List(steps)});
    ExpectOpAgrees("Tile", {x, List(repeats)});
  }
  ExpectOpAgrees("Transpose", {Data({17, 3, 33})});
  ExpectOpAgrees("Expand", {Data({3, 1, 5}), List({2, 1, 70, 1})});
}

TEST_F(GpuMovement, JoinsAndSplitsWithEmptyParts) {
  ExpectOpAgrees("Concat", {RandomFloats({3, 2, 5}), RandomFloats({3, 0, 5}), RandomFloats({3, 41, 5})},
                 {{"axis", int64_t{-2}}});
  ExpectOpAgrees("Concat", {RandomFloats({1, 0, 7}), RandomFloats({3, 2, 5}), RandomFloats({3, 4, 5})},
                 {{"axis", int64_t{1}}});
  ExpectOpAgrees("Split", {Data({3, 9, 5}), List({4, 0, 5})}, {{"axis", int64_t{1}}}, 3);
  ExpectOpAgrees("Split", {Data({7, 2})}, {{"num_outputs", int64_t{3}}}, 3);
  ExpectGpuAgrees({{{"Split", {"x"}, {"unused", "y"}, {{"axis", int64_t{1}}}}}, {{"x", Data({3, 4})}}});
}

TEST_F(GpuMovement, BlocksTrianglesAndFills) {
  for (const char* mode : {"DCR", "CRD"}) {
    ExpectOpAgrees("DepthToSpace", {Data({2, 18, 3, 5})}, {{"blocksize", int64_t{3}}, {"mode", mode}});
    ExpectOpAgrees("SpaceToDepth", {Data({2, 3, 4, 6})}, {{"blocksize", int64_t{2}}, {"mode", mode}});
  }
  for (const int64_t k : {INT64_MIN, -2L, 0L, 1L, INT64_MAX}) {
    for (const int64_t upper : {0, 1}) ExpectOpAgrees("Trilu", {Data({2, 5, 7}), Int64s({}, {k})}, {{"upper", upper}});
  }
  ExpectGpuAgrees({{{"Shape", {"x"}, {"shape"}}, {"ConstantOfShape", {"shape"}, {"y"}, {{"value", Int32s({1}, {7})}}}},
                   {{"x", Data({70, 70})}}});
}

TEST_F(GpuMovement, Gathers) {
  for (const DType index : {kInt32, kInt64}) {
    for (const int64_t axis : {0, 1, -1}) {
      const Args args = {{"axis", axis}};
      ExpectOpAgrees("Gather", {Data({4, 4, 4}), RandomInts(index, {3, 9}, -4, 3)}, args);
      ExpectOpAgrees("Gather", {Data({4, 4, 4}), RandomInts(index, {}, -4, 3)}, args);
      ExpectOpAgrees("GatherElements", {Data({4, 4, 4}), RandomInts(index, {3, 2, 4}, -4, 3)}, args);
    }
    for (const int64_t depth : {1, 2, 3}) {
      ExpectOpAgrees("GatherND", {Data({2, 3, 4, 5}), RandomInts(index, {2, 7, depth}, -2, 1)});
      ExpectOpAgrees("GatherND", {Data({2, 3, 4, 5}), RandomInts(index, {2, 7, depth}, -3, 2)},
                     {{"batch_dims", int64_t{1}}});
    }
  }
}

TEST_F(GpuMovement, AnIndexOutOfRangeIsAnError) {
  for (const int64_t index : {INT64_MIN, -6L, 5L, int64_t{1} << 32}) {
    EXPECT_THAT(
        ErrorOf([&] { RunOp("Gather", {RandomFloats({5, 3}), Int64s({1, 2}, {0, index})}, {}, kCuda); }),
        AllOf(HasSubstr("Gather"), HasSubstr(StrCat("index ", index, " is out of range")), HasSubstr("size 5")));
  }
}

TEST_F(GpuMovement, PadsAndCrops) {
  for (const char* mode : {"constant", "reflect", "edge", "wrap"}) {
    ExpectOpAgrees("Pad", {Data({2, 4, 5}), List({0, 6, -1, 0, 1, 9})}, {{"mode", mode}});
  }
  ExpectOpAgrees("Pad", {RandomFloats({2, 4, 5}), List({1, 2}), Floats({}, {7}), List({-2})});
  ExpectOpAgrees("Pad", {RandomFloats({2, 0}), List({0, 1, 0, 2}), Floats({}, {7})});
}

TEST_F(GpuMovement, Resizes) {
  for (const char* mode : {"nearest", "linear", "cubic"}) {
    for (const char* coordinates : {"half_pixel", "align_corners", "asymmetric"}) {
      const Args args = {
          {"mode", mode}, {"coordinate_transformation_mode", coordinates}, {"antialias", RandomInt(0, 1)}};
      for (const DType dtype : {kFloat32, kFloat16}) {
        const Tensor x = As(dtype, RandomFloats({2, 3, 7, 10}));
        ExpectOpAgrees("Resize", {x, std::nullopt, std::nullopt, List({2, 3, 16, 4})}, args);
        ExpectOpAgrees("Resize", {x, std::nullopt, Floats({4}, {1, 1, 1, 2.5})}, args);
      }
    }
  }
  ExpectOpAgrees("Resize", {RandomFloats({6, 6}), Floats({4}, {-0.3F, 0.2F, 0.9F, 1.4F}), std::nullopt, List({5, 7})},
                 {{"coordinate_transformation_mode", "tf_crop_and_resize"}, {"extrapolation_value", 9.F}});
}

}  // namespace
}  // namespace caffe2_lite
