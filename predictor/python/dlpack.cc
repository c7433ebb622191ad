#include "predictor/python/dlpack.h"

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/types.h"

namespace caffe2_lite::python {

namespace nb = nanobind;

DlpackArray ImportDlpack(nb::handle value, const nb::dict& options) {
  nb::object capsule;
  try {
    capsule = value.attr("__dlpack__")(nb::arg("max_version") = nb::make_tuple(1, 0), **options);
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_TypeError)) throw;
    capsule = value.attr("__dlpack__")(**options);  // A library from before version 1.
  }
  DlpackArray array;
  C2L_CHECK(nb::try_cast(capsule, array), "its __dlpack__ returned no DLPack tensor");
  return array;
}

std::optional<nb::dlpack::dtype> DlpackTypeOf(DType dtype) {
  using Code = nb::dlpack::dtype_code;
  const auto as = [&](Code code) {
    return nb::dlpack::dtype{static_cast<uint8_t>(code), static_cast<uint8_t>(8 * DTypeSize(dtype)), 1};
  };
  if (IntegerTypes::kSet.Contains(dtype)) return as(DTypeName(dtype).starts_with('u') ? Code::UInt : Code::Int);
  if (FloatTypes::kSet.Contains(dtype) || dtype == DType::kFloat16) return as(Code::Float);
  if (dtype == DType::kComplex64 || dtype == DType::kComplex128) return as(Code::Complex);
  if (dtype == DType::kBFloat16) return as(Code::Bfloat);
  if (dtype == DType::kBool) return as(Code::Bool);
  return {};
}

DType FromDlpackType(nb::dlpack::dtype given) {
  for (int number = 1; number <= kLastDType; ++number) {
    if (DlpackTypeOf(static_cast<DType>(number)) == given) return static_cast<DType>(number);
  }
  Fail("there is no tensor of DLPack's type ", given.code, " with ", given.bits, " bits");
}

}  // namespace caffe2_lite::python
