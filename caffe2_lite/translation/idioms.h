// Meanings that Caffe2 and old opsets of ONNX share, in native operators and for any rank.
#pragma once

#include "caffe2_lite/translation/translator.h"

namespace caffe2_lite {

// `b` with ones added to the end of its shape, so that broadcasting lines its first axis up with `axis` of `a`.
std::string AlignAtAxis(Translator& source, const std::string& b, const std::string& a, int64_t axis);

// Applies an operator to its first input flattened to 2-D at `axis`, and gives the result that input's shape.
void EmitFlattened(Translator& source, const std::string& type, std::vector<std::string> inputs, Args args,
                   int64_t axis);

// Repeats `x` along one axis. `axis` and `count` are lists of one int64.
void EmitTileAlong(Translator& source, const std::string& x, const std::string& axis, const std::string& count);

// A blob of any numbers as a list of int64.
std::string AsIntList(Translator& source, const std::string& blob);

}  // namespace caffe2_lite
