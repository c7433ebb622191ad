#include <gflags/gflags.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <iostream>
#include <sstream>

#include "caffe2_lite/files/mapped_file.h"
#include "predictor/cli/common/feeds.h"
#include "predictor/cli/common/flags.h"
#include "predictor/cli/shell/ctrl_c.h"
#include "predictor/cli/shell/line_editor.h"
#include "predictor/cli/shell/verbs.h"
#include "predictor/cli/shell/words.h"

DEFINE_string(script, "", "read the commands from this file");
DEFINE_string(commands, "", "run these commands, with \";\" between them");
DEFINE_string(workspace, "", "restore this file at the start if it exists, and save it at the end");

namespace caffe2_lite::cli {
namespace {

// Returns false after quit.
bool ExecuteLine(ShellWorkspace& workspace, std::string_view line) {
  const ParsedLine parsed(line);
  C2L_CHECK(parsed.problem.empty(), parsed.problem);
  for (const Words& words : parsed.commands) {
    const bool goes_on = Execute(workspace, words);
    std::cout.flush();
    if (!goes_on) return false;
  }
  return true;
}

// A mistake in a script is a bad input, and not wrong usage of c2l.
void RunScript(ShellWorkspace& workspace, std::istream& script, const std::string& name) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  std::string line;
  for (int number = 1; std::getline(script, line); ++number) {
    if (number == 1 && line.starts_with(kByteOrderMark)) line.erase(0, kByteOrderMark.size());
    try {
      if (!ExecuteLine(workspace, line)) return;
    } catch (const std::exception& error) {
      Fail(name, ", line ", number, ": ", error.what());
    }
  }
  C2L_CHECK(!script.bad(), "cannot read ", name);
}

void Interact(ShellWorkspace& workspace) {
  std::cout << "\"help\" lists the commands, and Tab completes names.\n" << std::flush;
  LineEditor editor(workspace);
  while (const std::optional<std::string> line = editor.ReadLine()) {
    try {
      const CatchesCtrlC catcher;
      if (!ExecuteLine(workspace, *line)) return;
    } catch (const std::exception& error) {
      std::cerr << "error: " << error.what() << '\n';
    }
  }
}

void RunCommands(ShellWorkspace& workspace) {
  if (WasGiven("commands")) {
    std::istringstream commands(FLAGS_commands);
    return RunScript(workspace, commands, "--commands");
  }
  if (WasGiven("script") && FLAGS_script != "-") {
    std::ifstream file(FLAGS_script);
    if (!file) FailOnFile("open", FLAGS_script);
    return RunScript(workspace, file, FLAGS_script);
  }
  ClaimStandardInput();
  isatty(STDIN_FILENO) != 0 && !WasGiven("script") ? Interact(workspace)
                                                   : RunScript(workspace, std::cin, "standard input");
}

int Shell(Operands operands) {
  if (operands.size() > 1) throw UsageError("there may be one MODEL, and nothing more");
  if (WasGiven("script") && WasGiven("commands")) throw UsageError("--script and --commands do not go together");
  ShellWorkspace workspace(EngineOptions());
  if (WasGiven("workspace") && std::filesystem::exists(FLAGS_workspace) &&
      !std::filesystem::is_empty(FLAGS_workspace)) {
    C2L_CHECK(operands.empty(), Quoted(FLAGS_workspace), " exists and has a model of its own; leave out ", operands[0],
              ", or remove the file");
    workspace.Restore(FLAGS_workspace);
  }
  if (!operands.empty()) workspace.Load(operands[0]);
  RunCommands(workspace);
  if (WasGiven("workspace") && workspace.has_model()) workspace.Save(FLAGS_workspace);
  return kExitSuccess;
}

}  // namespace

Command ShellCommand() {
  static const std::string details = StrCat(R"(
Reads commands from the terminal, from standard input, or as the flags say. A script stops at its first error, with exit
status 1, and then --workspace is not saved. A BLOB may be a glob.

)",
                                            VerbsText(), R"(
  c2l shell model.onnx --workspace=work.zip --commands='feed image=cat.npy'
  c2l shell --workspace=work.zip --commands='run; fetch layer1/relu'
)");
  return {
      .name = "shell",
      .synopsis = "[MODEL]",
      .summary = "Feed, run and fetch blobs, by hand or from a script.",
      .details = details,
      .flags = WithEngineFlags({{"script", "FILE"}, {"commands", "TEXT"}, {"workspace", "FILE"}}),
      .run = Shell,
  };
}

}  // namespace caffe2_lite::cli
