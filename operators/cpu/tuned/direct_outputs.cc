#include "operators/cpu/tuned/direct_outputs.h"

namespace caffe2_lite {

void DirectOutputs::Add(int64_t place) {
  places_[count_++] = place;
  if (count_ == kCapacity) Flush();
}

void DirectOutputs::Flush() {
  if (count_ == 0) return;
  const WeightShape& shape = survey_.shape();
  simd::Multiply({.a = {windows_, count_, shape.taps * shape.inputs},
                  .b = survey_.Direct(),
                  .c = y_,
                  .c_stride = shape.outputs,
                  .epilogue = epilogue_,
                  .c_offsets = places_.data()});
  count_ = 0;
}

}  // namespace caffe2_lite
