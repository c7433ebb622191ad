// A Quantization among the arguments of an internal operator.
#pragma once

#include <optional>
#include <string>

#include "caffe2_lite/net/args.h"
#include "operators/cpu/simd/quantize.h"

namespace caffe2_lite {

inline DType TypeOf(const Quantization& quantization) { return quantization.is_signed ? DType::kInt8 : DType::kUInt8; }

// `operand` names the tensor that is quantised.
inline Args WithQuantization(Args args, const std::string& operand, const Quantization& q) {
  args.Set(operand + "_scale", q.scale);
  args.Set(operand + "_bytes", std::vector<int64_t>{q.zero_point, q.is_signed ? 1 : 0, q.low, q.high});
  return args;
}

inline std::optional<Quantization> FindQuantization(const Args& args, const std::string& operand) {
  const std::vector<int64_t> bytes = args.Ints(operand + "_bytes");
  if (bytes.empty()) return {};
  const auto at = [&](size_t i) { return static_cast<int32_t>(bytes.at(i)); };
  return Quantization{args.Float(operand + "_scale"), at(0), at(1) != 0, at(2), at(3)};
}

// That of the bytes which a Quantize writes or a Dequantize reads.
inline Args QuantizationArgs(const Quantization& q) { return WithQuantization({}, "q", q); }
inline Quantization QuantizationOf(const Args& args) { return FindQuantization(args, "q").value_or(Quantization{}); }

}  // namespace caffe2_lite
