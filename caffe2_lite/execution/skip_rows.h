// Leaves out the tokens that no result reads: padding, and in the last layer all that a classifier does not pick.
//
// No shape changes, so one Plan serves every mask. Each run first works out which rows it needs: those that the sinks
// read, and the keys that these see through the first attention's mask. Layers and attention then compute only those
// rows, where they lie, and the cheap steps between them go on computing all. Each attention checks against its own
// mask that the missing keys have no weight. If it cannot be sure, the Plan runs again on every row.
#pragma once

#include "caffe2_lite/execution/plan.h"

namespace caffe2_lite {

// Gives such kernels to the steps of a Plan that has attention and runs on the host. They may throw RowsMissing.
void SkipUnreadRows(Runtime& runtime, Plan& plan);

// The kernel that a step had before.
const Kernel& KernelForAllRows(const Plan::Step& step);

}  // namespace caffe2_lite
