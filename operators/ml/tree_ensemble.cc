// TreeEnsemble takes the arguments of ONNX's operator but for `post_transform` and `nodes_hitrates`, and three more
// with which it also serves the older classifier and regressor:
//   leaf_offsets  Leaf i casts the votes in `leaf_targetids` and `leaf_weights` from offset i up to offset i + 1. By
//                 default each leaf casts one.
//   base_values   Added to the aggregated scores: one for each target, or one for all.
//   tree_leafs    Which of the `tree_roots` are leaves. By default none is.
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <limits>
#include <numeric>
#include <utility>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/graph.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/net/list_argument.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/converted_input.h"
#include "operators/ml/forest.h"
#include "operators/ml/samples.h"

namespace caffe2_lite {
namespace {

using Branch = TreeList::Branch;
using Test = TreeList::Test;

// The mode that follows the Tests.
constexpr int64_t kMemberMode = 6;

// The walks that pay for another thread.
constexpr int64_t kMinParallelWalks = 1024;

// A list argument of any numeric type. An absent one is empty.
template <class T>
std::vector<T> Numbers(const Args& args, std::string_view name) {
  const Tensor list = Converted(OptionalListArgument(args, {name}).value_or(Tensor()), DTypeOf<T>());
  return {list.data<T>(), list.data<T>() + list.size()};
}

template <class T>
std::vector<T> Numbers(const Args& args, std::string_view name, size_t count, bool zeros_if_absent = false) {
  std::vector<T> list = Numbers<T>(args, name);
  if (zeros_if_absent && list.empty()) list.resize(count);
  C2L_CHECK(list.size() == count, name, " has ", list.size(), " elements but must have ", count);
  return list;
}

// The node that starts a binary search for the feature among sorted members. Appends the nodes below it.
TreeList::Node SearchNode(TreeList::Node node, std::span<const double> members, std::vector<TreeList::Node>& nodes) {
  if (members.size() <= 1) {
    node.test = members.empty() ? Test::kGreater : Test::kEqual;
    node.split = members.empty() ? std::numeric_limits<double>::infinity() : members[0];
    return node;
  }
  const auto append = [&](std::span<const double> half) {
    nodes.push_back(SearchNode(node, half, nodes));
    return Branch{false, std::ssize(nodes) - 1};
  };
  const size_t middle = members.size() / 2;
  return {Test::kLess,
          false,
          node.feature,
          members[middle],
          append(members.first(middle)),
          append(members.subspan(middle))};
}

// `members` has a set for each node whose mode is kMemberMode, with NaN between them.
void ExpandMembership(std::span<const int64_t> modes, std::vector<double> members, std::vector<TreeList::Node>& nodes) {
  auto begin = members.begin();
  for (size_t i = 0; i < modes.size(); ++i) {
    if (modes[i] != kMemberMode) continue;
    C2L_CHECK(begin != members.end(), "membership_values has no set for node ", i);
    const auto end = std::find_if(begin, members.end(), [](double value) { return std::isnan(value); });
    std::sort(begin, end);
    const TreeList::Node search = SearchNode(nodes[i], {begin, end}, nodes);
    nodes[i] = search;
    begin = end == members.end() ? end : end + 1;
  }
  C2L_CHECK(begin == members.end(), "membership_values has more sets than there are nodes to test them");
}

// The searches for members add nodes, which no branch of the model's own may name.
std::vector<Branch> ReadBranches(const Args& args, std::string_view indices, std::string_view leafs, size_t count) {
  const int64_t nodes = std::ssize(args.Ints("nodes_featureids"));
  const std::vector<int64_t> index = Numbers<int64_t>(args, indices, count);
  const std::vector<int64_t> is_leaf = Numbers<int64_t>(args, leafs, count, /*zeros_if_absent=*/true);
  std::vector<Branch> branches(count);
  for (size_t i = 0; i < count; ++i) {
    C2L_CHECK(is_leaf[i] != 0 || index[i] < nodes, indices, " holds ", index[i], " but there are ", nodes, " nodes");
    branches[i] = {is_leaf[i] != 0, index[i]};
  }
  return branches;
}

std::vector<TreeList::Node> ReadNodes(const Args& args) {
  const std::vector<int64_t> modes = Numbers<int64_t>(args, "nodes_modes");
  const size_t count = modes.size();
  const auto features = Numbers<int64_t>(args, "nodes_featureids", count);
  const auto splits = Numbers<double>(args, "nodes_splits", count);
  const auto nan_is_true = Numbers<int64_t>(args, "nodes_missing_value_tracks_true", count, /*zeros_if_absent=*/true);
  const auto if_true = ReadBranches(args, "nodes_truenodeids", "nodes_trueleafs", count);
  const auto if_false = ReadBranches(args, "nodes_falsenodeids", "nodes_falseleafs", count);
  std::vector<TreeList::Node> nodes(count);
  for (size_t i = 0; i < count; ++i) {
    C2L_CHECK(modes[i] >= 0 && modes[i] <= kMemberMode, "nodes_modes holds ", modes[i], ", which is no mode");
    nodes[i] = {static_cast<Test>(modes[i]), nan_is_true[i] != 0, features[i], splits[i], if_true[i], if_false[i]};
  }
  ExpandMembership(modes, Numbers<double>(args, "membership_values"), nodes);
  return nodes;
}

TreeList ReadTrees(const Args& args) {
  TreeList trees = {.roots = ReadBranches(args, "tree_roots", "tree_leafs", args.Ints("tree_roots").size()),
                    .nodes = ReadNodes(args),
                    .votes = {},
                    .leaf_offsets = args.Ints("leaf_offsets"),
                    .targets = args.Int("n_targets")};
  C2L_CHECK(trees.targets > 0, "n_targets is ", trees.targets, " but must be positive");
  const std::vector<int64_t> targets = args.Ints("leaf_targetids");
  const std::vector<double> weights = Numbers<double>(args, "leaf_weights", targets.size());
  for (size_t i = 0; i < targets.size(); ++i) trees.votes.push_back({targets[i], weights[i]});
  if (trees.leaf_offsets.empty()) {
    trees.leaf_offsets.resize(targets.size() + 1);
    std::iota(trees.leaf_offsets.begin(), trees.leaf_offsets.end(), 0);
  }
  return trees;
}

Forest::Aggregate ReadAggregate(const Args& args) {
  const int64_t number = args.Int("aggregate_function", static_cast<int64_t>(Forest::Aggregate::kSum));
  C2L_CHECK(number >= 0 && number <= static_cast<int64_t>(Forest::Aggregate::kMax), "aggregate_function is ", number,
            " but must be from 0 to 3");
  return static_cast<Forest::Aggregate>(number);
}

// The scores have X's type, or are float32 if that is an integer.
class TreeEnsemble final : public Operator {
 public:
  explicit TreeEnsemble(const Args& args)
      : forest_(ReadTrees(args), ReadAggregate(args)), base_(Numbers<double>(args, "base_values")) {
    if (base_.empty()) base_ = {0};
    C2L_CHECK(base_.size() == 1 || std::ssize(base_) == forest_.targets(), "base_values has ", base_.size(),
              " elements but there are ", forest_.targets(), " targets");
  }

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0, Samples::kTypes);
    const Samples samples = Samples::Of(x.shape);
    C2L_CHECK(samples.features >= forest_.features(), "X has ", samples.features, " features but the trees read ",
              forest_.features());
    return x.dtype == DType::kFloat64 ? PrepareAs<double>(ctx, samples) : PrepareAs<float>(ctx, samples);
  }

  void Sizes(SizeContext& ctx) const { ctx.SetShape(0, Dims{Samples::CountOf(ctx.Input(0)), forest_.targets()}); }

 private:
  template <class T>
  Kernel PrepareAs(PrepareContext& ctx, Samples samples) const {
    const int64_t targets = forest_.targets();
    ctx.SetOutput(0, DTypeOf<T>(), {samples.count, targets});
    const int threads = CheckedMul(samples.count, forest_.trees()) >= kMinParallelWalks ? ctx.threads() : 1;
    const int64_t group = forest_.GroupSize(CeilDiv(samples.count, threads));
    const int64_t tasks = CeilDiv(samples.count, group);
    const int workers = static_cast<int>(std::clamp<int64_t>(tasks, 1, threads));
    const size_t all_scores = ctx.ReserveScratch<double>(CheckedMul(workers * group, targets));
    const int64_t bytes = forest_.ScratchBytes(group);
    const size_t scratch = ctx.ReserveScratch<std::byte>(workers * bytes);
    return [=, this, input = ConvertedInput<T>(ctx, 0)](const RunContext& run) {
      const T* x = input.Load(run);
      ParallelFor(workers, tasks, [&](int64_t task, int worker) {
        const int64_t first = task * group;
        const int64_t count = std::min(group, samples.count - first);
        double* scores = run.Scratch<double>(all_scores) + worker * group * targets;
        forest_.Score(x + first * samples.features, count, samples.features, scores,
                      run.Scratch<std::byte>(scratch) + worker * bytes, tasks == 1 ? run.threads : 1);
        T* y = run.Out<T>(0) + first * targets;
        for (int64_t sample = 0; sample < count; ++sample) {
          for (int64_t i = 0; i < targets; ++i) *y++ = static_cast<T>(*scores++ + base_[base_.size() == 1 ? 0 : i]);
        }
      });
    };
  }

  Forest forest_;
  std::vector<double> base_;
};

}  // namespace

void RegisterTreeEnsemble(Registry& registry) {
  registry.Add<TreeEnsemble>("TreeEnsemble")
      .WidensHalves()
      .Axes(ByRows)
      .Types([](const Node& node, size_t /*output*/) {
        return IndexTypes::kSet.Contains(node.input(0).dtype) ? DType::kFloat32 : node.input(0).dtype;
      })
      .Sizes(SizeRuleOf<TreeEnsemble>);
}

}  // namespace caffe2_lite
