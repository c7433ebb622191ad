// Custom operators in C++: a layer over plugin_abi.h, which needs no library. docs/plugins.md has a tutorial.
//
// An operator is a class with these members, of which the last two are optional. Any may throw.
//
//   static constexpr Arity kInputs = {2, 3}, kOutputs = {1, 1};
//   explicit MyOperator(Node& node);
//   void Run(Call& call) const;
//   void Infer(Shapes& shapes) const;
//   void RunCuda(Call& call, void* stream) const;
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <numeric>
#include <optional>
#include <span>
#include <sstream>
#include <string>
#include <vector>

#include "caffe2_lite/dtype.h"
#include "caffe2_lite/error.h"
#include "caffe2_lite/plugin_abi.h"

namespace caffe2_lite::plugin {

using Shape = std::vector<int64_t>;

struct Arity {
  int32_t min;
  int32_t max;
};

// Throws an Error that is the pieces in a row, unless the condition holds.
template <class... Pieces>
void Check(bool condition, const Pieces&... pieces) {
  if (condition) return;
  std::ostringstream message;
  (message << ... << pieces);
  throw Error(message.str());
}

namespace internal {

// The engine has the message already.
inline void Succeed(int status) { Check(status != 0, "the engine has refused a request"); }

template <class Body>
void Guard(C2lCall* call, const Body& body) noexcept {
  try {
    body();
  } catch (const std::exception& error) {
    call->engine->fail(call, error.what());
  } catch (...) {
    call->engine->fail(call, "an exception of an unknown type");
  }
}

// Calls `body` with a wrapper of the call, and turns what it throws into the call's failure.
template <class Wrapper, class Body>
void With(C2lCall* call, const Body& body) {
  Guard(call, [&] {
    Wrapper wrapper(call);
    body(wrapper);
  });
}

}  // namespace internal

// A view of the engine's memory, valid until the member that got it returns.
class TensorView {
 public:
  TensorView(const C2lCall* call, const C2lTensor& tensor) : engine_(call->engine), tensor_(tensor) {}

  DType dtype() const { return static_cast<DType>(tensor_.dtype); }
  const char* dtype_name() const { return engine_->dtype_name(tensor_.dtype); }
  int rank() const { return tensor_.rank; }
  std::span<const int64_t> shape() const { return {tensor_.shape, static_cast<size_t>(tensor_.rank)}; }
  int64_t size() const { return std::accumulate(shape().begin(), shape().end(), int64_t{1}, std::multiplies()); }
  const void* raw_data() const { return tensor_.data; }

  // Throws if T is not the element type.
  template <class T>
  const T* data() const {
    Check(dtype() == DTypeOf<T>(), "a tensor is ", dtype_name(), " but must be ",
          engine_->dtype_name(static_cast<int32_t>(DTypeOf<T>())));
    Check(tensor_.data != nullptr || size() == 0, "a shape rule can read only the elements of a constant");
    return static_cast<const T*>(tensor_.data);
  }

 private:
  const C2lEngine* engine_;
  C2lTensor tensor_;
};

// What a constructor reads. A getter throws if the attribute has another type, or is absent and has no fallback. An
// absent list is empty.
class Node {
 public:
  explicit Node(C2lCall* call) : call_(call) {}

  bool Has(const char* name) const { return call_->engine->has_attribute(call_, name) != 0; }
  int64_t Int(const char* name, std::optional<int64_t> fallback = {}) { return One(name, C2L_ATTRIBUTE_INT, fallback); }
  float Float(const char* name, std::optional<float> fallback = {}) { return One(name, C2L_ATTRIBUTE_FLOAT, fallback); }
  // A string, or any bytes.
  std::string Bytes(const char* name, std::optional<std::string_view> fallback = {}) {
    const C2lBytes bytes = One(name, C2L_ATTRIBUTE_BYTES,
                               fallback ? std::optional(C2lBytes{fallback->data(), fallback->size()}) : std::nullopt);
    return {bytes.data, bytes.size};
  }
  TensorView Tensor(const char* name) { return {call_, One<C2lTensor>(name, C2L_ATTRIBUTE_TENSOR, {})}; }
  std::vector<int64_t> Ints(const char* name) { return List<int64_t>(name, C2L_ATTRIBUTE_INTS); }
  std::vector<float> Floats(const char* name) { return List<float>(name, C2L_ATTRIBUTE_FLOATS); }
  std::vector<std::string> Strings(const char* name) {
    std::vector<std::string> strings;
    for (const C2lBytes& bytes : List<C2lBytes>(name, C2L_ATTRIBUTE_STRINGS))
      strings.emplace_back(bytes.data, bytes.size);
    return strings;
  }

  // Promises that let the engine do less. plugin_abi.h defines them.
  void DeclareCopy(int output, int input) { internal::Succeed(call_->engine->declare_copy(call_, output, input)); }
  void DeclareLayer(int bias_input) { internal::Succeed(call_->engine->declare_layer(call_, bias_input)); }

 private:
  template <class T>
  std::vector<T> List(const char* name, int32_t kind) {
    const void* values = nullptr;
    size_t count = 0;
    internal::Succeed(call_->engine->attribute(call_, name, kind, &values, &count));
    return {static_cast<const T*>(values), static_cast<const T*>(values) + count};
  }

  template <class T>
  T One(const char* name, int32_t kind, std::optional<T> fallback) {
    const std::vector<T> values = List<T>(name, kind);
    Check(!values.empty() || fallback.has_value(), "the attribute \"", name, "\" is required");
    return values.empty() ? *fallback : values[0];
  }

  C2lCall* call_;
};

// What a shape rule works with. Only constant inputs have data.
class Shapes {
 public:
  explicit Shapes(C2lCall* call) : call_(call) {}

  // With those that are left out.
  int num_inputs() const { return engine().input_count(call_); }
  int num_outputs() const { return engine().output_count(call_); }
  bool HasInput(int index) const { return engine().input(call_, index).dtype != 0; }
  TensorView Input(int index) const {
    Check(HasInput(index), "input ", index, " is required");
    return {call_, engine().input(call_, index)};
  }
  bool WantsOutput(int index) const { return engine().wants_output(call_, index) != 0; }
  void SetOutput(int index, DType dtype, const Shape& shape) { RawOutput(index, dtype, shape); }

 protected:
  const C2lEngine& engine() const { return *call_->engine; }
  void* RawOutput(int index, DType dtype, const Shape& shape) {
    void* data = nullptr;
    internal::Succeed(engine().output(call_, index, static_cast<int32_t>(dtype), static_cast<int32_t>(shape.size()),
                                      shape.data(), &data));
    return data;
  }

  C2lCall* call_;
};

// The right operand of products, in the layout of the engine's kernel.
using Matrix = std::unique_ptr<C2lMatrix, void (*)(C2lMatrix*)>;

// c = a * b. Strides and offsets count elements.
struct Product {
  int64_t rows;
  const float* a;
  int64_t a_stride = 0;                // Between the rows of a.
  const int64_t* a_offsets = nullptr;  // Where each row of a begins, in place of the stride.
  const Matrix& b;
  float* c;
  int64_t c_stride = 0;
  const int64_t* c_offsets = nullptr;  // The same for c, whose rows must not overlap.
  bool accumulates = false;            // Makes it c += a * b.
};

// What a run works with.
class Call : private Shapes {
 public:
  using Shapes::HasInput, Shapes::Input, Shapes::num_inputs, Shapes::num_outputs, Shapes::RawOutput, Shapes::Shapes,
      Shapes::WantsOutput;

  // Uninitialised memory for an output.
  template <class T>
  T* Output(int index, const Shape& shape) {
    return static_cast<T*>(RawOutput(index, DTypeOf<T>(), shape));
  }

  // What `make()` gives, which must follow from that input, the key and the node's attributes alone. For a constant it
  // is made once. The key tells apart the things that are made of one input.
  template <class Make>
  const auto& Packed(int input, const char* key, Make make) {
    using T = decltype(make());
    const auto create = [](C2lCall* call, void* user) {
      void* made = nullptr;
      internal::Guard(call, [&] { made = new T((*static_cast<Make*>(user))()); });
      return made;
    };
    const void* packed = nullptr;
    internal::Succeed(
        engine().pack(call_, input, key, create, [](void* made) { delete static_cast<T*>(made); }, &make, &packed));
    return *static_cast<const T*>(packed);
  }

  // Uninitialised memory for this run, which counts against the memory limit.
  template <class T>
  T* Scratch(size_t count) {
    Check(count <= SIZE_MAX / sizeof(T), "there is no memory for ", count, " elements");
    void* data = nullptr;
    internal::Succeed(engine().scratch(call_, count * sizeof(T), &data));
    return static_cast<T*>(data);
  }

  // Throws if the call's time is up, or it was cancelled. ParallelFor asks between its tasks.
  void CheckInterrupt() { internal::Succeed(engine().check_interrupt(call_)); }

  int threads() const { return engine().threads(call_); }

  // Calls `body(task, worker)` for each task below `count`. A worker is below threads(), and so can index scratch
  // memory.
  template <class Body>
  void ParallelFor(int64_t count, const Body& body) {
    auto guarded = [&](int64_t task, int worker) { internal::Guard(call_, [&] { body(task, worker); }); };
    const auto each = [](void* user, int64_t task, int32_t worker) {
      (*static_cast<decltype(guarded)*>(user))(task, worker);
    };
    internal::Succeed(engine().parallel_for(call_, count, each, &guarded));
  }

  void Convert(DType from_dtype, const void* from, DType to_dtype, void* to, int64_t count) {
    internal::Succeed(
        engine().convert(call_, static_cast<int32_t>(from_dtype), from, static_cast<int32_t>(to_dtype), to, count));
  }

  // Element (i, j) is data[i * row_stride + j * column_stride].
  Matrix CreateMatrix(const float* data, int64_t rows, int64_t columns, int64_t row_stride, int64_t column_stride = 1) {
    C2lMatrix* matrix = nullptr;
    internal::Succeed(engine().create_matrix(call_, data, rows, columns, row_stride, column_stride, &matrix));
    return {matrix, engine().destroy_matrix};
  }
  void Multiply(const Product& p) {
    const C2lProduct product = {p.rows, p.a,        p.a_stride,  p.a_offsets,  p.b.get(),
                                p.c,    p.c_stride, p.c_offsets, p.accumulates};
    internal::Succeed(engine().multiply(call_, &product));
  }
};

class Registry {
 public:
  explicit Registry(C2lCall* call) : call_(call) {}

  // Adds the operator class T for the domain's opsets from `since_version` on. "" is ONNX's own domain.
  template <class T>
  void Add(const char* domain, const char* type, int64_t since_version = 1) {
    C2lOperator definition = {};
    definition.domain = domain;
    definition.type = type;
    definition.since_version = since_version;
    definition.min_inputs = T::kInputs.min;
    definition.max_inputs = T::kInputs.max;
    definition.min_outputs = T::kOutputs.min;
    definition.max_outputs = T::kOutputs.max;
    definition.create = [](void* /*user*/, C2lCall* call) {
      void* self = nullptr;
      internal::With<Node>(call, [&](Node& node) { self = new T(node); });
      return self;
    };
    definition.destroy = [](void* self) { delete static_cast<T*>(self); };
    definition.run = [](const void* self, C2lCall* call) {
      internal::With<Call>(call, [&](Call& run) { static_cast<const T*>(self)->Run(run); });
    };
    if constexpr (requires { &T::Infer; }) {
      definition.infer = [](const void* self, C2lCall* call) {
        internal::With<Shapes>(call, [&](Shapes& shapes) { static_cast<const T*>(self)->Infer(shapes); });
      };
    }
    if constexpr (requires { &T::RunCuda; }) {
      definition.run_cuda = [](const void* self, C2lCall* call, void* stream) {
        internal::With<Call>(call, [&](Call& run) { static_cast<const T*>(self)->RunCuda(run, stream); });
      };
    }
    internal::Succeed(call_->engine->add_operator(call_, &definition));
  }

 private:
  C2lCall* call_;
};

// For a program that links to the engine and has operators of its own: Register<AddMyOperators>(), where that function
// takes a Registry&.
template <void (*kAddOperators)(Registry&)>
void Register() {
  const char* const error = c2l_register_operators(
      C2L_PLUGIN_ABI_VERSION, [](void* /*user*/, C2lCall* call) { internal::With<Registry>(call, kAddOperators); },
      nullptr);
  if (error != nullptr) throw Error(error);
}

}  // namespace caffe2_lite::plugin

// Begins the function that adds a plug-in's operators:
//
//   C2L_PLUGIN(registry) { registry.Add<MyOperator>("com.me", "My"); }
//
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a parameter's name.
#define C2L_PLUGIN(registry)                                                                       \
  static void C2lAddOperators(::caffe2_lite::plugin::Registry& registry);                          \
  uint32_t c2l_plugin_abi_version() { return C2L_PLUGIN_ABI_VERSION; }                             \
  void c2l_plugin_register(C2lCall* call) {                                                        \
    ::caffe2_lite::plugin::internal::With<::caffe2_lite::plugin::Registry>(call, C2lAddOperators); \
  }                                                                                                \
  static void C2lAddOperators(::caffe2_lite::plugin::Registry& registry)
// NOLINTEND(bugprone-macro-parentheses)
