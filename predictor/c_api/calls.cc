#include "predictor/c_api/calls.h"

#include <algorithm>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <utility>

#include "predictor/c_api/blobs.h"
#include "predictor/c_api/boundary.h"
#include "predictor/c_api/options.h"
#include "predictor/c_api/predictor.h"

namespace caffe2_lite::c_api {
namespace {

void CheckDistinct(std::span<const NamedBlob> inputs) {
  if (inputs.size() < 2) return;
  std::vector<std::string_view> names(inputs.size());
  std::ranges::transform(inputs, names.begin(), &NamedBlob::name);
  std::ranges::sort(names);
  const auto twice = std::ranges::adjacent_find(names);
  if (twice != names.end()) throw Error("the input " + InQuotes(*twice) + " is given twice");
}

TensorMap TensorsOf(std::vector<NamedBlob> inputs) {
  TensorMap tensors;
  for (auto& [name, blob] : inputs) {
    if (!blob.is_tensor()) throw Error("the input " + InQuotes(name) + " is no tensor; use c2l_predictor_run");
    tensors.emplace(name, std::move(blob).tensor());
  }
  return tensors;
}

bool Overlaps(const C2lBuffer& buffer, const void* data, size_t bytes) {
  const auto a = reinterpret_cast<uintptr_t>(buffer.data), b = reinterpret_cast<uintptr_t>(data);
  return std::max(a, b) < std::min(a + buffer.bytes, b + bytes);
}

std::vector<OutputBuffer> BuffersOf(std::span<const C2lBuffer> given, const TensorMap& inputs) {
  std::vector<OutputBuffer> buffers;
  buffers.reserve(given.size());
  for (const C2lBuffer& buffer : given) {
    const std::string_view name = NotNull(buffer.name, "the name of a buffer");
    const auto fault = [&](const std::string& what) { return Error("the buffer for " + InQuotes(name) + what); };
    const DType dtype = NumericType(buffer.dtype);
    const size_t width = DTypeSize(dtype);
    const size_t bytes = ArrayOf(static_cast<const char*>(buffer.data), buffer.bytes, "a buffer's data").size();
    if (reinterpret_cast<uintptr_t>(buffer.data) % std::min(width, alignof(double)) != 0)
      throw fault(" is not aligned for " + std::string(DTypeName(dtype)));
    for (const auto& [input, tensor] : inputs) {
      if (Overlaps(buffer, tensor.device_data(), tensor.nbytes()))
        throw fault(" overlaps the input " + InQuotes(input));
    }
    for (const C2lBuffer& earlier : given.first(buffers.size())) {
      if (Overlaps(buffer, earlier.data, earlier.bytes)) throw fault(" overlaps that for " + InQuotes(earlier.name));
    }
    buffers.push_back({std::string(name), dtype, buffer.data, static_cast<int64_t>(bytes / width)});
  }
  return buffers;
}

C2lResults* ResultsOver(std::vector<OutputBuffer> buffers) {
  std::vector<std::string> names;
  std::vector<Blob> blobs;
  for (OutputBuffer& buffer : buffers) {
    names.push_back(std::move(buffer.name));
    blobs.emplace_back(Borrow(buffer.dtype, std::move(buffer.shape), buffer.data));
  }
  return NewResults(std::move(names), std::move(blobs));
}

}  // namespace

std::vector<NamedBlob> InputsOf(const C2lInput* inputs, size_t count) {
  const std::span<const C2lInput> given = ArrayOf(inputs, count, "inputs");
  std::vector<NamedBlob> named;
  named.reserve(count);
  for (const C2lInput& input : given) {
    const std::string_view name = NotNull(input.name, "the name of an input");
    if (input.blob == nullptr) throw Error("the input " + InQuotes(name) + " is null");
    named.push_back({name, BlobOf(input.blob, name)});
    CheckElements(named.back().blob, name);
  }
  CheckDistinct(named);
  return named;
}

C2lResults* NewResults(std::vector<std::string> names, std::vector<Blob> blobs) {
  return new C2lResults{{std::make_shared<const std::vector<std::string>>(std::move(names)), std::move(blobs)}};
}

extern "C" {

C2lError* c2l_predictor_run(const C2lPredictor* predictor, const C2lInput* inputs, size_t input_count,
                            const C2lRunOptions* options, C2lResults** out) {
  return Produce(out, [&] {
    return new C2lResults{PredictorOf(predictor).Call(InputsOf(inputs, input_count), OptionsOf(options))};
  });
}

C2lError* c2l_predictor_run_into(const C2lPredictor* predictor, const C2lInput* inputs, size_t input_count,
                                 const C2lBuffer* buffers, size_t buffer_count, const C2lRunOptions* options,
                                 C2lResults** out) {
  if (out != nullptr) *out = nullptr;
  return Guarded([&] {
    const TensorMap tensors = TensorsOf(InputsOf(inputs, input_count));
    std::vector<OutputBuffer> outputs = BuffersOf(ArrayOf(buffers, buffer_count, "buffers"), tensors);
    PredictorOf(predictor).RunInto(tensors, outputs, OptionsOf(options));
    if (out != nullptr) *out = ResultsOver(std::move(outputs));
  });
}

size_t c2l_results_count(const C2lResults* results) { return results != nullptr ? results->names->size() : 0; }

const char* c2l_results_name(const C2lResults* results, size_t position) {
  return position < c2l_results_count(results) ? (*results->names)[position].c_str() : nullptr;
}

const C2lBlob* c2l_results_blob(const C2lResults* results, size_t position) {
  return position < c2l_results_count(results) ? HandleOf(results->blobs[position]) : nullptr;
}

const C2lBlob* c2l_results_find(const C2lResults* results, const char* name) {
  if (results == nullptr || name == nullptr) return nullptr;
  return c2l_results_blob(results, std::ranges::find(*results->names, name) - results->names->begin());
}

void c2l_results_free(C2lResults* results) { delete results; }

}  // extern "C"
}  // namespace caffe2_lite::c_api
