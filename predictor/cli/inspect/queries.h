// Picking parts out of a Report.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "predictor/cli/inspect/report.h"
#include "predictor/tensor_files/tensor_file.h"

namespace caffe2_lite::cli {

// Names or globs. An empty list allows all.
struct Selection {
  bool empty() const { return names.empty() && types.empty(); }

  std::vector<std::string> names;  // Of an operator, or of one of its results.
  std::vector<std::string> types;
};

// Throws if none is selected.
std::vector<ListedOp> Select(std::span<const ListedOp> ops, const Selection& selection);

struct BlobUses {
  struct Use {
    std::string_view net;
    ListedOp listed;
  };

  std::string name;
  std::vector<Use> producers = {};
  std::vector<Use> consumers = {};
};

std::vector<BlobUses> FindUses(const Report& report, std::span<const std::string> patterns);

// As stored, or as the init net computes them. In a rewritten Report, as the rewritten operators read them.
std::vector<StoredBlob> FindWeights(const Report& report, std::span<const std::string> patterns);

}  // namespace caffe2_lite::cli
