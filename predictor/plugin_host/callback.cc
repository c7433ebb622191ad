#include "predictor/plugin_host/callback.h"

#include <algorithm>
#include <utility>

#include "caffe2_lite/base/types.h"
#include "caffe2_lite/memory/memory.h"
#include "caffe2_lite/threads/thread_pool.h"
#include "operators/common/converter.h"
#include "operators/cpu/simd/gemm.h"

struct C2lMatrix {
  caffe2_lite::simd::PackedMatrices packed;
};

namespace caffe2_lite::plugins {
namespace {

Callback& Of(C2lCall* call) { return static_cast<Callback&>(*call); }

[[noreturn]] void Misplaced(std::string_view function) {
  Fail(ErrorCode::kInternal, "the plug-in calls ", function, " where it may not");
}

// No exception may pass into the plug-in.
template <class Body>
int Attempt(C2lCall* call, const Body& body) noexcept {
  try {
    body(Of(call));
  } catch (...) {
    Of(call).Fail(std::current_exception());
  }
  return Of(call).has_failed() ? 0 : 1;
}

DType NumberType(int32_t number) {
  const DType dtype = DTypeFromNumber(number);
  C2L_CHECK(dtype != DType::kString && dtype != DType::kUndefined, "a custom operator cannot have tensors of ", dtype);
  return dtype;
}

size_t Index(int32_t index) {
  C2L_CHECK(index >= 0, "the plug-in gives the index ", index);
  return index;
}

const char* NameOfType(int32_t number) noexcept {
  return number >= 0 && number <= kLastDType ? DTypeName(static_cast<DType>(number)).data() : "unknown";
}

int ReadAttribute(C2lCall* call, const char* name, int32_t kind, const void** values, size_t* count) {
  return Attempt(call, [&](Callback& callback) {
    *values = nullptr;
    *count = 0;
    const Args& args = callback.attributes();
    if (!args.Has(name)) return;
    const auto give = [&]<class T>(std::vector<T> list) {
      *count = list.size();
      list.emplace_back();  // So that even an empty list has an address.
      *values = callback.Keep(std::move(list)).data();
    };
    const auto give_strings = [&](std::vector<std::string> strings) {
      std::vector<C2lBytes> views;
      for (const std::string& text : callback.Keep(std::move(strings))) views.push_back({text.data(), text.size()});
      give(std::move(views));
    };
    switch (kind) {
      case C2L_ATTRIBUTE_INT: return give(std::vector{args.Int(name)});
      case C2L_ATTRIBUTE_FLOAT: return give(std::vector{args.Float(name)});
      case C2L_ATTRIBUTE_BYTES: return give_strings({args.String(name)});
      case C2L_ATTRIBUTE_INTS: return give(args.Ints(name));
      case C2L_ATTRIBUTE_FLOATS: return give(args.Floats(name));
      case C2L_ATTRIBUTE_STRINGS: return give_strings(args.Strings(name));
      case C2L_ATTRIBUTE_TENSOR: {
        const Tensor& tensor = args.GetTensor(name);
        return give(std::vector{ViewOf(callback.Keep(InfoOf(tensor)), tensor.raw_data())});
      }
      default: Fail(ErrorCode::kInternal, "there is no kind of attribute ", kind);
    }
  });
}

int HasAttribute(C2lCall* call, const char* name) {
  bool has = false;
  Attempt(call, [&](Callback& callback) { has = callback.attributes().Has(name); });
  return has ? 1 : 0;
}

int Scratch(C2lCall* call, size_t bytes, void** data) {
  return Attempt(call, [&](Callback& callback) {
    if (callback.is_in_parallel_loop) Misplaced("scratch");
    *data = callback.Keep(AllocateHost(bytes)).get();
  });
}

int AddOperator(C2lCall* call, const C2lOperator* definition) {
  return Attempt(call, [&](Callback& callback) { callback.AddOperator(*definition); });
}

int DeclareCopy(C2lCall* call, int32_t output, int32_t input) {
  return Attempt(call,
                 [&](Callback& callback) { callback.promises().copies.emplace_back(Index(output), Index(input)); });
}

int DeclareLayer(C2lCall* call, int32_t bias_input) {
  return Attempt(call, [&](Callback& callback) { callback.promises().bias_input = Index(bias_input); });
}

C2lTensor Input(C2lCall* call, int32_t index) {
  C2lTensor tensor = {};
  Attempt(call, [&](Callback& callback) { tensor = callback.Input(index); });
  return tensor;
}

int WantsOutput(C2lCall* call, int32_t index) {
  bool is_wanted = false;
  Attempt(call, [&](Callback& callback) { is_wanted = callback.WantsOutput(index); });
  return is_wanted ? 1 : 0;
}

int Output(C2lCall* call, int32_t index, int32_t dtype, int32_t rank, const int64_t* shape, void** data) {
  return Attempt(call, [&](Callback& callback) {
    if (callback.is_in_parallel_loop) Misplaced("output");
    TensorInfo info = {NumberType(dtype), {shape, shape + Index(rank)}};
    ByteSize(info.dtype, info.shape);
    void* const memory = callback.Output(static_cast<int>(Index(index)), std::move(info));
    if (data != nullptr) *data = memory;
  });
}

int Pack(C2lCall* call, int32_t input, const char* key, void* (*make)(C2lCall*, void*), void (*destroy)(void*),
         void* user, const void** packed) {
  return Attempt(call, [&](Callback& callback) {
    if (callback.is_in_parallel_loop) Misplaced("pack");
    const auto checked = [&] {
      Callback::Packed made(make(call, user), [destroy](void* value) {
        if (value != nullptr) destroy(value);
      });
      callback.ThrowIfFailed();
      return made;
    };
    *packed = callback.Keep(callback.Pack(input, key, checked)).get();
  });
}

int RunInParallel(C2lCall* call, int64_t count, void (*body)(void*, int64_t, int32_t), void* user) {
  return Attempt(call, [&](Callback& callback) {
    if (std::exchange(callback.is_in_parallel_loop, true)) Misplaced("parallel_for");
    ParallelFor(callback.threads, std::max<int64_t>(count, 0), [&](int64_t task, int worker) {
      if (!callback.has_failed()) body(user, task, worker);
    });
    callback.is_in_parallel_loop = false;
  });
}

int ThreadsFor(const Callback& callback) { return callback.is_in_parallel_loop ? 1 : callback.threads; }

int Convert(C2lCall* call, int32_t from_dtype, const void* from, int32_t to_dtype, void* to, int64_t count) {
  return Attempt(call, [&](Callback& callback) {
    Converter(NumberType(from_dtype), NumberType(to_dtype))(from, to, std::max<int64_t>(count, 0),
                                                            ThreadsFor(callback));
  });
}

int CreateMatrix(C2lCall* call, const float* data, int64_t rows, int64_t columns, int64_t row_stride,
                 int64_t column_stride, C2lMatrix** matrix) {
  return Attempt(call, [&](Callback& /*callback*/) {
    ByteSize(DType::kFloat32, Shape{rows, columns});
    auto made = std::make_unique<C2lMatrix>(C2lMatrix{{1, rows, columns}});
    if (rows > 0 && columns > 0) made->packed.Set(0, {data, rows, columns, row_stride, column_stride});
    *matrix = made.release();
  });
}

int Multiply(C2lCall* call, const C2lProduct* product) {
  return Attempt(call, [&](Callback& callback) {
    const simd::PackedMatrix b = product->b->packed[0];
    if (product->rows <= 0 || b.cols == 0) return;
    simd::Multiply({.a = {product->a, product->rows, product->a_stride, product->a_offsets},
                    .b = b,
                    .c = product->c,
                    .c_stride = product->c_stride,
                    .epilogue = {.residual = product->accumulates != 0 ? product->c : nullptr},
                    .c_offsets = product->c_offsets},
                   ThreadsFor(callback));
  });
}

constexpr C2lEngine kEngine = {
    .abi_version = C2L_PLUGIN_ABI_VERSION,
    .fail = [](C2lCall* call, const char* message) { Of(call).Fail(message); },
    .dtype_name = NameOfType,
    .add_operator = AddOperator,
    .attribute = ReadAttribute,
    .has_attribute = HasAttribute,
    .declare_copy = DeclareCopy,
    .declare_layer = DeclareLayer,
    .input_count = [](C2lCall* call) { return Of(call).num_inputs; },
    .output_count = [](C2lCall* call) { return Of(call).num_outputs; },
    .input = Input,
    .wants_output = WantsOutput,
    .output = Output,
    .pack = Pack,
    .threads = [](C2lCall* call) { return Of(call).threads; },
    .check_interrupt = [](C2lCall* call) { return Attempt(call, [](Callback& /*callback*/) { CheckInterrupt(); }); },
    .scratch = Scratch,
    .parallel_for = RunInParallel,
    .convert = Convert,
    .create_matrix = CreateMatrix,
    .destroy_matrix = [](C2lMatrix* matrix) { delete matrix; },
    .multiply = Multiply,
};

}  // namespace

Callback::Callback() : C2lCall{&kEngine} {}

void Callback::Fail(const char* message) noexcept try {
  throw Error(message != nullptr ? message : "the plug-in has failed");
} catch (...) {
  Fail(std::current_exception());
}

void Callback::Fail(std::exception_ptr failure) noexcept {
  if (!has_failed_.exchange(true)) failure_ = std::move(failure);
}

void Callback::ThrowIfFailed() const {
  if (failure_) std::rethrow_exception(failure_);
}

void Callback::AddOperator(const C2lOperator& /*definition*/) { Misplaced("add_operator"); }
const Args& Callback::attributes() { Misplaced("attribute"); }
CustomOperator::Promises& Callback::promises() { Misplaced("declare_copy or declare_layer"); }
C2lTensor Callback::Input(int /*index*/) const { Misplaced("input"); }
bool Callback::WantsOutput(int /*index*/) const { Misplaced("wants_output"); }
// NOLINTNEXTLINE(performance-unnecessary-value-param): the overrides keep it.
void* Callback::Output(int /*index*/, TensorInfo /*info*/) { Misplaced("output"); }
Callback::Packed Callback::Pack(int /*input*/, std::string_view /*key*/, FunctionRef<Packed()> /*make*/) {
  Misplaced("pack");
}

C2lTensor ViewOf(const TensorInfo& info, const void* data) {
  return {static_cast<int32_t>(NumberType(static_cast<int32_t>(info.dtype))), info.rank(), info.shape.data(), data};
}

}  // namespace caffe2_lite::plugins
