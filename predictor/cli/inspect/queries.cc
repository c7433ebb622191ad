#include "predictor/cli/inspect/queries.h"

#include <algorithm>
#include <set>
#include <unordered_map>

#include "caffe2_lite/base/name_search.h"
#include "caffe2_lite/execution/workspace_access.h"
#include "caffe2_lite/net/dependencies.h"

namespace caffe2_lite::cli {
namespace {

std::vector<StoredBlob> FoldedWeights(const Graph& graph, std::span<const std::string> patterns) {
  std::vector<StoredBlob> all;
  std::vector<std::string> names;
  for (const Value& value : graph.values()) {
    if (value.constant) all.push_back({names.emplace_back(NameOf(value)), *value.constant});
  }
  std::vector<StoredBlob> weights;
  for (const std::string& name : ResolveNames(patterns, names, "rewritten weight")) {
    std::ranges::copy_if(all, std::back_inserter(weights),
                         [&](const StoredBlob& weight) { return weight.name == name; });
  }
  return weights;
}

// Native types are not always ONNX's, so an error lists them.
std::vector<std::string> ResolveTypes(std::span<const std::string> patterns, std::span<const std::string> types) try {
  return ResolveNames(patterns, types, "operator of the type");
} catch (const Error& error) {
  const std::set<std::string> present(types.begin(), types.end());
  Fail(error, "\n  Outside its subnets, the net has ", Join(std::vector(present.begin(), present.end()), ", "), '.');
}

}  // namespace

std::vector<ListedOp> Select(std::span<const ListedOp> ops, const Selection& selection) {
  std::vector<std::string> names;
  std::vector<std::string> types;
  for (const ListedOp& listed : ops) {
    names.push_back(listed.op.name);
    names.insert(names.end(), listed.op.outputs.begin(), listed.op.outputs.end());
    types.push_back(listed.op.type);
  }
  NameSet chosen_names;
  for (const std::string& name : ResolveNames(selection.names, names, "operator")) chosen_names.Insert(name);
  const std::vector<std::string> chosen_types = ResolveTypes(selection.types, types);
  const auto is_chosen = [&](const std::string& name) { return chosen_names.Contains(name); };
  std::vector<ListedOp> selected;
  std::ranges::copy_if(ops, std::back_inserter(selected), [&](const ListedOp& listed) {
    return (selection.names.empty() || is_chosen(listed.op.name) ||
            std::ranges::any_of(listed.op.outputs, is_chosen)) &&
           (selection.types.empty() || std::ranges::count(chosen_types, listed.op.type) > 0);
  });
  C2L_CHECK(!selected.empty() || selection.empty(), "no operator has both such a name and such a type");
  return selected;
}

std::vector<BlobUses> FindUses(const Report& report, std::span<const std::string> patterns) {
  std::vector<std::string> names = report.is_rewritten() ? std::vector<std::string>() : report.signature().Blobs();
  std::unordered_map<std::string, BlobUses> uses;
  const auto add = [&](std::string_view net, std::span<const ListedOp> ops) {
    for (const ListedOp& listed : ops) {
      for (NameSet seen; const std::string& name : ReadNames(listed.op)) {
        if (seen.Insert(name)) uses[names.emplace_back(name)].consumers.push_back({net, listed});
      }
      for (const std::string& name : listed.op.outputs)
        uses[names.emplace_back(name)].producers.push_back({net, listed});
    }
  };
  if (!report.is_rewritten()) add("init", report.init_ops());
  add("predict", report.predict_ops());
  std::vector<BlobUses> found;
  for (const std::string& name : ResolveNames(patterns, names, "blob")) found.emplace_back(uses[name]).name = name;
  return found;
}

std::vector<StoredBlob> FindWeights(const Report& report, std::span<const std::string> patterns) {
  if (report.is_rewritten()) return FoldedWeights(report.program()->graph(), patterns);
  const Net& init = report.nets().init;
  const std::vector<std::string> names = ResolveNames(patterns, WrittenNames(init), "weight");
  Net needed = {.name = init.name};
  for (const size_t position : OpsNeededFor(init, {}, names)) needed.ops.push_back(init.ops[position]);
  Workspace workspace;
  WorkspaceAccess::RunOnce(workspace, needed);
  std::vector<StoredBlob> weights;
  weights.reserve(names.size());
  for (const std::string& name : names) weights.push_back({name, workspace.FetchBlob(name)});
  return weights;
}

}  // namespace caffe2_lite::cli
