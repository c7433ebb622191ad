#include "operators/common/arithmetic.h"

#include "operators/common/scalar.h"
#include "operators/simd/arithmetic.h"

namespace caffe2_lite {
namespace {

template <class Fn>
RowFn PlainRow(DType dtype) {
  return NumericTypes::Dispatch(dtype, []<class T>() -> RowFn { return MapRow<Fn, T, T, T>; });
}

template <simd::BinaryOp kOp>
void VectorRow(const Row& row) {
  simd::Binary(kOp, static_cast<const float*>(row.in[0]), row.step[0], static_cast<const float*>(row.in[1]),
               row.step[1], static_cast<float*>(row.out), row.count);
}

}  // namespace

RowFn ArithmeticRow(Arithmetic operation, DType dtype, bool tuned) {
  const bool vectors = tuned && dtype == DType::kFloat32;
  switch (operation) {
    case Arithmetic::kAdd: return vectors ? VectorRow<simd::BinaryOp::kAdd> : PlainRow<scalar::Add>(dtype);
    case Arithmetic::kSub: return vectors ? VectorRow<simd::BinaryOp::kSub> : PlainRow<scalar::Sub>(dtype);
    case Arithmetic::kMul: return vectors ? VectorRow<simd::BinaryOp::kMul> : PlainRow<scalar::Mul>(dtype);
    case Arithmetic::kDiv: return vectors ? VectorRow<simd::BinaryOp::kDiv> : PlainRow<scalar::Div>(dtype);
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
