#include "operators/common/conversion.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <concepts>
#include <utility>

#include "caffe2_lite/base/half.h"
#include "caffe2_lite/base/types.h"
#include "operators/common/bytes.h"
#include "operators/common/converter.h"
#include "operators/common/scalar.h"
#include "operators/common/vector_row.h"

namespace caffe2_lite {
namespace {

using CommonTypes = TypeList<bool, int8_t, uint8_t, int16_t, int32_t, int64_t, float, double>;

template <class T>
concept Integer = std::integral<T> && !std::same_as<T, bool>;

template <class From, class To>
struct Convert {
  To operator()(From x) const { return scalar::Convert<To>(x); }
};

// Vector instructions convert floats to and from int32, but those of AVX2 neither saturate nor know int64.
template <std::floating_point From, Integer To>
struct Convert<From, To> {
  To operator()(From x) const { return scalar::Convert<To>(x); }

  static bool IsEasy(From x) { return std::abs(x) < From{0x1p31}; }
  static To Easy(From x) {
    const auto whole = static_cast<int32_t>(x);
    if constexpr (sizeof(To) >= sizeof(int32_t)) {
      return whole;
    } else {
      return static_cast<To>(std::min<int32_t>(std::max<int32_t>(whole, scalar::kLowest<To>), scalar::kHighest<To>));
    }
  }
};

template <std::floating_point To>
struct Convert<int64_t, To> {
  To operator()(int64_t x) const { return static_cast<To>(x); }

  static bool IsEasy(int64_t x) { return scalar::Wrapping(x) + (1U << 31) < uint64_t{1} << 32; }
  static To Easy(int64_t x) { return static_cast<To>(static_cast<int32_t>(x)); }
};

template <class To>
struct Convert<bool, To> : Convert<uint8_t, To> {};

ElementFunction BetweenCommonTypes(DType from, DType to) {
  return CommonTypes::Dispatch(from, [&]<class From>() {
    return CommonTypes::Dispatch(to, []<class To>() { return ExactFunction<Convert<From, To>, To, From>(true); });
  });
}

ElementFunction FromHalves(DType from) {
  return {DType::kFloat32,
          [from](const Row& row) { HalvesToFloats(from, row.in[0], static_cast<float*>(row.out), row.count); },
          ElementFunction::kVectorStep};
}

ElementFunction ToHalves(DType to) {
  return {to, [to](const Row& row) { FloatsToHalves(to, static_cast<const float*>(row.in[0]), row.out, row.count); },
          ElementFunction::kVectorStep};
}

ElementFunction ThroughFloats(DType from, ElementFunction load, ElementFunction store) {
  const DType to = store.output;
  const auto convert = [load = std::move(load.row), store = std::move(store.row), from_width = WidthOf(from),
                        to_width = WidthOf(to)](const Row& row) {
    constexpr int64_t kAtOnce = 1024;
    alignas(64) std::array<float, kAtOnce> floats;
    for (int64_t at = 0; at < row.count; at += kAtOnce) {
      const int64_t count = std::min(kAtOnce, row.count - at);
      load({{AddBytes(row.in[0], at * from_width)}, {1}, floats.data(), count});
      store({{floats.data()}, {1}, AddBytes(row.out, at * to_width), count});
    }
  };
  return {to, convert, ElementFunction::kVectorPolynomial};
}

// Whether going through float32 rounds no number twice. An integer that float32 cannot hold overflows float16 anyway.
bool RoundsOnce(DType from, DType to) {
  return WidthOf(from) <= 2 || (to == DType::kFloat16 && from != DType::kFloat64);
}

}  // namespace

ElementFunction Conversion(DType from, DType to, bool tuned, Float8Rounding rounding) {
  constexpr DType kFloat = DType::kFloat32;
  if (kHalfTypes.Contains(from) && to == kFloat) return FromHalves(from);
  if (from == kFloat && kHalfTypes.Contains(to)) return ToHalves(to);
  const bool is_from_common = tuned && CommonTypes::kSet.Contains(from);
  const bool is_to_common = tuned && CommonTypes::kSet.Contains(to);
  if (is_from_common && is_to_common) return BetweenCommonTypes(from, to);
  if (kHalfTypes.Contains(from) && is_to_common)
    return ThroughFloats(from, FromHalves(from), BetweenCommonTypes(kFloat, to));
  if (is_from_common && kHalfTypes.Contains(to) && RoundsOnce(from, to)) {
    return ThroughFloats(from, BetweenCommonTypes(from, kFloat), ToHalves(to));
  }
  return {to, [convert = Converter(from, to, rounding)](const Row& row) { convert(row.in[0], row.out, row.count, 1); }};
}

}  // namespace caffe2_lite
