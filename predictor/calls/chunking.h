// Whether a stream that carries only the state of its recurrences gives, in chunks, what the whole sequence would.
#pragma once

#include <span>
#include <vector>

#include "caffe2_lite/execution/axis_analysis.h"
#include "predictor/calls/call.h"

namespace caffe2_lite {

// Feeds for which it does: these, with their time axes longer by any one factor.
struct ChunkShapes {
  // Just these.
  static ChunkShapes Of(std::span<const Blob* const> feeds);

  bool Cover(std::span<const Blob* const> feeds) const;

  std::vector<AxisAnalysis::Input> shortest;
};

// Throws, naming the operator at fault, unless it does for such feeds. `request` is that of the form's Program.
ChunkShapes CheckChunks(const GraphRequest& request, const CallForm& form, std::span<const Blob* const> feeds);

}  // namespace caffe2_lite
