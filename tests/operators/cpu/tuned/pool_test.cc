// The separable pools and the pools that are reductions, against their plain twins.
#include <numeric>

#include "tests/operators/literals.h"
#include "tests/operators/twins.h"

namespace caffe2_lite {
namespace {

using testing::ElementsAre;

// With its channels first, it must be left so. Where they come last, they stay last.
void ExpectPoolsAgree(const Shape& shape, const Args& window) {
  Shape to_last(shape.size());
  std::iota(to_last.begin() + 1, to_last.end(), 2);
  to_last.back() = 1;
  for (const std::string type : {"MaxPool", "AveragePool"}) {
    SCOPED_TRACE(StrCat(type, shape));
    Args args = window;
    if (type == "AveragePool") args.Set("count_include_pad", RandomInt(0, 1));
    Tensor x = RandomFloats(shape);
    for (const float outlier : {kNaN, kInf, -kInf}) x.mutable_data<float>()[RandomInt(0, x.size() - 1)] = outlier;
    EXPECT_THAT(ExpectTwinsAgree({{{type, {"x"}, {"y"}, args}}, {{"x", x}}}), ElementsAre(type));
    EXPECT_THAT(ExpectTwinsAgree(
                    {{{"Transpose", {"x"}, {"t"}, {{"perm", InversePermutation(to_last)}}}, {type, {"t"}, {"y"}, args}},
                     {{"x", x.Reshaped(Permute(shape, to_last))}}}),
                ElementsAre("ChannelsLast" + type, "Transpose"));
  }
}

TEST(SeparablePool, AgreesOnRandomWindows) {
  for (int round = 0; round < 120; ++round) {
    SCOPED_TRACE(round);
    const int64_t rank = RandomInt(1, 3);
    Shape shape = {RandomInt(1, 2), RandomInt(1, 11)};
    Shape kernel, strides, dilations, pads(2 * rank);
    for (int64_t& pad : pads) pad = RandomInt(0, 3);
    for (int64_t i = 0; i < rank; ++i) {
      kernel.push_back(RandomInt(1, 12 / rank));
      strides.push_back(round % 3 == 0 ? 1 : RandomInt(1, 4));
      dilations.push_back(round % 4 == 0 ? RandomInt(1, 3) : 1);
      shape.push_back((kernel[i] - 1) * dilations[i] + RandomInt(1, i == rank - 1 ? 90 / rank : 5));
    }
    ExpectPoolsAgree(shape, {{"kernel_shape", kernel},
                             {"strides", strides},
                             {"dilations", dilations},
                             {"pads", pads},
                             {"ceil_mode", RandomInt(0, 1)}});
  }
}

TEST(SeparablePool, AgreesAcrossBandsAndStretches) {
  const auto window = [](const Shape& kernel, int64_t stride, int64_t pad) {
    return Args{
        {"kernel_shape", kernel}, {"strides", Shape(kernel.size(), stride)}, {"pads", Shape(2 * kernel.size(), pad)}};
  };
  ExpectPoolsAgree({2, 9, 60, 61}, window({3, 3}, 2, 1));
  ExpectPoolsAgree({1, 150, 9, 70}, window({5, 5}, 1, 2));
  ExpectPoolsAgree({1, 2, 9001}, window({7}, 1, 3));
  ExpectPoolsAgree({1, 2, 9001}, window({100}, 70, 0));
  ExpectPoolsAgree({1, 2, 5}, window({2}, 1, 5000));
  ExpectPoolsAgree({1, 3, 50, 1}, window({3, 1}, 2, 0));
}

TEST(WholePool, AgreesOverSomeAxesOrAll) {
  for (const Shape& kernel : {Shape{7, 9}, Shape{1, 9}, Shape{7, 1}, Shape{1, 1}})
    ExpectPoolsAgree({2, 19, 7, 9}, {{"kernel_shape", kernel}});
  for (const char* type : {"GlobalMaxPool", "GlobalAveragePool"})
    ExpectTwinsAgree({{{type, {"x"}, {"y"}}}, {{"x", RandomFloats({1, 2, 300, 501})}}});
}

}  // namespace
}  // namespace caffe2_lite
