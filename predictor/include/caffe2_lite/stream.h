#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "caffe2_lite/predictor.h"

namespace caffe2_lite {

struct StreamOptions {
  // Outputs, each with the input that it is fed to in the next call. A "*" in both names makes a pair of all that fit:
  // {"present.*", "past.*"}. With none, the stream carries the inner state of the model's RNN, LSTM and GRU operators.
  std::map<std::string, std::string> carry = {};
};

// Calls of one Predictor that follow each other, and the state that passes from each to the next. It holds nothing but
// that state. A KV cache is updated in place, with copy on write: a copied Stream is independent, and a tensor that was
// fetched or copied from state() never changes. It is for one thread at a time.
class Stream {
 public:
  explicit Stream(Predictor predictor, const StreamOptions& options = {});

  // As Predictor's, but without `until`. By default they return the outputs that are not carried, or all if there are
  // no others. After an error the state is unchanged.
  //
  // A carried input that is fed takes the place of the state. At first it has its default, or else is zeros: a free
  // dimension has the size of a fed input's dimension of the same name, or else is 0, as suits a cache.
  TensorMap Run(const TensorMap& inputs, const RunOptions& options = {});
  BlobMap RunBlobs(const BlobMap& inputs, const RunOptions& options = {});
  Results Call(std::span<const NamedBlob> inputs, const RunOptions& options = {});

  const Predictor& predictor() const;

  // By the names of the inputs that it will be fed to. Empty before the first call.
  const BlobMap& state() const { return state_; }
  // It must have all of those, or none.
  void SetState(BlobMap state);
  void Reset() { state_.clear(); }

  // The state as a file, which appears whole or not at all. Restore is SetState with a file's state.
  void Save(const std::filesystem::path& path) const;
  void Restore(const std::filesystem::path& path);

 private:
  friend struct StreamAccess;
  struct Source;

  std::shared_ptr<const Source> source_;
  BlobMap state_;
};

}  // namespace caffe2_lite
