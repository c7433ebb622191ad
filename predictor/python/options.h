// Options as Python spells them: keyword arguments.
#pragma once

#include <nanobind/nanobind.h>

#include <string>

#include "caffe2_lite/options.h"

namespace caffe2_lite::python {

// An option that is left out keeps its default. An unknown one, or a value of the wrong type, is a TypeError.
Options ToOptions(const nanobind::dict& keywords);
Options ToOptions(std::string device, const nanobind::dict& keywords);

// The keywords that give these options again, from any working directory.
nanobind::dict ToKeywords(const Options& options);

}  // namespace caffe2_lite::python
