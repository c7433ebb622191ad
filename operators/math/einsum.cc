// Einsum as a series of batched matrix products, from left to right. An operand is copied only if its axes do not
// already lie as a product needs them.
#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "caffe2_lite/graph/axis_rule.h"
#include "caffe2_lite/graph/size_rule.h"
#include "caffe2_lite/graph/type_rule.h"
#include "caffe2_lite/operator/registry.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/arithmetic.h"
#include "operators/common/bytes.h"
#include "operators/common/converter.h"
#include "operators/common/strided_copy.h"
#include "operators/math/einsum_equation.h"
#include "operators/nn/product.h"

namespace caffe2_lite {
namespace {

using Labels = EinsumEquation::Labels;

// The multiply-adds that pay for another thread.
constexpr double kMinParallelWork = 1 << 18;

Labels operator+(Labels a, const Labels& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

// An input, or a place in scratch memory.
struct Buffer {
  int input = -1;
  size_t scratch = 0;

  const void* Read(const RunContext& run) const { return input >= 0 ? run.In(input) : Write(run); }
  void* Write(const RunContext& run) const { return run.Scratch<std::byte>(scratch); }
};

// A view whose axes are labels. A diagonal has the sum of its axes' strides, and an axis of size 1 is left out.
struct Term {
  Buffer buffer;
  Labels labels = {};
  std::map<int, int64_t> strides = {};

  bool Has(int label) const { return strides.contains(label); }
  Shape StridesAlong(const Labels& order) const {
    Shape result;
    for (const int label : order) result.push_back(Has(label) ? strides.at(label) : 0);
    return result;
  }
};

Term DenseTerm(Buffer buffer, const Labels& labels, const Shape& shape) {
  Term term = {buffer};
  const Shape strides = StridesOf(shape);
  for (size_t axis = 0; axis < labels.size(); ++axis) {
    if (shape[axis] == 1) continue;
    if (!term.Has(labels[axis])) term.labels.push_back(labels[axis]);
    term.strides[labels[axis]] += strides[axis];
  }
  return term;
}

// Builds the steps that compute one Einsum.
class Contraction {
 public:
  Contraction(PrepareContext& ctx, EinsumEquation::Binding binding)
      : ctx_(ctx),
        binding_(std::move(binding)),
        dtype_(ProductTypes::kSet.Contains(ctx.Input(0).dtype) ? ctx.Input(0).dtype : DType::kInt32) {}

  Kernel Build() && {
    ctx_.SetOutput(0, ctx_.Input(0).dtype, ShapeOf(binding_.output));
    Term result = SumOut(Load(0), NeededAfter(0));
    for (int i = 1; i < ctx_.num_inputs(); ++i) {
      const Labels needed = NeededAfter(i);
      const Term next = SumOut(Load(i), needed + result.labels);
      result = Multiply(SumOut(result, needed + next.labels), next, needed);
    }
    Store(result);
    return [steps = std::move(steps_)](const RunContext& run) {
      for (const Kernel& step : steps) step(run);
    };
  }

 private:
  Shape ShapeOf(const Labels& labels) const {
    Shape shape;
    for (const int label : labels) shape.push_back(binding_.sizes[label]);
    return shape;
  }
  int64_t SizeOf(const Labels& labels) const { return NumElements(ShapeOf(labels)); }
  Buffer Allocate(int64_t size) { return {-1, ctx_.ReserveScratch<std::byte>(CheckedMul(size, WidthOf(dtype_)))}; }

  Labels NeededAfter(int input) const {
    Labels needed = binding_.output;
    for (int i = input + 1; i < ctx_.num_inputs(); ++i) needed = needed + binding_.inputs[i];
    return needed;
  }

  // Integers too narrow for the product pass through int32, which wraps to the same result.
  Term Load(int input) {
    const TensorInfo& x = ctx_.Input(input);
    Buffer buffer = {input};
    if (x.dtype != dtype_) {
      buffer = Allocate(x.size());
      steps_.emplace_back([=, size = x.size(), convert = Converter(x.dtype, dtype_)](const RunContext& run) {
        convert(run.In(input), buffer.Write(run), size, run.threads);
      });
    }
    return DenseTerm(buffer, binding_.inputs[input], x.shape);
  }

  void Store(const Term& term) {
    const TensorInfo& y = ctx_.Output(0);
    if (y.dtype == dtype_) {
      const StridedCopy copy(dtype_, y.shape, {term.StridesAlong(binding_.output)});
      steps_.emplace_back(
          [=, from = term.buffer](const RunContext& run) { copy(from.Read(run), run.Out(0), run.threads); });
      return;
    }
    const Buffer wide = Arrange(term, binding_.output);
    steps_.emplace_back([=, size = y.size(), convert = Converter(dtype_, y.dtype)](const RunContext& run) {
      convert(wide.Read(run), run.Out(0), size, run.threads);
    });
  }

  bool IsDense(const Term& term, const Labels& order) const {
    return term.StridesAlong(order) == StridesOf(ShapeOf(order));
  }

  Buffer Arrange(const Term& term, const Labels& order) {
    if (IsDense(term, order)) return term.buffer;
    const Buffer to = Allocate(SizeOf(order));
    const StridedCopy copy(dtype_, ShapeOf(order), {term.StridesAlong(order)});
    steps_.emplace_back(
        [=, from = term.buffer](const RunContext& run) { copy(from.Read(run), to.Write(run), run.threads); });
    return to;
  }

  // A sum is a product with ones.
  Term SumOut(const Term& term, const Labels& needed) {
    Labels summed = term.labels;
    std::erase_if(summed, [&](int label) { return std::ranges::count(needed, label) > 0; });
    if (summed.empty()) return term;
    const int64_t size = SizeOf(summed);
    const Buffer ones = Allocate(size);
    const Tensor one = Converted(Tensor::FromValues<int64_t>({}, {1}), dtype_);
    steps_.emplace_back(
        [=](const RunContext& run) { FillElements(one.dtype(), one.raw_data(), ones.Write(run), size); });
    return Multiply(DenseTerm(ones, summed, ShapeOf(summed)), term, needed);
  }

  // Sums over the shared labels that are not needed.
  Term Multiply(const Term& a, const Term& b, const Labels& needed) {
    Labels batch;
    Labels rows;
    Labels inner;
    for (const int label : a.labels)
      (!b.Has(label) ? rows : std::ranges::count(needed, label) > 0 ? batch : inner).push_back(label);
    Labels cols = b.labels;
    std::erase_if(cols, [&](int label) { return a.Has(label); });

    const Labels labels = batch + rows + cols;
    const Term c = DenseTerm(Allocate(SizeOf(labels)), labels, ShapeOf(labels));
    Product product = {dtype_, ctx_.tuned(), SizeOf(rows), SizeOf(cols), SizeOf(inner)};
    product.trans_a = !IsDense(a, batch + rows + inner) && IsDense(a, batch + inner + rows);
    product.trans_b = !IsDense(b, batch + inner + cols) && IsDense(b, batch + cols + inner);
    const Buffer left = Arrange(a, product.trans_a ? batch + inner + rows : batch + rows + inner);
    const Buffer right = Arrange(b, product.trans_b ? batch + cols + inner : batch + inner + cols);
    steps_.push_back((inner.empty() ? &Contraction::OuterProducts : &Contraction::MatrixProducts)(
        ctx_, SizeOf(batch), product, left, right, c.buffer));
    return c;
  }

  static Kernel OuterProducts(PrepareContext& ctx, int64_t count, const Product& p, Buffer a, Buffer b, Buffer c) {
    const Broadcast multiply({{p.dtype, {count, p.m, 1}}, {p.dtype, {count, 1, p.n}}}, {p.dtype, {count, p.m, p.n}},
                             ArithmeticRow(Arithmetic::kMul, p.dtype, ctx.tuned()));
    return [=](const RunContext& run) { multiply({a.Read(run), b.Read(run)}, c.Write(run), run.threads); };
  }

  // Threads take whole matrices if there are enough, and otherwise share each one.
  static Kernel MatrixProducts(PrepareContext& ctx, int64_t count, const Product& p, Buffer a, Buffer b, Buffer c) {
    const double work = static_cast<double>(count * p.m * p.n) * static_cast<double>(p.k);
    const int workers = count >= ctx.threads() && work >= kMinParallelWork ? ctx.threads() : 1;
    const size_t scratch = ctx.ReserveScratch<std::byte>(CheckedMul(workers, p.ScratchBytes()));
    return [=](const RunContext& run) {
      ParallelFor(workers, count, [&](int64_t i, int worker) {
        const int64_t at = i * WidthOf(p.dtype);
        p(AddBytes(a.Read(run), at * p.m * p.k), AddBytes(b.Read(run), at * p.k * p.n),
          AddBytes(c.Write(run), at * p.m * p.n), run.Scratch<std::byte>(scratch) + worker * p.ScratchBytes(),
          workers > 1 ? 1 : run.threads);
      });
    };
  }

  PrepareContext& ctx_;
  EinsumEquation::Binding binding_;
  DType dtype_;  // What the steps compute in.
  std::vector<Kernel> steps_;
};

class Einsum final : public Operator {
 public:
  explicit Einsum(const Args& args) : equation_(args.String("equation")) {}

  Kernel Prepare(PrepareContext& ctx) const override {
    ctx.Input(0, NumericTypes::kSet);
    std::vector<Shape> shapes(ctx.num_inputs());
    for (int i = 0; i < ctx.num_inputs(); ++i) shapes[i] = ctx.InputLike(i, 0).shape;
    return Contraction(ctx, equation_.Bind(shapes)).Build();
  }

  void Axes(AxisContext& ctx) const {
    std::vector<Shape> shapes(ctx.num_inputs());
    for (int i = 0; i < ctx.num_inputs(); ++i) shapes[i] = ctx.Input(i).shape();
    const EinsumEquation::Binding labels = equation_.Bind(shapes);
    for (int i = 0; i < ctx.num_inputs(); ++i) {
      ctx.KeepIf(i, [&](int axis) { return std::ranges::count(labels.output, labels.inputs[i][axis]) > 0; });
    }
  }

  void Sizes(SizeContext& ctx) const {
    std::vector<Shape> ones;
    for (int i = 0; i < ctx.num_inputs(); ++i) {
      if (!ctx.Input(i).rank) return;
      ones.emplace_back(*ctx.Input(i).rank, 1);
    }
    const EinsumEquation::Binding labels = equation_.Bind(ones);
    Dims sizes(labels.sizes.size(), 1);
    for (int i = 0; i < ctx.num_inputs(); ++i) {
      for (int axis = 0; const int label : labels.inputs[i])
        sizes[label] = BroadcastDim(sizes[label], ctx.Input(i).dim(axis++));
    }
    Dims shape;
    for (const int label : labels.output) shape.push_back(sizes[label]);
    ctx.SetShape(0, std::move(shape));
  }

  // Each element of the result is a sum over the labels that the result lacks.
  double Cost(const CostContext& ctx) const {
    std::vector<Shape> shapes(ctx.node.inputs.size());
    for (int i = 0; i < std::ssize(shapes); ++i) shapes[i] = ctx.Input(i);
    const EinsumEquation::Binding labels = equation_.Bind(shapes);
    std::set<int> used;
    for (const EinsumEquation::Labels& input : labels.inputs) used.insert(input.begin(), input.end());
    auto count = static_cast<double>(shapes.size() - 1);
    for (const int label : used) count *= static_cast<double>(labels.sizes[label]);
    return count;
  }

 private:
  EinsumEquation equation_;
};

}  // namespace

void RegisterEinsum(Registry& registry) {
  registry.Add<Einsum>("Einsum")
      .Inputs({"X..."})
      .WidensHalves()
      .Axes(RuleOf<Einsum>)
      .Types(LikeAnyInput)
      .Sizes(SizeRuleOf<Einsum>)
      .Cost(CostRuleOf<Einsum>)
      .NeedsOpset(28, WithInputOf({DType::kBFloat16}));
}

}  // namespace caffe2_lite
