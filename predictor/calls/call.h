// One call of a model, and what of it decides which Program runs.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "caffe2_lite/execution/profile.h"
#include "caffe2_lite/predictor.h"
#include "predictor/calls/stream_wiring.h"
#include "predictor/editing/until.h"
#include "predictor/model_files/signature.h"
#include "predictor/tensor_files/named_blobs.h"

namespace caffe2_lite {

struct Call {
  std::span<const NamedBlob> inputs;
  const RunOptions& options;
  const StreamWiring* stream = nullptr;  // If set, the output of each wire follows the results, where it was computed.
  std::optional<std::span<OutputBuffer>> buffers = {};  // If set, the results go there and are not returned.
  // A stream's `inputs` again. The call may overwrite a state among them, and so needs an UndoLog.
  std::span<NamedBlob> own_inputs = {};
};

// The Predictor's, but for those that the call sets.
inline Limits LimitsOf(const Options& predictor, const RunOptions& call) {
  Limits limits = predictor.limits;
  if (call.memory != 0) limits.memory = call.memory;
  return limits;
}

// Throws if a result is no tensor.
void CheckTensors(const Results& results);

// ToNamedBlobs in the memory that the thread's last call has used, so that it allocates nothing.
class RecycledInputs {
 public:
  explicit RecycledInputs(const TensorMap& inputs);
  RecycledInputs(const RecycledInputs&) = delete;
  RecycledInputs& operator=(const RecycledInputs&) = delete;
  ~RecycledInputs();

  std::span<const NamedBlob> blobs() const { return std::span(blobs_).first(count_); }

 private:
  std::vector<NamedBlob> blobs_;
  size_t count_ = 0;
};

// The names to which a list of so many inputs binds.
std::vector<std::string> ListedInputs(const Net& predict, size_t count);

std::vector<std::string> KeysOf(const BlobMap& blobs);

// All calls of one form are served by one Program.
struct CallForm {
  using SortedInputs = std::span<const NamedBlob* const>;

  struct Input {
    ValueInfo info;
    // The model declares nothing about a blob that is not one of its inputs. So the form has the type and the rank of
    // the tensor that was fed, which lets the rewrites after it apply.
    bool is_declared = true;
    DType half_type = DType::kUndefined;  // Of an input whose declaration has no type.

    bool operator==(const Input&) const = default;
  };

  // Throws if the call feeds a blob that does not exist.
  static CallForm Of(const Call& call, SortedInputs inputs, const Signature& signature);

  bool Fits(const Call& call, SortedInputs inputs) const;
  bool operator==(const CallForm&) const = default;

  std::vector<Input> feeds;  // Sorted by name.
  std::vector<std::string> fetch = {};
  Until until = {};
  std::optional<StreamWiring> stream = {};
};

}  // namespace caffe2_lite
