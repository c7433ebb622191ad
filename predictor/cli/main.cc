// c2l: finds the command, sets its flags, and turns what it throws into an exit status.
#include <algorithm>
#include <csignal>
#include <exception>
#include <iostream>
#include <string>
#include <vector>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/device/device.h"
#include "operators/cpu/simd/target.h"
#include "predictor/cli/common/command.h"
#include "predictor/cli/common/flags.h"
#include "predictor/cli/common/text.h"
#include "predictor/cli/safe_output.h"

namespace caffe2_lite::cli {
namespace {

const std::vector<Command>& Commands() {
  static const std::vector<Command> commands = {RunCommand(),   ConvertCommand(), InspectCommand(),
                                                TestCommand(),  BenchCommand(),   ServeCommand(),
                                                ShellCommand(), CompareCommand(), OpsCommand()};
  return commands;
}

const Command& FindCommand(std::string_view name) {
  const auto found = std::ranges::find(Commands(), name, &Command::name);
  if (found == Commands().end()) throw UsageError("there is no command ", Quoted(name));
  return *found;
}

std::string Overview() {
  Table table;
  for (const Command& command : Commands()) table.push_back({StrCat(command.name), StrCat(command.summary)});
  return StrCat("usage: c2l COMMAND [ARGUMENT ...] [FLAG ...]\n\nCommands:\n", Format(table), R"(
A MODEL is an ONNX file, a zip archive, or a folder that holds model.onnx, __MODEL_PROTO, or the two nets.
The exit status is 0 when done, 1 for a bad model, a bad input or a failed comparison, and 2 for wrong usage.
"c2l help COMMAND" describes a command. "c2l --version" prints the version, the instruction set and the devices.
)");
}

std::string Help(const Command& command) {
  return StrCat("usage: c2l ", command.name, ' ', command.synopsis, "\n\n", command.summary, '\n', command.details,
                "\nFlags:\n", DescribeFlags(command.flags));
}

std::string Version() {
  std::string devices = "cpu";
  for (int number = 0;; ++number) {
    try {
      devices += ", " + OpenDevice(StrCat("cuda:", number))->name();
    } catch (const Error& error) {
      if (number == 0) devices += StrCat(" (", error.what(), ')');
      return StrCat("c2l " C2L_VERSION "\nSIMD: ", simd::InstructionSet(), "\ndevices: ", devices, '\n');
    }
  }
}

bool IsHelpFlag(std::string_view word) { return word == "--help" || word == "-help" || word == "-h"; }

int Print(std::string_view text) {
  std::cout << text;
  return kExitSuccess;
}

int Execute(const Command& command, std::span<const std::string> words) {
  if (std::any_of(words.begin(), std::ranges::find(words, "--"), IsHelpFlag)) return Print(Help(command));
  const std::vector<std::string> operands = ParseFlags(words, command.flags);
  // These are for the files that the command reads. Each load and each run has its own time.
  Limits limits = GivenLimits();
  limits.time = {};
  return WithinLimits(limits, [&] { return command.run(operands); });
}

int Main(std::span<const std::string> words) {
  if (words.empty()) {
    std::cerr << Overview();
    return kExitUsage;
  }
  std::string topic;  // Where to send someone who used it wrongly.
  try {
    if (words[0] == "--version") return Print(Version());
    if (words[0] == "help" || IsHelpFlag(words[0])) {
      return Print(words.size() > 1 ? Help(FindCommand(words[1])) : Overview());
    }
    const Command& command = FindCommand(words[0]);
    topic = StrCat(' ', command.name);
    const int status = Execute(command, words.subspan(1));
    C2L_CHECK(std::cout.flush().good(), "cannot write to standard output");
    return status;
  } catch (const UsageError& error) {
    std::cerr << "c2l" << topic << ": " << error.what() << "\nSee \"c2l help" << topic << "\".\n";
    return kExitUsage;
  } catch (const std::exception& error) {
    std::cerr << "c2l" << topic << ": " << error.what() << '\n';
    return kExitFailure;
  }
}

}  // namespace
}  // namespace caffe2_lite::cli

int main(int argc, char** argv) {
  std::signal(SIGXFSZ, SIG_IGN);  // A file that grows too large is then a failed write.
  caffe2_lite::cli::EscapeAllOutput(argv[0]);
  return caffe2_lite::cli::Main(std::vector<std::string>(argv + 1, argv + argc));
}
