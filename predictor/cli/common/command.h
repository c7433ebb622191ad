// What a command of c2l is, and the list of them.
#pragma once

#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "caffe2_lite/base/check.h"

namespace caffe2_lite::cli {

constexpr int kExitSuccess = 0;
constexpr int kExitFailure = 1;  // A bad model, a bad input or a failed comparison.
constexpr int kExitUsage = 2;

// The command line is wrong whatever the files that it names may hold.
class UsageError : public std::runtime_error {
 public:
  template <class... Pieces>
  explicit UsageError(const Pieces&... pieces) : std::runtime_error(StrCat(pieces...)) {}
};

// The words of a command line that are not flags.
using Operands = std::span<const std::string>;

// A gflags flag that a command takes.
struct Flag {
  std::string name;
  std::string_view value = {};        // What stands for its value in the help. Empty for a boolean.
  std::string_view description = {};  // If it means something else to this command than its definition says.
};

struct Command {
  std::string_view name;
  std::string_view synopsis;
  std::string_view summary;
  std::string_view details;
  std::vector<Flag> flags;
  // Runs once the flags are set, and returns the exit status.
  int (*run)(Operands operands);
};

Command RunCommand();
Command ConvertCommand();
Command InspectCommand();
Command TestCommand();
Command BenchCommand();
Command ServeCommand();
Command ShellCommand();
Command CompareCommand();
Command OpsCommand();

}  // namespace caffe2_lite::cli
