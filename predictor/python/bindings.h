// What the module's classes share.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/vector.h>

#include <filesystem>
#include <string>
#include <vector>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/workspace.h"
#include "predictor/python/gil.h"
#include "predictor/python/options.h"

namespace caffe2_lite::python {

namespace nb = nanobind;

void BindGenerator(nb::module_& module);
void BindPredictor(nb::module_& module);
void BindStream(nb::module_& module);
void BindWorkspace(nb::module_& module);

// A Python Workspace that owns this one.
nb::object ToPython(Workspace workspace);

// Calls `use` without the GIL, while nothing changes the Python Workspace.
void WithWorkspace(nb::handle workspace, FunctionRef<void(const Workspace&)> use);

// The bytes of a message of Python's protobuf, or the given bytes themselves.
std::string Serialize(nb::handle message);

template <class Message>
Message ParseAs(nb::handle message) {
  Message parsed;
  C2L_CHECK(parsed.ParseFromString(Serialize(message)), "the message is corrupt or not a ",
            Message::descriptor()->name());
  return parsed;
}

template <class Function>
auto WithoutGil(const Function& function) {
  const ReleasedGil released;
  return function();
}

}  // namespace caffe2_lite::python
