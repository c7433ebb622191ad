// The extension module. Its types and documentation are in caffe2_lite/_native.pyi.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <cstring>
#include <exception>

#include "caffe2_lite/onnx_node.h"
#include "predictor/python/bindings.h"
#include "predictor/python/device_tensor.h"
#include "predictor/python/interrupts.h"
#include "predictor/python/values.h"

namespace caffe2_lite::python {
namespace {

// A message may quote bytes of a damaged file, which nanobind's own translation would fail to decode.
template <class Exception>
void TranslateError(const std::exception_ptr& exception, void* type) {
  try {
    std::rethrow_exception(exception);
  } catch (const Exception& error) {
    const auto length = static_cast<Py_ssize_t>(std::strlen(error.what()));
    const nb::object message = nb::steal(PyUnicode_DecodeUTF8(error.what(), length, "backslashreplace"));
    if (!message.is_valid()) return;
    const nb::object raised = nb::handle(static_cast<PyObject*>(type))(message);
    raised.attr("code") = ToPython(ErrorCodeName(error.code()));
    PyErr_SetObject(static_cast<PyObject*>(type), raised.ptr());
  }
}

template <class Exception>
PyObject* BindError(nb::module_& module, const char* name, const char* doc, PyObject* base) {
  PyObject* const type = PyErr_NewExceptionWithDoc(StrCat("caffe2_lite.", name).c_str(), doc, base, nullptr);
  if (type == nullptr) throw nb::python_error();
  nb::handle(type).attr("code") = ToPython(ErrorCodeName(Exception("").code()));
  module.attr(name) = nb::handle(type);
  nb::register_exception_translator(TranslateError<Exception>, type);
  return type;
}

void BindErrors(nb::module_& module) {
  PyObject* const error =
      BindError<Error>(module, "Error", "What the engine raises. `code` tells whose fault it is.", PyExc_RuntimeError);
  BindError<Interrupted>(module, "Interrupted", "A timeout or the time limit has passed, or the call was cancelled.",
                         error);
}

nb::object RunNode(nb::handle node, const nb::list& inputs, std::optional<int64_t> opset, std::string device,
                   const nb::kwargs& keywords) {
  const Options options = ToOptions(std::move(device), keywords);
  const std::string bytes = Serialize(node);
  BlobReader reader;
  const Blob blobs = reader.Read(inputs, nullptr);
  return ToPython(Blob(WithoutGil([&] { return RunOnnxNode(bytes, blobs.sequence(), opset, options); })));
}

}  // namespace

std::string Serialize(nb::handle message) {
  if (nb::isinstance<nb::bytes>(message)) {
    const auto bytes = nb::borrow<nb::bytes>(message);
    return {bytes.c_str(), bytes.size()};
  }
  if (!nb::hasattr(message, "SerializeToString")) throw nb::type_error("expected a protobuf message or its bytes");
  return Serialize(message.attr("SerializeToString")());
}

}  // namespace caffe2_lite::python

NB_MODULE(_native, module) {  // NOLINT(performance-unnecessary-value-param): nanobind declares it.
  namespace python = caffe2_lite::python;
  using nanobind::arg;
  // A daemon thread may still hold a Predictor at exit.
  nanobind::set_leak_warnings(false);
  python::ImportNumPy();
  python::BindErrors(module);
  python::WatchForSignals();
  python::BindDeviceTensor(module);
  python::BindWorkspace(module);
  python::BindPredictor(module);
  python::BindStream(module);
  python::BindGenerator(module);
  module.def("run_node", python::RunNode, arg("node"), arg("inputs"), arg("opset").none(), arg("device") = "cpu",
             arg("options"));
  module.attr("__version__") = C2L_VERSION;
}
