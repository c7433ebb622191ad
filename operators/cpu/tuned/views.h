// Reading a tensor through the views that made it, so that they need not run.
//
// Beside each view of a chain stands a ViewLayout, whose output is known while preparing: it says where the view's
// elements lie in the chain's source. The views stay in the graph for their shapes and their checks, and the planner
// drops them since no kernel reads them. Where shapes turn out to defeat the layout, ViewSource does read the last
// view.
#pragma once

#include <cmath>
#include <cstdint>

#include "caffe2_lite/operator/operator.h"
#include "operators/common/strided_layout.h"

namespace caffe2_lite {

// The argument `view` of ViewLayout. kEnd follows the last view, and requires strides for the last `strided_axes` axes,
// by default all. With `must_hold`, a layout that has failed is an error.
enum class ViewKind : uint8_t { kTranspose, kSlice, kSplit, kGather, kExpand, kMul, kDiv, kEnd };

// ViewLayout takes this many inputs from its view, and then the layout before it and the view's output.
constexpr int kViewInputs = 5;

// What a ViewLayout gives.
struct ResolvedView {
  // Reads an input that the schema lists under ReadsValues. If that was left out, `data` is taken as it is.
  static ResolvedView Of(const PrepareContext& ctx, int layout, int data);
  static ResolvedView From(const Tensor& tensor);
  Tensor ToTensor() const;

  StridedLayout layout;
  float factor = 1;     // The product of the scalars that the chain multiplies by.
  bool failed = false;  // The layout is then that of the view's own, dense output.
};

// Factors are multiplied together only while this holds. A few such products can neither overflow nor vanish.
inline bool IsModerateFactor(float factor) { return std::abs(factor) >= 1e-9F && std::abs(factor) <= 1e9F; }

}  // namespace caffe2_lite
