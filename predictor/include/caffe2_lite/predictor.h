#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "caffe2_lite/blob.h"
#include "caffe2_lite/error.h"
#include "caffe2_lite/options.h"
#include "caffe2_lite/profile.h"
#include "caffe2_lite/tensor.h"
#include "caffe2_lite/value_info.h"
#include "caffe2_lite/workspace.h"

namespace caffe2_lite {

using BlobMap = std::map<std::string, Blob>;
using TensorList = std::vector<Tensor>;

struct RunOptions {
  // The blobs to return, which may be any that the nets name. What is not the name of a blob may be a glob, such as
  // "layer1/*". Empty means the model's outputs.
  std::vector<std::string> fetch = {};
  // Ends the predict net after the operator of this name or number. -1 is the last. Without `fetch`, the call returns
  // that operator's results.
  std::variant<std::monostate, int64_t, std::string> until = {};
  // True leaves the results in the memory of the Predictor's GPU. Strings and maps are always on the host.
  bool keep_on_device = false;
  // The call throws Interrupted soon after this time, or after another thread has set the flag.
  std::chrono::steady_clock::time_point deadline = std::chrono::steady_clock::time_point::max();
  const std::atomic<bool>* cancel = nullptr;
  // If set, the time of each operator is added to it. Reading the clock makes the call a little slower.
  Profile* profile = nullptr;
  // Unless it is 0, this takes the place of Limits::memory for the call. So a call may have less than the load needed.
  size_t memory = 0;
};

struct NamedBlob {
  std::string_view name;
  Blob blob;
};

// What a call returns, in the order of the model's outputs or of `fetch`.
struct Results {
  BlobMap ToBlobMap() &&;
  // Throws if one is no tensor.
  TensorMap ToTensorMap() &&;

  std::shared_ptr<const std::vector<std::string>> names;  // With each glob expanded.
  std::vector<Blob> blobs;
};

// A model as bytes, for another process. The tensors stand beside the NetDefs, which protobuf limits to 2 GB.
struct SerializedModel {
  std::string init_net;
  std::string predict_net;
  TensorMap tensors;  // Of uint8.
};

// Memory of the caller's, on the host, for one result. It must not overlap an input, or another buffer.
struct OutputBuffer {
  std::string name;
  DType dtype;
  void* data;
  int64_t capacity;  // In elements.
  Shape shape = {};  // The call sets it.
};

// A loaded model. Every method may be called from any number of threads at once, and copies share the one model.
class Predictor {
 public:
  // Loads an ONNX file, a zip archive, or a folder holding `model.onnx`, `__MODEL_PROTO`, or `init_net.pb` and
  // `predict_net.pb`. Unless `options.map_weights` is set, later changes to the files change no result.
  static Predictor Load(const std::filesystem::path& path, const Options& options = {});

  // Loads the bytes of an ONNX file or a zip archive. They are not needed afterwards.
  static Predictor LoadFromBuffer(std::span<const std::byte> bytes, const Options& options = {});

  static Predictor Deserialize(const SerializedModel& model, const Options& options = {});

  // Runs `init_net` once. The predict net's inputs are those of its external inputs that the init net does not fill.
  Predictor(const NetDef& init_net, const NetDef& predict_net, const Options& options = {});

  // The same for nets that also read the tensors in `parent`, unless it is null. Their memory is shared, as they are
  // now.
  Predictor(const NetDef& init_net, const NetDef& predict_net, const Workspace* parent, const Options& options = {});

  // Runs only what the fetched blobs need. Besides the model's inputs, `inputs` may stand in for a weight or for any
  // other blob, for this call. The first call with a new set of names, or with new shapes, takes longer.
  TensorMap Run(const TensorMap& inputs, const RunOptions& options = {}) const;

  // The same for a model that takes or gives sequences, maps or optionals. An optional input that is not fed is empty.
  BlobMap RunBlobs(const BlobMap& inputs, const RunOptions& options = {}) const;

  // RunBlobs without the maps, and with the results in order.
  Results Call(std::span<const NamedBlob> inputs, const RunOptions& options = {}) const;
  // The same with the inputs in the order of listed_inputs().
  Results CallByPosition(std::span<const Blob> inputs, const RunOptions& options = {}) const;

  // Run, but each buffer gets the result of its name, which is an output or else is in `options.fetch`. After an error
  // none has changed. On the CPU a repeated call allocates nothing, unless the model has strings, control flow, or
  // sizes that depend on data.
  void RunInto(const TensorMap& inputs, std::span<OutputBuffer> outputs, const RunOptions& options = {}) const;

  // Run, as Caffe2 spelt it. A list of inputs binds to the first external inputs of the predict net, and a list of
  // results has the order of outputs(). They throw as Run does, and so always return true.
  bool operator()(const TensorList& inputs, TensorList* outputs) const;
  bool operator()(const TensorMap& inputs, TensorList* outputs) const;
  bool operator()(const TensorMap& inputs, TensorMap* outputs) const;

  // Makes a call on made-up inputs, so that the first real one of such sizes finds its weights packed, its plan made
  // and its threads started. A free dimension that `sizes` does not name is 1. Like any call, it draws random numbers.
  // Throws unless each required input is a tensor of numbers with a declared type and rank.
  void WarmUp(const DimensionSizes& sizes = {}, const RunOptions& options = {}) const;

  // Why calls like this one cannot be joined along the first axis of their inputs, to any of these numbers of rows.
  // Nothing if each row's results are certain to be its own.
  std::optional<std::string> WhyRowsMix(std::span<const NamedBlob> inputs, std::vector<int64_t> row_counts,
                                        const RunOptions& options = {}) const;

  // Throws with the first operator that gives a NaN, or an infinity without reading one, on the way to the `results` of
  // that call. It makes the call again, fetching every blob.
  void CheckFinite(const BlobMap& inputs, const Results& results, const RunOptions& options = {}) const;

  // Writes a zip archive that Load reads, with the weights as they are now. It appears whole or not at all.
  void Save(const std::filesystem::path& path) const;
  SerializedModel Serialize() const;

  // Gives weights new values, of the same types and shapes, in every copy of this Predictor. Only what depends on them
  // is computed and packed again. Calls that have begun keep the old values, and after an error nothing has changed.
  void ReplaceWeights(const TensorMap& weights);

  // A new model that runs `head` after this one, with this one's options, and has the outputs of `head`. An input of
  // `head` reads the blob that `inputs` gives for it, or else the blob of its own name, or else is an input of the
  // whole. Where both have a name, that of `head` gets the prefix "head/". The weights are shared, as they are now.
  Predictor Append(const Predictor& head, const std::map<std::string, std::string>& inputs = {}) const;

  // Gives back what is kept to make later calls faster, but for the packed weights of an ordinary call.
  void TrimMemory() const;

  // In the model's order. The inputs include those that have a default.
  const std::vector<ValueInfo>& inputs() const;
  const std::vector<ValueInfo>& outputs() const;
  std::vector<std::string> input_names() const;
  std::vector<std::string> output_names() const;
  // All that can be fed and fetched: the weights, the inputs, and then the rest in the order of the predict net.
  std::vector<std::string> blob_names() const;
  // The names to which a list of so many inputs binds: the predict net's first external inputs. Of an ONNX
  // model those are its inputs, and then its weights.
  std::vector<std::string> listed_inputs(size_t count) const;

  // Null unless it is one of inputs().
  const ValueInfo* find_input(std::string_view name) const;
  bool has_blob(std::string_view name) const;
  // The type and the shape of any blob, as far as they follow for any inputs. Throws unless has_blob.
  ValueInfo blob_info(std::string_view name) const;

  // The types of the operators that draw random numbers, or hold a subnet that does, sorted and each once.
  std::vector<std::string> random_operators() const;

  const Options& options() const;

  // The `metadata_props` of the ONNX model.
  std::map<std::string, std::string> metadata() const;

  // The predict net. NetDef is defined in <caffe2_lite/net.pb.h>.
  const NetDef& def() const;
  // The blobs that the init net made, as they are now.
  std::shared_ptr<const Workspace> ws() const;

  // Whether Options::device may be this name on this machine.
  static bool SupportsDevice(std::string_view device);

 private:
  friend struct PredictorAccess;
  struct State;

  explicit Predictor(std::shared_ptr<State> state);

  std::shared_ptr<State> state_;
};

}  // namespace caffe2_lite
