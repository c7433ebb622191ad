#include "predictor/calls/stream_wiring.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/base/describe.h"
#include "caffe2_lite/base/name_search.h"
#include "caffe2_lite/net/dependencies.h"
#include "operators/common/type_argument.h"
#include "operators/recurrent/sequence_shape.h"
#include "predictor/editing/weights.h"

namespace caffe2_lite {
namespace {

using Wire = StreamWiring::Wire;

constexpr std::string_view kAdvice = "; name the outputs and inputs that the stream is to carry";

// One pair of the options, which may have a "*" on each side.
void AddPairs(const std::string& output, const std::string& input, const Signature& signature,
              std::vector<Wire>& wires) {
  if (signature.HasBlob(output) || std::ranges::count(output, '*') != 1) {
    signature.CheckName(output, "carry");
    signature.CheckName(input, "carry to");
    wires.push_back({output, input});
    return;
  }
  C2L_CHECK(std::ranges::count(input, '*') == 1, Quoted(output), " has one *, so ", Quoted(input),
            " must have one too");
  const std::string_view prefix = std::string_view(output).substr(0, output.find('*'));
  const std::string_view suffix = std::string_view(output).substr(prefix.size() + 1);
  const size_t before = wires.size();
  std::vector<std::string> names;
  for (const ValueInfo& candidate : signature.outputs()) {
    const std::string& name = names.emplace_back(candidate.name);
    if (name.size() + 1 < output.size() || !name.starts_with(prefix) || !name.ends_with(suffix)) continue;
    std::string partner = input;
    partner.replace(input.find('*'), 1, name, prefix.size(), name.size() + 1 - output.size());
    signature.CheckName(partner, StrCat("carry ", Quoted(name), " to"));
    wires.push_back({name, std::move(partner)});
  }
  C2L_CHECK(wires.size() > before, "there is no output like ", Quoted(output), " to carry", Suggestions(output, names));
}

bool HasRecurrentSubnet(const Op& op) {
  const auto recurs = [](const Op& inner) { return inner.type == kRecurrentType || HasRecurrentSubnet(inner); };
  return std::ranges::any_of(SubnetsOf(op),
                             [&](const Net* subnet) { return std::ranges::any_of(subnet->ops, recurs); });
}

// A state has the name by which the step net knows it.
std::vector<Wire> InnerWires(const Net& net, const Signature& signature) {
  std::vector<Wire> wires;
  NameSet taken;
  const auto unused = [&](std::string name) {
    while (name.empty() || signature.HasBlob(name) || !taken.Insert(name)) name += '_';
    return name;
  };
  for (size_t position = 0; position < net.ops.size(); ++position) {
    const Op& op = net.ops[position];
    C2L_CHECK(!HasRecurrentSubnet(op), "a stream cannot reach the recurrent state inside ", Locate(net, position),
              kAdvice);
    if (op.type != kRecurrentType) continue;
    C2L_CHECK(!op.args.Bool("reverse", false), Locate(net, position),
              " reads its sequence backwards, so it cannot be fed in chunks");
    const std::vector<std::string>& parameters = op.args.GetNet("step_net")->inputs;
    for (size_t index = 0; index + 1 < parameters.size(); ++index) {
      const std::string& name = parameters[index + 1];
      wires.push_back({unused(name + "/final"), unused(name), {{position, index}}});
    }
  }
  C2L_CHECK(!wires.empty(), "the model has no RNN, LSTM or GRU", kAdvice);
  return wires;
}

std::string& Slot(std::vector<std::string>& operands, size_t index) {
  operands.resize(std::max(operands.size(), index + 1));
  return operands[index];
}

// The operators that must run for `results`, when `feeds` are given.
Net PartFor(const Net& net, std::span<const std::string> feeds, std::vector<std::string> results) {
  Net part = {.name = net.name, .outputs = std::move(results)};
  for (const size_t position : OpsNeededFor(net, feeds, part.outputs)) part.ops.push_back(net.ops[position]);
  return part;
}

}  // namespace

StreamWiring::StreamWiring(const Net& predict, const Signature& signature, const StreamOptions& options) {
  if (options.carry.empty()) wires = InnerWires(predict, signature);
  for (const auto& [output, input] : options.carry) AddPairs(output, input, signature, wires);
  for (NameSet inputs; const Wire& wire : wires) {
    C2L_CHECK(inputs.Insert(wire.input), "two outputs are carried to ", Quoted(wire.input));
    C2L_CHECK(signature.FindInput(wire.output) == nullptr || signature.FindOutput(wire.input) == nullptr,
              Quoted(wire.output), " is an input and ", Quoted(wire.input),
              " an output, but the output must come first");
  }
}

const Wire* StreamWiring::FindInput(std::string_view name) const {
  const auto found = std::ranges::find(wires, name, &Wire::input);
  return found != wires.end() ? &*found : nullptr;
}

std::vector<std::string> StreamWiring::UncarriedOf(const std::vector<std::string>& outputs) const {
  std::vector<std::string> rest = outputs;
  std::erase_if(rest, [&](const std::string& name) { return std::ranges::count(wires, name, &Wire::output) > 0; });
  return rest.empty() ? outputs : rest;
}

void StreamWiring::ExposeInnerStates(Net& predict, FunctionRef<bool(const std::string&)> is_fed) const {
  std::vector<Op> ops = std::exchange(predict.ops, {});
  auto wire = wires.begin();
  for (size_t position = 0; position < ops.size(); ++position) {
    Op& op = ops[position];
    // The state of a model in halves passes from call to call as it does from step to step: in float32.
    std::vector<Op> widenings;
    for (; wire != wires.end() && wire->inner && wire->inner->op == position; ++wire) {
      if (is_fed(wire->input)) {
        predict.ops.push_back(
            {"CastLike", {wire->input, op.inputs[0]}, {wire->output}, {{"may_stay_wide", int64_t{1}}}});
        predict.ops.back().device = op.device;
        Slot(op.inputs, SequenceShape::kFirstState + wire->inner->index) = wire->output;
      }
      std::string& result = Slot(op.outputs, 1 + wire->inner->index);
      if (result.empty()) result = wire->output;
      widenings.push_back({.type = "WidenHalves", .inputs = {result}, .outputs = {wire->output}, .device = op.device});
    }
    predict.ops.push_back(std::move(op));
    std::ranges::move(widenings, std::back_inserter(predict.ops));
  }
}

void StreamWiring::CheckNoFeedIsPassedOver(const Net& predict, const GraphRequest& request) const {
  std::vector<std::string> feeds;
  feeds.reserve(request.feeds.size());
  for (const Feed& feed : request.feeds) feeds.push_back(feed.name);
  std::vector<std::string> first_states;
  for (const Wire& wire : wires) {
    if (!wire.inner || std::ranges::count(feeds, wire.input) == 0) continue;
    const std::vector<std::string>& inputs = predict.ops[wire.inner->op].inputs;
    if (const size_t input = SequenceShape::kFirstState + wire.inner->index; input < inputs.size())
      first_states.push_back(inputs[input]);
  }
  const auto sources_of = [&](const Net& net, std::vector<std::string> results) {
    return FreeNames(PartFor(*request.init, feeds, FreeNames(PartFor(net, feeds, std::move(results)))));
  };
  const std::vector<std::string> read = sources_of(request.net, request.fetches);
  for (const std::string& name : sources_of(predict, std::move(first_states))) {
    C2L_CHECK(std::ranges::count(feeds, name) == 0 || std::ranges::count(read, name) > 0, Quoted(name),
              " only gives a recurrence its first state, and the stream now has a state of its own; leave it out, or "
              "reset the stream to begin again");
  }
}

void StreamWiring::CheckInnerState(const Net& predict, const Wire& wire, const Blob& state) {
  const int64_t units = predict.ops[wire.inner->op].args.Int("hidden_size");
  const bool fits = state.is_tensor() && kRealTypes.Contains(state.tensor().dtype()) && state.tensor().rank() == 2 &&
                    state.tensor().shape()[1] == units;
  C2L_CHECK(fits, "the state ", Quoted(wire.input), " is ", Describe(state), ", but ", Locate(predict, wire.inner->op),
            " keeps floats of shape [batch,", units, "]");
}

// The cells, and the sizes of the matrices that the model stores for them and for all that comes before. How an
// importer spells the rest may change between releases.
std::string StreamWiring::DescribeArchitecture(const NetPair& nets) const {
  Net predict = nets.predict;
  ExposeInnerStates(predict, [](const std::string& /*name*/) { return false; });
  std::vector<std::string> states;
  states.reserve(wires.size());
  for (const Wire& wire : wires) states.push_back(wire.output);
  const Net part = PartFor(predict, {}, std::move(states));
  std::vector<std::string> cells;
  for (const Op& op : part.ops) {
    if (op.type != kRecurrentType || op.args.GetNet("step_net")->ops.empty()) continue;
    cells.push_back(StrCat(op.args.GetNet("step_net")->ops.back().type, " of ", op.args.Int("hidden_size")));
  }
  std::map<int64_t, int64_t> counts;
  for (const Op& op : PartFor(nets.init, {}, FreeNames(part)).ops) {
    const Tensor* const weight = StoredTensor(op);
    if (weight != nullptr && std::ranges::count_if(weight->shape(), [](int64_t size) { return size > 1; }) > 1)
      ++counts[weight->size()];
  }
  std::vector<std::string> matrices;
  matrices.reserve(counts.size());
  for (const auto& [size, count] : counts) matrices.push_back(StrCat(count, " of ", size));
  return StrCat("cells [", Join(cells, ", "), "] and matrices [", Join(matrices, ", "), " elements]");
}

}  // namespace caffe2_lite
