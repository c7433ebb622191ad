#include "caffe2_lite/translation/idioms.h"

#include <utility>

namespace caffe2_lite {

std::string AlignAtAxis(Translator& source, const std::string& b, const std::string& a, int64_t axis) {
  C2L_CHECK(axis >= 0, "the attribute \"axis\" is ", axis, " but must not be negative");
  const std::string spare = source.Compute("Sub", {source.RankOf(a), source.RankOf(b)});
  const std::string count = source.Compute("Sub", {spare, source.Ints({axis}, "axis")});
  const std::string ones = source.Compute("Expand", {source.Ints({1}, "one"), count});
  const std::string shape = source.Compute("Concat", {source.Compute("Shape", {b}), ones}, {{"axis", 0}});
  return source.Compute("Reshape", {b, shape}, {{"allowzero", 1}});
}

void EmitFlattened(Translator& source, const std::string& type, std::vector<std::string> inputs, Args args,
                   int64_t axis) {
  const std::string shape = source.Compute("Shape", {inputs[0]});
  inputs[0] = source.Compute("Flatten", {inputs[0]}, {{"axis", axis}});
  source.Finish("Reshape", {source.Compute(type, std::move(inputs), std::move(args)), shape}, {{"allowzero", 1}});
}

void EmitTileAlong(Translator& source, const std::string& x, const std::string& axis, const std::string& count) {
  const std::string ones = source.Compute("Expand", {source.Ints({1}, "one"), source.RankOf(x)});
  source.Finish("Tile", {x, source.Compute("ScatterElements", {ones, axis, count})});
}

std::string AsIntList(Translator& source, const std::string& blob) {
  return source.Compute("Reshape", {source.CastTo(blob, DType::kInt64), source.Ints({-1}, "flat")});
}

}  // namespace caffe2_lite
