#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "caffe2_lite/blob.h"
#include "caffe2_lite/error.h"
#include "caffe2_lite/options.h"
#include "caffe2_lite/tensor.h"
#include "caffe2_lite/value_info.h"
#include "caffe2_lite/workspace.h"

namespace caffe2_lite {

using BlobMap = std::map<std::string, Blob>;

struct RunOptions {
  // The blobs to return, which may be any that the nets name. Empty means the model's outputs.
  std::vector<std::string> fetch = {};
  // True leaves the results in the memory of the Predictor's GPU. Strings and maps are always on the host.
  bool keep_on_device = false;
};

// A loaded model. Every method may be called from any number of threads at once, and copies share the one model.
class Predictor {
 public:
  // Loads an ONNX file, a zip archive, or a folder holding `model.onnx`, `__MODEL_PROTO`, or `init_net.pb` and
  // `predict_net.pb`. Weights may be mapped from the files, which must not be overwritten while the Predictor lives.
  static Predictor Load(const std::filesystem::path& path, const Options& options = {});

  // Loads the bytes of an ONNX file or a zip archive. They are not needed afterwards.
  static Predictor LoadFromBuffer(std::span<const std::byte> bytes, const Options& options = {});

  // Runs `init_net` once. The predict net's inputs are those of its external inputs that the init net does not fill.
  Predictor(const NetDef& init_net, const NetDef& predict_net, const Options& options = {});

  // Runs only what the fetched blobs need. Besides the model's inputs, `inputs` may stand in for a weight or for any
  // other blob, for this call. The first call with a new set of names, or with new shapes, takes longer.
  TensorMap Run(const TensorMap& inputs, const RunOptions& options = {}) const;

  // The same for a model that takes or gives sequences, maps or optionals. An optional input that is not fed is empty.
  BlobMap RunBlobs(const BlobMap& inputs, const RunOptions& options = {}) const;

  // In the model's order. The inputs include those that have a default.
  const std::vector<ValueInfo>& inputs() const;
  const std::vector<ValueInfo>& outputs() const;
  std::vector<std::string> input_names() const;
  std::vector<std::string> output_names() const;

  // The predict net. NetDef is defined in <caffe2_lite/net.pb.h>.
  const NetDef& def() const;
  // The blobs that the init net made.
  const Workspace& ws() const;

  // Whether Options::device may be this name on this machine.
  static bool SupportsDevice(std::string_view device);

 private:
  friend struct PredictorAccess;
  class Model;

  explicit Predictor(std::shared_ptr<const Model> model);

  std::shared_ptr<const Model> model_;
};

}  // namespace caffe2_lite
