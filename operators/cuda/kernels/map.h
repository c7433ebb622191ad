// Every element-wise operator, and every chain of them, as a short program for one accumulator.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "operators/cpu/simd/activation.h"
#include "operators/cuda/kernels/block.h"
#include "operators/cuda/kernels/elements.h"

namespace caffe2_lite::cuda {

enum class Opcode : uint8_t {
  // With an operand.
  kLoad,
  kSelect,  // The accumulator chooses between the operand and the one after it.
  kAdd,
  kSub,
  kMul,
  kDiv,
  kMin,
  kMax,
  kAtLeast,  // Unlike kMax and kMin, these two ignore an operand that is NaN.
  kAtMost,
  kTruncatedMod,
  kFlooredMod,
  kPRelu,
  kPow,
  kEqual,
  kUnequal,
  kLess,
  kLessOrEqual,
  kBitAnd,
  kBitOr,
  kBitXor,
  // Without.
  kActivate,
  kAbs,
  kNegate,
  kSign,
  kNot,
  kBitNot,
  kIsNaN,
  kIsInf,  // Negative if the activation's alpha is not 0, and positive if its beta is not.
  kDivideByAlpha,
  kNaNToLowest,
  kFloor,
  kCeil,
  kRound,
  kReciprocal,
  kSqrt,
  kLog,
  kSin,
  kCos,
  kTan,
  kAsin,
  kAcos,
  kAtan,
  kSinh,
  kCosh,
  kAsinh,
  kAcosh,
  kAtanh,
};

struct Instruction {
  Opcode opcode;
  uint8_t operand = 0;
  bool swapped = false;  // The operand comes first, and the accumulator second.
  Activation activation = {};
};

struct MapProgram {
  static constexpr int kMaxOperands = Buffers::kCapacity - 1;
  static constexpr int kMaxLength = 20;

  struct Operand {
    DType dtype;
    Indexer at;
  };

  uint32_t count;
  DType output;
  int length;
  Operand operands[kMaxOperands];
  Instruction instructions[kMaxLength];
};

// Computes in float or in int64_t. Buffers: the output, then the operands.
template <class T>
struct Map : MapProgram {
  Geometry geometry() const { return ElementGeometry(count); }

  template <class Block>
  C2L_HOST_DEVICE void operator()(Block& block, const Buffers& buffers) const {
    ForEachElement(block, count, [&](uint32_t element) {
      T x = 0;
      for (int i = 0; i < length; ++i) {
        const Instruction& instruction = instructions[i];
        if (instruction.opcode >= Opcode::kActivate) {
          x = Unary(instruction, x);
          continue;
        }
        const int index = instruction.operand + (instruction.opcode == Opcode::kSelect && x == 0 ? 1 : 0);
        const T y = Load<T>(operands[index].dtype, buffers[1 + index], operands[index].at(element));
        x = Binary(instruction.opcode, instruction.swapped ? y : x, instruction.swapped ? x : y, *buffers.fault);
      }
      Store(output, buffers[0], element, x);
    });
  }

 private:
  static constexpr bool kIsFloat = std::is_floating_point_v<T>;

  C2L_HOST_DEVICE static T Divide(Opcode opcode, T a, T b, Fault& fault) {
    T remainder = 0;
    if constexpr (kIsFloat) {
      if (opcode == Opcode::kDiv) return a / b;
      remainder = std::fmod(a, b);
      if (opcode == Opcode::kFlooredMod && remainder == 0) return std::copysign(remainder, b);
    } else {
      if (b == 0) fault.Report(Fault::Kind::kDivision);
      if (b == 0 || b == -1) return opcode == Opcode::kDiv ? scalar::Negate(a) : 0;
      if (opcode == Opcode::kDiv) return a / b;
      remainder = a % b;
    }
    return opcode == Opcode::kFlooredMod && remainder != 0 && (remainder < 0) != (b < 0) ? remainder + b : remainder;
  }

  C2L_HOST_DEVICE static T Binary(Opcode opcode, T a, T b, Fault& fault) {
    switch (opcode) {
      case Opcode::kAdd: return scalar::Add()(a, b);
      case Opcode::kSub: return scalar::Sub()(a, b);
      case Opcode::kMul: return scalar::Mul()(a, b);
      case Opcode::kDiv:
      case Opcode::kTruncatedMod:
      case Opcode::kFlooredMod: return Divide(opcode, a, b, fault);
      case Opcode::kMin: return scalar::Min()(a, b);
      case Opcode::kMax: return scalar::Max()(a, b);
      case Opcode::kAtLeast: return a < b ? b : a;
      case Opcode::kAtMost: return b < a ? b : a;
      case Opcode::kPRelu: return scalar::PRelu()(a, b);
      case Opcode::kEqual: return a == b;
      case Opcode::kUnequal: return a != b;
      case Opcode::kLess: return a < b;
      case Opcode::kLessOrEqual: return a <= b;
      default: break;
    }
    if constexpr (kIsFloat) {
      if (opcode == Opcode::kPow) return b == 2 ? a * a : std::pow(a, b);
    } else {
      if (opcode == Opcode::kBitAnd) return a & b;
      if (opcode == Opcode::kBitOr) return a | b;
      if (opcode == Opcode::kBitXor) return a ^ b;
    }
    return b;
  }

  C2L_HOST_DEVICE static T Unary(const Instruction& instruction, T x) {
    switch (instruction.opcode) {
      case Opcode::kAbs: return scalar::Abs(x);
      case Opcode::kNegate: return scalar::Negate(x);
      case Opcode::kSign: return x > 0 ? 1 : x < 0 ? -1 : x;
      case Opcode::kNot: return x == 0;
      default: break;
    }
    if constexpr (kIsFloat) {
      return OfFloat(instruction, x);
    } else {
      return instruction.opcode == Opcode::kBitNot ? ~x : scalar::Max()(x, T{0});  // Relu is the only activation.
    }
  }

  C2L_HOST_DEVICE static float OfFloat(const Instruction& instruction, float x) {
    const Activation& activation = instruction.activation;
    switch (instruction.opcode) {
      case Opcode::kIsNaN: return std::isnan(x);
      case Opcode::kIsInf: return std::isinf(x) && (x < 0 ? activation.alpha : activation.beta) != 0;
      case Opcode::kDivideByAlpha: return x / activation.alpha;
      case Opcode::kNaNToLowest: return std::isnan(x) ? scalar::kLowest<float> : x;
      case Opcode::kFloor: return std::floor(x);
      case Opcode::kCeil: return std::ceil(x);
      case Opcode::kRound: return std::rint(x);
      case Opcode::kReciprocal: return 1 / x;
      case Opcode::kSqrt: return std::sqrt(x);
      case Opcode::kLog: return std::log(x);
      case Opcode::kSin: return std::sin(x);
      case Opcode::kCos: return std::cos(x);
      case Opcode::kTan: return std::tan(x);
      case Opcode::kAsin: return std::asin(x);
      case Opcode::kAcos: return std::acos(x);
      case Opcode::kAtan: return std::atan(x);
      case Opcode::kSinh: return std::sinh(x);
      case Opcode::kCosh: return std::cosh(x);
      case Opcode::kAsinh: return std::asinh(x);
      case Opcode::kAcosh: return std::acosh(x);
      case Opcode::kAtanh: return std::atanh(x);
      default: return activation(x);
    }
  }
};

// Range, with the host's arithmetic: in double, or in integers that wrap. Buffer: the output.
template <class T>
struct Iota {
  Geometry geometry() const { return ElementGeometry(count); }

  template <class Block>
  C2L_HOST_DEVICE void operator()(Block& block, const Buffers& buffers) const {
    ForEachElement(block, count, [&](uint32_t i) {
      Store(output, buffers[0], i, scalar::Add()(start, scalar::Mul()(static_cast<T>(i), delta)));
    });
  }

  uint32_t count;
  DType output;
  T start;
  T delta;
};

}  // namespace caffe2_lite::cuda
