// Operators as lines of text: `y = FC(x, w, b) axis=1`. A subnet follows its operator, indented.
#pragma once

#include <span>
#include <string>

#include "caffe2_lite/net/net.h"

namespace caffe2_lite::cli {

// Each operator may have a label, which stands in a column before it.
std::string OperatorsText(std::span<const Op> ops, std::span<const std::string> labels = {});

// Each with its position for a label.
std::string NumberedOperatorsText(const Net& net);

// The name itself, or in quotes if it holds what would read as punctuation.
std::string NameText(const std::string& name);

}  // namespace caffe2_lite::cli
