#include "operators/simd/integer_epilogue.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/simd/integer_epilogue.cc"
#include <hwy/foreach_target.h>

#include "operators/simd/integer-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

// Calls `use(store)`, where `store(lanes, v, at)` finishes the values of v for the elements of y from `at` on. So each
// kind of epilogue gets a loop of its own, with its constants in registers.
template <class Use>
HWY_INLINE void WithFloatStore(const IntegerEpilogue& epilogue, const Use& use) {
  auto* const y = static_cast<float*>(epilogue.y);
  const auto* const residual = static_cast<const float*>(epilogue.residual);
  const Vec low = Splat(epilogue.activation.bounds().low);
  const Vec high = Splat(epilogue.activation.bounds().high);
  use([=](auto lanes, Vec v, int64_t at) HWY_ATTR {
    lanes.Store(Clip(residual != nullptr ? v + lanes.Load(residual + at) : v, low, high), y + at);
  });
}

template <class Use>
HWY_INLINE void WithByteStore(const IntegerEpilogue& epilogue, const Use& use) {
  auto* const y = static_cast<uint8_t*>(epilogue.y);
  const auto* const residual = static_cast<const uint8_t*>(epilogue.residual);
  const Requantization& requantization = epilogue.requantization;
  const StepRounder round(requantization.result);
  const auto store = [=](auto lanes, Vec v, int64_t at) HWY_ATTR { StoreBytes(lanes, round.ToBytes(v), y + at); };
  if (residual == nullptr) return use(store);

  const Dequantizer dequantize(requantization.residual);
  const auto add_and_store = [=](auto lanes, Vec v, Vec scale, int64_t at) HWY_ATTR {
    store(lanes, hn::MulAdd(v, scale, dequantize(LoadBytes(lanes, residual + at))), at);
  };
  if (!requantization.addend) {
    return use([=](auto lanes, Vec v, int64_t at) HWY_ATTR { add_and_store(lanes, v, Splat(1), at); });
  }
  const StepRounder round_addend(*requantization.addend);
  const Vec scale = Splat(requantization.addend->scale);
  use([=](auto lanes, Vec v, int64_t at) HWY_ATTR { add_and_store(lanes, round_addend.ToWholeSteps(v), scale, at); });
}

// Calls `start(lanes, col)` for each vector of columns, and what that returns with (s, at) for each row.
template <class Start>
HWY_INLINE void ForEachSum(const IntegerEpilogue& epilogue, const SumBlock& block, const Start& start) {
  const int64_t rows = block.rows;
  const int64_t stride = epilogue.stride;
  ForEachVector(block.cols, [&](int64_t j, auto lanes) HWY_ATTR {
    const int64_t col = block.col + j;
    Ints offset = SplatInt(-epilogue.zero_point) * hn::Load(IntTag(), block.weight_sums + j);
    if (epilogue.offsets != nullptr) offset += LoadInts(lanes, epilogue.offsets + col);
    const auto finish = start(lanes, col);
    const int32_t* sums = block.sums + j;
    int64_t at = block.row * stride + col;
#pragma GCC unroll 2
    for (int64_t i = 0; i < rows; ++i, sums += SumBlock::kStride, at += stride) {
      finish(hn::Load(IntTag(), sums) + offset, at);
    }
  });
}

}  // namespace

HWY_FLATTEN void FinishSums(const IntegerEpilogue& epilogue, const SumBlock& block) {
  if (epilogue.output == IntegerOutput::kSums) {
    return ForEachSum(epilogue, block, [y = static_cast<int32_t*>(epilogue.y)](auto lanes, int64_t) HWY_ATTR {
      return [=](Ints s, int64_t at) HWY_ATTR { StoreInts(lanes, s, y + at); };
    });
  }
  const auto scale_and = [&](const auto& store) HWY_ATTR {
    ForEachSum(epilogue, block, [&](auto lanes, int64_t col) HWY_ATTR {
      const Vec scale = lanes.Load(epilogue.scales + col) * Splat(epilogue.scale);
      const Vec bias = epilogue.bias != nullptr ? lanes.Load(epilogue.bias + col) : Splat(0);
      return [=](Ints s, int64_t at) HWY_ATTR { store(lanes, hn::MulAdd(hn::ConvertTo(Tag(), s), scale, bias), at); };
    });
  };
  if (epilogue.output == IntegerOutput::kBytes) return WithByteStore(epilogue, scale_and);
  WithFloatStore(epilogue, scale_and);
  if (epilogue.activation.only_clips()) return;
  float* const y = static_cast<float*>(epilogue.y) + block.row * epilogue.stride + block.col;
  simd::Activate(epilogue.activation, y, y, block.cols, block.rows, epilogue.stride);
}

HWY_FLATTEN void FinishValues(const IntegerEpilogue& epilogue, const float* values, int64_t count) {
  const auto load_and = [&](const auto& store) HWY_ATTR {
    ForEachVector(count, [&](int64_t i, auto lanes) HWY_ATTR { store(lanes, lanes.Load(values + i), i); });
  };
  if (epilogue.output == IntegerOutput::kBytes) return WithByteStore(epilogue, load_and);
  WithFloatStore(epilogue, load_and);
  auto* const y = static_cast<float*>(epilogue.y);
  if (!epilogue.activation.only_clips()) simd::Activate(epilogue.activation, y, y, count);
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(FinishSums);
HWY_EXPORT(FinishValues);

void Finish(const IntegerEpilogue& epilogue, const SumBlock& block) { HWY_DYNAMIC_DISPATCH(FinishSums)(epilogue, block); }

void Finish(const IntegerEpilogue& epilogue, const float* values, int64_t count) {
  HWY_DYNAMIC_DISPATCH(FinishValues)(epilogue, values, count);
}

}  // namespace caffe2_lite::simd
#endif
