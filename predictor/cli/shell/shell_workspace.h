#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "predictor/predictor_access.h"
#include "predictor/tensor_files/tensor_file.h"

namespace caffe2_lite::cli {

// What the shell keeps between commands: a model, the blobs that were fed, and those computed from them. Whatever could
// change a computed blob drops them all, so none is ever stale. A method that throws has changed nothing.
class ShellWorkspace {
 public:
  explicit ShellWorkspace(Options options) : options_(std::move(options)) {}

  void Load(const std::filesystem::path& path);
  void Append(const std::filesystem::path& path, const std::map<std::string, std::string>& inputs);
  void SetDevice(const std::string& device);

  void Feed(BlobMap blobs);
  void Replace(const BlobMap& weights);
  // From now on, each Run is the next call of a stream.
  void OpenStream(const StreamOptions& options);

  std::vector<StoredBlob> Run(const RunOptions& options);
  // Computes those that are not held. In a stream that would be another step, so it is an error.
  std::vector<StoredBlob> Fetch(std::span<const std::string> patterns);

  // Forgets those feeds, or without any, all feeds and the stream's state.
  void Reset(std::span<const std::string> patterns);

  void Save(const std::filesystem::path& path) const;
  void Restore(const std::filesystem::path& path);

  bool has_model() const { return predictor_.has_value(); }
  // These throw unless has_model.
  const Predictor& predictor() const;
  std::shared_ptr<const Model> model() const;
  const Options& options() const { return options_; }
  const BlobMap& fed() const { return fed_; }
  const BlobMap& computed() const { return computed_; }
  BlobMap state() const { return stream_ ? stream_->state() : BlobMap(); }
  // Whether a stream gives this input its value.
  bool Carries(const std::string& name) const;
  // The model's blobs, and then the inner states that a stream holds.
  std::vector<std::string> Names() const;
  // Those that the names or globs stand for.
  std::vector<std::string> Expand(std::span<const std::string> patterns) const;
  // Nothing if it would have to be computed.
  std::optional<Blob> Find(const std::string& name) const;

 private:
  // Keeps the feeds and the stream.
  void Switch(Predictor predictor);

  Options options_;
  std::optional<Predictor> predictor_;
  std::optional<Stream> stream_;
  BlobMap fed_;
  BlobMap computed_;
};

}  // namespace caffe2_lite::cli
