// Operators that look each element up in a list.
#include <algorithm>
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

namespace caffe2_lite {
namespace {

// Maps keys to values, and anything else to a fallback.
class Table {
 public:
  Table(const Tensor& keys, Tensor values, const Tensor& fallback)
      : keys_(keys), values_(std::move(values)), fallback_(Converted(fallback, values_.dtype())) {
    C2L_CHECK(keys.size() == values_.size(), "there are ", keys.size(), " keys but ", values_.size(), " values");
    C2L_CHECK(fallback.size() == 1, "the default has ", fallback.size(), " elements but must have one");
  }

  Kernel Prepare(PrepareContext& ctx) const {
    const TensorInfo& x =
        ctx.Input(0, IndexTypes::kSet.Contains(keys_.dtype()) ? IndexTypes::kSet : TypeSet{keys_.dtype()});
    ctx.SetOutput(0, values_.dtype(), x.shape);
    const size_t scratch = ctx.ReserveScratch<int64_t>(x.size());
    return [this, scratch, dtype = x.dtype, size = x.size()](const RunContext& run) {
      auto* const positions = run.Scratch<int64_t>(scratch);
      keys_.Find(dtype, run.In(0), size, positions);
      DispatchByWidth(values_.dtype(), [&]<class T>() {
        WorkMeter meter;
        std::transform(positions, positions + size, run.Out<T>(0), [&](int64_t at) {
          meter.Add();
          return at == KeyIndex::kAbsent ? *static_cast<const T*>(fallback_.raw_data())
                                         : static_cast<const T*>(values_.raw_data())[at];
        });
      });
    };
  }

  DType dtype() const { return values_.dtype(); }

 private:
  KeyIndex keys_;
  Tensor values_;
  Tensor fallback_;
};

// The fallback for values of this type. Converters also write those of the other types, which have no effect.
Tensor DefaultFor(const Args& args, DType dtype) {
  Tensor string = ListTensor<std::string>({args.String("default_string", "_Unused")});
  const Tensor integer = ListTensor<int64_t>({args.Int("default_int64", -1)});
  const Tensor real = ListTensor<float>({args.Float("default_float", -0.F)});
  if (args.Has("default_tensor")) return args.GetTensor("default_tensor");
  if (dtype == DType::kString) return string;
  return FloatTypes::kSet.Contains(dtype) ? real : integer;
}

Table MakeTable(const Args& args, const Tensor& keys, const Tensor& values) {
  return {keys, values, DefaultFor(args, values.dtype())};
}

class LabelEncoder final : public Operator {
 public:
  explicit LabelEncoder(const Args& args)
      : table_(MakeTable(args, ListArgument(args, {"keys_strings", "keys_int64s", "keys_floats", "keys_tensor"}),
                         ListArgument(args, {"values_strings", "values_int64s", "values_floats", "values_tensor"}))) {}

  Kernel Prepare(PrepareContext& ctx) const override { return table_.Prepare(ctx); }

  DType Type(const Node& /*node*/, size_t /*output*/) const { return table_.dtype(); }

 private:
  Table table_;
};

// Strings to integers, or back.
class CategoryMapper final : public Operator {
 public:
  explicit CategoryMapper(const Args& args)
      : CategoryMapper(args, ListTensor(args.Strings("cats_strings")), ListTensor(args.Ints("cats_int64s"))) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    return (ctx.Input(0).dtype == DType::kString ? to_integers_ : to_strings_).Prepare(ctx);
  }

  static DType Type(const Node& node, size_t /*output*/) {
    const DType from = node.input(0).dtype;
    return from == DType::kUndefined ? from : from == DType::kString ? DType::kInt64 : DType::kString;
  }

 private:
  CategoryMapper(const Args& args, const Tensor& strings, const Tensor& integers)
      : to_integers_(MakeTable(args, strings, integers)), to_strings_(MakeTable(args, integers, strings)) {}

  Table to_integers_;
  Table to_strings_;
};

class OneHotEncoder final : public Operator {
 public:
  explicit OneHotEncoder(const Args& args)
      : categories_(ListArgument(args, {"cats_strings", "cats_int64s"})), allows_unknown_(args.Bool("zeros", true)) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    const TensorInfo& x = ctx.Input(0);
    categories_.CheckComparable(x.dtype);
    Shape shape = x.shape;
    shape.push_back(categories_.size());
    ctx.SetOutput(0, DType::kFloat32, std::move(shape));
    const size_t scratch = ctx.ReserveScratch<int64_t>(x.size());
    return [this, scratch, dtype = x.dtype, size = x.size()](const RunContext& run) {
      auto* const positions = run.Scratch<int64_t>(scratch);
      categories_.Find(dtype, run.In(0), size, positions);
      WorkMeter meter;
      for (int64_t i = 0; i < size; ++i) {
        meter.Add(categories_.size());
        std::fill_n(run.Out<float>(0) + i * categories_.size(), categories_.size(), 0);
        if (positions[i] != KeyIndex::kAbsent) {
          run.Out<float>(0)[i * categories_.size() + positions[i]] = 1;
        } else if (!allows_unknown_) {
          FailOnUnknown(dtype, AddBytes(run.In(0), i * WidthOf(dtype)));
        }
      }
    };
  }

  void Sizes(SizeContext& ctx) const { ctx.SetShape(0, ctx.ShapeThen(0, categories_.size())); }

 private:
  [[noreturn]] static void FailOnUnknown(DType dtype, const void* element) {
    Tensor unknown(dtype, {});
    CopyElements(dtype, element, unknown.mutable_raw_data(), 1);
    Fail("X holds ", Quoted(*Converted(unknown, DType::kString).data<std::string>()), ", which is no known category");
  }

  KeyIndex categories_;
  bool allows_unknown_;
};

}  // namespace

void RegisterCategories(Registry& registry) {
  registry.Add<CategoryMapper>("CategoryMapper").Elementwise().Types(CategoryMapper::Type);
  registry.Add<LabelEncoder>("LabelEncoder").Elementwise().Types(TypeRuleOf<LabelEncoder>);
  registry.Add<OneHotEncoder>("OneHotEncoder")
      .Axes(KeepsFirstInput)
      .Types(Gives(DType::kFloat32))
      .Sizes(SizeRuleOf<OneHotEncoder>);
}

}  // namespace caffe2_lite
