// What the server tells about itself and its models, in the forms that Triton's clients and dashboards read.
#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "predictor/server/models/repository.h"

namespace caffe2_lite::server {

// These are JSON. Where one takes several versions of a model, it describes the last.
std::string ServerMetadata(bool any_blob);
std::string ModelMetadata(const ServedModels& versions);
std::string ConfigReport(const ServedModel& model);
std::string StatisticsReport(const ServedModels& models);
std::string IndexReport(std::span<const IndexEntry> index, bool only_ready);

// In Prometheus's text format.
std::string Metrics(const ServedModels& models, size_t client_bytes, size_t open_sequences);

}  // namespace caffe2_lite::server
