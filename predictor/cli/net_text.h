// Operators as lines of text: `y = FC(x, w, b) axis=1`. A subnet follows its operator, indented.
#pragma once

#include <span>
#include <string>

#include "caffe2_lite/net/net.h"

namespace caffe2_lite::cli {

std::string OperatorsText(std::span<const Op> ops);

// The name itself, or in quotes if it holds what would read as punctuation.
std::string NameText(const std::string& name);

}  // namespace caffe2_lite::cli
