#include <algorithm>
#include <limits>

#include "caffe2_lite/base/thread_pool.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/nn/pool.h"
#include "operators/simd/activation.h"
#include "operators/simd/pool.h"

namespace caffe2_lite {
namespace {

constexpr double kGrainReads = 65536;

// A pool whose X and Y have their channels last.
class ChannelsLastPool final : public Operator {
 public:
  ChannelsLastPool(const Args& args, PoolType type) : args_(args, type) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const Image image = Image::Of(ctx.Input(0, {DType::kFloat32}).shape, Layout::kChannelsLast);
    const Window window = args_.Slide(image.spatial);
    const Image pooled = {image.batch, image.channels, window.Dims(&WindowAxis::output)};
    ctx.SetOutput(0, DType::kFloat32, pooled.ToShape(Layout::kChannelsLast));
    const double reads = static_cast<double>(window.Count(&WindowAxis::kernel)) * static_cast<double>(image.channels);
    return [this, window, batch = image.batch, channels = image.channels, inputs = NumElements(image.spatial),
            outputs = NumElements(pooled.spatial),
            grain = static_cast<int64_t>(kGrainReads / (reads + 1)) + 1](const RunContext& run) {
      ParallelForRanges(run.threads, batch * outputs, grain, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          PoolPixel(window, run.In<float>(0) + i / outputs * inputs * channels, i % outputs,
                    run.Out<float>(0) + i * channels, channels);
        }
      });
    };
  }

 private:
  void PoolPixel(const Window& window, const float* image, int64_t output, float* y, int64_t channels) const {
    const auto accumulate = args_.is_max() ? simd::AccumulateMax : simd::AccumulateSum;
    std::fill_n(y, channels, args_.is_max() ? -std::numeric_limits<float>::infinity() : 0);
    window.ForEachInput(output, [&](int64_t first, int64_t count) {
      accumulate(image + first * channels, count, window.axes.back().dilation * channels, y, channels);
    });
    if (args_.is_max()) return;
    simd::Activate({Activation::Kind::kAffine, static_cast<float>(1 / args_.Divisor(window, output))}, y, y, channels);
  }

  PoolArgs args_;
};

}  // namespace

void RegisterChannelsLastPool(Registry& registry) {
  for (const PoolType& type : kPoolTypes) {
    registry.Add<ChannelsLastPool>(StrCat("ChannelsLast", type.name), type).WidensHalves().Internal();
  }
}

}  // namespace caffe2_lite
