#include <map>

#include "caffe2_lite/base/describe.h"
#include "predictor/cli/common/text.h"
#include "predictor/cli/inspect/views.h"

namespace caffe2_lite::cli {
namespace {

// Graphviz reads backslashes and HTML's entities in a label.
std::string Label(const std::vector<std::string>& lines) {
  std::string label;
  for (const char c : Join(lines, "\n")) {
    label += c == '\n' ? "\\n" : c == '&' ? "&amp;" : c == '"' || c == '\\' ? StrCat('\\', c) : StrCat(c);
  }
  return StrCat("label=", Quoted(label));
}

// Nodes go by number, so a name can be anything.
class Picture {
 public:
  explicit Picture(const Report& report) : report_(report) {
    for (const std::string& name : WrittenNames(report.nets().init)) weights_.Insert(name);
  }

  void Add(const ListedOp& listed) {
    const Op& op = listed.op;
    const std::string id = StrCat("op", listed.number);
    std::vector<std::string> lines = {Printable(op.type)};
    if (!op.name.empty()) lines.push_back(Printable(op.name));
    for (const auto& [name, value] : op.args) {
      const auto* subnet = std::get_if<std::shared_ptr<const Net>>(&value);
      if (subnet != nullptr)
        lines.push_back(StrCat(Printable(name), ": ", Count(std::ssize((*subnet)->ops), "operator")));
    }
    for (NameSet seen; const std::string& name : ReadNames(op)) {
      if (!seen.Insert(name)) continue;
      if (!writers_.contains(name) && IsWeight(name)) {
        lines.push_back(Join(Caption(name), " "));
      } else {
        AddEdge(name, id);
      }
    }
    const std::string_view colour = op.domain == kNativeDomain ? "lightsteelblue1" : "mistyrose";
    text_ += StrCat("  ", id, " [", Label(lines), ", shape=box, style=\"rounded,filled\", fillcolor=", colour, "];\n");
    for (const std::string& name : op.outputs) {
      if (!name.empty()) unread_[name] = writers_[name] = id;
    }
  }

  std::string Finish() {
    for (const ValueInfo& output : report_.signature().outputs()) {
      if (writers_.contains(output.name)) unread_[output.name] = writers_.at(output.name);
    }
    for (const auto& [name, writer] : unread_) {
      const std::string end = AddBlob(name);
      text_ += StrCat("  ", writer, " -> ", end, ";\n");
    }
    return StrCat(
        "digraph net {\n  node [fontname=Helvetica, fontsize=11];\n  edge [fontname=Helvetica, fontsize=9];\n", text_,
        "}\n");
  }

 private:
  // In a rewritten net only constants have shapes.
  bool IsWeight(const std::string& name) const {
    return report_.is_rewritten() ? report_.ShapeOf(name) != nullptr : weights_.Contains(name);
  }

  std::vector<std::string> Caption(const std::string& name) const {
    std::vector<std::string> lines = {Printable(name)};
    if (const TensorInfo* info = report_.ShapeOf(name)) lines.push_back(StrCat(info->dtype, info->shape));
    return lines;
  }

  std::string AddBlob(const std::string& name) {
    std::string id = StrCat("blob", blobs_++);
    text_ += StrCat("  ", id, " [", Label(Caption(name)), "];\n");
    return id;
  }

  void AddEdge(const std::string& name, const std::string& reader) {
    unread_.erase(name);
    if (writers_.contains(name)) {
      text_ += StrCat("  ", writers_.at(name), " -> ", reader, " [", Label(Caption(name)), "];\n");
      return;
    }
    if (!sources_.contains(name)) sources_[name] = AddBlob(name);
    text_ += StrCat("  ", sources_.at(name), " -> ", reader, ";\n");
  }

  const Report& report_;
  NameSet weights_;
  // The ids of nodes, by the names of blobs.
  std::map<std::string, std::string> writers_;
  std::map<std::string, std::string> unread_;
  std::map<std::string, std::string> sources_;
  int blobs_ = 0;
  std::string text_;
};

}  // namespace

std::string Dot(const Report& report, std::span<const ListedOp> ops) {
  Picture picture(report);
  for (const ListedOp& listed : ops) picture.Add(listed);
  return picture.Finish();
}

}  // namespace caffe2_lite::cli
