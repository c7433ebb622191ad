#include "predictor/calls/stream_call.h"

#include <algorithm>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/describe.h"
#include "caffe2_lite/base/value_infos.h"
#include "caffe2_lite/memory/undo_log.h"

namespace caffe2_lite {
namespace {

bool Has(std::span<const NamedBlob> inputs, std::string_view name) {
  return std::ranges::find(inputs, name, &NamedBlob::name) != inputs.end();
}

// The sizes that the inputs give to the named dimensions of their declarations.
DimensionSizes SizesOf(std::span<const NamedBlob> inputs, const Signature& signature) {
  DimensionSizes sizes;
  for (const auto& [name, blob] : inputs) {
    if (const ValueInfo* declared = signature.FindInput(name)) AddSizes(*declared, blob, sizes);
  }
  return sizes;
}

Blob FirstValue(const ValueInfo& input, const DimensionSizes& sizes) {
  if (input.kind == Blob::Kind::kSequence) return Blob(Blob::Sequence());
  const auto is_known = [](const Dimension& dimension) { return dimension.size || !dimension.symbol.empty(); };
  C2L_CHECK(HasTypeAndRank(input) && std::ranges::all_of(*input.shape, is_known),
            "the stream cannot tell the first shape of ", Quoted(input.name), " from ", Describe(input),
            "; feed it in the first call");
  return Tensor(input.dtype, ShapeOf(input, sizes, /*otherwise=*/0));
}

// Adds the carried inputs that are missing and have no default. Returns what to tell if the call then fails.
std::string AddFirstValues(const StreamWiring& wiring, const Signature& signature, std::vector<NamedBlob>& inputs) {
  std::optional<DimensionSizes> sizes;
  std::string guess;
  for (const StreamWiring::Wire& wire : wiring.wires) {
    if (wire.inner || Has(inputs, wire.input)) continue;
    const ValueInfo* const input = signature.FindInput(wire.input);
    if (input == nullptr || input->has_default || input->is_optional) continue;
    if (!sizes) sizes = SizesOf(inputs, signature);
    const Blob first = FirstValue(*input, *sizes);
    inputs.push_back({input->name, first});
    if (guess.empty() && first.is_tensor() && first.tensor().size() == 0) {
      guess = StrCat("\n  The stream began ", Quoted(input->name), " as ", Describe(first),
                     ". For another shape, feed it in the first call.");
    }
  }
  return guess;
}

// A call's inputs, and the state that is not among them. The state is moved and not copied, so that the call can tell
// whether anybody else holds it. It goes back unless it is replaced.
class StateLoan {
 public:
  StateLoan(BlobMap& state, const StreamWiring& wiring, std::span<const NamedBlob> given)
      : state_(state), wiring_(wiring), first_(given.size()) {
    inputs_.reserve(given.size() + wiring.wires.size());
    inputs_.assign(given.begin(), given.end());
    for (auto& [name, blob] : state) {
      if (!Has(given, name)) inputs_.push_back({name, std::move(blob)});
    }
    end_ = inputs_.size();
  }
  StateLoan(const StateLoan&) = delete;
  StateLoan& operator=(const StateLoan&) = delete;
  ~StateLoan() {
    size_t next = first_;
    for (auto held = state_.begin(); held != state_.end() && next < end_; ++held) {
      if (held->first == inputs_[next].name) held->second = std::move(inputs_[next++].blob);
    }
  }

  std::vector<NamedBlob>& inputs() { return inputs_; }

  // Takes a blob for each wire.
  void Replace(std::span<Blob> next) {
    for (size_t i = 0; i < next.size(); ++i) state_[wiring_.wires[i].input] = std::move(next[i]);
    end_ = first_;
  }

 private:
  BlobMap& state_;
  const StreamWiring& wiring_;
  std::vector<NamedBlob> inputs_;
  size_t first_;  // Those in [first_, end_) are on loan.
  size_t end_;
};

}  // namespace

Results RunWithState(const Model& model, const StreamWiring& wiring, BlobMap& state, std::span<const NamedBlob> inputs,
                     const RunOptions& options, bool only_tensors) {
  StateLoan loan(state, wiring, inputs);
  const std::string guess = state.empty() ? AddFirstValues(wiring, model.signature(), loan.inputs()) : "";

  UndoLog undo;
  Results results;
  try {
    results = model.Run({.inputs = loan.inputs(), .options = options, .stream = &wiring, .own_inputs = loan.inputs()});
  } catch (const Error& error) {
    if (guess.empty() || dynamic_cast<const Interrupted*>(&error) != nullptr) throw;
    Fail(error, guess);
  }
  if (only_tensors) CheckTensors(results);
  loan.Replace(std::span(results.blobs).subspan(results.names->size()));
  undo.Commit();
  results.blobs.resize(results.names->size());
  return results;
}

}  // namespace caffe2_lite
