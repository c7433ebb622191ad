// Which blobs a stream carries from one call to the next.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/graph/build_graph.h"
#include "caffe2_lite/net/net.h"
#include "caffe2_lite/stream.h"
#include "predictor/editing/decoder_edit.h"
#include "predictor/model_files/signature.h"

namespace caffe2_lite {

constexpr std::string_view kRecurrentType = "RecurrentNetwork";

struct StreamWiring {
  // One of the states of one RecurrentNetwork.
  struct InnerState {
    size_t op;
    size_t index;

    bool operator==(const InnerState&) const = default;
  };

  struct Wire {
    std::string output;
    std::string input;
    std::optional<InnerState> inner = {};  // If set, the two names are not the model's own.

    bool operator==(const Wire&) const = default;
  };

  // Throws if the model does not suit the options.
  StreamWiring(const Net& predict, const Signature& signature, const StreamOptions& options);
  // A Generator's, which has no wires if the model has no cache.
  StreamWiring(std::vector<Wire> wires, DecoderEdit edit) : wires(std::move(wires)), decoder(std::move(edit)) {}

  // Whether it carries the inner state of the recurrences, and not outputs that the user has named.
  bool is_inner() const { return !wires.empty() && wires[0].inner.has_value(); }
  const Wire* FindInput(std::string_view name) const;

  // What a call returns by default.
  std::vector<std::string> UncarriedOf(const std::vector<std::string>& outputs) const;

  // Makes the net write each inner state's output, and begin from its input if that is fed.
  void ExposeInnerStates(Net& predict, FunctionRef<bool(const std::string&)> is_fed) const;

  // Throws if a call feeds what only gives a recurrence its first state, when the carried state has taken its place.
  // `request` has the net with its states exposed.
  void CheckNoFeedIsPassedOver(const Net& predict, const GraphRequest& request) const;

  // Throws unless the blob can be an inner state.
  static void CheckInnerState(const Net& predict, const Wire& wire, const Blob& state);

  // What computes the state, in words that other values of the weights do not change. Saved streams hold it.
  std::string DescribeArchitecture(const NetPair& nets) const;

  bool operator==(const StreamWiring&) const = default;

  std::vector<Wire> wires;
  std::optional<DecoderEdit> decoder;
};

}  // namespace caffe2_lite
