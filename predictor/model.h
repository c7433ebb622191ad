#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "caffe2_lite/execution/program.h"
#include "caffe2_lite/predictor.h"
#include "predictor/signature.h"

namespace caffe2_lite {

// What the copies of a Predictor share: the nets, the weights, and a Program for each recent way of calling.
class Predictor::Model {
 public:
  Model(NetPair nets, const Options& options, Device::Use use);

  // Returns the blobs in the order of FetchedNames. `profile` may be null.
  std::vector<Blob> Run(std::span<const NamedBlob> inputs, const RunOptions& options, Profile* profile) const;

  // No names in `fetch` means the model's outputs.
  const std::vector<std::string>& FetchedNames(const std::vector<std::string>& fetch) const {
    return fetch.empty() ? main_->fetches : fetch;
  }

  const NetPair& nets() const { return nets_; }
  const Signature& signature() const { return signature_; }
  const Workspace& weights() const { return weights_; }
  const Program& main_program() const { return main_->program; }
  const NetDef& def() const;

 private:
  using SortedInputs = std::span<const NamedBlob* const>;

  // One way of calling.
  struct Entry {
    bool Serves(SortedInputs inputs, const std::vector<std::string>& fetch) const;

    std::vector<ValueInfo> feeds;  // Sorted by name.
    std::vector<std::string> fetches;
    Program program;
  };

  std::shared_ptr<const Entry> Compile(Runtime& runtime, const std::vector<std::string>& feeds,
                                       const std::vector<std::string>& fetches) const;
  void PrepareMainProgram() const;
  void CheckShapesWithoutRewrites(const Entry& entry, std::span<const TensorInfo> feeds) const;
  std::shared_ptr<const Entry> OtherEntry(SortedInputs inputs, const std::vector<std::string>& fetches) const;
  std::vector<Blob> RunWithCaller(const Program& program, std::span<const Blob* const> feeds, bool to_host,
                                  Profile* profile) const;

  NetPair nets_;
  Options options_;
  Signature signature_;
  Workspace weights_;
  std::shared_ptr<const Entry> main_;

  mutable std::mutex mutex_;
  mutable std::vector<std::shared_ptr<const Entry>> others_;  // The most recently used first.
  mutable std::vector<std::unique_ptr<Caller>> idle_callers_;
  mutable std::shared_ptr<const NetDef> def_;
};

}  // namespace caffe2_lite
