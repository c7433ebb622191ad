// Applying the updates of a scatter to its result.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "caffe2_lite/operator/operator.h"
#include "operators/cpu/simd/arithmetic.h"
#include "operators/tensor/indexing.h"

namespace caffe2_lite {

enum ScatterInput : uint8_t { kScatterData, kScatterIndices, kScatterUpdates, kScatterSizes, kScatterSources };

struct ScatterReduction {
  // Reads the argument `reduction`.
  static ScatterReduction Read(const Args& args);

  std::optional<Arithmetic> operation;  // How an update is combined with the element that is there, if at all.
  bool averages = false;
};

// Where the updates go in the data, and where they come from.
struct ScatterRoutes {
  Selection targets;
  // Slices as long and as many, which input kScatterSources selects. Without it the updates lie end to end.
  std::optional<Selection> sources = {};
};

// The kernel that applies the updates to output 0, which holds the data and must not be empty. Those of one element are
// applied in their order, on any number of threads.
Kernel PrepareUpdates(PrepareContext& ctx, ScatterRoutes routes, ScatterReduction reduction);

}  // namespace caffe2_lite
