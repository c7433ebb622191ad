// What the export of one native operator works with.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "caffe2_lite/error.h"
#include "caffe2_lite/execution/fact_analysis.h"
#include "caffe2_lite/translation/translator.h"

namespace caffe2_lite::onnx_export {

// What all scopes of one model share. No name is written twice in them.
struct Context {
  int64_t opset = 0;
  UniqueNames names = {};
  FactAnalysis facts;
  NameMap<Op> producers = {};  // The native operators that have been exported so far, by their results.
  std::vector<Error> problems = {};
};

// It emits ONNX's operators, by their types. Each gets its domain.
class Exporter final : public Translator {
 public:
  Exporter(const Op& op, Context& context, std::vector<Op>& out);

  // Runs the operator's rule. Throws if there is none, or with the reason why it cannot.
  void Run();

  int64_t opset() const { return context_.opset; }
  const FactAnalysis& facts() const { return context_.facts; }
  // Null unless it is a native operator of this type.
  const Op* ProducerOf(const std::string& blob, std::string_view type) const;

  // Exports a native operator that the rule has made up, with one new output, and returns that.
  std::string Delegate(const std::string& type, std::vector<std::string> inputs, Args args = {});
  // Emits one of ONNX Runtime's own operators, for what the standard ones cannot say.
  void EmitMicrosoft(std::string type, std::vector<std::string> inputs, std::vector<std::string> outputs, Args args);
  std::shared_ptr<const Net> Subgraph(const Net& subnet);
  // For an operator that must have this many, and may leave none out.
  std::vector<std::string> AllOutputs(size_t count);

 private:
  void Append(Op op) override;
  DType TypeOf(const std::string& blob) const override { return facts().TypeOf(blob); }

  const Op& op_;
  Context& context_;
  std::vector<Op>& out_;
};

using Rule = std::function<void(Exporter& op)>;

// The net with ONNX's operators, custom ones and GivenTensorFill. It has none that its outputs do not need.
Net ExportOps(const Net& net, Context& context);

}  // namespace caffe2_lite::onnx_export
