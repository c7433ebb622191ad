#include "operators/common/arithmetic.h"

#include <type_traits>

#include "operators/common/division.h"
#include "operators/common/scalar.h"
#include "operators/common/vector_row.h"

namespace caffe2_lite {
namespace {

template <Arithmetic kOp, class Fn>
void TunedRow(const Row& row) {
  constexpr int64_t kShortestVectorRow = 5;  // For a pixel's channels, dispatch and masking cost more than they save.
  if (row.count < kShortestVectorRow) return MapRow<Fn, float, float, float>(row);
  simd::Binary(kOp, static_cast<const float*>(row.in[0]), row.step[0], static_cast<const float*>(row.in[1]),
               row.step[1], static_cast<float*>(row.out), row.count);
}

template <Arithmetic kOp, class Fn>
RowFn SelectRow(DType dtype, bool tuned) {
  return NumericTypes::Dispatch(dtype, [=]<class T>() -> RowFn {
    if constexpr (std::is_same_v<T, float>) {
      if (tuned) return TunedRow<kOp, Fn>;
    } else if (tuned && HasVectors()) {
      return VectorRow<Fn, T, T, T>;
    }
    return MapRow<Fn, T, T, T>;
  });
}

}  // namespace

RowFn ArithmeticRow(Arithmetic operation, DType dtype, bool tuned) {
  using enum Arithmetic;
  switch (operation) {
    case kAdd: return SelectRow<kAdd, scalar::Add>(dtype, tuned);
    case kSub: return SelectRow<kSub, scalar::Sub>(dtype, tuned);
    case kMul: return SelectRow<kMul, scalar::Mul>(dtype, tuned);
    case kDiv: return SelectRow<kDiv, division::Div>(dtype, tuned);
    case kMin: return SelectRow<kMin, scalar::Min>(dtype, tuned);
    case kMax: return SelectRow<kMax, scalar::Max>(dtype, tuned);
    case kPRelu: return SelectRow<kPRelu, scalar::PRelu>(dtype, tuned);
  }
  __builtin_unreachable();
}

ElementFunction ArithmeticFunction(Arithmetic operation, DType dtype, bool tuned) {
  const bool is_slow = !tuned || (operation == Arithmetic::kDiv && IntegerTypes::kSet.Contains(dtype));
  return {dtype, ArithmeticRow(operation, dtype, tuned),
          is_slow ? ElementFunction::kScalarStep : ElementFunction::kVectorStep};
}

Broadcast PrepareFloatAdd(const Shape& a, const Shape& b, bool tuned) {
  constexpr DType kFloat = DType::kFloat32;
  return {{{kFloat, a}, {kFloat, b}}, {kFloat, BroadcastShapes(a, b)}, ArithmeticRow(Arithmetic::kAdd, kFloat, tuned)};
}

}  // namespace caffe2_lite
