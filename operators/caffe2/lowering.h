// What the lowering of one Caffe2 operator works with.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "caffe2_lite/error.h"
#include "caffe2_lite/execution/fact_analysis.h"
#include "caffe2_lite/translation/translator.h"

namespace caffe2_lite::caffe2 {

// What the nets of one model share while they are lowered.
struct Context {
  UniqueNames names;
  FactAnalysis facts;
  std::vector<Op> constants;  // Those that rules have made, which must run before the net that is being lowered.
};

// An output may have the name of an input, so a rule writes its outputs last, or those first that it cannot.
class Lowering final : public Translator {
 public:
  // For the operator at `position`. The native operators go to `out`.
  Lowering(const Net& net, size_t position, Context& context, std::vector<Op>& out);

  // Runs the operator's rule. Throws if there is none, or with the reason why it cannot.
  void Run();

  const FactAnalysis& facts() const { return context_.facts; }
  Context& context() const { return context_; }
  bool IsChannelsLast() const { return attributes().Choice("order", {"NCHW", "NHWC"}) == 1; }
  // The blobs that the rest of the net reads or returns as this operator leaves them, but for its own outputs.
  NameSet NamesReadLater() const;
  // Caffe2 created some outputs that hold no tensor.
  void EmitEmpty(const std::string& output) { Emit("Optional", {}, {output}); }

 private:
  void Append(Op op) override;
  void AppendConstant(Op op) override;
  DType TypeOf(const std::string& blob) const override { return facts().TypeOf(blob); }

  const Net& net_;
  size_t position_;
  const Op& op_;
  Context& context_;
  std::vector<Op>& out_;
};

using Rule = std::function<void(Lowering& op)>;

// Lowers the net's operators in place, and returns what is wrong with those that it leaves as they are.
std::vector<Error> LowerOps(Net& net, Context& context);

}  // namespace caffe2_lite::caffe2
