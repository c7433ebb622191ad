#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "predictor/cli/shell/shell_workspace.h"

namespace caffe2_lite::cli {

struct Completion {
  std::string addition;              // What all the choices go on with, ready to insert.
  std::vector<std::string> choices;  // Sorted.
};

// The ways in which the last word of `line` could go on.
Completion Complete(const ShellWorkspace& workspace, std::string_view line);

}  // namespace caffe2_lite::cli
