// The heads of an attention layer's operands.
#pragma once

#include <cstdint>

#include "caffe2_lite/operator/operator.h"
#include "operators/common/strided_layout.h"

namespace caffe2_lite {

// A tensor seen as [batch, heads, steps, size]. It is either that, or packed as [batch, steps, heads * size].
struct Heads {
  // `count` is the number of heads, which may be 0 if the input has an axis for them. `argument` is its name. With
  // `steps_first` the input is [batch, steps, heads, size], which is as good as packed.
  static Heads Of(const PrepareContext& ctx, int input, int64_t count, std::string_view argument,
                  bool steps_first = false) {
    const Shape& shape = ctx.Input(input).shape;
    const std::string name = ctx.InputName(input);
    C2L_CHECK(!steps_first || shape.size() == 4, name, " has shape ", shape, " but must have rank 4");
    if (shape.size() == 4) {
      const int64_t heads = shape[steps_first ? 2 : 1];
      C2L_CHECK(count == 0 || count == heads, name, " has ", heads, " heads but ", argument, " is ", count);
      return {shape[0], heads, shape[steps_first ? 1 : 2], shape[3], steps_first};
    }
    C2L_CHECK(shape.size() == 3, name, " has shape ", shape, " but must have rank 3 or 4");
    C2L_CHECK(count > 0 && shape[2] % count == 0, name, " has shape ", shape, ", so ", argument, " must divide ",
              shape[2], " but is ", count);
    return {shape[0], count, shape[1], shape[2] / count, true};
  }

  Shape UnpackedShape() const { return {batch, heads, steps, size}; }
  Shape StoredShape() const { return packed ? Shape{batch, steps, CheckedMul(heads, size)} : UnpackedShape(); }
  // The strides of UnpackedShape's axes.
  Shape Strides() const { return {Offset(1, 0, 0), Offset(0, 1, 0), Offset(0, 0, 1), 1}; }
  int64_t Offset(int64_t sample, int64_t head, int64_t step) const {
    return (packed ? (sample * steps + step) * heads + head : (sample * heads + head) * steps + step) * size;
  }

  // The first `length` steps of each head, with each head repeated to make `count`.
  StridedLayout Layout(int64_t count, int64_t length) const {
    const Shape strides = Strides();
    return StridedLayout::WithStrides({batch, heads, count / heads, length, size},
                                      Shape{strides[0], strides[1], 0, strides[2], 1})
        .Reshaped({batch, count, length, size});
  }

  int64_t batch;
  int64_t heads;
  int64_t steps;
  int64_t size;
  bool packed;
};

}  // namespace caffe2_lite
