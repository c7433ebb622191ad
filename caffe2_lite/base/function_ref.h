#pragma once

#include <type_traits>
#include <utility>

namespace caffe2_lite {

template <class Signature>
class FunctionRef;

// A reference to a callable that outlives it. Unlike std::function it never allocates.
template <class Result, class... Params>
class FunctionRef<Result(Params...)> {
 public:
  template <class Callable>
    requires std::is_invocable_r_v<Result, const Callable&, Params...>
  FunctionRef(const Callable& callable)  // NOLINT(google-explicit-constructor): stands in for its callable.
      : callable_(&callable), invoke_([](const void* target, Params... params) -> Result {
          return (*static_cast<const Callable*>(target))(std::forward<Params>(params)...);
        }) {}

  Result operator()(Params... params) const { return invoke_(callable_, std::forward<Params>(params)...); }

 private:
  const void* callable_;
  Result (*invoke_)(const void*, Params...);
};

}  // namespace caffe2_lite
