#include "predictor/cli/shell/completion.h"

#include <algorithm>
#include <filesystem>

#include "predictor/cli/shell/verbs.h"
#include "predictor/cli/shell/words.h"

namespace caffe2_lite::cli {
namespace {

using Takes = Verb::Takes;

// Words, each with what follows it once it is whole.
class Choices {
 public:
  explicit Choices(std::string start) : start_(std::move(start)) {}

  void Add(const std::string& word, std::string_view ending = " ") {
    if (word.starts_with(start_)) choices_.emplace(word, ending);
  }

  // The path begins at `offset` in the word.
  void AddFiles(size_t offset = 0) {
    const size_t slash = start_.rfind('/');
    const size_t name = slash != std::string::npos && slash >= offset ? slash + 1 : offset;
    const std::string folder = start_.substr(offset, name - offset);
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator(folder.empty() ? "." : folder, ignored)) {
      const std::string file = entry.path().filename();
      if (!file.starts_with('.') || start_.size() > name)
        Add(start_.substr(0, name) + file, entry.is_directory(ignored) ? "/" : " ");
    }
  }

  Completion Finish(bool is_quoted) const {
    Completion completion;
    if (choices_.empty()) return completion;
    for (const auto& [word, _] : choices_) completion.choices.push_back(word);
    const std::string& first = completion.choices.front();
    size_t common = std::ranges::mismatch(first, completion.choices.back()).in1 - first.begin();
    while (common > start_.size() && (first[common] & 0xC0) == 0x80) --common;  // Within a character.
    completion.addition = WithBackslashes(first.substr(start_.size(), common - start_.size()));
    if (choices_.size() == 1 && !is_quoted) completion.addition += choices_.begin()->second;
    return completion;
  }

 private:
  std::string start_;
  std::map<std::string, std::string_view> choices_;
};

void AddOperands(const ShellWorkspace& workspace, Takes takes, const std::string& word, Choices& choices) {
  const std::vector<std::string> blobs = workspace.has_model() ? workspace.Names() : std::vector<std::string>();
  const size_t after_equals = word.rfind('=') + 1;  // 0 if there is none.
  if (takes == Takes::kFiles || takes == Takes::kFeeds) choices.AddFiles(after_equals);
  for (const std::string& name : blobs) {
    if (takes == Takes::kFeeds || takes == Takes::kBlobs) choices.Add(name, takes == Takes::kFeeds ? "=" : " ");
    if (after_equals > 0 && takes != Takes::kFeeds) choices.Add(word.substr(0, after_equals) + name);
  }
  for (const char* net : {"init", "predict"}) {
    if (takes == Takes::kNets) choices.Add(net);
  }
  for (const char* device : {"cpu", "cuda"}) {
    if (takes == Takes::kDevices) choices.Add(device);
  }
  for (const Verb& verb : Verbs()) {
    if (takes == Takes::kVerbs) choices.Add(std::string(verb.name));
  }
}

}  // namespace

Completion Complete(const ShellWorkspace& workspace, std::string_view line) {
  const ParsedLine parsed(line);
  Words words = parsed.commands.back();
  if (!parsed.ends_in_word) words.emplace_back();
  const std::string& word = words.back();
  Choices choices(word);
  const auto verb = std::ranges::find(Verbs(), words[0], &Verb::name);
  if (words.size() == 1) {
    AddOperands(workspace, Takes::kVerbs, word, choices);
  } else if (verb != Verbs().end()) {
    AddOperands(workspace, verb->takes, word, choices);
    for (const Flag& flag : word.starts_with('-') ? verb->flags : std::vector<Flag>()) {
      choices.Add("--" + flag.name, flag.value.empty() ? " " : "=");
    }
  }
  return choices.Finish(/*is_quoted=*/!parsed.problem.empty());
}

}  // namespace caffe2_lite::cli
