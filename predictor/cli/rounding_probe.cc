#include "predictor/cli/rounding_probe.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <limits>
#include <memory>
#include <utility>

#include "caffe2_lite/base/name_table.h"
#include "caffe2_lite/execution/prepare_hook.h"
#include "caffe2_lite/graph/exact_layers.h"
#include "caffe2_lite/graph/node_args.h"
#include "caffe2_lite/operator/randomness.h"
#include "operators/common/converter.h"
#include "operators/cpu/tuned/attention.h"
#include "predictor/calls/restarted.h"

namespace caffe2_lite::cli {
namespace {

// The outputs of one run of a kernel. One that is left out is empty.
using Outputs = std::vector<std::optional<Tensor>>;

bool IsFloats(const TensorInfo& info) { return info.dtype == DType::kFloat32 || kHalfTypes.Contains(info.dtype); }

// Tensors that look into the memory of a run.
Outputs ViewsOf(const RunContext& run, const std::vector<TensorInfo>& infos) {
  Outputs views(infos.size());
  for (size_t i = 0; i < infos.size(); ++i) {
    if (IsFloats(infos[i]) && infos[i].size() > 0)
      views[i] = Tensor::Wrap(infos[i].dtype, infos[i].shape, {std::shared_ptr<void>(), run.outputs[i]});
  }
  return views;
}

Outputs Cloned(Outputs outputs) {
  for (std::optional<Tensor>& output : outputs) {
    if (output) output = output->Clone();
  }
  return outputs;
}

bool HaveSameShapes(const Outputs& a, const Outputs& b) {
  return std::ranges::equal(a, b, [](const std::optional<Tensor>& x, const std::optional<Tensor>& y) {
    return x && y ? x->shape() == y->shape() : !x && !y;
  });
}

void AddErrors(const Outputs& actual, const Outputs& expected, ErrorNorms& errors) {
  for (size_t i = 0; i < actual.size(); ++i) {
    if (actual[i] && expected[i]) errors.Add(*actual[i], *expected[i]);
  }
}

void AddProductLocations(const Net& net, NameSet& locations) {
  for (size_t i = 0; i < net.ops.size(); ++i) {
    if (IsProduct(net.ops[i])) locations.Insert(Locate(net, i));
    for (const Net* subnet : SubnetsOf(net.ops[i])) AddProductLocations(*subnet, locations);
  }
}

std::string NameOf(const Node& node) {
  const auto output = std::ranges::find_if(node.outputs, [](const Value* value) { return value != nullptr; });
  return node.origin.name.empty() ? (*output)->name : node.origin.name;
}

// Gives each layer a kernel that holds both precisions. In a first call, each runs both on the same inputs and passes
// on the exact result. In a second, each runs as it usually does, and is compared with that result.
class Probe final : public PrepareHook {
 public:
  explicit Probe(const Net& net) { AddProductLocations(net, product_locations_); }

  Prepared Prepare(const Node& node, FunctionRef<Prepared(Precision)> prepare) override {
    const int64_t watched_before = watched_;
    Prepared fast = prepare(node.precision);
    const bool has_watched_subnet = watched_ > watched_before;
    if (!fast.kernel || has_watched_subnet || !MayRound(node) || std::ranges::none_of(fast.outputs, IsFloats))
      return fast;
    ++watched_;
    Prepared exact = prepare(Precision::kExact);
    Prepared both = {.kernel = {},
                     .outputs = fast.outputs,
                     .scratch_bytes = std::max(fast.scratch_bytes, exact.scratch_bytes),
                     .in_place_inputs = {},
                     .absorbed_inputs = fast.absorbed_inputs & exact.absorbed_inputs,
                     .value = {}};
    both.kernel = [this, layer = &LayerOf(node), infos = fast.outputs, run_fast = std::move(fast.kernel),
                   run_exact = std::move(exact.kernel)](const RunContext& run) {
      run_fast(run);
      if (!is_first_call_) return layer->CompareWithExact(ViewsOf(run, infos));
      const Outputs rounded = Cloned(ViewsOf(run, infos));
      run_exact(run);
      layer->KeepExact(rounded, ViewsOf(run, infos));
    };
    return both;
  }

  void BeginSecondCall() { is_first_call_ = false; }

  std::vector<LayerErrors> Errors() const {
    std::vector<LayerErrors> errors;
    for (const Layer* layer : in_order_) {
      if (!layer->has_run || !layer->IsListed()) continue;
      errors.push_back(layer->errors);
      if (!layer->exact_runs.empty()) errors.back().total.reset();
    }
    return errors;
  }

 private:
  struct Layer {
    // Whatever is seen to round is listed, even if it has no cost rule.
    bool IsListed() const { return is_product || errors.own.error() > 0; }

    void KeepExact(const Outputs& rounded, const Outputs& exact) {
      has_run = true;
      AddErrors(rounded, exact, errors.own);
      exact_runs.push_back(IsListed() ? Cloned(exact) : Outputs());
    }

    void CompareWithExact(const Outputs& actual) {
      if (exact_runs.empty() || !HaveSameShapes(actual, exact_runs.front())) errors.total.reset();
      if (!errors.total) return;
      AddErrors(actual, exact_runs.front(), *errors.total);
      exact_runs.pop_front();
    }

    LayerErrors errors;
    bool is_product = false;
    bool has_run = false;
    std::deque<Outputs> exact_runs = {};  // Those that the second call has yet to reach.
  };

  // An internal operator has no cost rule, but it has the origin of the product that it replaces.
  bool IsProductNode(const Node& node) const {
    const Schema& schema = *node.schema;
    if (schema.cost_rule() != nullptr || FindArgs<FusedAttentionArgs>(node) != nullptr) return true;
    return schema.is_internal() && !schema.is_elementwise() && !schema.moves_data() && node.inputs.size() > 1 &&
           product_locations_.Contains(node.origin.location);
  }

  // A kernel that draws numbers or has a plug-in's state must not run twice. A node of constants is being folded.
  bool MayRound(const Node& node) const {
    const auto is_constant = [](const Value* input) { return input == nullptr || input->constant; };
    if (IsRandom(node.type(), node.args) || node.schema->is_custom() || std::ranges::all_of(node.inputs, is_constant))
      return false;
    return IsProductNode(node) || !(node.schema->is_elementwise() || node.schema->moves_data());
  }

  // The second call may be of another Model, so a node is known by its origin.
  Layer& LayerOf(const Node& node) {
    const auto [layer, is_new] =
        layers_.Add(StrCat(node.type(), ' ', node.origin.location, ' ', NameOf(node)),
                    {{node.type(), NameOf(node), node.precision == Precision::kExact}, IsProductNode(node)});
    if (is_new) in_order_.push_back(&layer);
    return layer;
  }

  NameSet product_locations_;
  NameMap<Layer> layers_;
  std::vector<const Layer*> in_order_;
  int64_t watched_ = 0;
  bool is_first_call_ = true;
};

}  // namespace

void ErrorNorms::Add(const Tensor& actual, const Tensor& expected) {
  const Tensor a = Converted(actual, DType::kFloat64);
  const Tensor e = Converted(expected, DType::kFloat64);
  const std::span<const double> actual_values = a.values<double>();
  for (size_t i = 0; const double y : e.values<double>()) {
    const double x = actual_values[i++];
    if (std::isfinite(x) && std::isfinite(y)) {
      error_squares_ += (x - y) * (x - y);
      squares_ += y * y;
    } else if (x != y && !(std::isnan(x) && std::isnan(y))) {
      error_squares_ = std::numeric_limits<double>::infinity();
    }
  }
}

double ErrorNorms::error() const { return std::sqrt(error_squares_); }

double ErrorNorms::norm() const { return std::sqrt(squares_); }

std::vector<LayerErrors> MeasureLayers(const NetPair& nets, const Options& options, const Call& call) {
  Probe probe(nets.predict);
  // Its Plans hold the probe's kernels.
  const Model probed(nets, options, Device::Use::kRunning);
  probed.Run(call);
  probe.BeginSecondCall();
  Restarted(probed)->Run(call);
  return probe.Errors();
}

}  // namespace caffe2_lite::cli
