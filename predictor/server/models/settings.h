// How a model is served. The command line gives the defaults, and a model's config.pbtxt may change them.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

#include "caffe2_lite/options.h"

namespace caffe2_lite::server {

struct ModelSettings {
  Options engine = {};
  // The most calls of one version at once.
  int concurrency = 1;
  // The most rows that requests are joined to. 1 turns dynamic batching off.
  int64_t max_batch = 32;
  // The most requests that wait for one version.
  size_t max_queue = 256;
  // From the arrival of a request to its results.
  std::chrono::microseconds timeout = std::chrono::seconds(60);
  // How much of that it may spend in the queue.
  std::chrono::microseconds queue_timeout = std::chrono::microseconds::max();
  std::chrono::microseconds sequence_idle = std::chrono::seconds(60);
  std::chrono::microseconds load_timeout = std::chrono::minutes(10);
  // How long an idle version keeps its working memory.
  std::chrono::microseconds trim_after = std::chrono::seconds(30);
  // True lets a request name any blob as an output, the weights included.
  bool any_blob = false;
};

}  // namespace caffe2_lite::server
