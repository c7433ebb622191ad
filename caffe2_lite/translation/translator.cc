#include "caffe2_lite/translation/translator.h"

#include <algorithm>
#include <utility>

#include "caffe2_lite/base/budget.h"

namespace caffe2_lite {

Translator::Translator(const std::string& type, const std::vector<std::string>& inputs,
                       const std::vector<std::string>& outputs, UniqueNames& names)
    : type_(type),
      inputs_(inputs),
      outputs_(outputs),
      names_(names),
      attributes_({}),
      input_was_read_(inputs.size()),
      unwritten_outputs_(outputs.begin(), outputs.end()) {
  CheckInterrupt();
  unwritten_outputs_.erase("");
}

std::string Translator::Input(size_t index) {
  std::string name = OptionalInput(index);
  C2L_CHECK(!name.empty(), "input ", index, " is required");
  return name;
}

std::string Translator::OptionalInput(size_t index) {
  if (index >= inputs_.size()) return "";
  input_was_read_[index] = true;
  return inputs_[index];
}

const std::vector<std::string>& Translator::Inputs() {
  input_was_read_.assign(inputs_.size(), true);
  return inputs_;
}

std::string Translator::Output(size_t index) const { return index < outputs_.size() ? outputs_[index] : ""; }

void Translator::Ignore(std::initializer_list<std::string_view> names) const {
  for (const std::string_view name : names) attributes().Has(name);
}

Args Translator::TakeAttributes() const {
  Args rest = attributes_.Unread();
  for (const auto& [name, _] : rest) Ignore({name});
  return rest;
}

void Translator::Emit(std::string type, std::vector<std::string> inputs, std::vector<std::string> outputs, Args args) {
  while (!inputs.empty() && inputs.back().empty()) inputs.pop_back();
  for (const std::string& name : outputs) unwritten_outputs_.erase(name);
  if (std::ranges::all_of(outputs, &std::string::empty)) return;
  Append({std::move(type), std::move(inputs), std::move(outputs), std::move(args)});
}

void Translator::Finish(std::string type, std::vector<std::string> inputs, Args args) {
  Emit(std::move(type), std::move(inputs), {Output(0)}, std::move(args));
}

std::string Translator::Compute(const std::string& type, std::vector<std::string> inputs, Args args) {
  std::string output = NewName(type);
  Emit(type, std::move(inputs), {output}, std::move(args));
  return output;
}

std::string Translator::Constant(Tensor value, std::string_view hint) {
  std::string output = NewName(hint);
  AppendConstant({"GivenTensorFill", {}, {output}, {{"values", std::move(value)}}});
  return output;
}

std::string Translator::Ints(const std::vector<int64_t>& values, std::string_view hint) {
  return Constant(Tensor::FromValues({std::ssize(values)}, values), hint);
}

std::string Translator::Int(int64_t value, std::string_view hint) {
  return Constant(Tensor::FromValues<int64_t>({}, {value}), hint);
}

std::string Translator::ScalarLike(float value, const std::string& like, std::string_view hint) {
  const std::string scalar = Constant(Tensor::FromValues<float>({}, {value}), hint);
  return TypeOf(like) == DType::kFloat32 ? scalar : Compute("CastLike", {scalar, like});
}

std::string Translator::CastTo(const std::string& blob, DType dtype) {
  return TypeOf(blob) == dtype ? blob : Compute("Cast", {blob}, {{"to", static_cast<int64_t>(dtype)}});
}

std::string Translator::RankOf(const std::string& blob) { return Compute("Shape", {Compute("Shape", {blob})}); }

std::string Translator::NewName(std::string_view hint) {
  const auto output = std::ranges::find_if_not(outputs_, &std::string::empty);
  return names_.New(StrCat(output != outputs_.end() ? *output : type_, "/", hint));
}

void Translator::CheckNothingIsIgnored(std::string_view noun) const {
  const Args unread = attributes_.Unread();
  C2L_CHECK(unread.empty(), ErrorCode::kUnsupported, "the ", noun, ' ', Quoted(unread.begin()->first),
            " is not supported");
  for (size_t i = 0; i < inputs_.size(); ++i) {
    C2L_CHECK(input_was_read_[i] || inputs_[i].empty(), "the operator has no input ", i, " to take ",
              Quoted(inputs_[i]));
  }
  for (size_t i = 0; i < outputs_.size(); ++i) {
    C2L_CHECK(!unwritten_outputs_.contains(outputs_[i]), "the operator has no output ", i, " to write to ",
              Quoted(outputs_[i]));
  }
}

void Forward(Translator& source, const std::string& type) {
  source.Emit(type, source.Inputs(), source.Outputs(), source.TakeAttributes());
}

}  // namespace caffe2_lite
