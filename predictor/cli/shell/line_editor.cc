#include "predictor/cli/shell/line_editor.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <clocale>
#include <cstdio>
#include <cstdlib>
#include <iostream>

#include "predictor/cli/common/text.h"
#include "predictor/cli/shell/completion.h"
#include "predictor/cli/shell/ctrl_c.h"

namespace caffe2_lite::cli {
namespace {

constexpr int kHistoryLines = 1000;
constexpr size_t kMostChoicesShown = 40;

std::filesystem::path HistoryFile() {
  const char* const state = std::getenv("XDG_STATE_HOME");
  const char* const home = std::getenv("HOME");
  if (state != nullptr && state[0] == '/') return std::filesystem::path(state) / "c2l/history";
  return home != nullptr ? std::filesystem::path(home) / ".local/state/c2l/history" : "";
}

// libedit reads characters as the locale says.
EditLine* NewEditor() {
  std::setlocale(LC_CTYPE, "");
  return el_init("c2l", stdin, stdout, stderr);
}

const char* Prompt(EditLine* /*editor*/) { return "c2l> "; }

// It is replaced whole. The shell works without it.
void SaveHistory(History* lines, const std::filesystem::path& file) {
  const std::filesystem::path partial = StrCat(file.string(), '.', getpid());
  std::error_code ignored;
  std::filesystem::create_directories(file.parent_path(), ignored);
  HistEvent event;
  std::FILE* const stream = file.empty() ? nullptr : std::fopen(partial.c_str(), "wxe");
  if (stream == nullptr) return;
  fchmod(fileno(stream), S_IRUSR | S_IWUSR);
  const bool is_written = history(lines, &event, H_SAVE_FP, stream) >= 0 && std::ferror(stream) == 0;
  if (std::fclose(stream) == 0 && is_written) std::filesystem::rename(partial, file, ignored);
  std::filesystem::remove(partial, ignored);
}

}  // namespace

LineEditor::LineEditor(const ShellWorkspace& workspace)
    : workspace_(workspace),
      history_file_(HistoryFile()),
      history_(history_init(), history_end),
      editor_(NewEditor(), el_end) {
  C2L_CHECK(history_ != nullptr && editor_ != nullptr, "cannot set up the terminal");
  HistEvent event;
  history(history_.get(), &event, H_SETSIZE, kHistoryLines);
  history(history_.get(), &event, H_SETUNIQUE, 1);
  history(history_.get(), &event, H_LOAD, history_file_.c_str());
  EditLine* const editor = editor_.get();
  el_set(editor, EL_CLIENTDATA, this);
  el_set(editor, EL_PROMPT, Prompt);
  el_set(editor, EL_EDITOR, "emacs");
  el_set(editor, EL_SIGNAL, 1);
  el_set(editor, EL_HIST, history, history_.get());
  el_set(editor, EL_ADDFN, "c2l-complete", "Complete the word", OnTab);
  el_set(editor, EL_BIND, "^I", "c2l-complete", nullptr);
  el_set(editor, EL_BIND, "^R", "em-inc-search-prev", nullptr);
  el_source(editor, nullptr);
}

std::optional<std::string> LineEditor::ReadLine() {
  const CatchesCtrlC catcher;
  int count = 0;
  const char* const text = el_gets(editor_.get(), &count);
  if (text == nullptr) {
    const bool is_interrupted = count < 0 && errno == EINTR;
    std::cout << '\n' << std::flush;
    return is_interrupted ? std::optional<std::string>("") : std::nullopt;
  }
  std::string line = text;
  line.erase(line.find_last_not_of(" \r\n") + 1);
  if (!line.empty()) {
    HistEvent event;
    history(history_.get(), &event, H_ENTER, line.c_str());
    SaveHistory(history_.get(), history_file_);
  }
  return line;
}

// No exception may pass through libedit.
unsigned char LineEditor::OnTab(EditLine* editor, int /*key*/) try {
  void* self = nullptr;
  el_get(editor, EL_CLIENTDATA, &self);
  const LineInfo* const line = el_line(editor);
  const auto [addition, choices] = Complete(static_cast<LineEditor*>(self)->workspace_, {line->buffer, line->cursor});
  if (!addition.empty()) return el_insertstr(editor, addition.c_str()) == 0 ? CC_REFRESH : CC_ERROR;
  if (choices.size() < 2) return CC_REFRESH_BEEP;
  std::cout << '\n';
  for (size_t i = 0; i < choices.size() && i < kMostChoicesShown; ++i)
    std::cout << "  " << Printable(choices[i]) << '\n';
  if (choices.size() > kMostChoicesShown) std::cout << "  and " << choices.size() - kMostChoicesShown << " more\n";
  std::cout << std::flush;
  return CC_REDISPLAY;
} catch (const std::exception&) {
  return CC_ERROR;
}

}  // namespace caffe2_lite::cli
