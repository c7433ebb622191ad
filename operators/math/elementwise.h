// Registers an element-wise operator from the function of one element that it applies.
#pragma once

#include <span>
#include <string>
#include <type_traits>

#include "caffe2_lite/graph/fact.h"
#include "caffe2_lite/operator/registry.h"
#include "operators/common/formula.h"
#include "operators/common/vector_row.h"

namespace caffe2_lite {

// Compiles a function for inputs of one type.
using SelectFunction = ElementFunction (*)(DType input, bool tuned);

// Throws unless all inputs have one type, which is among `allowed`. Returns it.
DType CommonInputType(const PrepareContext& ctx, TypeSet allowed);

// The size rule of an operator that shape arithmetic uses. It broadcasts, and applies `function` to the elements of
// lists of sizes.
SizeRule OnSizes(Dim (*function)(std::span<const Dim> operands));

// Registers an operator that has no arguments and whose inputs share a type. It takes the halves if it takes float32.
Schema& AddElementwise(Registry& registry, std::string type, TypeSet allowed, SelectFunction select);

// `Fn` on kArity inputs of the type `input`, vectorised by the compiler. The output is bool if Fn returns bool, and
// otherwise like the inputs.
template <class Types, class Fn, int kArity>
ElementFunction SelectFrom(DType input, bool tuned) {
  return Types::Dispatch(input, [=]<class T>() {
    const auto compile = [=]<class... Ins>() -> ElementFunction {
      using Out = std::conditional_t<std::is_same_v<std::invoke_result_t<Fn, Ins...>, bool>, bool, T>;
      if constexpr (std::is_arithmetic_v<T>) {
        return ExactFunction<Fn, Out, Ins...>(tuned);
      } else {
        return {DTypeOf<Out>(), MapRow<Fn, Out, Ins...>};
      }
    };
    if constexpr (kArity == 1) {
      return compile.template operator()<T>();
    } else {
      return compile.template operator()<T, T>();
    }
  });
}

// `Fn` on one input, where it calls the C library and so is not for the compiler to vectorise.
template <class Fn>
ElementFunction SelectLibraryCall(DType input, bool /*tuned*/) {
  return FloatTypes::Dispatch(
      input, [=]<class T>() { return ElementFunction{input, MapRow<Fn, T, T>, ElementFunction::kLibraryCall}; });
}

template <class Types, class Fn>
Schema& AddUnary(Registry& registry, const char* type, Fn /*stateless*/) {
  return AddElementwise(registry, type, Types::kSet, SelectFrom<Types, Fn, 1>);
}

template <class Types, class Fn>
Schema& AddBinary(Registry& registry, const char* type, Fn /*stateless*/) {
  return AddElementwise(registry, type, Types::kSet, SelectFrom<Types, Fn, 2>).Inputs({"A", "B"}).Outputs({"C"});
}

}  // namespace caffe2_lite
