// Tensors as parts laid end to end along an axis.
#pragma once

#include <cstdint>
#include <string_view>

#include "operators/common/strided_copy.h"

namespace caffe2_lite {

// The part of a dense tensor that starts at `position` along `axis`.
View PartOf(const Shape& whole, int axis, int64_t position);

// Lays the part called `name` at the end of `whole`, which begins as the first part. Throws unless their other
// dimensions agree. As in ONNX Runtime, a part that has length 0 along `axis` needs only the rank: a decoder's first
// cache often has another batch size.
void JoinPart(std::string_view name, const Shape& part, int axis, Shape& whole);

// Throws unless parts of these lengths fill an axis of size `total`.
void CheckSplit(ShapeView lengths, int64_t total);

// Throws unless a tensor of this rank can be tiled so many times along each axis.
void CheckRepeats(ShapeView repeats, int rank);

}  // namespace caffe2_lite
