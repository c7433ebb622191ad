// Operators between maps and tensors.
#include <algorithm>
#include <array>
#include <functional>
#include <utility>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/net/list_argument.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/common/bytes.h"
#include "operators/common/converter.h"
#include "operators/common/key_index.h"
#include "operators/common/work_meter.h"
#include "operators/ml/samples.h"

namespace caffe2_lite {
namespace {

// A matrix of one row, with each value in its column or, if that is kAbsent, nowhere. The rest is zero or empty.
Tensor Scattered(const Tensor& values, std::span<const int64_t> columns, int64_t width) {
  const DType dtype = values.dtype();
  Tensor row(dtype, {1, width});
  for (int64_t i = 0; i < values.size(); ++i) {
    if (columns[i] == KeyIndex::kAbsent) continue;
    CopyElements(dtype, AddBytes(values.raw_data(), i * WidthOf(dtype)),
                 AddBytes(row.mutable_raw_data(), columns[i] * WidthOf(dtype)), 1);
  }
  return row;
}

// Each value goes where the vocabulary has its key.
class DictVectorizer final : public DynamicOperator {
 public:
  explicit DictVectorizer(const Args& args)
      : vocabulary_(ListArgument(args, {"string_vocabulary", "int64_vocabulary"})) {}

  void Run(std::span<const Blob* const> inputs, std::span<Blob> outputs, Caller& /*caller*/) const override {
    const auto& [keys, values] = inputs[0]->map();
    outputs[0] = Scattered(values, keys.size() > 0 ? vocabulary_.Find(keys) : Shape(), vocabulary_.size());
  }

  void Sizes(SizeContext& ctx) const { ctx.SetShape(0, Dims{1, vocabulary_.size()}); }

 private:
  KeyIndex vocabulary_;
};

// The values in the order of their keys, or with map_form=SPARSE, in the columns that their keys name.
class CastMap final : public DynamicOperator {
 public:
  explicit CastMap(const Args& args)
      : to_(kTargets[args.Choice("cast_to", {"TO_FLOAT", "TO_STRING", "TO_INT64"})]),
        sparse_(args.Choice("map_form", {"DENSE", "SPARSE"}) == 1),
        width_(args.Int("max_map", 1)) {
    C2L_CHECK(!sparse_ || width_ > 0, "max_map is ", width_, " but must be positive");
  }

  void Run(std::span<const Blob* const> inputs, std::span<Blob> outputs, Caller& /*caller*/) const override {
    const auto& [keys, values] = inputs[0]->map();
    std::vector<int64_t> columns = keys.size() > 0 ? ToInt64s(keys) : Shape();
    std::vector<int64_t> sorted = columns;
    WorkMeter meter;
    std::ranges::sort(sorted, meter.Counting(std::less()));
    for (int64_t& key : columns) {
      meter.Add();
      if (sparse_) {
        C2L_CHECK(key >= 0 && key < width_, "the key ", key, " must be from 0 to below max_map, which is ", width_);
      } else {
        key = std::ranges::lower_bound(sorted, key) - sorted.begin();
      }
    }
    outputs[0] = Scattered(Converted(values, to_), columns, sparse_ ? width_ : keys.size());
  }

  DType Type(const Node& /*node*/, size_t /*output*/) const { return to_; }
  void Sizes(SizeContext& ctx) const { ctx.SetShape(0, Dims{1, sparse_ ? width_ : Dim()}); }

 private:
  static constexpr std::array kTargets = {DType::kFloat32, DType::kString, DType::kInt64};

  DType to_;
  bool sparse_;
  int64_t width_;
};

// A sequence with a map from labels to scores for each sample.
class ZipMap final : public DynamicOperator {
 public:
  explicit ZipMap(const Args& args) : labels_(ListArgument(args, {"classlabels_strings", "classlabels_int64s"})) {}

  void Run(std::span<const Blob* const> inputs, std::span<Blob> outputs, Caller& /*caller*/) const override {
    const Tensor& x = inputs[0]->tensor();
    C2L_CHECK(x.dtype() == DType::kFloat32, "X is ", x.dtype(), " but must be float32");
    const auto [count, columns] = Samples::Of(x.shape());
    C2L_CHECK(columns == labels_.size(), "X has ", columns, " columns but there are ", labels_.size(), " labels");
    Blob::Sequence maps;
    maps.reserve(count);
    for (int64_t i = 0; i < count; ++i) {
      CheckInterrupt();
      Tensor scores = Tensor::Uninitialized(DType::kFloat32, {columns});
      std::copy_n(x.data<float>() + i * columns, columns, scores.mutable_data<float>());
      maps.emplace_back(Blob::Map{labels_, std::move(scores)});
    }
    outputs[0] = Blob(std::move(maps));
  }

  // The sequence counts as a vector without a type.
  static void Axes(AxisContext& ctx) {
    if (ctx.AxisOf(0) != 0 || ctx.Input(0).rank() != 2) return;
    ctx.Keep(0);
    ctx.SetInfos(0, Grown({DType::kUndefined, {ctx.Input(0).shape()[0]}}, 0, ctx.counts()));
  }

 private:
  Tensor labels_;
};

}  // namespace

void RegisterMaps(Registry& registry) {
  registry.Add<CastMap>("CastMap").Types(TypeRuleOf<CastMap>).Sizes(SizeRuleOf<CastMap>);
  registry.Add<DictVectorizer>("DictVectorizer").Sizes(SizeRuleOf<DictVectorizer>);
  registry.Add<ZipMap>("ZipMap").Axes(ZipMap::Axes).Sizes(NoSizes);
}

}  // namespace caffe2_lite
