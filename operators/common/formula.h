// Element-wise operators, as formulas that can be computed alone or joined with others.
#pragma once

#include <forward_list>
#include <initializer_list>
#include <span>
#include <utility>
#include <vector>

#include "caffe2_lite/operator/operator.h"
#include "operators/common/block_loop.h"
#include "operators/common/row.h"

namespace caffe2_lite {

// An input of a Formula, or the result of one of its steps.
using Term = int;

// Collects element-wise steps on the inputs of an operator, and makes the kernel that computes the last.
//
// Steps whose results have one shape share a pass over memory. So a step on small operands that is later broadcast, as
// in x * Sqrt(variance), is computed at its own size, in an earlier pass.
class Formula {
 public:
  // Input i of the operator is the term i.
  explicit Formula(PrepareContext& ctx);

  // The reference lasts as long as the Formula.
  const TensorInfo& info(Term term) const { return *infos_[term]; }
  // Those so far. Their operands are terms.
  std::span<BlockLoop::Step> steps() { return steps_; }

  // The result has the shape that the operands broadcast to. Throws if there is none.
  Term Apply(ElementFunction function, std::span<const Term> operands);
  Term Apply(ElementFunction function, std::initializer_list<Term> operands) {
    return Apply(std::move(function), std::span(operands));
  }
  // The result has this shape. Each operand must broadcast to it, or be a single element of any rank.
  Term Apply(ElementFunction function, std::span<const Term> operands, Shape shape);

  // Sets the operator's output to `result`, which is the last step's or else input 0.
  Kernel Finish(Term result);

 private:
  struct Pass;

  bool IsOneShortRow() const;
  Kernel OneRowKernel();
  std::vector<Pass> GroupByShape() const;
  Kernel PassesKernel(Term result);

  PrepareContext& ctx_;
  std::vector<const TensorInfo*> infos_;  // By term. Null for an input that was left out.
  std::forward_list<TensorInfo> results_;
  std::vector<BlockLoop::Step> steps_;
};

// An element-wise operator that is a formula. Rewrites fuse such operators when they follow each other on the CPU.
class ElementOperator : public Operator {
 public:
  // Checks the inputs that `ctx` describes, adds the steps that compute the output from them, and returns the last.
  // `inputs` has their terms, and anything for one that was left out.
  virtual Term Build(const PrepareContext& ctx, std::span<const Term> inputs, Formula& formula) const = 0;

  // Whether it takes any shapes that broadcast together, and gives the shape that they broadcast to.
  virtual bool BroadcastsFreely() const { return true; }

  Kernel Prepare(PrepareContext& ctx) const override;
};

// Null unless the operator is one, once any widening of halves is taken off.
const ElementOperator* AsElementOperator(const OperatorBase& op);

}  // namespace caffe2_lite
