// Feeds that are not the model's inputs.
#pragma once

#include <span>

#include "caffe2_lite/graph/graph.h"
#include "predictor/calls/call.h"
#include "predictor/calls/chunking.h"

namespace caffe2_lite {

class Model;

// Throws if such calls feed a weight or an intermediate blob. A stream's own state does not count.
void CheckOnlyInputs(const CallForm& form, const Net& predict);

// Whether such calls feed a result of the predict net.
bool FeedsInnerBlob(const CallForm& form, const Model& model);

// Throws if one of those feeds has a type or a shape that the net could not give it: with the other feeds that `graph`
// reads where they tell, and otherwise with any inputs. `feeds` are in the order of the graph's. Along the time axes of
// `chunks` any length will do.
void CheckInnerFeeds(const Model& model, const Graph& graph, std::span<const Blob* const> feeds,
                     const ChunkShapes& chunks);

}  // namespace caffe2_lite
