#pragma once

#include <histedit.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "predictor/cli/shell/shell_workspace.h"

namespace caffe2_lite::cli {

// Reads lines from the terminal, with Emacs's keys, completion on Tab, and a history that lasts between runs.
class LineEditor {
 public:
  explicit LineEditor(const ShellWorkspace& workspace);
  LineEditor(const LineEditor&) = delete;
  LineEditor& operator=(const LineEditor&) = delete;

  // Nothing at the end of the input. Ctrl-C drops what was typed, and gives an empty line.
  std::optional<std::string> ReadLine();

 private:
  static unsigned char OnTab(EditLine* editor, int key);

  const ShellWorkspace& workspace_;
  std::filesystem::path history_file_;  // Empty if there is no place for one.
  std::unique_ptr<History, void (*)(History*)> history_;
  std::unique_ptr<EditLine, void (*)(EditLine*)> editor_;
};

}  // namespace caffe2_lite::cli
