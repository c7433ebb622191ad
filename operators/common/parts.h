// Tensors as parts laid end to end along an axis.
#pragma once

#include <cstdint>
#include <string_view>

#include "operators/common/strided_copy.h"

namespace caffe2_lite {

// The part of a dense tensor that starts at `position` along `axis`.
View PartOf(const Shape& whole, int axis, int64_t position);

// The size along `axis` of the part called `name`. Throws unless its other dimensions are those of the first part.
int64_t LengthOfPart(std::string_view name, const Shape& part, const Shape& first, int axis);

// Throws unless parts of these lengths fill an axis of size `total`.
void CheckSplit(ShapeView lengths, int64_t total);

}  // namespace caffe2_lite
