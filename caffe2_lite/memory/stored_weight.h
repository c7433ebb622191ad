// The weights that a model's files hold.
//
// A large one is a deferred tensor whose elements have one home at a time. While the model loads, that is its file. The
// first packing from which they can be read back becomes their home for good. If there is none when the load ends, they
// move into an array until there is. So a loaded model needs no file, and holds most of its weights only once.
#pragma once

#include "caffe2_lite/memory/byte_range.h"
#include "caffe2_lite/memory/deferred_tensor.h"

namespace caffe2_lite {

// TensorFromBytes for a weight. Large bytes that are in memory or mapped already stay there, at any alignment.
Tensor WeightFromBytes(DType dtype, Shape shape, const ByteRange& bytes);

// The same for elements of under 8 bits, from the stream of bits in which files hold them. A large one stays so.
Tensor WeightFromBits(DType dtype, Shape shape, const ByteRange& bytes);

// Lets what was folded from such weights move as they do, by copying a large `result` of a type that is packed into an
// array of theirs. Returns any other as it is.
Tensor DerivedWeight(const Tensor& result);

// Whether it is a large weight from a file, or one derived from those.
bool CanMove(const Tensor& tensor);
bool IsInItsFile(const Tensor& tensor);

// Reads a weight whose home is still its file into memory. Does nothing to any other tensor.
void DetachFromFile(const Tensor& tensor);

// Offers a weight the home that `unpack` reads, which must give the same elements and must not hold the tensor.
void MoveToPacked(const Tensor& tensor, ElementReader unpack);

// The `unpack` of the home that it has taken, or null.
std::shared_ptr<const ElementReader> UnpackerOf(const Tensor& tensor);

}  // namespace caffe2_lite
