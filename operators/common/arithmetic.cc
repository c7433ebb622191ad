#include "operators/common/arithmetic.h"

#include "operators/common/scalar.h"

namespace caffe2_lite {
namespace {

template <class Fn>
RowFn PlainRow(DType dtype) {
  return NumericTypes::Dispatch(dtype, []<class T>() -> RowFn { return MapRow<Fn, T, T, T>; });
}

}  // namespace

RowFn ArithmeticRow(Arithmetic operation, DType dtype, bool /*tuned*/) {
  switch (operation) {
    case Arithmetic::kAdd: return PlainRow<scalar::Add>(dtype);
    case Arithmetic::kSub: return PlainRow<scalar::Sub>(dtype);
    case Arithmetic::kMul: return PlainRow<scalar::Mul>(dtype);
    case Arithmetic::kDiv: return PlainRow<scalar::Div>(dtype);
    case Arithmetic::kMin: return PlainRow<scalar::Min>(dtype);
    case Arithmetic::kMax: return PlainRow<scalar::Max>(dtype);
  }
  __builtin_unreachable();
}

Broadcast PrepareFloatAdd(const Shape& a, const Shape& b, bool tuned) {
  constexpr DType kFloat = DType::kFloat32;
  return {{{kFloat, a}, {kFloat, b}}, {kFloat, BroadcastShapes(a, b)}, ArithmeticRow(Arithmetic::kAdd, kFloat, tuned)};
}

}  // namespace caffe2_lite
