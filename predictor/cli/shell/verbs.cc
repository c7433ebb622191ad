#include "predictor/cli/shell/verbs.h"

#include <gflags/gflags.h>

#include <algorithm>
#include <iostream>
#include <map>

#include "caffe2_lite/base/describe.h"
#include "caffe2_lite/base/name_search.h"
#include "predictor/cli/common/feeds.h"
#include "predictor/cli/common/flags.h"
#include "predictor/cli/common/results.h"
#include "predictor/cli/common/text.h"
#include "predictor/cli/net_text.h"
#include "predictor/tensor_files/statistics.h"

DECLARE_bool(random);

namespace caffe2_lite::cli {
namespace {

using Takes = Verb::Takes;

const std::string& Only(Operands operands, std::string_view what) {
  if (operands.size() != 1) throw UsageError("one ", what, " is needed");
  return operands[0];
}

// Names may hold an "=" too, so each operand is split where the model has the blob on that side.
std::map<std::string, std::string> Pairs(Operands operands, const Signature& signature, bool is_left) {
  std::map<std::string, std::string> pairs;
  for (const std::string& operand : operands) {
    size_t split = operand.find('=');
    if (split == std::string::npos) throw UsageError(Quoted(operand), " must be two names with an = between them");
    for (size_t at = split; at != std::string::npos; at = operand.find('=', at + 1)) {
      if (signature.HasBlob(is_left ? operand.substr(0, at) : operand.substr(at + 1))) split = at;
    }
    const std::string left = operand.substr(0, split);
    C2L_CHECK(pairs.emplace(left, operand.substr(split + 1)).second, Quoted(left), " is given twice");
  }
  return pairs;
}

void PrintSignature(const ShellWorkspace& workspace) {
  const Signature& signature = workspace.model()->signature();
  Table table;
  for (const ValueInfo& info : signature.inputs()) {
    if (!info.has_default) table.push_back({"input", NameText(info.name), Describe(info)});
  }
  for (const ValueInfo& info : signature.outputs()) table.push_back({"output", NameText(info.name), Describe(info)});
  std::cout << Format(table);
}

void Load(ShellWorkspace& workspace, Operands operands) {
  workspace.Load(Only(operands, "MODEL"));
  PrintSignature(workspace);
}

void Append(ShellWorkspace& workspace, Operands operands) {
  if (operands.empty()) throw UsageError("a MODEL is needed");
  workspace.Append(operands[0], Pairs(operands.subspan(1), workspace.model()->signature(), /*is_left=*/false));
  PrintSignature(workspace);
}

void Feed(ShellWorkspace& workspace, Operands operands) {
  if (operands.empty() && !FLAGS_random) throw UsageError("there is nothing to feed");
  BlobMap feeds = ReadFeeds(workspace.predictor(), operands);
  if (FLAGS_random) {
    if (!operands.empty()) feeds.insert(workspace.fed().begin(), workspace.fed().end());
    // What a stream carries has a value of its own.
    for (const std::string& name : MakeUpTheRest(workspace.predictor(), feeds)) {
      if (workspace.Carries(name)) feeds.erase(name);
    }
  }
  workspace.Feed(std::move(feeds));
}

void Replace(ShellWorkspace& workspace, Operands operands) {
  if (operands.empty()) throw UsageError("there is nothing to replace");
  workspace.Replace(ReadFeeds(workspace.predictor(), operands));
}

void OpenStream(ShellWorkspace& workspace, Operands operands) {
  workspace.OpenStream({Pairs(operands, workspace.model()->signature(), /*is_left=*/true)});
}

void Run(ShellWorkspace& workspace, Operands operands) {
  RunOptions options = GivenRunOptions(workspace.predictor());
  options.fetch.assign(operands.begin(), operands.end());
  workspace.Run(options);
}

void Fetch(ShellWorkspace& workspace, Operands operands) {
  CheckOutputFlags();
  ShowResults(workspace.Fetch(operands), workspace.predictor().outputs());
}

void Blobs(ShellWorkspace& workspace, Operands operands) {
  const std::shared_ptr<const Model> model = workspace.model();
  const BlobMap state = workspace.state();
  Table table;
  for (const std::string& name : operands.empty() ? workspace.Names() : workspace.Expand(operands)) {
    const std::optional<Blob> held = workspace.Find(name);
    const char* const role = workspace.fed().contains(name)                  ? "fed"
                             : state.contains(name)                          ? "state"
                             : model->weights().HasBlob(name)                ? "weight"
                             : held                                          ? "computed"
                             : model->signature().FindInput(name) != nullptr ? "not fed"
                                                                             : "-";
    table.push_back({role, held ? Describe(*held) : Describe(*model->Expected(name)), NameText(name)});
  }
  std::cout << Format(table);
}

void Nets(ShellWorkspace& workspace, Operands operands) {
  const std::shared_ptr<const Model> model = workspace.model();
  const auto& [init, predict] = model->nets();
  if (operands.empty()) {
    std::cout << Format(
        {{"init", Count(std::ssize(init.ops), "operator")}, {"predict", Count(std::ssize(predict.ops), "operator")}});
    return;
  }
  const std::string& name = Only(operands, "NET");
  if (name != "init" && name != "predict") throw UsageError("the nets are init and predict, not ", Quoted(name));
  std::cout << NumberedOperatorsText(name == "init" ? init : predict);
}

void Stats(ShellWorkspace& workspace, Operands operands) {
  std::vector<std::string> names(operands.begin(), operands.end());
  if (names.empty()) {
    const BlobMap state = workspace.state();
    names = workspace.Names();
    std::erase_if(names, [&](const std::string& name) {
      return !workspace.fed().contains(name) && !workspace.computed().contains(name) && !state.contains(name);
    });
  }
  Table table = {{"min", "max", "mean", "std", "zeros", "NaN", "infinite", "type", "name"}};
  for (const auto& [name, blob] : names.empty() ? std::vector<StoredBlob>() : workspace.Fetch(names)) {
    const Statistics of(blob);
    const auto number = [&](double value) { return of.finite > 0 ? StrCat(value) : "-"; };
    table.push_back({number(of.min), number(of.max), number(of.mean), number(of.deviation), StrCat(of.zeros),
                     StrCat(of.nans), StrCat(of.infinities), Describe(blob), NameText(name)});
  }
  std::cout << Format(table, table[0].size() - 2);
}

void Save(ShellWorkspace& workspace, Operands operands) { workspace.Save(Only(operands, "FILE")); }
void Restore(ShellWorkspace& workspace, Operands operands) { workspace.Restore(Only(operands, "FILE")); }
void Reset(ShellWorkspace& workspace, Operands operands) { workspace.Reset(operands); }

void SetDevice(ShellWorkspace& workspace, Operands operands) {
  if (!operands.empty()) return workspace.SetDevice(Only(operands, "DEVICE"));
  std::cout << workspace.options().device << '\n';
}

const Verb& FindVerb(const std::string& name) {
  const auto found = std::ranges::find(Verbs(), name == "exit" ? "quit" : name, &Verb::name);
  if (found != Verbs().end()) return *found;
  std::vector<std::string> names;
  for (const Verb& verb : Verbs()) names.emplace_back(verb.name);
  throw UsageError("there is no command ", Quoted(name), "; \"help\" lists them", Suggestions(name, names));
}

void Help(ShellWorkspace& /*workspace*/, Operands operands) {
  if (operands.empty()) {
    std::cout << VerbsText();
    return;
  }
  const Verb& verb = FindVerb(Only(operands, "COMMAND"));
  std::cout << verb.name << ' ' << verb.synopsis << "\n  " << verb.summary << '\n' << DescribeFlags(verb.flags);
}

}  // namespace

const std::vector<Verb>& Verbs() {
  static const std::vector<Verb> verbs = {
      {"load", "MODEL", "Load a model, and forget all else.", Takes::kFiles, Load},
      {"append", "MODEL [INPUT=BLOB ...]", "Add a second model that reads this one's blobs.", Takes::kFiles, Append},
      {"feed", "NAME=SOURCE | FILE ...", "Give any blob a value, as \"c2l run\" does.", Takes::kFeeds, Feed,
       WithFeedFlags({{"random"}})},
      {"replace", "NAME=SOURCE | FILE ...", "Give weights new values for good.", Takes::kFeeds, Replace,
       WithFeedFlags({})},
      {"stream", "[OUTPUT=INPUT ...]", "Carry these, or the recurrent state, from each run to the next.", Takes::kBlobs,
       OpenStream},
      {"run", "[BLOB ...]", "Compute the outputs, or these blobs.", Takes::kBlobs, Run, {{"until", "OPERATOR"}}},
      {"fetch",
       "[BLOB ...]",
       "Show or write the outputs, or these blobs, computing any not held.",
       Takes::kBlobs,
       Fetch,
       {{"out", "DIR"}, {"format", "FORMAT"}}},
      {"blobs", "[BLOB ...]", "List blobs, with their types and whether they are held.", Takes::kBlobs, Blobs},
      {"nets", "[NET]", "List the nets, or the numbered operators of one.", Takes::kNets, Nets},
      {"stats", "[BLOB ...]", "Show the range, mean and NaNs of the blobs held, or of these.", Takes::kBlobs, Stats},
      {"save", "FILE", "Write the model, the blobs and the stream to one file.", Takes::kFiles, Save},
      {"restore", "FILE", "Go back to what was saved.", Takes::kFiles, Restore},
      {"reset", "[BLOB ...]", "Forget all feeds and the stream's state, or these feeds.", Takes::kBlobs, Reset},
      {"device", "[DEVICE]", "Show the device, or move to another.", Takes::kDevices, SetDevice},
      {"help", "[COMMAND]", "List the commands, or show one with its flags.", Takes::kVerbs, Help},
      {"quit", "", "Leave. So does the end of the input.", Takes::kNothing, nullptr},
  };
  return verbs;
}

std::string VerbsText() {
  Table table;
  for (const Verb& verb : Verbs()) table.push_back({StrCat(verb.name, ' ', verb.synopsis), StrCat(verb.summary)});
  return Format(table);
}

bool Execute(ShellWorkspace& workspace, Operands words) {
  if (words.empty()) return true;
  const Verb& verb = FindVerb(words[0]);
  if (verb.run == nullptr) return false;
  const gflags::FlagSaver for_this_command;
  verb.run(workspace, ParseFlags(words.subspan(1), verb.flags));
  return true;
}

}  // namespace caffe2_lite::cli
