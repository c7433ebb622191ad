// Each type is loaded into one of five hub types, which holds it exactly, and can be stored from each of them. So a new
// type costs six loops, not two for every other type.
#include "operators/common/converter.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <optional>

#include "caffe2_lite/base/half.h"
#include "caffe2_lite/base/types.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/bytes.h"
#include "operators/common/number_text.h"
#include "operators/common/scalar.h"
#include "operators/common/strided_loop.h"
#include "operators/common/work_meter.h"

namespace caffe2_lite {
namespace {

// No Loop is given more elements than this, so that what lies between two of them stays in the first-level cache.
constexpr int64_t kBlock = 512;

constexpr std::array kHubs = {DType::kInt32, DType::kInt64, DType::kUInt64, DType::kFloat32, DType::kFloat64};

struct Codec {
  DType hub;
  Converter::Loop load;
  std::array<Converter::Loop, kHubs.size()> store;
};

template <class From, class To>
void ConvertLoop(const void* __restrict from, void* __restrict to, int64_t count, Float8Rounding /*rounding*/) {
  const auto convert = [&](int64_t length) {
    for (int64_t i = 0; i < length; ++i)
      static_cast<To*>(to)[i] = scalar::Convert<To>(static_cast<const From*>(from)[i]);
  };
  // At -O2 the compiler vectorises only a loop whose length it knows.
  count == kBlock ? convert(kBlock) : convert(count);
}

template <class T>
Codec NativeCodec() {
  // The small integers go through int32, because processors convert it to float a vector at a time.
  using Hub = std::conditional_t<std::is_same_v<T, uint32_t>, int64_t, decltype(+T())>;
  return {DTypeOf<Hub>(),
          ConvertLoop<T, Hub>,
          {ConvertLoop<int32_t, T>, ConvertLoop<int64_t, T>, ConvertLoop<uint64_t, T>, ConvertLoop<float, T>,
           ConvertLoop<double, T>}};
}

// Of the two floats around an inexact x, the one whose last bit is set. Rounding that to a narrower float gives what
// rounding x itself would, which is not so for the nearest float.
float RoundToOdd(double x) {
  const auto nearest = static_cast<float>(x);
  if (nearest == x || std::isnan(x)) return nearest;
  const uint32_t toward_zero = std::bit_cast<uint32_t>(nearest) - (std::fabs(nearest) > std::fabs(x) ? 1 : 0);
  return std::bit_cast<float>(toward_zero | 1);
}

template <DType kHalf, class Hub>
void StoreHalves(const void* from, void* to, int64_t count, Float8Rounding /*rounding*/) {
  if constexpr (std::is_same_v<Hub, float>) {
    FloatsToHalves(kHalf, static_cast<const float*>(from), to, count);
  } else {
    std::array<float, kBlock> floats = {};
    for (int64_t i = 0; i < count; ++i) floats[i] = RoundToOdd(static_cast<double>(static_cast<const Hub*>(from)[i]));
    FloatsToHalves(kHalf, floats.data(), to, count);
  }
}

template <DType kHalf>
Codec HalfCodec() {
  return {DType::kFloat32,
          [](const void* from, void* to, int64_t count, Float8Rounding) {
            HalvesToFloats(kHalf, from, static_cast<float*>(to), count);
          },
          {StoreHalves<kHalf, int32_t>, StoreHalves<kHalf, int64_t>, StoreHalves<kHalf, uint64_t>,
           StoreHalves<kHalf, float>, StoreHalves<kHalf, double>}};
}

// The Loop that applies a function to each element.
template <class From, class To, auto kConvert>
void MapLoop(const void* from, void* to, int64_t count, Float8Rounding /*rounding*/) {
  std::transform(static_cast<const From*>(from), static_cast<const From*>(from) + count, static_cast<To*>(to),
                 kConvert);
}

template <DType kSmall>
float LookUpSmallFloat(uint8_t bits) {
  static const auto table = [] {
    std::array<float, 256> values = {};
    for (size_t i = 0; i < values.size(); ++i) values[i] = DecodeSmallFloat(kSmall, i);
    return values;
  }();
  return table[bits];
}

template <DType kSmall, class Hub>
void StoreSmallFloats(const void* from, void* to, int64_t count, Float8Rounding rounding) {
  for (int64_t i = 0; i < count; ++i) {
    static_cast<uint8_t*>(to)[i] =
        EncodeSmallFloat(kSmall, static_cast<double>(static_cast<const Hub*>(from)[i]), rounding);
  }
}

template <DType kSmall>
Codec SmallFloatCodec() {
  return {DType::kFloat32,
          MapLoop<uint8_t, float, LookUpSmallFloat<kSmall>>,
          {StoreSmallFloats<kSmall, int32_t>, StoreSmallFloats<kSmall, int64_t>, StoreSmallFloats<kSmall, uint64_t>,
           StoreSmallFloats<kSmall, float>, StoreSmallFloats<kSmall, double>}};
}

// The lowest bits of a number, extended to a Byte.
template <class Byte, int kBits, class Hub>
Byte LowBits(Hub value) {
  if constexpr (std::floating_point<Hub>) {
    return LowBits<Byte, kBits>(scalar::Convert<int64_t>(std::nearbyint(value)));
  } else {
    return static_cast<Byte>(static_cast<uint8_t>(value) << (8 - kBits)) >> (8 - kBits);
  }
}

template <class Byte, int kBits, class Hub>
constexpr Converter::Loop kStoreLowBits = MapLoop<Hub, Byte, LowBits<Byte, kBits, Hub>>;

template <class Byte, int kBits>
Codec SmallIntegerCodec() {
  return {
      DType::kInt32,
      ConvertLoop<Byte, int32_t>,
      {kStoreLowBits<Byte, kBits, int32_t>, kStoreLowBits<Byte, kBits, int64_t>, kStoreLowBits<Byte, kBits, uint64_t>,
       kStoreLowBits<Byte, kBits, float>, kStoreLowBits<Byte, kBits, double>}};
}

template <class Hub, class Number = Hub>
constexpr Converter::Loop kFormat = MapLoop<Hub, std::string, FormatNumber<Number>>;

template <class Hub>
Codec StringCodec() {
  return {DTypeOf<Hub>(),
          MapLoop<std::string, Hub, ParseNumber<Hub>>,
          {kFormat<int32_t, int64_t>, kFormat<int64_t>, kFormat<uint64_t>, kFormat<float>, kFormat<double>}};
}

// No one hub holds every string exactly, so the type that is to be made of them decides.
Codec StringCodecFor(DType target) {
  if (target == DType::kUInt64) return StringCodec<uint64_t>();
  if (IntegerTypes::kSet.Contains(target)) return StringCodec<int64_t>();
  return target == DType::kFloat32 ? StringCodec<float>() : StringCodec<double>();
}

std::optional<Codec> FindCodec(DType dtype, DType target) {
  using NativeTypes = NumericTypes::With<bool>;
  if (NativeTypes::kSet.Contains(dtype))
    return NativeTypes::Dispatch(dtype, []<class T>() { return NativeCodec<T>(); });
  switch (dtype) {
    case DType::kFloat16: return HalfCodec<DType::kFloat16>();
    case DType::kBFloat16: return HalfCodec<DType::kBFloat16>();
    case DType::kFloat8E4M3FN: return SmallFloatCodec<DType::kFloat8E4M3FN>();
    case DType::kFloat8E4M3FNUZ: return SmallFloatCodec<DType::kFloat8E4M3FNUZ>();
    case DType::kFloat8E5M2: return SmallFloatCodec<DType::kFloat8E5M2>();
    case DType::kFloat8E5M2FNUZ: return SmallFloatCodec<DType::kFloat8E5M2FNUZ>();
    case DType::kFloat8E8M0: return SmallFloatCodec<DType::kFloat8E8M0>();
    case DType::kFloat6E2M3: return SmallFloatCodec<DType::kFloat6E2M3>();
    case DType::kFloat6E3M2: return SmallFloatCodec<DType::kFloat6E3M2>();
    case DType::kFloat4E2M1: return SmallFloatCodec<DType::kFloat4E2M1>();
    case DType::kInt4: return SmallIntegerCodec<int8_t, 4>();
    case DType::kUInt4: return SmallIntegerCodec<uint8_t, 4>();
    case DType::kInt2: return SmallIntegerCodec<int8_t, 2>();
    case DType::kUInt2: return SmallIntegerCodec<uint8_t, 2>();
    case DType::kString: return StringCodecFor(target);
    default: return std::nullopt;
  }
}

}  // namespace

Converter::Converter(DType from, DType to, Float8Rounding rounding)
    : from_width_(WidthOf(from)), to_width_(WidthOf(to)), rounding_(rounding) {
  const std::optional<Codec> source = FindCodec(from, to);
  const std::optional<Codec> target = FindCodec(to, to);
  C2L_CHECK(source && target, ErrorCode::kUnsupported, "converting ", from, " to ", to, " is not supported");
  load_ = source->hub == from ? nullptr : source->load;
  store_ = target->store[std::ranges::find(kHubs, source->hub) - kHubs.begin()];
}

void Converter::operator()(const void* from, void* to, int64_t count, int threads) const {
  ParallelForRanges(threads, count, kElementsPerTask, [&](int64_t begin, int64_t end) {
    WorkMeter meter;
    for (int64_t i = begin; i < end; i += kBlock) {
      meter.Add(kBlock);
      ConvertBlock(AddBytes(from, i * from_width_), AddBytes(to, i * to_width_), std::min(kBlock, end - i));
    }
  });
}

void Converter::ConvertBlock(const void* from, void* to, int64_t count) const {
  std::array<uint64_t, kBlock> hub;
  if (load_ != nullptr) load_(from, hub.data(), count, rounding_);
  store_(load_ != nullptr ? hub.data() : from, to, count, rounding_);
}

Tensor Converted(const Tensor& tensor, DType to) {
  if (tensor.dtype() == to) return tensor;
  Tensor result = Tensor::Uninitialized(to, tensor.shape());
  Converter(tensor.dtype(), to)(tensor.raw_data(), result.mutable_raw_data(), tensor.size(), /*threads=*/1);
  return result;
}

}  // namespace caffe2_lite
