// Reductions, softmax and the normalisations, with a lone thread, a warp and a whole block for each line.
#include <cmath>
#include <limits>

#include "tests/operators/cuda/on_gpu.h"

namespace caffe2_lite {
namespace {

using enum DType;

using GpuLines = GpuTest;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr int64_t kLengths[] = {1, 16, 17, 64, 65, 513, 1500};

Tensor Awkward() {
  return Floats({5, 3},
                {1, NAN, 2, kInfinity, kInfinity, 0, -kInfinity, -kInfinity, -kInfinity, 1e3, -1e3, 999, 4, 4, 4});
}

TEST_F(GpuLines, EveryReduction) {
  for (const char* name : {"Sum", "Mean", "Prod", "Max", "Min", "L1", "L2", "SumSquare", "LogSum", "LogSumExp"}) {
    const std::string type = StrCat("Reduce", name);
    for (const int64_t length : kLengths) ExpectOpAgrees(type, {RandomFloats({3, length}, 0.9F, 1.1F), List({1})});
    ExpectOpAgrees(type, {As(kFloat16, RandomFloats({40, 3}, 0.9F, 1.1F)), List({0})}, {{"keepdims", int64_t{0}}});
    ExpectOpAgrees(type, {Awkward(), List({-1})});
    ExpectOpAgrees(type, {RandomFloats({2, 3}, 1, 2)}, {{"noop_with_empty_axes", int64_t{1}}});
  }
  for (const char* type : {"ReduceSum", "ReduceMean", "ReduceProd", "ReduceMax", "ReduceMin", "ReduceL1"}) {
    for (const DType dtype : {kInt32, kInt64}) ExpectOpAgrees(type, {RandomInts(dtype, {3, 70}, -99, 99), List({1})});
  }
  ExpectOpAgrees("ReduceMin", {RandomInts(kBool, {30, 2}, 0, 1), List({1})});
}

TEST_F(GpuLines, EverySetOfAxes) {
  for (int set = 0; set < 16; ++set) {
    Shape axes;
    for (int axis = 0; axis < 4; ++axis) {
      if ((set >> axis & 1) != 0) axes.push_back(axis);
    }
    ExpectOpAgrees("ReduceSum", {RandomFloats({3, 5, 2, 19}), List(axes)});
  }
  ExpectOpAgrees("ReduceMean", {RandomFloats({40, 4099}), List({0})});
}

TEST_F(GpuLines, AReductionOfNothingRunsOnTheCpu) {
  ExpectGpuAgrees({.ops = {{"ReduceMax", {"x", "axes"}, {"y"}}},
                   .feeds = {{"x", RandomFloats({3, 0})}},
                   .constants = {{"axes", List({1})}},
                   .on_cpu = {"ReduceMax"}});
}

TEST_F(GpuLines, ExtremesWithTiesAndNaNs) {
  for (const char* type : {"ArgMax", "ArgMin"}) {
    for (const int64_t last : {0, 1}) {
      const Args args = {{"axis", int64_t{1}}, {"select_last_index", last}};
      for (const int64_t length : kLengths) {
        ExpectOpAgrees(type, {RandomInts(length % 2 == 0 ? kFloat32 : kInt64, {2, length, 3}, -3, 3)}, args);
      }
      ExpectOpAgrees(type, {Awkward()}, args);
    }
  }
}

TEST_F(GpuLines, Softmaxes) {
  for (const char* type : {"Softmax", "LogSoftmax"}) {
    for (const int64_t length : kLengths) {
      ExpectOpAgrees(type, {RandomFloats({3, length}, -9, 9)});
      ExpectOpAgrees(type, {As(kFloat16, RandomFloats({2, length, 3}))}, {{"axis", int64_t{1}}});
    }
    ExpectOpAgrees(type, {Awkward()});
  }
}

TEST_F(GpuLines, LayerNormalizations) {
  for (const int64_t length : kLengths) {
    for (const DType dtype : {kFloat32, kFloat16}) {
      const Tensor x = As(dtype, RandomFloats({2, 3, length}));
      const Tensor scale = As(dtype, RandomFloats({length}));
      ExpectOpAgrees("LayerNormalization", {x, scale, As(dtype, RandomFloats({3, 1}))}, {}, 3);
      ExpectOpAgrees("LayerNormalization", {x, scale}, {{"axis", int64_t{1}}, {"epsilon", 0.1F}});
      ExpectOpAgrees("RMSNormalization", {x, scale});
    }
  }
}

TEST_F(GpuLines, ALargeMeanDoesNotCancelTheVariance) {
  ExpectOpAgrees("LayerNormalization", {RandomFloats({3, 700}, 9999, 10001), RandomFloats({700})});
}

TEST_F(GpuLines, NormalizationsByChannel) {
  for (const Shape& shape : {Shape{2, 6, 5, 7}, Shape{3, 6, 2}}) {
    const Tensor x = RandomFloats(shape);
    ExpectOpAgrees("InstanceNormalization", {x, RandomFloats({6}), RandomFloats({6})}, {{"epsilon", 0.01F}});
    for (const int64_t size : {6, 2}) {
      ExpectOpAgrees("GroupNormalization", {x, RandomFloats({size}), RandomFloats({size})},
                     {{"num_groups", int64_t{2}}});
    }
    for (const DType dtype : {kFloat32, kFloat16}) {
      ExpectOpAgrees("SpatialBN",
                     {As(dtype, x), RandomFloats({6}), RandomFloats({6}), RandomFloats({6}), RandomFloats({6}, 1, 2)});
    }
  }
}

}  // namespace
}  // namespace caffe2_lite
