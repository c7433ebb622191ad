#include "operators/common/formula.h"

#include <algorithm>
#include <cstddef>
#include <numeric>

#include "caffe2_lite/base/small_buffer.h"
#include "caffe2_lite/operator/widen.h"

namespace caffe2_lite {
namespace {

ShapeView WithoutLeadingOnes(ShapeView shape) {
  return {std::ranges::find_if(shape, [](int64_t size) { return size != 1; }), shape.end()};
}

}  // namespace

struct Formula::Pass {
  ShapeView shape;
  std::vector<int> steps;
};

Formula::Formula(PrepareContext& ctx) : ctx_(ctx) {
  infos_.reserve(ctx.num_inputs() + 1);
  for (int i = 0; i < ctx.num_inputs(); ++i) infos_.push_back(ctx.operand(i).info);
}

Term Formula::Apply(ElementFunction function, std::span<const Term> operands) {
  Shape shape = info(operands[0]).shape;
  for (const Term operand : operands.subspan(1)) {
    if (info(operand).shape != shape) shape = BroadcastShapes(shape, info(operand).shape);
  }
  return Apply(std::move(function), operands, std::move(shape));
}

Term Formula::Apply(ElementFunction function, std::span<const Term> operands, Shape shape) {
  const auto result = static_cast<Term>(infos_.size());
  infos_.push_back(&results_.emplace_front(TensorInfo{function.output, std::move(shape)}));
  steps_.push_back({std::move(function), static_cast<int>(operands.size()), {}, result});
  std::ranges::copy(operands, steps_.back().inputs.begin());
  return result;
}

// Broadcasting never shrinks a tensor that is not empty, so going by size computes each term before its readers.
std::vector<Formula::Pass> Formula::GroupByShape() const {
  std::vector<Pass> passes;
  for (int step = 0; step < std::ssize(steps_); ++step) {
    const ShapeView shape = WithoutLeadingOnes(info(steps_[step].output).shape);
    auto pass = std::ranges::find_if(passes, [&](const Pass& other) { return std::ranges::equal(other.shape, shape); });
    if (pass == passes.end()) pass = passes.insert(pass, {shape, {}});
    pass->steps.push_back(step);
  }
  std::ranges::sort(passes, {}, [](const Pass& pass) { return NumElements(pass.shape); });
  return passes;
}

Kernel Formula::Finish(Term result) {
  if (steps_.empty()) return ctx_.AliasInput(info(result).shape);
  ctx_.SetOutput(0, info(result).dtype, info(result).shape);
  for (int i = 0; i < ctx_.num_inputs(); ++i) {
    if (ctx_.HasInput(i)) ctx_.AllowInPlace(i);
  }
  return IsOneShortRow() ? OneRowKernel() : PassesKernel(result);
}

// Shape arithmetic, and the steps of a decoder or of a recurrent net, are mostly such. Loops would take longer to
// prepare and to start than the row takes to compute.
bool Formula::IsOneShortRow() const {
  constexpr int64_t kLongest = 1024;
  const BlockLoop::Step& step = steps_.front();
  const int64_t size = info(step.output).size();
  const auto is_row = [&](Term term) { return info(term).size() == size || info(term).size() == 1; };
  return steps_.size() == 1 && size <= kLongest &&
         std::ranges::all_of(std::span(step.inputs).first(step.arity), is_row);
}

Kernel Formula::OneRowKernel() {
  BlockLoop::Step& step = steps_.front();
  Row prototype = {{}, {}, nullptr, info(step.output).size()};
  for (int i = 0; i < step.arity; ++i) prototype.step[i] = info(step.inputs[i]).size() != 1;
  return [prototype, step = std::move(step)](const RunContext& run) {
    Row row = prototype;
    for (int i = 0; i < step.arity; ++i) row.in[i] = run.In(step.inputs[i]);
    row.out = run.Out(0);
    step.function.row(row);
  };
}

Kernel Formula::PassesKernel(Term result) {
  const int inputs = ctx_.num_inputs();
  // A run's addresses are those of the inputs, of the output, and of the terms that outlive their pass, in scratch.
  struct Home {
    int address = BlockLoop::kTemporary;
    const Pass* pass = nullptr;  // The latest to use it, and its index among that one's operands.
    int operand = 0;
  };
  std::vector<Home> homes(infos_.size());
  for (int i = 0; i < inputs; ++i) homes[i].address = i;
  homes[result].address = inputs;
  std::vector<size_t> scratch;
  for (const BlockLoop::Step& step : steps_) {
    for (const Term term : std::span(step.inputs).first(step.arity)) {
      const TensorInfo& operand = info(term);
      if (homes[term].address != BlockLoop::kTemporary ||
          std::ranges::equal(WithoutLeadingOnes(operand.shape), WithoutLeadingOnes(info(step.output).shape))) {
        continue;
      }
      scratch.push_back(ctx_.ReserveScratch<std::byte>(static_cast<int64_t>(ByteSize(operand.dtype, operand.shape))));
      homes[term].address = inputs + static_cast<int>(scratch.size());
    }
  }

  std::vector<BlockLoop> loops;
  std::vector<BlockLoop::Operand> operands;
  operands.reserve(infos_.size());
  for (const Pass& pass : GroupByShape()) {
    operands.clear();
    const auto renumber = [&](int& term) {
      Home& home = homes[term];
      if (std::exchange(home.pass, &pass) != &pass) {
        home.operand = static_cast<int>(operands.size());
        operands.push_back({info(term).dtype, info(term).shape, home.address});
      }
      term = home.operand;
    };
    std::vector<BlockLoop::Step> steps;
    for (const int index : pass.steps) {
      BlockLoop::Step& step = steps.emplace_back(std::move(steps_[index]));
      std::ranges::for_each(std::span(step.inputs).first(step.arity), renumber);
      renumber(step.output);
    }
    loops.emplace_back(pass.shape, operands, std::move(steps));
  }

  return [loops = std::move(loops), scratch = std::move(scratch), inputs](const RunContext& run) {
    SmallBuffer<const void*, 32> addresses(inputs + 1 + scratch.size());
    const void** next = addresses.data();
    for (int i = 0; i < inputs; ++i) *next++ = run.In(i);
    *next++ = run.Out(0);
    for (const size_t offset : scratch) *next++ = run.Scratch<void>(offset);
    for (const BlockLoop& loop : loops) loop(addresses.data(), run.threads);
  };
}

Kernel ElementOperator::Prepare(PrepareContext& ctx) const {
  Formula formula(ctx);
  SmallBuffer<Term, 16> inputs(ctx.num_inputs());
  std::iota(inputs.data(), inputs.data() + ctx.num_inputs(), 0);
  return formula.Finish(Build(ctx, inputs.span(), formula));
}

const ElementOperator* AsElementOperator(const OperatorBase& op) {
  return dynamic_cast<const ElementOperator*>(WithoutWidening(&op));
}

}  // namespace caffe2_lite
