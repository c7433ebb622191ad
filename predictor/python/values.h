// Between Python's values and blobs. Everything here needs the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include <string_view>
#include <vector>

#include "caffe2_lite/blob.h"
#include "caffe2_lite/value_info.h"

namespace caffe2_lite::python {

namespace nb = nanobind;

// Must be called before anything else here.
void ImportNumPy();

// Makes blobs that are views of the arrays' own memory wherever that has a tensor's layout. They are valid for as long
// as the BlobReader lives, and need no GIL.
class BlobReader {
 public:
  // An array becomes a tensor, a list or a tuple a sequence, a dict a map, and None an empty blob. Python's own numbers
  // have no element type, so they take the declared one if it can hold them. `declared` may be null.
  Blob Read(nb::handle value, const ValueInfo* declared) { return Read(value, declared, 0); }

 private:
  Blob Read(nb::handle value, const ValueInfo* declared, int depth);
  Blob::Map ReadMap(nb::handle map, const ValueInfo* declared);
  Tensor ReadArray(nb::handle value);

  std::vector<nb::object> arrays_;
};

// A copy, on the same device, that shares no memory.
Blob Clone(const Blob& blob);

// The arrays take over the blob's memory, or copy it if anything else shares it. A tensor on a GPU becomes an array
// too, or with `keep_on_device` a DeviceTensor.
nb::object ToPython(Blob blob, bool keep_on_device = false);

// A numpy.dtype, or None for kUndefined.
nb::object ToPython(DType dtype);

// A str in which bytes that are not UTF-8 are escaped as lone surrogates.
nb::object ToPython(std::string_view text);

}  // namespace caffe2_lite::python
