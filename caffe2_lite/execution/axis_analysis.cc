#include "caffe2_lite/execution/axis_analysis.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <utility>

#include "caffe2_lite/base/budget.h"
#include "caffe2_lite/execution/evaluate.h"
#include "caffe2_lite/execution/subnet.h"

namespace caffe2_lite {
namespace {

using Form = AxisFact::Form;
using Inputs = std::span<const Track* const>;

// What is computed in each trial: lists of sizes, and larger tensors only if they could be indices.
constexpr int64_t kMaxListed = 256;
constexpr int64_t kMaxIndices = 1 << 21;

bool IsWorthComputing(const TensorInfo& info) {
  return info.size() <= (IndexTypes::kSet.Contains(info.dtype) ? kMaxIndices : kMaxListed);
}

bool AreEqual(const Tensor& a, const Tensor& b) {
  return InfoOf(a) == InfoOf(b) && a.dtype() != DType::kString &&
         (a.size() == 0 || std::memcmp(a.raw_data(), b.raw_data(), a.nbytes()) == 0);
}

bool IsUniform(std::span<const TensorInfo> infos) {
  return std::ranges::all_of(infos, [&](const TensorInfo& info) { return info == infos[0]; });
}

void Inherit(const std::string& from, std::string& to) {
  if (to.empty()) to = from;
}

void Build(const GraphRequest& request, Graph& graph) {
  BuildGraph(request, graph);
  for (const Node& node : graph.nodes()) {
    if (!node.schema->is_dynamic()) SubnetCompiler::CompileFor(graph.runtime(), node);
  }
}

// One Question on its way through a graph and its subnets.
class Tracer {
 public:
  Tracer(Runtime& runtime, Caller& caller, const AxisAnalysis::Question& question)
      : runtime_(runtime),
        caller_(caller),
        trials_(question.trials),
        counts_(trials_.counts),
        carried_type_(question.carried),
        may_drop_axis_(question.may_drop_axis) {}

  bool skips_indices() const { return skips_indices_; }

  Track TrackOf(const AxisAnalysis::Input& feed) const {
    if (!feed.info) return {};
    if (!feed.axis) return {{}, std::vector(counts_.size(), *feed.info)};
    return {{Form::kAlong, *feed.axis}, Grown(*feed.info, *feed.axis, counts_)};
  }

  // `carried` is null in a subnet.
  std::vector<Track> Trace(const Graph& graph, std::vector<Track> feeds, std::vector<AxisAnalysis::Carried>* carried) {
    std::vector<Track> tracks = std::move(feeds);  // They are the Graph's first values.
    tracks.resize(graph.values().size());
    for (const Value& value : graph.values()) {
      if (const Tensor* tensor = value.tensor()) {
        tracks[value.id] = {{}, std::vector(counts_.size(), InfoOf(*tensor)), std::vector(counts_.size(), *tensor)};
      }
    }
    for (const Node& node : graph.nodes()) {
      CheckInterrupt();
      std::vector<const Track*> inputs;
      inputs.reserve(node.inputs.size());
      for (const Value* input : node.inputs) inputs.push_back(input != nullptr ? &tracks[input->id] : nullptr);
      const bool is_carried = carried != nullptr && node.type() == carried_type_;
      if (is_carried) carried->push_back({node.origin.location, *inputs[0]});
      std::vector<Track> outputs = Visit(node, inputs, is_carried);
      for (size_t i = 0; i < outputs.size(); ++i) {
        if (node.outputs[i] != nullptr) tracks[node.outputs[i]->id] = std::move(outputs[i]);
      }
    }
    std::vector<Track> fetches;
    for (const Value* fetch : graph.fetches()) fetches.push_back(tracks[fetch->id]);
    return fetches;
  }

 private:
  std::vector<Track> TraceSubnet(const Net& net, std::vector<Track> feeds, const Node& owner, Inputs inputs) {
    C2L_CHECK(feeds.size() == net.inputs.size(), "the subnet takes other parameters");
    GraphRequest request = {net, {}, net.outputs, [](const std::string&) -> const Blob* { return nullptr; }};
    for (const std::string& name : net.inputs) request.feeds.push_back({name});
    for (size_t input = inputs.size() - owner.captures.size(); const std::string& name : owner.captures) {
      if (std::ranges::count(net.inputs, name) == 0) {
        request.feeds.push_back({name});
        feeds.push_back(*inputs[input]);
      }
      ++input;
    }
    Graph graph(runtime_);
    Build(request, graph);
    return Trace(graph, std::move(feeds), nullptr);
  }

  std::vector<Track> Visit(const Node& node, Inputs inputs, bool is_carried) {
    std::vector<Track> outputs(node.outputs.size());
    const auto trace = [&](const Net& net, std::vector<Track> parameters) {
      return TraceSubnet(net, std::move(parameters), node, inputs);
    };
    AxisContext ctx(runtime_, node, trials_, inputs, outputs, trace);
    if (!node.schema->is_dynamic()) Prepare(node, inputs, ctx, outputs);
    const bool is_ruled = ApplyRule(node, inputs, ctx, outputs);
    const AxisFact fact = FactFrom(node, inputs, ctx.findings(), is_ruled, is_carried);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (node.outputs[i] == nullptr || (is_ruled && ctx.findings().is_given[i])) continue;
      outputs[i].fact = fact;
      if (fact.form == Form::kAlong && ctx.findings().is_last[i]) outputs[i].fact.form = Form::kLast;
      HoldAgainstShapes(node, outputs[i]);
      if (may_drop_axis_ && outputs[i].fact.mixer == node.origin.location && !ActsAcross(node, inputs, outputs[i]))
        outputs[i].fact.mixer = fact.mixer;
    }
    return outputs;
  }

  // Gives the outputs their shapes as far as the operator takes those of the trials, and their values if it can.
  void Prepare(const Node& node, Inputs inputs, const AxisContext& ctx, std::span<Track> outputs) {
    const auto all = [&](auto holds) {
      return std::ranges::all_of(inputs, [&](const Track* input) { return input == nullptr || holds(*input); });
    };
    const bool is_same = all([](const Track& input) { return input.fact.form == Form::kSame; });
    const bool has_values = !node.schema->is_random() && all([](const Track& input) { return !input.values.empty(); });
    const bool has_true_shapes = all([](const Track& input) { return !input.fact.padding; });
    try {
      for (int trial = 0; trial < (is_same ? 1 : ctx.trials()); ++trial) {
        PrepareContext preparing = ctx.Preparing(trial);
        const Prepared prepared = preparing.Finish(static_cast<const Operator&>(*node.op).Prepare(preparing));
        for (size_t i = 0; i < outputs.size(); ++i) outputs[i].infos.push_back(prepared.outputs[i]);
        if (prepared.value && has_true_shapes) {
          outputs[0].values.push_back(*prepared.value);
        } else if (has_values && std::ranges::all_of(prepared.outputs, IsWorthComputing)) {
          Compute(node, inputs, trial, outputs);
        } else {
          skips_indices_ |= has_values && !is_same && IndexTypes::kSet.Contains(prepared.outputs[0].dtype);
        }
      }
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the outputs then lack this trial and the later ones.
    }
    for (Track& output : outputs) {
      if (is_same && !output.infos.empty()) output.infos.resize(counts_.size(), TensorInfo(output.infos[0]));
      if (is_same && !output.values.empty()) output.values.resize(counts_.size(), Tensor(output.values[0]));
      if (output.values.size() != counts_.size()) output.values.clear();
    }
  }

  void Compute(const Node& node, Inputs inputs, int trial, std::span<Track> outputs) {
    std::vector<Blob> blobs(inputs.size());
    std::vector<const Blob*> operands(inputs.size());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i] != nullptr) operands[i] = &(blobs[i] = inputs[i]->values[trial]);
    }
    const std::vector<Blob> results = Evaluate(runtime_, node, operands, caller_);
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i].is_tensor()) outputs[i].values.push_back(results[i].tensor());
    }
  }

  // Returns whether there is a rule, and it has had its say.
  static bool ApplyRule(const Node& node, Inputs inputs, AxisContext& ctx, std::span<const Track> outputs) try {
    const AxisRule& rule = node.schema->axis_rule();
    const auto lacks_shape = [](const Track* input) { return input != nullptr && input->infos.empty(); };
    if ((!rule && !node.schema->is_elementwise()) || std::ranges::any_of(inputs.first(ctx.num_inputs()), lacks_shape) ||
        (!node.schema->is_dynamic() && outputs[0].infos.empty())) {
      return false;
    }
    rule ? rule(ctx) : KeepsEveryInput(ctx);
    return true;
  } catch (const Error&) {
    return false;
  }

  // What the inputs and the rule make of the outputs, before their shapes are looked at.
  static AxisFact FactFrom(const Node& node, Inputs inputs, const AxisContext::Findings& findings, bool is_ruled,
                           bool is_carried) {
    AxisFact fact = {.padding = findings.padding};
    bool has_last = false;
    bool has_others = false;
    bool is_mixed = false;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i] == nullptr || findings.ignored[i]) continue;
      const AxisFact& input = inputs[i]->fact;
      // A count is no fault until it reaches the data.
      if (input.form != Form::kCounted) Inherit(input.mixer, fact.mixer);
      Inherit(input.looks_back, fact.looks_back);
      has_last |= input.form == Form::kLast;
      if (input.form == Form::kSame || input.form == Form::kLast) continue;
      has_others = true;
      is_mixed |= !is_ruled || !findings.vouched[i];
    }
    if (findings.looks_back && !is_carried) Inherit(node.origin.location, fact.looks_back);
    if (!findings.outers.empty()) fact.outer = findings.outers[0];
    is_mixed |= std::ranges::count(findings.outers, fact.outer) < std::ssize(findings.outers);
    is_mixed |= has_last && has_others;
    // One draw would serve all the positions.
    is_mixed |= node.schema->is_random() && !has_others;
    fact.form = is_mixed ? Form::kMixed : has_others ? Form::kAlong : has_last ? Form::kLast : Form::kSame;
    return fact;
  }

  // Of a node that mixes the positions: whether it may do more than pick the only one, or join it to another feed.
  bool ActsAcross(const Node& node, Inputs inputs, const Track& output) const {
    const bool is_hidden = node.schema->is_dynamic() && output.infos.empty();
    if (output.fact.form != Form::kMixed || (output.infos.size() != counts_.size() && !is_hidden)) return false;
    int64_t along = 0;
    bool has_other_data = false;
    bool reorders = false;
    for (const Track* input : inputs) {
      if (input == nullptr) continue;
      if (input->infos.empty()) return false;
      const bool is_along = input->fact.form == Form::kAlong;
      along += is_along ? input->infos[0].size() : 0;
      reorders |= is_along && input->infos == output.infos;
      has_other_data |= !is_along && input->values.empty();
    }
    if (along == 0) return false;
    if (is_hidden || !node.schema->moves_data() || reorders) return true;
    const int64_t size = output.infos[0].size();
    return size == 0 || (size > along && !has_other_data);
  }

  void HoldAgainstShapes(const Node& node, Track& output) const {
    AxisFact& fact = output.fact;
    const std::vector<Tensor>& values = output.values;
    if (!values.empty() && (fact.form == Form::kSame || std::ranges::all_of(values, [&](const Tensor& value) {
                              return AreEqual(value, values[0]);
                            }))) {
      fact = {};
      return;
    }
    const bool has_shapes = output.infos.size() == counts_.size();
    if (fact.form == Form::kAlong) {
      const std::optional<int> axis = GrowingAxis(output.infos, counts_);
      fact.axis = axis.value_or(0);
      if (!axis) fact.form = Form::kMixed;
    } else if (fact.form == Form::kLast && !(has_shapes && IsUniform(output.infos))) {
      fact.form = Form::kMixed;
    }
    if (fact.form == Form::kMixed && !values.empty()) {
      fact = {.form = Form::kCounted, .mixer = node.origin.location};
    } else if (fact.form == Form::kMixed || !has_shapes) {
      Inherit(node.origin.location, fact.mixer);
    } else if (!fact.padding) {
      fact.mixer.clear();
    }
  }

  Runtime& runtime_;
  Caller& caller_;
  const AxisTrials& trials_;
  std::span<const int64_t> counts_;
  std::string_view carried_type_;
  bool may_drop_axis_;
  bool skips_indices_ = false;
};

}  // namespace

AxisAnalysis::AxisAnalysis(const GraphRequest& request)
    : runtime_({.threads = 1, .optimize = false}), caller_(runtime_), graph_(runtime_) {
  Build(request, graph_);
}

AxisAnalysis::Answer AxisAnalysis::Follow(const Question& question) {
  // The tensors of a trial are only described, so they may be larger than memory.
  Limits limits = CurrentLimits();
  limits.memory = std::numeric_limits<int64_t>::max();
  const Budget budget(limits);
  Tracer tracer(runtime_, caller_, question);
  std::vector<Track> feeds;
  feeds.reserve(question.feeds.size());
  for (const Input& feed : question.feeds) feeds.push_back(tracer.TrackOf(feed));
  Answer answer;
  answer.fetches = tracer.Trace(graph_, std::move(feeds), &answer.carried);
  answer.skips_indices = tracer.skips_indices();
  return answer;
}

}  // namespace caffe2_lite
