#include "predictor/python/calls.h"

#include <optional>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "predictor/python/bindings.h"
#include "predictor/tensor_files/conversion.h"

namespace caffe2_lite::python {
namespace {

// A view of a name. One that is not UTF-8 has surrogate escapes, and `name` then becomes its bytes.
std::string_view ViewOf(nb::object& name) {
  if (!PyUnicode_Check(name.ptr())) throw nb::type_error("the name of a blob must be a str");
  Py_ssize_t size = 0;
  if (const char* text = PyUnicode_AsUTF8AndSize(name.ptr(), &size)) return {text, static_cast<size_t>(size)};
  PyErr_Clear();
  name = name.attr("encode")("utf-8", "surrogateescape");
  return {PyBytes_AS_STRING(name.ptr()), static_cast<size_t>(PyBytes_GET_SIZE(name.ptr()))};
}

std::string NameOf(nb::handle name) {
  nb::object owned = nb::borrow(name);
  return std::string(ViewOf(owned));
}

}  // namespace

Inputs::Inputs(const Predictor& predictor, nb::handle mapping) {
  if (PyDict_Check(mapping.ptr())) {
    blobs_.reserve(PyDict_GET_SIZE(mapping.ptr()));
    for (const auto [name, value] : nb::borrow<nb::dict>(mapping)) Add(predictor, name, value);
  } else if (nb::hasattr(mapping, "keys")) {
    for (const nb::handle name : mapping.attr("keys")()) Add(predictor, name, nb::object(mapping[name]));
  } else {
    throw nb::type_error("the inputs must be a dict from names to values");
  }
}

void Inputs::Add(const Predictor& predictor, nb::handle key, nb::handle value) {
  const std::string_view name = ViewOf(names_.emplace_back(nb::borrow(key)));
  const nb::object held = nb::borrow(value);  // The dict may change while the GIL is released.
  std::optional<ValueInfo> inferred;
  const ValueInfo* expected = predictor.find_input(name);
  if (expected == nullptr && predictor.has_blob(name))
    expected = &inferred.emplace(WithoutGil([&] { return predictor.blob_info(name); }));
  try {
    blobs_.push_back({name, reader_.Read(held, expected)});
  } catch (const Error& error) {
    Fail("the input ", Quoted(name), ": ", error);
  }
  if (expected != nullptr) ConvertFeed(*expected, blobs_.back().blob);
}

BlobMap Inputs::Copies() const {
  BlobMap copies;
  for (const auto& [name, blob] : blobs_) copies.emplace(name, Clone(blob));
  return copies;
}

std::vector<std::string> NamesIn(nb::handle fetch) {
  std::vector<std::string> names;
  if (fetch.is_none()) return names;
  if (PyUnicode_Check(fetch.ptr())) throw nb::type_error("there must be a list of names, not one name");
  for (const nb::handle name : fetch) names.push_back(NameOf(name));
  return names;
}

decltype(RunOptions::until) ToUntil(nb::handle until) {
  if (until.is_none()) return {};
  if (PyUnicode_Check(until.ptr())) return NameOf(until);
  int64_t number = 0;
  if (PyBool_Check(until.ptr()) || PyIndex_Check(until.ptr()) == 0 || !nb::try_cast(until, number)) {
    throw nb::type_error("until must be the name or the number of an operator");
  }
  return number;
}

nb::dict ToPython(Results results, bool keep_on_device) {
  nb::dict outputs;
  for (size_t i = 0; i < results.blobs.size(); ++i) {
    outputs[ToPython(std::string_view((*results.names)[i]))] = ToPython(std::move(results.blobs[i]), keep_on_device);
  }
  return outputs;
}

}  // namespace caffe2_lite::python
