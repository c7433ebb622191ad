// Which rows of each step's result are read. It follows a Plan's steps backwards, through their addresses, so the
// reshapes and views between them need no rule.
//
// It starts where only some rows are read: at an operator that picks positions along an axis, and at a FilterKernel. It
// passes element-wise operators, those that work by rows or along later axes, layers and attention. Any other step
// reads all rows.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "caffe2_lite/execution/plan.h"
#include "caffe2_lite/operator/row_kernel.h"

namespace caffe2_lite {

struct RowAnalysis {
  // Tensors that have the same rows, such as the tokens of one encoder.
  struct Group {
    int64_t rows;
    std::vector<int> sinks;  // The steps that pick or filter them.
  };

  // The rows of a group that have at least some need.
  struct Demand {
    int group;
    RowNeed least;
  };

  // A reader of this output looks at the other rows too, which must then be zero.
  struct Clearing {
    bool operator==(const Clearing&) const = default;

    int output;
    int64_t sample_rows = 0;  // Unless it is 0, only the gaps within the hull of each sample matter.
  };

  struct Step {
    std::optional<Demand> demand;  // On its results. Without one, all rows are read.
    std::vector<Clearing> clearings;
    // The steps that write its first inputs, or -1.
    std::array<int, AttentionKernel::kMask + 1> writers = {-1, -1, -1, -1};
    bool attends_by_row = false;  // It is an attention that reads only some keys or values.
  };

  std::vector<Group> groups;  // One that has been merged into another has no sinks.
  std::vector<Step> steps;    // Empty if no step is a sink.
};

RowAnalysis AnalyzeRows(const Plan& plan);

// The axis along which a step picks constant positions, if it leaves the last one whole.
std::optional<int> PickedAxis(const Plan& plan, const Plan::Step& step);

}  // namespace caffe2_lite
