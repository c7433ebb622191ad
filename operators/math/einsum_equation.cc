#include "operators/math/einsum_equation.h"

#include <algorithm>
#include <utility>

#include "caffe2_lite/base/check.h"

namespace caffe2_lite {
namespace {

// A letter's label is its code. The axes under the ellipsis follow, counted from the last, since they align there.
constexpr int kLastEllipsisAxis = 128;

bool IsLetter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

EinsumEquation::Labels LabelsOf(std::string_view subscripts, int ellipsis_rank) {
  EinsumEquation::Labels labels;
  for (const char c : subscripts) {
    if (c != '.') labels.push_back(c);
    for (int back = ellipsis_rank; c == '.' && back-- > 0;) labels.push_back(kLastEllipsisAxis + back);
  }
  return labels;
}

std::string LabelName(int label) {
  return label < kLastEllipsisAxis ? Quoted(std::string(1, static_cast<char>(label))) : "an axis under the ellipsis";
}

}  // namespace

EinsumEquation::EinsumEquation(std::string text) : text_(std::move(text)) {
  std::erase(text_, ' ');
  const size_t arrow = text_.find("->");
  const std::string_view left = std::string_view(text_).substr(0, arrow);
  for (size_t begin = 0, end = 0; begin <= left.size(); begin = end + 1) {
    end = std::min(left.find(',', begin), left.size());
    inputs_.push_back(ParseSubscripts(left.substr(begin, end - begin)));
  }
  output_ = arrow == std::string::npos ? ImplicitOutput() : ParseSubscripts(text_.substr(arrow + 2));
  for (const char c : output_) {
    C2L_CHECK(c == '.' || (std::ranges::count(output_, c) == 1 && left.find(c) != std::string::npos), "the output of ",
              Quoted(text_), " must name ", LabelName(c), " only once, and only if an input does");
  }
}

std::string EinsumEquation::ParseSubscripts(std::string_view text) const {
  std::string subscripts(text);
  const size_t ellipsis = subscripts.find("...");
  if (ellipsis != std::string::npos) subscripts.erase(ellipsis, 2);
  for (size_t i = 0; i < subscripts.size(); ++i) {
    C2L_CHECK(i == ellipsis || IsLetter(subscripts[i]), "in the equation ", Quoted(text_), ", ", Quoted(text),
              " must be letters with at most one ellipsis");
  }
  return subscripts;
}

// The ellipsis, then the letters that occur once, in the order of their codes.
std::string EinsumEquation::ImplicitOutput() const {
  std::string output = ".";
  for (char c = 'A'; c <= 'z'; ++c) {
    if (std::ranges::count(text_, c) == 1) output += c;
  }
  return output;
}

EinsumEquation::Binding EinsumEquation::Bind(const std::vector<Shape>& shapes) const {
  C2L_CHECK(shapes.size() == inputs_.size(), "the equation ", Quoted(text_), " is for ", inputs_.size(),
            " inputs but there are ", shapes.size());
  Binding binding = {{}, {}, Shape(kLastEllipsisAxis, 1)};
  for (size_t i = 0; i < shapes.size(); ++i) {
    const Shape& shape = shapes[i];
    const auto spare = static_cast<int>(std::ssize(shape) - std::ranges::count_if(inputs_[i], IsLetter));
    const Labels& labels = binding.inputs.emplace_back(LabelsOf(inputs_[i], spare));
    C2L_CHECK(labels.size() == shape.size(), "input ", i, " has shape ", shape,
              ", which does not fit its subscripts in ", Quoted(text_));
    binding.sizes.resize(std::max<size_t>(binding.sizes.size(), kLastEllipsisAxis + spare), 1);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      int64_t& size = binding.sizes[labels[axis]];
      const int64_t on_diagonal = shape[std::ranges::find(labels, labels[axis]) - labels.begin()];
      if (size == 1) size = shape[axis];
      C2L_CHECK(shape[axis] == on_diagonal && (shape[axis] == size || shape[axis] == 1), LabelName(labels[axis]),
                " has size ", shape[axis], " in input ", i, " but ", shape[axis] == on_diagonal ? size : on_diagonal,
                " before");
    }
  }
  binding.output = LabelsOf(output_, static_cast<int>(binding.sizes.size()) - kLastEllipsisAxis);
  return binding;
}

}  // namespace caffe2_lite
