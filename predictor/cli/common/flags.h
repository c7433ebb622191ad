// Setting, listing and reading flags.
#pragma once

#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "caffe2_lite/options.h"
#include "predictor/cli/common/command.h"

namespace caffe2_lite::cli {

// Sets the flags among `words` and returns the other words. Throws UsageError for a flag that is not `allowed`, is
// repeated or has a bad value. gflags parses the values, but its ParseCommandLineFlags cannot split the words: it ends
// the process with status 1 on any error, even inside the shell, takes every command's flags, lets the last of a
// repeated flag win, and reads an operand such as -1 as a flag.
std::vector<std::string> ParseFlags(std::span<const std::string> words, std::span<const Flag> allowed);

// A line of help for each flag.
std::string DescribeFlags(std::span<const Flag> flags);

// A number, with or without K, M, G or T for a power of 1024.
std::optional<double> ParseSize(std::string_view text);

bool WasGiven(const char* flag);

// The meaning of a flag's value, which must be one of `choices`.
template <class T>
T Choose(std::string_view flag, std::string_view value, std::initializer_list<std::pair<std::string, T>> choices) {
  std::vector<std::string> names;
  for (const auto& [name, meaning] : choices) {
    if (name == value) return meaning;
    names.push_back(name);
  }
  throw UsageError("--", flag, " is ", Quoted(value), " but must be one of ", Join(names, ", "));
}

// The value of --rtol or --atol.
std::optional<double> GivenTolerance(const char* flag);

// glog's --v.
Flag LogFlag();

Flag PluginFlag();
void LoadGivenPlugins();

Flag LimitsFlag();
// With --timeout.
Limits GivenLimits();

// `own`, followed by the flags of every command that reads a model.
std::vector<Flag> WithLoadFlags(std::vector<Flag> own);

// `own`, followed by the flags of every command that runs a model.
std::vector<Flag> WithEngineFlags(std::vector<Flag> own);

// What those flags ask for. It loads the plug-ins.
Options EngineOptions();

}  // namespace caffe2_lite::cli
