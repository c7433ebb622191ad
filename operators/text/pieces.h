// What the operators that cut strings apart share.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "caffe2_lite/blob.h"

namespace caffe2_lite {

using Pieces = std::vector<std::string_view>;

// Throws unless the blob is a tensor of strings.
const Tensor& StringsOf(const Blob& blob);

// A tensor of `shape` and one more axis, along which lie each element's pieces and then as much padding as it needs.
Tensor PadPieces(Shape shape, const std::vector<Pieces>& elements, const std::string& padding);

}  // namespace caffe2_lite
