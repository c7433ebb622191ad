// C2lBlob is never defined: a pointer to one is a pointer to a Blob. So a result, or an element of a sequence, is lent
// out where it lies.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "caffe2_lite/blob.h"
#include "predictor/c_api/boundary.h"

namespace caffe2_lite::c_api {

inline const Blob& BlobOf(const C2lBlob* handle, std::string_view what) {
  return *reinterpret_cast<const Blob*>(NotNull(handle, what));
}
inline const C2lBlob* HandleOf(const Blob& blob) { return reinterpret_cast<const C2lBlob*>(&blob); }

// Throws unless it is the number of an element type other than strings.
DType NumericType(int32_t dtype);

// A tensor over memory that it does not keep alive.
Tensor Borrow(DType dtype, Shape shape, const void* data);

// Throws if the input of this name holds a byte that is no value of its type, such as a bool that is 2.
void CheckElements(const Blob& blob, std::string_view name);

// A copy that shares no memory.
Blob DeepCopy(const Blob& blob);

}  // namespace caffe2_lite::c_api
