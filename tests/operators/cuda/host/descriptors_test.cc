// The real cuDNN, which needs no GPU for this, must give our output shapes.
#include "operators/cuda/runtime/dnn.h"
#include "operators/nn/pool.h"
#include "tests/operators/cuda/on_gpu.h"

namespace caffe2_lite::cuda {
namespace {

// Calls `visit(args, input, kernel)` on every small window along one axis.
template <class Visit>
void ForEachWindow(const Visit& visit) {
  for (int64_t input = 3; input <= 8; ++input) {
    for (int64_t kernel = 1; kernel <= 3; ++kernel) {
      for (int64_t stride = 1; stride <= 3; ++stride) {
        for (int64_t pads = 0; pads < kernel * kernel; ++pads) {
          visit({{"kernel_shape", Shape{kernel}},
                 {"strides", Shape{stride}},
                 {"pads", Shape{pads / kernel, pads % kernel}}},
                input, kernel);
        }
      }
    }
  }
}

WindowAxis AxisOf(int64_t input, int64_t kernel, int64_t stride, const Shape& pads, bool ceil_mode = false) {
  return WindowArgs({{"strides", Shape{stride}}, {"pads", pads}}).Slide({{input}}, {{kernel}}, ceil_mode).axes[0];
}

TEST(Descriptors, OnlySomeUnevenPaddingsFit) {
  EXPECT_TRUE(FitsSymmetricPadding(AxisOf(7, 3, 2, {1, 1})));
  EXPECT_TRUE(FitsSymmetricPadding(AxisOf(8, 3, 2, {1, 0})));  // No window reaches the end.
  EXPECT_FALSE(FitsSymmetricPadding(AxisOf(8, 3, 2, {0, 1})));
  EXPECT_FALSE(FitsSymmetricPadding(AxisOf(8, 3, 1, {2, 0})));
  EXPECT_TRUE(FitsSymmetricPadding(AxisOf(7, 3, 2, {0, 0}, /*ceil_mode=*/true)));
  EXPECT_FALSE(FitsSymmetricPadding(AxisOf(8, 3, 2, {0, 0}, /*ceil_mode=*/true)));
}

TEST(Descriptors, AConvolutionHasOurShapeExactlyWhenItsPaddingFits) {
  int fitting = 0;
  int others = 0;
  ForEachWindow([&](const Args& args, int64_t input, int64_t kernel) {
    for (const bool transposed : {false, true}) {
      if (transposed && input < 5) continue;
      Args grouped = args;
      grouped.Set("group", int64_t{2});
      const ConvShape shape =
          ConvArgs(grouped, transposed).Resolve({{2, 4, input}}, {{4, 2, kernel}}, Layout::kChannelsFirst);
      const WindowAxis& axis = shape.window.axes[0];
      if (FitsSymmetricPadding(axis)) {
        EXPECT_EQ(DnnConv(shape, transposed, DType::kFloat32, false).NarrowShape(), (Shape{2, 4, 1, axis.output}));
        ++fitting;
      } else {
        EXPECT_THROW(DnnConv(shape, transposed, DType::kFloat32, false), Error);
        ++others;
      }
    }
  });
  EXPECT_GT(fitting, 100);
  EXPECT_GT(others, 100);
}

TEST(Descriptors, APoolHasOurShapeWheneverItSuits) {
  int suiting = 0;
  int others = 0;
  ForEachWindow([&](Args args, int64_t input, int64_t) {
    for (const int64_t ceil_mode : {0, 1}) {
      args.Set("ceil_mode", ceil_mode);
      const Window window = PoolArgs(args, kPoolTypes[0]).Slide({{input}});
      const auto describe = [&] {
        return DnnPool({2, 3, {input}}, window, true, false, DType::kFloat16).OutputShape();
      };
      if (DnnPool::Suits({2, 3, {input}}, window, false)) {
        EXPECT_EQ(describe(), (Shape{2, 3, 1, window.axes[0].output}));
        ++suiting;
      } else {
        EXPECT_THROW(describe(), Error);
        ++others;
      }
    }
  });
  EXPECT_GT(suiting, 100);
  EXPECT_GT(others, 100);
}

// The last window overhangs our padding, which an average does not count, but lies within cuDNN's.
TEST(Descriptors, AnAverageThatCountsPaddingNeedsTheSameDivisor) {
  const Window window = {{AxisOf(7, 3, 2, {1, 0}, /*ceil_mode=*/true)}};
  EXPECT_TRUE(DnnPool::Suits({1, 1, {7}}, window, /*counts_padding=*/false));
  EXPECT_FALSE(DnnPool::Suits({1, 1, {7}}, window, /*counts_padding=*/true));
}

TEST(Descriptors, AHugeBatchOrWindowDoesNotSuit) {
  EXPECT_FALSE(DnnPool::Suits({65536, 1, {7}}, {{AxisOf(7, 3, 2, {0, 0})}}, false));
  EXPECT_FALSE(DnnPool::Suits({1, 1, {300}}, {{AxisOf(300, 257, 1, {0, 0})}}, false));
}

}  // namespace
}  // namespace caffe2_lite::cuda
