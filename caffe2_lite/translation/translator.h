// What the translation of one operator into those of another dialect works with.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "caffe2_lite/base/check.h"
#include "caffe2_lite/translation/unique_names.h"

namespace caffe2_lite {

// Nothing of the source is ignored: once its rule returns, an input or attribute that the rule did not ask for is an
// error, and so is an output that it did not write.
class Translator {
 public:
  Translator(const Translator&) = delete;
  Translator& operator=(const Translator&) = delete;
  virtual ~Translator() = default;

  // Reading the source.

  const std::string& type() const { return type_; }
  // Throws if the input was left out.
  std::string Input(size_t index);
  // Empty if the input was left out.
  std::string OptionalInput(size_t index);
  const std::vector<std::string>& Inputs();
  // Empty if the output was left out, which Emit accepts.
  std::string Output(size_t index) const;
  const std::vector<std::string>& Outputs() const { return outputs_; }

  const Args& attributes() const { return attributes_.get(); }
  // For attributes that have no bearing on inference.
  void Ignore(std::initializer_list<std::string_view> names) const;
  // The attributes that were not asked for so far, to pass to an operator, which then checks them.
  Args TakeAttributes() const;

  // Writing operators.

  void Emit(std::string type, std::vector<std::string> inputs, std::vector<std::string> outputs, Args args = {});
  // Emits an operator that writes the source's first output.
  void Finish(std::string type, std::vector<std::string> inputs, Args args = {});
  // Emits an operator whose one output is a new blob, and returns its name.
  std::string Compute(const std::string& type, std::vector<std::string> inputs, Args args = {});
  std::string Constant(Tensor value, std::string_view hint = "constant");
  // A constant 1-D tensor of int64.
  std::string Ints(const std::vector<int64_t>& values, std::string_view hint = "ints");
  // A constant scalar of int64.
  std::string Int(int64_t value, std::string_view hint = "int");
  // A constant scalar with the element type of the blob `like`.
  std::string ScalarLike(float value, const std::string& like, std::string_view hint = "scalar");
  std::string CastTo(const std::string& blob, DType dtype);
  // The number of a blob's axes, as a list of one.
  std::string RankOf(const std::string& blob);
  // A name that is used nowhere else, in any scope: "OUTPUT/HINT".
  std::string NewName(std::string_view hint);

 protected:
  // It keeps references to all of these.
  Translator(const std::string& type, const std::vector<std::string>& inputs, const std::vector<std::string>& outputs,
             UniqueNames& names);

  void SetAttributes(Args args) { attributes_ = TrackedArgs(std::move(args)); }
  // `noun` is the source's word for an attribute.
  void CheckNothingIsIgnored(std::string_view noun) const;

  virtual void Append(Op op) = 0;
  // For a GivenTensorFill that the rule has asked for.
  virtual void AppendConstant(Op op) { Append(std::move(op)); }
  // kUndefined unless it is certain.
  virtual DType TypeOf(const std::string& blob) const = 0;

 private:
  const std::string& type_;
  const std::vector<std::string>& inputs_;
  const std::vector<std::string>& outputs_;
  UniqueNames& names_;
  TrackedArgs attributes_;
  std::vector<bool> input_was_read_;
  std::unordered_set<std::string_view> unwritten_outputs_;
};

// Emits one operator with the source's inputs, outputs and remaining attributes.
void Forward(Translator& source, const std::string& type);

}  // namespace caffe2_lite
