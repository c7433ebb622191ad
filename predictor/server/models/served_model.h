#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "caffe2_lite/predictor.h"
#include "caffe2_lite/stream.h"
#include "predictor/server/models/interface.h"
#include "predictor/server/models/row_check.h"
#include "predictor/server/models/statistics.h"

namespace caffe2_lite::server {

// One version of a model, loaded and warm. Requests share it, and the last of them frees one that has been replaced.
class ServedModel {
 public:
  // Throws if it does not load, or if it fails on the made-up request that `predecessor` has passed.
  ServedModel(std::string name, int64_t version, const std::filesystem::path& path, ModelConfig config,
              const ServedModel* predecessor);

  // For a new sequence. Nothing if the model carries no state, and its configuration asks for sequences all the same.
  std::optional<Stream> NewStream() const;

  const ModelSettings& settings() const { return interface.config().settings; }
  // Why the made-up request could not be joined to others. Other requests are judged as they come.
  const std::optional<std::string>& why_unbatched() const { return why_unbatched_; }

  const std::string name;
  const int64_t version;
  const Predictor predictor;
  Interface interface;
  RowCheck row_check;
  Statistics statistics;
  // Of the latest call that had a form, for each byte of its inputs.
  std::atomic<double> seconds_per_byte = 0;

 private:
  void WarmUp(const ServedModel* predecessor);
  void Try(InferRequest request);

  std::optional<Stream> first_stream_;
  std::optional<Error> why_no_stream_;
  std::optional<int64_t> warm_size_;  // What MakeUpRequest was given for the request that has passed.
  std::optional<std::string> why_unbatched_ = "no request could be made up";
};

}  // namespace caffe2_lite::server
