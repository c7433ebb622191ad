// Tensors on a GPU, to and from Python through DLPack. Everything here needs the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>

#include "caffe2_lite/tensor.h"

namespace caffe2_lite::python {

namespace nb = nanobind;

void BindDeviceTensor(nb::module_& module);

// A view of a DeviceTensor, or of another library's array on a GPU. Nothing for any other value.
std::optional<Tensor> ReadDeviceTensor(nb::handle value);

// A DeviceTensor.
nb::object ToDeviceTensor(Tensor tensor);

}  // namespace caffe2_lite::python
