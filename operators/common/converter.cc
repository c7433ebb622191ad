// Each type is loaded into one of five hub types, which holds it exactly, and can be stored from each of them. So a new
// type costs six loops, not two for every other type.
#include "operators/common/converter.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <optional>

#include "caffe2_lite/base/half.h"
#include "caffe2_lite/base/thread_pool.h"
#include "caffe2_lite/base/types.h"
#include "operators/common/bytes.h"
#include "operators/common/scalar.h"
#include "operators/common/strided_loop.h"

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
void ConvertLoop(const void* __restrict from, void* __restrict to, int64_t count) {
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
void StoreHalves(const void* from, void* to, int64_t count) {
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
  return {
      DType::kFloat32,
      [](const void* from, void* to, int64_t count) { HalvesToFloats(kHalf, from, static_cast<float*>(to), count); },
      {StoreHalves<kHalf, int32_t>, StoreHalves<kHalf, int64_t>, StoreHalves<kHalf, uint64_t>,
       StoreHalves<kHalf, float>, StoreHalves<kHalf, double>}};
}

std::optional<Codec> FindCodec(DType dtype) {
  using NativeTypes = NumericTypes::With<bool>;
  if (NativeTypes::kSet.Contains(dtype))
    return NativeTypes::Dispatch(dtype, []<class T>() { return NativeCodec<T>(); });
  switch (dtype) {
    case DType::kFloat16: return HalfCodec<DType::kFloat16>();
    case DType::kBFloat16: return HalfCodec<DType::kBFloat16>();
    default: return std::nullopt;
  }
}

}  // namespace

Converter::Converter(DType from, DType to) : from_width_(WidthOf(from)), to_width_(WidthOf(to)) {
  const std::optional<Codec> source = FindCodec(from);
  const std::optional<Codec> target = FindCodec(to);
  C2L_CHECK(source && target, "converting ", from, " to ", to, " is not supported");
  load_ = source->hub == from ? nullptr : source->load;
  store_ = target->store[std::ranges::find(kHubs, source->hub) - kHubs.begin()];
}

void Converter::operator()(const void* from, void* to, int64_t count, int threads) const {
  ParallelForRanges(threads, count, kElementsPerTask, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; i += kBlock) {
      ConvertBlock(AddBytes(from, i * from_width_), AddBytes(to, i * to_width_), std::min(kBlock, end - i));
    }
  });
}

void Converter::ConvertBlock(const void* from, void* to, int64_t count) const {
  std::array<uint64_t, kBlock> hub;
  if (load_ != nullptr) load_(from, hub.data(), count);
  store_(load_ != nullptr ? hub.data() : from, to, count);
}

}  // namespace caffe2_lite
