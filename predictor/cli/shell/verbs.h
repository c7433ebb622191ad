// The commands of the shell.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "predictor/cli/common/command.h"
#include "predictor/cli/shell/shell_workspace.h"

namespace caffe2_lite::cli {

struct Verb {
  // What its operands are, for completion.
  enum class Takes : uint8_t { kNothing, kFiles, kBlobs, kFeeds, kNets, kDevices, kVerbs };

  std::string_view name;
  std::string_view synopsis;
  std::string_view summary;
  Takes takes;
  void (*run)(ShellWorkspace& workspace, Operands operands);  // Null for quit.
  std::vector<Flag> flags = {};
};

const std::vector<Verb>& Verbs();

// A line for each.
std::string VerbsText();

// Runs one command. Returns false if it is quit.
bool Execute(ShellWorkspace& workspace, Operands words);

}  // namespace caffe2_lite::cli
