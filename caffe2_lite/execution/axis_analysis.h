// Along an axis of a net's inputs, are the positions independent, do they look only backwards, or are they mixed?
//
// The feeds of one position are joined to those of several, in a few trials. Each operator's own Prepare gives its
// shapes in every trial, and shape arithmetic is carried out, so a Reshape or a mask that an exporter computes from the
// batch size needs no pattern. What the shapes cannot show is in the operator's rule (graph/axis_rule.h). The answer
// is a proof for the numbers of positions that were tried, at the given sizes of the other axes.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "caffe2_lite/execution/caller.h"
#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/build_graph.h"

namespace caffe2_lite {

class AxisAnalysis {
 public:
  // A feed as it is for one position.
  struct Input {
    std::optional<TensorInfo> info;  // Nothing unless it is a tensor.
    std::optional<int> axis = {};    // Along which the positions are joined. Without one they all share the feed.
  };

  struct Question {
    std::span<const Input> feeds;
    AxisTrials trials;
    // Outside subnets, operators of this type are given what came before, so they do not count as looking back.
    std::string_view carried = {};
    // The model only ever sees one position, and so may drop the axis. An operator is then named as a mixer only if it
    // hides its shapes, or takes more positions and computes across them, shifts, reorders or pads them.
    bool may_drop_axis = false;
  };

  struct Carried {
    std::string location;
    Track input;  // The first.
  };
  struct Answer {
    std::vector<Track> fetches;
    std::vector<Carried> carried;
    bool skips_indices = false;  // Some were too many to compute, so a shorter trial may prove more.
  };

  // It reads the net as it is written, and computes nothing from the weights but sizes and indices.
  explicit AxisAnalysis(const GraphRequest& request);

  const Graph& graph() const { return graph_; }

  Answer Follow(const Question& question);

 private:
  Runtime runtime_;
  Caller caller_;
  Graph graph_;
};

}  // namespace caffe2_lite
