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

// One version of a model. Requests share it, and the last of them frees one that has been replaced.
class ServedModel {
 public:
  // Loads it, and warms it up with a made-up request. Throws if that shows it to be broken.
  ServedModel(std::string name, int64_t version, const std::filesystem::path& path, ModelConfig config);

  // For a new sequence. Nothing if the model carries no state, and its configuration asks for sequences all the same.
  std::optional<Stream> NewStream() const;

  // Gives back the working memory if it has been idle for a while. It is for one thread, which calls it now and then.
  void TrimIfIdle();

  const ModelSettings& settings() const { return interface.config().settings; }
  // Why no made-up request has passed. That alone is no fault: an image of one pixel may rightly be refused.
  const std::optional<std::string>& why_cold() const { return why_cold_; }
  // Why the made-up request could not be joined to others. Real ones are judged as they come.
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
  void WarmUp();
  void Try(InferRequest request);

  std::optional<Stream> first_stream_;
  std::optional<Error> why_no_stream_;
  std::optional<std::string> why_cold_;
  std::optional<std::string> why_unbatched_ = "real requests will tell";

  uint64_t answered_ = 0;  // As TrimIfIdle last saw it.
  Clock::time_point trim_time_ = Clock::time_point::max();
};

}  // namespace caffe2_lite::server
