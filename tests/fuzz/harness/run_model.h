#pragma once

#include <string_view>

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/predictor.h"

namespace caffe2_lite::fuzz {

// Loads a model and runs it, optimised and then plain. An input that `feeds` lacks is made up from its declaration.
// Returns whether either way gave results.
bool RunBothWays(FunctionRef<Predictor(const Options&)> load, const BlobMap& feeds = {});

// The same for the bytes of an ONNX file or an archive.
bool RunBothWays(std::string_view model, const BlobMap& feeds = {});

}  // namespace caffe2_lite::fuzz
