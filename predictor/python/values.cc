#include "predictor/python/values.h"

#define NPY_NO_DEPRECATED_API NPY_1_7_API_VERSION
#include <numpy/arrayobject.h>

#include <algorithm>
#include <array>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/element_bits.h"
#include "caffe2_lite/base/types.h"
#include "caffe2_lite/memory/raw_tensor.h"
#include "predictor/python/device_tensor.h"
#include "predictor/python/dlpack.h"

namespace caffe2_lite::python {
namespace {

// Stops a list that contains itself.
constexpr int kMaxNesting = 32;

// Takes over a new reference from the C API, where null stands for an exception.
nb::object Own(void* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(result));
}

PyArrayObject* AsArray(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

// Element types.

// NumPy's own types are those up to kComplex128. The rest come from ml_dtypes, which is imported on first need.
bool IsInNumPy(DType dtype) { return dtype <= DType::kComplex128; }

const char* PythonNameOf(DType dtype) {
  switch (dtype) {
    case DType::kString: return "object";
    case DType::kFloat8E4M3FN: return "float8_e4m3fn";
    case DType::kFloat8E4M3FNUZ: return "float8_e4m3fnuz";
    case DType::kFloat8E5M2: return "float8_e5m2";
    case DType::kFloat8E5M2FNUZ: return "float8_e5m2fnuz";
    case DType::kFloat8E8M0: return "float8_e8m0fnu";
    case DType::kFloat4E2M1: return "float4_e2m1fn";
    default: return DTypeName(dtype).data();  // NOLINT(bugprone-suspicious-stringview-data-usage): it is a literal.
  }
}

// A borrowed reference, which is never released.
PyArray_Descr* DescriptorOf(DType dtype) {
  static std::array<PyArray_Descr*, kLastDType + 1> descriptors = {};
  PyArray_Descr*& descriptor = descriptors[static_cast<int>(dtype)];
  if (descriptor == nullptr) {
    nb::object type = nb::str(PythonNameOf(dtype));
    if (!IsInNumPy(dtype)) type = nb::getattr(nb::module_::import_("ml_dtypes"), type);
    if (PyArray_DescrConverter(type.ptr(), &descriptor) == 0) throw nb::python_error();
  }
  return descriptor;
}

// A new reference, for the many NumPy functions that steal one.
PyArray_Descr* NewDescriptor(DType dtype) {
  PyArray_Descr* descriptor = DescriptorOf(dtype);
  Py_INCREF(descriptor);
  return descriptor;
}

DType ElementTypeOf(PyArrayObject* array) {
  PyArray_Descr* given = PyArray_DESCR(array);
  if (PyArray_ISSTRING(array) || given->kind == 'T') return DType::kString;  // 'T' is StringDType.
  // One C type may have two numbers, as long and long long do.
  const bool is_integer = PyArray_ISINTEGER(array);
  for (int number = 1; number <= kLastDType; ++number) {
    const auto dtype = static_cast<DType>(number);
    const PyArray_Descr* known = DescriptorOf(dtype);
    if (is_integer ? known->kind == given->kind && std::cmp_equal(DTypeSize(dtype), PyArray_ITEMSIZE(array))
                   : known->type_num == given->type_num) {
      return dtype;
    }
  }
  Fail("there is no tensor of ", nb::str(nb::handle(reinterpret_cast<PyObject*>(given))).c_str());
}

// ml_dtypes keeps an element of fewer than 8 bits in the low ones of a byte, and does not extend its sign.
void FillUnusedBits(Tensor& tensor, bool with_sign) {
  const int unused = 8 - ElementBits(tensor.dtype());
  if (unused <= 0) return;
  for (uint8_t& byte : std::span(static_cast<uint8_t*>(tensor.mutable_raw_data()), tensor.size())) {
    const auto high = static_cast<uint8_t>(byte << unused);
    byte = with_sign ? static_cast<int8_t>(high) >> unused : high >> unused;
  }
}

// From Python.

std::string ToString(nb::handle value) {
  if (value.is_valid() && PyUnicode_Check(value.ptr())) {
    return ToString(Own(PyUnicode_AsEncodedString(value.ptr(), "utf-8", "surrogateescape")));
  }
  C2L_CHECK(value.is_valid() && PyBytes_Check(value.ptr()), "found ",
            value.is_valid() ? Py_TYPE(value.ptr())->tp_name : "NoneType", " among strings, or where an array must be");
  return {PyBytes_AS_STRING(value.ptr()), static_cast<size_t>(PyBytes_GET_SIZE(value.ptr()))};
}

Tensor ReadStrings(nb::handle objects, Shape shape) {
  Tensor tensor(DType::kString, std::move(shape));
  const auto* const items = static_cast<PyObject**>(PyArray_DATA(AsArray(objects)));
  std::transform(items, items + tensor.size(), tensor.mutable_data<std::string>(), ToString);
  return tensor;
}

// With kUndefined, NumPy chooses the type.
nb::object MakeArray(nb::handle value, DType dtype, int requirements) {
  PyArray_Descr* descriptor = dtype == DType::kUndefined ? nullptr : NewDescriptor(dtype);
  return Own(PyArray_FromAny(value.ptr(), descriptor, 0, 0, requirements, nullptr));
}

// NumPy's own from_dlpack has no bfloat16.
nb::object ViewByDlpack(nb::handle value) {
  const DlpackArray array = ImportDlpack(value);
  C2L_CHECK(array.device_type() == nb::device::cpu::value || array.device_type() == nb::device::cuda_host::value,
            "the array is on DLPack's device type ", array.device_type(), ", but must be on the CPU or on CUDA");
  Shape strides(array.stride_ptr(), array.stride_ptr() + array.ndim());
  for (int64_t& stride : strides) stride *= static_cast<int64_t>(array.itemsize());
  const nb::capsule owner(new DlpackArray(array),
                          [](void* owned) noexcept { delete static_cast<DlpackArray*>(owned); });
  nb::object view = Own(PyArray_NewFromDescr(&PyArray_Type, NewDescriptor(FromDlpackType(array.dtype())),
                                             static_cast<int>(array.ndim()), array.shape_ptr(), strides.data(),
                                             const_cast<void*>(array.data()), 0, nullptr));
  if (PyArray_SetBaseObject(AsArray(view), owner.inc_ref().ptr()) < 0) throw nb::python_error();
  return view;
}

// Whether the value is one of Python's own numbers, and of a kind that `dtype` is meant for.
bool Suits(nb::handle value, DType dtype) {
  constexpr TypeSet kFloats = FloatTypes::kSet | kHalfTypes;
  if (PyLong_CheckExact(value.ptr())) return (IntegerTypes::kSet | kFloats).Contains(dtype);
  return PyFloat_CheckExact(value.ptr()) && kFloats.Contains(dtype);
}

// `whole` is the only one of `items`, or a list of them.
nb::object ArrayOfItems(nb::handle whole, nb::handle items, DType declared) try {
  for (const nb::handle item : items) {
    // Left to choose, NumPy would turn the numbers beside a string into strings.
    if (PyUnicode_Check(item.ptr()) || PyBytes_Check(item.ptr())) return MakeArray(whole, DType::kString, 0);
    if (!Suits(item, declared)) declared = DType::kUndefined;
  }
  return MakeArray(whole, declared, 0);
} catch (const nb::python_error& error) {
  if (!error.matches(PyExc_OverflowError)) throw;
  Fail(nb::str(error.value()).c_str());
}

// To Python.

nb::object NewArray(const Tensor& like, void* data) {
  static_assert(sizeof(npy_intp) == sizeof(int64_t));
  C2L_CHECK(like.rank() <= NPY_MAXDIMS, "NumPy has no arrays of rank ", like.rank());
  return Own(PyArray_NewFromDescr(&PyArray_Type, NewDescriptor(like.dtype()), like.rank(),
                                  reinterpret_cast<const npy_intp*>(like.shape().data()), nullptr, data,
                                  data != nullptr ? NPY_ARRAY_WRITEABLE : 0, nullptr));
}

nb::object ToStringArray(const Tensor& tensor) {
  nb::object array = NewArray(tensor, nullptr);
  auto* item = static_cast<PyObject**>(PyArray_DATA(AsArray(array)));
  for (const std::string& text : tensor.values<std::string>()) {
    Py_XDECREF(std::exchange(*item++, ToPython(std::string_view(text)).release().ptr()));
  }
  return array;
}

nb::object ToArray(Tensor tensor) {
  if (tensor.dtype() == DType::kString) return ToStringArray(tensor);
  FillUnusedBits(tensor, /*with_sign=*/false);
  nb::object array = NewArray(tensor, tensor.mutable_raw_data());
  nb::capsule owner(new Tensor(std::move(tensor)), [](void* owned) noexcept { delete static_cast<Tensor*>(owned); });
  if (PyArray_SetBaseObject(AsArray(array), owner.release().ptr()) < 0) throw nb::python_error();
  return array;
}

nb::object ToList(const Blob::Sequence& sequence, bool keep_on_device) {
  nb::list list;
  for (const Blob& element : sequence) list.append(ToPython(element, keep_on_device));
  return list;
}

nb::object ToDict(const Blob::Map& map) {
  const nb::object keys = Own(PyArray_ToList(AsArray(ToArray(map.keys))));
  const nb::object values = Own(PyArray_ToList(AsArray(ToArray(map.values))));
  nb::dict dict;
  for (int64_t i = 0; i < map.keys.size(); ++i) dict[nb::object(keys[i])] = values[i];
  return dict;
}

}  // namespace

void ImportNumPy() {
  if (_import_array() < 0) throw nb::python_error();
}

Blob BlobReader::Read(nb::handle value, const ValueInfo* declared, int depth) {
  if (PyArray_Check(value.ptr())) return ReadArray(value);
  if (value.is_none()) return {};
  if (PyDict_Check(value.ptr())) return Blob(ReadMap(value, declared));
  if (!PyList_Check(value.ptr()) && !PyTuple_Check(value.ptr())) {
    if (std::optional<Tensor> on_device = ReadDeviceTensor(value)) return *std::move(on_device);
    if (nb::hasattr(value, "__dlpack__")) return ReadArray(ViewByDlpack(value));
    return ReadArray(
        ArrayOfItems(value, nb::make_tuple(value), declared != nullptr ? declared->dtype : DType::kUndefined));
  }
  C2L_CHECK(declared == nullptr || declared->kind != Blob::Kind::kTensor || declared->dtype == DType::kUndefined,
            "a list stands for a sequence, but the model takes a tensor; pass a NumPy array of ", declared->dtype);
  C2L_CHECK(depth < kMaxNesting, "lists nest more than ", kMaxNesting, " deep");
  Blob::Sequence sequence;
  for (const nb::handle element : value) sequence.push_back(Read(element, declared, depth + 1));
  return Blob(std::move(sequence));
}

Blob::Map BlobReader::ReadMap(nb::handle map, const ValueInfo* declared) {
  const nb::object keys = Own(PyDict_Keys(map.ptr()));
  const nb::object values = Own(PyDict_Values(map.ptr()));
  return {ReadArray(ArrayOfItems(keys, keys, declared != nullptr ? declared->key_dtype : DType::kUndefined)),
          ReadArray(ArrayOfItems(values, values, declared != nullptr ? declared->dtype : DType::kUndefined))};
}

Tensor BlobReader::ReadArray(nb::handle value) {
  PyArrayObject* array = AsArray(value);
  const DType dtype = ElementTypeOf(array);
  Shape shape(PyArray_DIMS(array), PyArray_DIMS(array) + PyArray_NDIM(array));
  if (dtype == DType::kString) return ReadStrings(MakeArray(value, dtype, NPY_ARRAY_CARRAY_RO), std::move(shape));

  // The test covers the byte order too.
  array = AsArray(arrays_.emplace_back(PyArray_ISCARRAY_RO(array) ? nb::borrow(value)
                                                                  : MakeArray(value, dtype, NPY_ARRAY_CARRAY_RO)));
  const std::shared_ptr<const std::byte> unowned(std::shared_ptr<void>(), static_cast<std::byte*>(PyArray_DATA(array)));
  Tensor tensor = TensorFromBytes(dtype, std::move(shape), {unowned, static_cast<size_t>(PyArray_NBYTES(array))});
  FillUnusedBits(tensor, /*with_sign=*/dtype == DType::kInt4 || dtype == DType::kInt2);
  return tensor;
}

Blob Clone(const Blob& blob) {
  switch (blob.kind()) {
    case Blob::Kind::kTensor: return blob.tensor().CopyTo(blob.tensor().device());
    case Blob::Kind::kMap: return Blob(Blob::Map{blob.map().keys.Clone(), blob.map().values.Clone()});
    case Blob::Kind::kSequence: {
      Blob::Sequence elements(blob.sequence().size());
      std::ranges::transform(blob.sequence(), elements.begin(), Clone);
      return Blob(std::move(elements));
    }
    case Blob::Kind::kEmpty: break;
  }
  return {};
}

nb::object ToPython(Blob blob, bool keep_on_device) {
  switch (blob.kind()) {
    case Blob::Kind::kTensor:
      return (keep_on_device && blob.tensor().device() != "cpu" ? ToDeviceTensor : ToArray)(std::move(blob).tensor());
    case Blob::Kind::kSequence: return ToList(blob.sequence(), keep_on_device);
    case Blob::Kind::kMap: return ToDict(blob.map());
    case Blob::Kind::kEmpty: break;
  }
  return nb::none();
}

nb::object ToPython(DType dtype) { return dtype == DType::kUndefined ? nb::none() : Own(NewDescriptor(dtype)); }

nb::object ToPython(std::string_view text) {
  return Own(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "surrogateescape"));
}

}  // namespace caffe2_lite::python
