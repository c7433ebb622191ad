#include "operators/cpu/tuned/direct_outputs.h"

#include "operators/cpu/tuned/conv_algorithms.h"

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
                  .epilogue = OnlyClipping(epilogue_),
                  .c_offsets = places_.data()});
  for (int64_t i = 0; i < count_ && !epilogue_.activation.only_clips(); ++i)
    simd::Activate(epilogue_.activation, y_ + places_[i], y_ + places_[i], shape.outputs);
  count_ = 0;
}

}  // namespace caffe2_lite
