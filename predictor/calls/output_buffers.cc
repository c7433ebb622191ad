#include "predictor/calls/output_buffers.h"

#include <algorithm>
#include <cstring>

#include "caffe2_lite/base/name_search.h"
#include "caffe2_lite/base/small_buffer.h"

namespace caffe2_lite {
namespace {

const ResultView& ResultFor(const OutputBuffer& buffer, std::span<const std::string> names,
                            std::span<const ResultView> results) {
  const auto name = std::ranges::find(names, buffer.name);
  C2L_CHECK(name != names.end(), "there is a buffer for ", Quoted(buffer.name), ", which the call does not return",
            Suggestions(buffer.name, names));
  const ResultView& result = results[name - names.begin()];
  C2L_CHECK(result.dtype != DType::kUndefined && result.dtype != DType::kString, Quoted(buffer.name),
            " is no tensor of numbers, and so cannot go to a buffer");
  const int64_t capacity = buffer.data != nullptr ? buffer.capacity : 0;
  C2L_CHECK(result.dtype == buffer.dtype && NumElements(result.shape) <= capacity, Quoted(buffer.name), " is ",
            result.dtype, result.shape, " but its buffer holds ", capacity, " of ", buffer.dtype);
  return result;
}

}  // namespace

void CopyToBuffers(std::span<const std::string> names, std::span<const ResultView> results,
                   std::span<OutputBuffer> buffers) {
  SmallBuffer<const ResultView*> sources(buffers.size());
  for (size_t i = 0; i < buffers.size(); ++i) {
    sources[i] = &ResultFor(buffers[i], names, results);
    buffers[i].shape.reserve(sources[i]->shape.size());
  }
  for (size_t i = 0; i < buffers.size(); ++i) {
    const auto& [dtype, shape, data] = *sources[i];
    buffers[i].shape.assign(shape.begin(), shape.end());
    if (const int64_t size = NumElements(shape); size > 0) std::memmove(buffers[i].data, data, size * DTypeSize(dtype));
  }
}

}  // namespace caffe2_lite
