// The words for a Precision, as Python and the command line spell them.
#pragma once

#include <string_view>

#include "caffe2_lite/precision.h"

namespace caffe2_lite {

// Throws unless the word is "exact" or "fast".
Precision ParsePrecision(std::string_view word);

std::string_view NameOf(Precision precision);

}  // namespace caffe2_lite
