#include "operators/text/pieces.h"

#include <algorithm>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "operators/common/work_meter.h"

namespace caffe2_lite {

const Tensor& StringsOf(const Blob& blob) {
  const Tensor& tensor = blob.tensor();
  C2L_CHECK(tensor.dtype() == DType::kString, "X is ", tensor.dtype(), " but must be string");
  return tensor;
}

Tensor PadPieces(Shape shape, const std::vector<Pieces>& elements, const std::string& padding) {
  int64_t width = 0;
  for (const Pieces& pieces : elements) width = std::max(width, std::ssize(pieces));
  shape.push_back(width);
  Tensor result(DType::kString, std::move(shape));
  auto* next = result.mutable_data<std::string>();
  WorkMeter meter;
  for (const Pieces& pieces : elements) {
    meter.Add(width);
    next = std::fill_n(std::ranges::copy(pieces, next).out, width - std::ssize(pieces), padding);
  }
  return result;
}

}  // namespace caffe2_lite
