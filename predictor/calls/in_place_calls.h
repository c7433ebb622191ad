#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "caffe2_lite/base/function_ref.h"
#include "caffe2_lite/execution/stateful_program.h"
#include "caffe2_lite/threads/mutex.h"
#include "operators/rewrites/state_in_place.h"
#include "predictor/calls/call.h"

namespace caffe2_lite {

// Serves those of a Stream's calls of one form that can update the state in place. Thread-safe.
class InPlaceCalls {
 public:
  // Shows its argument what the ordinary Program was compiled from.
  using Requester = FunctionRef<void(FunctionRef<void(const GraphRequest&)>)>;

  // Null if no such call can. `graph` is that of the ordinary Program.
  static std::unique_ptr<InPlaceCalls> For(const CallForm& form, const Graph& graph);

  InPlaceCalls(Runtime& runtime, std::vector<Carry> carries) : runtime_(runtime), carries_(std::move(carries)) {}

  // `feeds` point at the call's inputs. Returns nothing if the ordinary Program must serve the call.
  std::optional<std::vector<Blob>> Run(const Call& call, std::span<const Blob* const> feeds, Caller& caller,
                                       Requester with_request);

  // Whether the fetch is a state that Run updates, which may share its memory with the feed.
  bool Updates(size_t fetch) const;

 private:
  const StatefulProgram& ProgramFrom(Requester with_request);

  Runtime& runtime_;
  std::vector<Carry> carries_;          // In the order of their fetches.
  std::atomic<uint64_t> refusals_ = 0;  // In a row.
  Mutex mutex_;
  std::unique_ptr<const StatefulProgram> program_;  // Compiled by the first call that has a state.
};

}  // namespace caffe2_lite
