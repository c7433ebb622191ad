// Compiles each element-wise operator, or a chain of them, into a program for the Map kernel.
#include "operators/cuda/operators/elementwise.h"

#include <algorithm>
#include <array>
#include <optional>
#include <span>

#include "caffe2_lite/graph/node_args.h"
#include "operators/common/converter.h"
#include "operators/cpu/tuned/elementwise_chain.h"
#include "operators/math/args.h"
#include "operators/nn/activation.h"
#include "operators/quantized/quantize.h"

namespace caffe2_lite::cuda {
namespace {

using enum Opcode;

struct Spelling {
  std::string_view type;
  Opcode opcode;
  bool swapped = false;
};

// These combine their inputs from left to right.
constexpr Spelling kCombining[] = {
    {"Add", kAdd},         {"Sum", kAdd},          {"Mean", kAdd},      {"Sub", kSub},
    {"Mul", kMul},         {"Div", kDiv},          {"Min", kMin},       {"Max", kMax},
    {"Mod", kFlooredMod},  {"PRelu", kPRelu},      {"Pow", kPow},       {"EQ", kEqual},
    {"LT", kLess},         {"LE", kLessOrEqual},   {"GT", kLess, true}, {"GE", kLessOrEqual, true},
    {"And", kBitAnd},      {"Or", kBitOr},         {"Xor", kUnequal},   {"BitwiseAnd", kBitAnd},
    {"BitwiseOr", kBitOr}, {"BitwiseXor", kBitXor}};

constexpr Spelling kUnary[] = {
    {"Abs", kAbs},     {"Negative", kNegate}, {"Sign", kSign},  {"Not", kNot},     {"BitwiseNot", kBitNot},
    {"IsNaN", kIsNaN}, {"Floor", kFloor},     {"Ceil", kCeil},  {"Round", kRound}, {"Reciprocal", kReciprocal},
    {"Sqrt", kSqrt},   {"Log", kLog},         {"Sin", kSin},    {"Cos", kCos},     {"Tan", kTan},
    {"Asin", kAsin},   {"Acos", kAcos},       {"Atan", kAtan},  {"Sinh", kSinh},   {"Cosh", kCosh},
    {"Asinh", kAsinh}, {"Acosh", kAcosh},     {"Atanh", kAtanh}};

const Spelling* Find(std::span<const Spelling> spellings, std::string_view type) {
  const auto found = std::ranges::find(spellings, type, &Spelling::type);
  return found != spellings.end() ? &*found : nullptr;
}

// The program's operand i is the node's input i.
class Compiler {
 public:
  explicit Compiler(PrepareContext& ctx) : ctx_(ctx) {
    Require(ctx.num_inputs() <= MapProgram::kMaxOperands, "more than ", MapProgram::kMaxOperands, " inputs");
    program_.count = CountOf(ctx.Output(0).size());
    program_.output = Note(ctx.Output(0).dtype);
  }

  // Reads an input as if it had this shape, and not its own.
  void Reshape(int input, Shape shape) { shapes_[input] = std::move(shape); }

  void Emit(Instruction instruction) {
    Require(program_.length < MapProgram::kMaxLength, "the chain is too long");
    program_.instructions[program_.length++] = instruction;
  }

  void Emit(Opcode opcode, int input, bool swapped = false) {
    Declare(input);
    Emit({opcode, static_cast<uint8_t>(input), swapped});
  }

  void Add(const ChainLink& link) {
    const std::vector<int>& inputs = link.inputs;
    const bool carries_second = inputs.size() == 2 && inputs[1] == ChainLink::kCarried;
    if (inputs[0] != ChainLink::kCarried && !carries_second) Emit(kLoad, inputs[0]);

    if (const Spelling* combining = Find(kCombining, link.type)) {
      const Opcode opcode = link.type == "Mod" && ModArgs(link.args).truncates ? kTruncatedMod : combining->opcode;
      for (size_t i = 1; i < inputs.size(); ++i) {
        Emit(opcode, inputs[carries_second ? 0 : i], combining->swapped != carries_second);
      }
      if (link.type == "Mean")
        Emit({.opcode = kDivideByAlpha, .activation = {.alpha = static_cast<float>(inputs.size())}});
    } else if (const Spelling* unary = Find(kUnary, link.type)) {
      Emit({unary->opcode});
    } else if (link.type == "Clip") {
      if (inputs[1] >= 0) EmitBound(kAtLeast, inputs[1]);
      if (inputs[2] >= 0) EmitBound(kAtMost, inputs[2]);
    } else if (link.type == "Where") {
      Declare(inputs[2]);
      Emit(kSelect, inputs[1]);
    } else if (link.type == "IsInf") {
      const IsInfArgs signs(link.args);
      Emit({.opcode = kIsInf, .activation = {.alpha = signs.negative ? 1.F : 0.F, .beta = signs.positive ? 1.F : 0.F}});
    } else {
      Emit({.opcode = kActivate, .activation = ActivationOf(link.type, link.args).value()});
    }
  }

  Kernel Finish() {
    for (int i = 0; i < ctx_.num_inputs(); ++i) is_read_[i] ? ctx_.AllowInPlace(i) : ctx_.Absorb(i);
    return has_floats_ ? Finish<float>() : Finish<int64_t>();
  }

 private:
  DType Note(DType dtype) {
    has_floats_ |= kFloats.Contains(RequireType(dtype, kFloats | kIntegers));
    return dtype;
  }

  void Declare(int input) {
    const TensorInfo& info = ctx_.Input(input);
    program_.operands[input] = {Note(info.dtype),
                                Broadcasting(shapes_[input].value_or(info.shape), ctx_.Output(0).shape)};
    is_read_[input] = true;
  }

  // A bound is one number, of any rank.
  void EmitBound(Opcode opcode, int input) {
    Reshape(input, {});
    Emit(opcode, input);
  }

  template <class T>
  Kernel Finish() const {
    return [kernel = Map<T>{program_}, is_read = is_read_](const RunContext& run) {
      const auto in = [&](int i) { return is_read[i] ? run.In(i) : nullptr; };
      Launch(run, kernel, {run.Out(0), in(0), in(1), in(2), in(3), in(4), in(5), in(6), in(7)});
    };
  }

  PrepareContext& ctx_;
  MapProgram program_ = {};
  std::array<std::optional<Shape>, MapProgram::kMaxOperands> shapes_;
  std::array<bool, MapProgram::kMaxOperands> is_read_ = {};
  bool has_floats_ = false;
};

static_assert(kMaxChainInputs <= MapProgram::kMaxOperands &&
              kMaxChainInputs + kMaxChainLinks <= MapProgram::kMaxLength);

Kernel PrepareOne(const Request& request) {
  PrepareContext& ctx = request.ctx;
  if (request.node.type() == "Pow") RequireType(ctx.Input(0).dtype, kFloats);
  ChainLink link = {request.node.type(), request.node.args, {}};
  for (int i = 0; i < ctx.num_inputs(); ++i) link.inputs.push_back(ctx.HasInput(i) ? i : ChainLink::kLeftOut);
  Compiler compiler(ctx);
  compiler.Add(link);
  return compiler.Finish();
}

Kernel PrepareChain(const Request& request) {
  RequireType(request.ctx.Output(0).dtype, kFloats);
  Compiler compiler(request.ctx);
  for (const ChainLink& link : LinksOf(request.node.args)) compiler.Add(link);
  return compiler.Finish();
}

Kernel PrepareCast(const Request& request) {
  Compiler compiler(request.ctx);
  compiler.Emit(kLoad, 0);
  return compiler.Finish();
}

// With a float32 scale for the whole tensor, or for each position along an axis.
Kernel PrepareQuantization(const Request& request, bool quantizes) {
  enum Input : uint8_t { kX, kScale, kZeroPoint };
  PrepareContext& ctx = request.ctx;
  const TensorInfo& scale = ctx.Input(kScale);
  RequireType(scale.dtype, {DType::kFloat32});
  RequireType((quantizes ? ctx.Output(0) : ctx.Input(kX)).dtype, kIntegers);
  const auto& args = ArgsOf<LinearQuantizationArgs>(request.node);
  Require(args.block_size == 0 && args.precision.value_or(DType::kFloat32) == DType::kFloat32,
          "blocks or another precision than float32");
  Shape shape;
  if (scale.size() != 1) {
    shape.assign(ctx.Input(kX).rank() - NormalizeAxis(args.axis, ctx.Input(kX).rank()), 1);
    shape[0] = scale.size();
  }
  Compiler compiler(ctx);
  for (const int input : {kScale, kZeroPoint}) compiler.Reshape(input, shape);
  compiler.Emit(kLoad, kX);
  if (quantizes) {
    compiler.Emit(kDiv, kScale);
    compiler.Emit({kRound});
    compiler.Emit({kNaNToLowest});
  }
  if (ctx.HasInput(kZeroPoint)) compiler.Emit(quantizes ? kAdd : kSub, kZeroPoint);
  if (!quantizes) compiler.Emit(kMul, kScale);
  return compiler.Finish();
}

template <class T>
Kernel PrepareIota(PrepareContext& ctx) {
  const auto value = [&](int input) {
    T number = 0;
    Converter(ctx.Input(input).dtype, DTypeOf<T>())(ctx.Value(input).raw_data(), &number, 1, /*threads=*/1);
    return number;
  };
  return OneLaunch<0>(Iota<T>{CountOf(ctx.Output(0).size()), ctx.Output(0).dtype, value(0), value(2)});
}

Kernel PrepareRange(const Request& request) {
  const bool is_float = kFloats.Contains(RequireType(request.ctx.Output(0).dtype, kFloats | kIntegers));
  return is_float ? PrepareIota<double>(request.ctx) : PrepareIota<int64_t>(request.ctx);
}

}  // namespace

BiasAdder::BiasAdder(const TensorInfo& y, int axis) {
  Shape by_channel(y.rank() - axis, 1);
  by_channel[0] = y.shape[axis];
  kernel_.count = CountOf(y.size());
  kernel_.output = y.dtype;
  kernel_.operands[0] = {y.dtype, Broadcasting(y.shape, y.shape)};
  kernel_.operands[1] = {y.dtype, Broadcasting(by_channel, y.shape)};
  kernel_.instructions[kernel_.length++] = {kLoad, 0};
  kernel_.instructions[kernel_.length++] = {kAdd, 1};
}

void BiasAdder::operator()(const RunContext& run, const void* bias, void* y) const {
  if (bias != nullptr) Launch(run, kernel_, {y, y, bias});
}

void AddElementwise(KernelTable& table) {
  for (const Spelling& spelling : kCombining) table.emplace(spelling.type, PrepareOne);
  for (const Spelling& spelling : kUnary) table.emplace(spelling.type, PrepareOne);
  for (const std::string_view type : ActivationTypes()) table.emplace(type, PrepareOne);
  for (const char* type : {"Clip", "IsInf", "Where"}) table[type] = PrepareOne;
  for (const char* type : {"Cast", "CastLike", "WidenHalves"}) table[type] = PrepareCast;
  table["ElementwiseChain"] = PrepareChain;
  table["QuantizeLinear"] = [](const Request& request) { return PrepareQuantization(request, true); };
  table["DequantizeLinear"] = [](const Request& request) { return PrepareQuantization(request, false); };
  table["Range"] = PrepareRange;
}

}  // namespace caffe2_lite::cuda
