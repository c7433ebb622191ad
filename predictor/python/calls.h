// The arguments and the results of a call of a Predictor or a Stream. Everything here needs the GIL.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "caffe2_lite/predictor.h"
#include "predictor/python/values.h"

namespace caffe2_lite::python {

using NamePairs = std::map<std::string, std::string>;

// Blobs by name, in the element types that the model takes. It keeps alive what they refer to, since the dict may
// change while the GIL is released.
class Inputs {
 public:
  Inputs(const Predictor& predictor, nb::handle mapping);

  std::span<const NamedBlob> blobs() const { return blobs_; }
  // They share no memory with the arrays.
  BlobMap Copies() const;

 private:
  void Add(const Predictor& predictor, nb::handle key, nb::handle value);

  BlobReader reader_;
  std::vector<nb::object> names_;
  std::vector<NamedBlob> blobs_;
};

std::vector<std::string> NamesIn(nb::handle fetch);
decltype(RunOptions::until) ToUntil(nb::handle until);

nb::dict ToPython(Results results, bool keep_on_device);

}  // namespace caffe2_lite::python
