#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "caffe2_lite/graph/graph.h"

namespace caffe2_lite {

// One rewrite applied to, or declined on, one node.
struct RewriteRecord {
  std::string_view rewrite;
  std::string node;
  std::string_view declined;  // Empty if it was applied.
  Graph::Edits edits = {};
};

// Applies the rewrites that decide the results, folds constants and, unless the runtime says not to optimise, merges
// identical nodes, drops unused outputs and applies the other rewrites. Logs at --v=1.
std::vector<RewriteRecord> Optimize(Graph& graph);

}  // namespace caffe2_lite
