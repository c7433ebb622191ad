// DLPack, by which other libraries' arrays come and go without a copy.
#pragma once

#include <nanobind/ndarray.h>

#include <optional>

#include "caffe2_lite/dtype.h"

namespace caffe2_lite::python {

using DlpackArray = nanobind::ndarray<nanobind::ro>;

// What the value's `__dlpack__` gives with these keyword arguments.
DlpackArray ImportDlpack(nanobind::handle value, const nanobind::dict& options = {});

std::optional<nanobind::dlpack::dtype> DlpackTypeOf(DType dtype);

// Throws if there is none.
DType FromDlpackType(nanobind::dlpack::dtype given);

}  // namespace caffe2_lite::python
