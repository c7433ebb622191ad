#include "predictor/cli/shell/line_editor.h"

#include <cerrno>
#include <clocale>
#include <csignal>
#include <cstdlib>
#include <iostream>

#include "predictor/cli/shell/completion.h"
#include "predictor/cli/text.h"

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

// While it lives, Ctrl-C makes a read fail and does not end the process.
class CatchesInterrupt {
 public:
  CatchesInterrupt() {
    struct sigaction action = {};
    action.sa_handler = [](int) {};
    sigaction(SIGINT, &action, &before_);
  }
  ~CatchesInterrupt() { sigaction(SIGINT, &before_, nullptr); }

 private:
  struct sigaction before_ = {};
};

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
  const CatchesInterrupt catcher;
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
    std::error_code ignored;  // The shell works without a history file.
    history(history_.get(), &event, H_ENTER, line.c_str());
    std::filesystem::create_directories(history_file_.parent_path(), ignored);
    history(history_.get(), &event, H_SAVE, history_file_.c_str());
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
