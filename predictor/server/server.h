// A server of the Open Inference Protocol over HTTP. docs/server.md is its manual.
#pragma once

#include <chrono>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "predictor/server/http/listener.h"
#include "predictor/server/models/settings.h"

namespace caffe2_lite::server {

struct ServerSettings {
  HttpSettings http = {};
  ModelSettings models = {};
  // How often it looks for new and changed models. Never, without a value.
  std::optional<std::chrono::microseconds> poll = std::chrono::seconds(1);
  // True lets clients load and unload the repository's models.
  bool model_control = false;
  // The memory that all requests may hold, and so may all responses, and the states of all sequences. 0 means an eighth
  // of the machine's.
  size_t max_buffered = 0;
  size_t max_sequences = 1024;
};

// Serves the models at `path` until SIGTERM or SIGINT, and then finishes the requests that have begun. When they are
// loaded it calls `on_ready` with its URL, on another thread. Throws if it cannot listen, or if there are models and
// none of them loads.
void Serve(const std::filesystem::path& path, const ServerSettings& settings,
           const std::function<void(const std::string&)>& on_ready);

}  // namespace caffe2_lite::server
