// Tensors that grow along one axis without being copied, as a KV cache does.
//
// Such a tensor is the first `length` positions of a buffer that has a larger capacity along that axis. To all other
// code it is an ordinary deferred tensor, and it never changes: a longer one only adds positions behind it. If another
// tensor has taken those positions already, the longer one gets a buffer of its own.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "caffe2_lite/tensor.h"

namespace caffe2_lite {

// The capacity of the buffer for a length. It grows geometrically, by at most a half. There is always room for one
// more, since a prompt, or a chunk of one, often has just such a round length and a token follows it.
int64_t CapacityFor(int64_t length);

struct GrownTensor {
  Tensor tensor;
  Tensor buffer;  // With the capacity for its length. Its new positions must be written before `tensor` is read.
};

// Asks for a tensor that begins with `past` and has the greater `length` along `axis`. Not for strings. Its buffer has
// the type `stored`: the tensor's own, or float32 for float16 and bfloat16.
struct Growth {
  const Tensor* past;
  int axis;
  int64_t length;
  DType stored;
};

// Dropping a result gives its new positions back. The buffers that are new share blocks of memory, since a layer's
// cache alone is too small for a huge page. That makes decoding after 1,500 tokens up to 1.4 times as fast.
std::vector<GrownTensor> Grow(std::span<const Growth> growths);

// The first `length` positions of any tensor but one of strings. Those of a growing tensor stay in its buffer, where
// they can grow again once the longer tensor is dropped. Any other's are copied.
Tensor Shorten(const Tensor& tensor, int axis, int64_t length);

// Ends the writing of what Grow has given: the new positions of a wider buffer are rounded to the tensor's type.
void FinishGrowing(const Tensor& grown);

}  // namespace caffe2_lite
