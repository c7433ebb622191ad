#include "predictor/calls/in_place_calls.h"

#include <algorithm>
#include <bit>
#include <mutex>
#include <utility>

#include "caffe2_lite/operator/runtime.h"

namespace caffe2_lite {
namespace {

// After so many refusals in a row, ever fewer calls try: most likely the model does not suit.
constexpr uint64_t kPatience = 4;
// But bad inputs count as refusals too, and must not slow the calls after them for long.
constexpr uint64_t kLongestPause = 64;

// Copy on write: another Stream, or the user, may hold the same tensor.
void Unshare(Blob& blob) {
  Tensor tensor = std::move(blob).tensor();
  try {
    tensor.mutable_raw_data();
  } catch (...) {
    blob = std::move(tensor);
    throw;
  }
  blob = std::move(tensor);
}

}  // namespace

std::unique_ptr<InPlaceCalls> InPlaceCalls::For(const CallForm& form, const Graph& graph) {
  if (!form.stream || form.stream->is_inner() || !graph.runtime().optimize) return nullptr;
  std::vector<Carry> carries;
  size_t fetch = graph.fetches().size() - form.stream->wires.size();
  for (const StreamWiring::Wire& wire : form.stream->wires) {
    const auto feed = std::ranges::find(form.feeds, wire.input, [](const auto& input) { return input.info.name; });
    if (feed != form.feeds.end()) carries.push_back({static_cast<size_t>(feed - form.feeds.begin()), fetch});
    ++fetch;
  }
  carries = CarriesToKeepInPlace(graph, std::move(carries));
  return carries.empty() ? nullptr : std::make_unique<InPlaceCalls>(graph.runtime(), std::move(carries));
}

std::optional<std::vector<Blob>> InPlaceCalls::Run(const Call& call, std::span<const Blob* const> feeds, Caller& caller,
                                                   Requester with_request) {
  // An empty cache has nothing to keep. But more tokens are sure to follow a Generator's prompt, so that is written
  // straight into the buffer, and not copied there.
  const auto holds_elements = [&](const Carry& carry) {
    return feeds[carry.feed]->is_tensor() && feeds[carry.feed]->tensor().rank() > 0 &&
           (feeds[carry.feed]->tensor().size() > 0 || call.stream->decoder);
  };
  if (!std::ranges::all_of(carries_, holds_elements)) return {};
  if (const uint64_t refusals = refusals_;
      refusals > kPatience && !std::has_single_bit(refusals) && refusals % kLongestPause != 0) {
    ++refusals_;
    return {};
  }

  const StatefulProgram& program = ProgramFrom(with_request);
  for (const State& state : program.states()) {
    if (state.grows()) continue;
    const auto address_of = [](const NamedBlob& input) { return &input.blob; };
    Unshare(std::ranges::find(call.own_inputs, feeds[state.feed->id], address_of)->blob);
  }
  std::optional<std::vector<Blob>> results = program.Run(feeds, caller);
  refusals_ = results ? 0 : refusals_ + 1;
  return results;
}

bool InPlaceCalls::Updates(size_t fetch) const {
  return std::ranges::binary_search(carries_, fetch, {}, &Carry::fetch);
}

const StatefulProgram& InPlaceCalls::ProgramFrom(Requester with_request) {
  std::unique_lock lock(mutex_);
  if (program_ != nullptr) return *program_;
  lock.unlock();
  std::unique_ptr<const StatefulProgram> program;
  with_request([&](const GraphRequest& request) {
    program = std::make_unique<StatefulProgram>(runtime_, request,
                                                [&](Graph& graph) { return KeepStateInPlace(graph, carries_); });
  });
  lock.lock();
  if (program_ == nullptr) program_ = std::move(program);
  return *program_;
}

}  // namespace caffe2_lite
