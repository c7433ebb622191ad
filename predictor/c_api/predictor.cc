#include "predictor/c_api/predictor.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "predictor/c_api/boundary.h"
#include "predictor/c_api/options.h"

namespace caffe2_lite::c_api {

// A C2lInfo, with what it points to.
class Description : public C2lInfo {
 public:
  explicit Description(ValueInfo info) : C2lInfo(), info_(std::move(info)) {
    if (info_.shape) {
      for (const Dimension& dimension : *info_.shape) {
        sizes_.push_back(dimension.size.value_or(-1));
        symbols_.push_back(dimension.symbol.c_str());
      }
    }
    static_cast<C2lInfo&>(*this) = {.name = info_.name.c_str(),
                                    .kind = static_cast<int32_t>(info_.kind),
                                    .dtype = static_cast<int32_t>(info_.dtype),
                                    .key_dtype = static_cast<int32_t>(info_.key_dtype),
                                    .rank = info_.shape ? static_cast<int32_t>(sizes_.size()) : -1,
                                    .shape = sizes_.data(),
                                    .symbols = symbols_.data(),
                                    .is_optional = info_.is_optional,
                                    .has_default = info_.has_default};
  }
  Description(const Description&) = delete;
  Description& operator=(const Description&) = delete;

 private:
  ValueInfo info_;
  std::vector<int64_t> sizes_;
  std::vector<const char*> symbols_;
};

}  // namespace caffe2_lite::c_api

// All that the accessors lend out is made by the load, so they cannot fail and need no lock.
struct C2lPredictor {
  explicit C2lPredictor(caffe2_lite::Predictor loaded)
      : predictor(std::move(loaded)), blob_names(predictor.blob_names()) {
    for (const auto& input : predictor.inputs()) inputs.emplace_back(input);
    for (const auto& output : predictor.outputs()) outputs.emplace_back(output);
    for (auto& [key, value] : predictor.metadata()) metadata.emplace_back(key, std::move(value));
  }

  caffe2_lite::Predictor predictor;
  std::deque<caffe2_lite::c_api::Description> inputs;
  std::deque<caffe2_lite::c_api::Description> outputs;
  std::vector<std::string> blob_names;
  std::vector<std::pair<std::string, std::string>> metadata;
};

namespace caffe2_lite::c_api {

const Predictor& PredictorOf(const C2lPredictor* predictor) { return NotNull(predictor, "predictor")->predictor; }

extern "C" {

C2lError* c2l_predictor_load(const char* path, const C2lOptions* options, C2lPredictor** out) {
  return Produce(out, [&] { return new C2lPredictor(Predictor::Load(NotNull(path, "path"), OptionsOf(options))); });
}

C2lError* c2l_predictor_load_bytes(const void* data, size_t bytes, const C2lOptions* options, C2lPredictor** out) {
  return Produce(out, [&] {
    const auto model = ArrayOf(static_cast<const std::byte*>(data), bytes, "data");
    return new C2lPredictor(Predictor::LoadFromBuffer(model, OptionsOf(options)));
  });
}

void c2l_predictor_free(C2lPredictor* predictor) { delete predictor; }

size_t c2l_predictor_input_count(const C2lPredictor* predictor) {
  return predictor != nullptr ? predictor->inputs.size() : 0;
}

const C2lInfo* c2l_predictor_input(const C2lPredictor* predictor, size_t position) {
  return position < c2l_predictor_input_count(predictor) ? &predictor->inputs[position] : nullptr;
}

size_t c2l_predictor_output_count(const C2lPredictor* predictor) {
  return predictor != nullptr ? predictor->outputs.size() : 0;
}

const C2lInfo* c2l_predictor_output(const C2lPredictor* predictor, size_t position) {
  return position < c2l_predictor_output_count(predictor) ? &predictor->outputs[position] : nullptr;
}

size_t c2l_predictor_blob_count(const C2lPredictor* predictor) {
  return predictor != nullptr ? predictor->blob_names.size() : 0;
}

const char* c2l_predictor_blob_name(const C2lPredictor* predictor, size_t position) {
  return position < c2l_predictor_blob_count(predictor) ? predictor->blob_names[position].c_str() : nullptr;
}

C2lError* c2l_predictor_describe(const C2lPredictor* predictor, const char* name, C2lInfo** out) {
  return Produce(out, [&] { return new Description(PredictorOf(predictor).blob_info(NotNull(name, "name"))); });
}

void c2l_info_free(C2lInfo* info) { delete static_cast<Description*>(info); }

size_t c2l_predictor_metadata_count(const C2lPredictor* predictor) {
  return predictor != nullptr ? predictor->metadata.size() : 0;
}

const char* c2l_predictor_metadata_key(const C2lPredictor* predictor, size_t position) {
  return position < c2l_predictor_metadata_count(predictor) ? predictor->metadata[position].first.c_str() : nullptr;
}

const char* c2l_predictor_metadata(const C2lPredictor* predictor, const char* key, size_t* size) {
  if (size != nullptr) *size = 0;
  if (predictor == nullptr || key == nullptr) return nullptr;
  const auto found = std::ranges::find_if(predictor->metadata, [&](const auto& entry) { return entry.first == key; });
  if (found == predictor->metadata.end()) return nullptr;
  if (size != nullptr) *size = found->second.size();
  return found->second.c_str();
}

}  // extern "C"
}  // namespace caffe2_lite::c_api
