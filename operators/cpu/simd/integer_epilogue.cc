#include "operators/cpu/simd/integer_epilogue.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "operators/cpu/simd/integer_epilogue.cc"
#include <hwy/foreach_target.h>

#include "operators/cpu/simd/integer-inl.h"

HWY_BEFORE_NAMESPACE();
namespace caffe2_lite::simd::HWY_NAMESPACE {
namespace {

// A store finishes a vector of values of v, for the elements of y from `at` on. Each kind of epilogue has its own, and
// so gets a loop with its constants in registers.
class FloatStore {
 public:
  HWY_INLINE explicit FloatStore(const IntegerEpilogue& epilogue)
      : y_(static_cast<float*>(epilogue.y)),
        residual_(static_cast<const float*>(epilogue.residual)),
        low_(Splat(epilogue.activation.bounds().low)),
        high_(Splat(epilogue.activation.bounds().high)) {}

  HWY_INLINE void operator()(auto lanes, Vec v, int64_t at) const {
    lanes.Store(Clip(residual_ != nullptr ? v + lanes.Load(residual_ + at) : v, low_, high_), y_ + at);
  }

 private:
  float* y_;
  const float* residual_;
  Vec low_;
  Vec high_;
};

enum class Residual : uint8_t { kNone, kAdded, kAddedAfterRounding };

template <Residual kResidual>
class ByteStore {
 public:
  HWY_INLINE explicit ByteStore(const IntegerEpilogue& epilogue)
      : y_(static_cast<uint8_t*>(epilogue.y)),
        residual_(static_cast<const uint8_t*>(epilogue.residual)),
        round_(epilogue.requantization.result),
        round_addend_(epilogue.requantization.addend.value_or(Quantization{})),
        addend_scale_(Splat(epilogue.requantization.addend.value_or(Quantization{}).scale)),
        dequantize_(epilogue.requantization.residual) {}

  HWY_INLINE void operator()(auto lanes, Vec v, int64_t at) const {
    if constexpr (kResidual != Residual::kNone) {
      const Vec z = dequantize_(LoadBytes(lanes, residual_ + at));
      v = kResidual == Residual::kAdded ? v + z : hn::MulAdd(round_addend_.ToWholeSteps(v), addend_scale_, z);
    }
    StoreBytes(lanes, round_.ToBytes(v), y_ + at);
  }

 private:
  uint8_t* y_;
  const uint8_t* residual_;
  StepRounder round_;
  StepRounder round_addend_;
  Vec addend_scale_;
  Dequantizer dequantize_;
};

HWY_INLINE void WithStore(const IntegerEpilogue& epilogue, const auto& use) {
  if (epilogue.output == IntegerOutput::kFloats) return use(FloatStore(epilogue));
  if (epilogue.residual == nullptr) return use(ByteStore<Residual::kNone>(epilogue));
  if (!epilogue.requantization.addend) return use(ByteStore<Residual::kAdded>(epilogue));
  use(ByteStore<Residual::kAddedAfterRounding>(epilogue));
}

// What turns a sum into s, for the vector of the block's columns that begins at `j`.
HWY_INLINE Ints OffsetAt(const IntegerEpilogue& epilogue, const SumBlock& block, int64_t j, auto lanes) {
  const Ints offset = SplatInt(-epilogue.zero_point) * hn::Load(IntTag(), block.weight_sums + j);
  return epilogue.offsets != nullptr ? offset + LoadInts(lanes, epilogue.offsets + block.col + j) : offset;
}

HWY_INLINE void StoreSums(const IntegerEpilogue& epilogue, const SumBlock& block) {
  int32_t* const y = static_cast<int32_t*>(epilogue.y) + block.row * epilogue.stride + block.col;
  ForEachVector(block.cols, [&](int64_t j, auto lanes) HWY_ATTR {
    const Ints offset = OffsetAt(epilogue, block, j, lanes);
    for (int64_t i = 0, rows = block.rows, stride = epilogue.stride; i < rows; ++i) {
      StoreInts(lanes, hn::Load(IntTag(), block.sums + i * SumBlock::kStride + j) + offset, y + i * stride + j);
    }
  });
}

HWY_INLINE void ScaleSums(const IntegerEpilogue& epilogue, const SumBlock& block, const auto& store) {
  const int64_t stride = epilogue.stride;
  ForEachVector(block.cols, [&](int64_t j, auto lanes) HWY_ATTR {
    const Ints given = epilogue.offsets != nullptr ? LoadInts(lanes, epilogue.offsets + block.col + j) : SplatInt(0);
    const Ints vast =
        hn::IfThenElseZero(hn::Or(given > SplatInt(kMaxWholeOffset), given < SplatInt(-kMaxWholeOffset)), given);
    const Ints offset = OffsetAt(epilogue, block, j, lanes) - vast;
    const Vec rest = hn::ConvertTo(Tag(), vast);
    const Vec scale = lanes.Load(epilogue.scales + block.col + j) * Splat(epilogue.scale);
    const Vec bias = epilogue.bias != nullptr ? lanes.Load(epilogue.bias + block.col + j) : Splat(0);
    const int32_t* sums = block.sums + j;
    int64_t at = block.row * stride + block.col + j;
#pragma GCC unroll 2
    for (int64_t left = block.rows; left > 0; --left, sums += SumBlock::kStride, at += stride) {
      store(lanes, hn::MulAdd(hn::ConvertTo(Tag(), hn::Load(IntTag(), sums) + offset) + rest, scale, bias), at);
    }
  });
}

}  // namespace

HWY_FLATTEN void FinishSums(const IntegerEpilogue& epilogue, const SumBlock& block) {
  if (epilogue.output == IntegerOutput::kSums) return StoreSums(epilogue, block);
  WithStore(epilogue, [&](const auto& store) HWY_ATTR { ScaleSums(epilogue, block, store); });
  if (epilogue.activation.only_clips()) return;
  float* const y = static_cast<float*>(epilogue.y) + block.row * epilogue.stride + block.col;
  simd::Activate(epilogue.activation, y, y, block.cols, block.rows, epilogue.stride);
}

HWY_FLATTEN void FinishValues(const IntegerEpilogue& epilogue, const float* values, int64_t count) {
  WithStore(epilogue, [&](const auto& store) HWY_ATTR {
    ForEachVector(count, [&](int64_t i, auto lanes) HWY_ATTR { store(lanes, lanes.Load(values + i), i); });
  });
  auto* const y = static_cast<float*>(epilogue.y);
  if (!epilogue.activation.only_clips()) simd::Activate(epilogue.activation, y, y, count);
}

}  // namespace caffe2_lite::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace caffe2_lite::simd {

HWY_EXPORT(FinishSums);
HWY_EXPORT(FinishValues);

void Finish(const IntegerEpilogue& epilogue, const SumBlock& block) {
  HWY_DYNAMIC_DISPATCH(FinishSums)(epilogue, block);
}

void Finish(const IntegerEpilogue& epilogue, const float* values, int64_t count) {
  HWY_DYNAMIC_DISPATCH(FinishValues)(epilogue, values, count);
}

}  // namespace caffe2_lite::simd
#endif
