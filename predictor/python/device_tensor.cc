#include "predictor/python/device_tensor.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "caffe2_lite/base/describe.h"
#include "caffe2_lite/base/device_name.h"
#include "caffe2_lite/base/shape.h"
#include "caffe2_lite/device_memory.h"
#include "predictor/python/bindings.h"
#include "predictor/python/dlpack.h"
#include "predictor/python/values.h"

namespace caffe2_lite::python {
namespace {

constexpr int kCuda = nb::device::cuda::value;

struct PythonDeviceTensor {
  Tensor tensor;
};

// The other library puts its work before that of the default stream, which wrapping waits for.
Tensor Import(nb::handle value) {
  constexpr int kLegacyDefaultStream = 1;
  const nb::dict options;
  options["stream"] = kLegacyDefaultStream;
  const auto array = std::make_shared<DlpackArray>(ImportDlpack(value, options));
  const Shape shape(array->shape_ptr(), array->shape_ptr() + array->ndim());
  const Shape dense = StridesOf(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    C2L_CHECK(shape[axis] == 1 || array->size() == 0 || array->stride(axis) == dense[axis],
              "an array on a GPU must be contiguous");
  }
  const DType dtype = FromDlpackType(array->dtype());
  return WithoutGil(
      [&] { return Tensor::WrapOnDevice(StrCat("cuda:", array->device_id()), dtype, shape, {array, array->data()}); });
}

// The elements are complete, so the reader's stream has nothing to wait for.
nb::object Export(nb::handle self, const nb::kwargs& options) {
  const Tensor& tensor = nb::cast<const PythonDeviceTensor&>(self).tensor;
  const std::optional<nb::dlpack::dtype> dtype = DlpackTypeOf(tensor.dtype());
  if (!dtype) throw nb::buffer_error(StrCat("DLPack cannot carry ", tensor.dtype()).c_str());
  const std::vector<size_t> shape(tensor.shape().begin(), tensor.shape().end());
  nb::ndarray<nb::array_api> array(const_cast<void*>(tensor.device_data()), shape.size(), shape.data(), self, nullptr,
                                   *dtype, kCuda, GpuNumber(tensor.device()));
  return array.cast(nb::rv_policy::reference).attr("__dlpack__")(**options);
}

void Construct(PythonDeviceTensor* self, nb::handle value, const std::string& device) {
  C2L_CHECK(GpuNumber(device) >= 0, "a DeviceTensor cannot be on the CPU");
  BlobReader reader;
  const Blob blob = reader.Read(value, nullptr);
  std::construct_at(self, PythonDeviceTensor{WithoutGil([&] { return blob.tensor().CopyTo(device); })});
}

void* PointerTo(uintptr_t address) {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr): an integer is all that Python has.
}

PythonDeviceTensor FromAddress(uintptr_t address, const Shape& shape, nb::handle type, const std::string& device) {
  C2L_CHECK(GpuNumber(device) >= 0, "a DeviceTensor cannot be on the CPU");
  BlobReader reader;
  const DType dtype = reader.Read(nb::module_::import_("numpy").attr("empty")(0, type), nullptr).tensor().dtype();
  const std::shared_ptr<const void> unowned(std::shared_ptr<void>(), PointerTo(address));
  return {WithoutGil([&] { return Tensor::WrapOnDevice(device, dtype, shape, unowned); })};
}

void CopyToAddress(const PythonDeviceTensor& self, uintptr_t address) {
  WithoutGil([&] { CopyToDeviceMemory(self.tensor, self.tensor.device(), PointerTo(address)); });
}

}  // namespace

void BindDeviceTensor(nb::module_& module) {
  using Self = const PythonDeviceTensor&;
  nb::class_<PythonDeviceTensor>(module, "DeviceTensor", "A tensor in a GPU's memory.")
      .def("__init__", Construct, nb::arg("value"), nb::arg("device") = "cuda")
      .def_static("from_address", FromAddress, nb::arg("address"), nb::arg("shape"), nb::arg("dtype"),
                  nb::arg("device") = "cuda")
      .def_prop_ro("address", [](Self self) { return reinterpret_cast<uintptr_t>(self.tensor.device_data()); })
      .def_prop_ro("shape", [](Self self) { return nb::tuple(nb::cast(self.tensor.shape())); })
      .def_prop_ro("dtype", [](Self self) { return ToPython(self.tensor.dtype()); })
      .def_prop_ro("device", [](Self self) { return self.tensor.device(); })
      .def("numpy", [](Self self) { return ToPython(Blob(WithoutGil([&] { return self.tensor.Clone(); }))); })
      .def("copy_to_address", CopyToAddress, nb::arg("address"))
      .def("__dlpack__", Export)
      .def("__dlpack_device__", [](Self self) { return nb::make_tuple(kCuda, GpuNumber(self.tensor.device())); })
      .def("__repr__", [](Self self) { return StrCat('<', Describe(self.tensor), " on ", self.tensor.device(), '>'); });
}

// Another library may have written to an exported tensor, so no copy of it on the host is ever kept.
std::optional<Tensor> ReadDeviceTensor(nb::handle value) {
  if (nb::isinstance<PythonDeviceTensor>(value)) {
    const auto owner = std::make_shared<Tensor>(nb::cast<const PythonDeviceTensor&>(value).tensor);
    return WithoutGil([&] {
      return Tensor::WrapOnDevice(owner->device(), owner->dtype(), owner->shape(), {owner, owner->device_data()});
    });
  }
  if (!nb::hasattr(value, "__dlpack_device__")) return {};
  if (nb::cast<int>(nb::int_(value.attr("__dlpack_device__")()[0])) != kCuda) return {};
  return Import(value);
}

nb::object ToDeviceTensor(Tensor tensor) { return nb::cast(PythonDeviceTensor{std::move(tensor)}); }

}  // namespace caffe2_lite::python
