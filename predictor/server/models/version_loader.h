#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "predictor/server/models/layout.h"
#include "predictor/server/models/served_model.h"

namespace caffe2_lite::server {

// Loads the versions of one model, and decides whether each is fit to take over.
class VersionLoader {
 public:
  // Reads the configuration. Throws if that is wrong, or there is no version. `serving` is the latest version that is
  // served now, or null.
  VersionLoader(std::string name, const ModelFiles& files, const ModelSettings& defaults,
                std::shared_ptr<const ServedModel> serving);

  // By the version policy.
  bool Allows(int64_t version) const;
  size_t most_versions() const;

  // Logs the outcome, and throws if it is a failure.
  std::shared_ptr<ServedModel> Load(int64_t version) const;

 private:
  std::shared_ptr<ServedModel> Open(int64_t version) const;
  void CheckCold(const ServedModel& model) const;

  const std::string name_;
  const ModelFiles& files_;
  const std::shared_ptr<const ServedModel> serving_;
  ModelConfig config_;
};

}  // namespace caffe2_lite::server
