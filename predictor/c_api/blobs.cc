#include "predictor/c_api/blobs.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

namespace caffe2_lite::c_api {
namespace {

static_assert(C2L_KIND_EMPTY == static_cast<int>(Blob::Kind::kEmpty) &&
              C2L_KIND_TENSOR == static_cast<int>(Blob::Kind::kTensor) &&
              C2L_KIND_SEQUENCE == static_cast<int>(Blob::Kind::kSequence) &&
              C2L_KIND_MAP == static_cast<int>(Blob::Kind::kMap));

C2lBlob* Owned(std::unique_ptr<Blob> blob) { return reinterpret_cast<C2lBlob*>(blob.release()); }
C2lBlob* Owned(Blob blob) { return Owned(std::make_unique<Blob>(std::move(blob))); }

const Tensor* TensorOrNull(const C2lBlob* handle) {
  return c2l_blob_kind(handle) == C2L_KIND_TENSOR ? &reinterpret_cast<const Blob*>(handle)->tensor() : nullptr;
}

DType TypeOrUndefined(int32_t dtype) {
  return std::in_range<uint8_t>(dtype) ? static_cast<DType>(dtype) : DType::kUndefined;
}

std::string Describe(DType dtype, const Shape& shape) {
  std::string sizes;
  for (const int64_t size : shape) sizes += (sizes.empty() ? "" : ",") + std::to_string(size);
  return std::string(DTypeName(dtype)) + '[' + sizes + ']';
}

// The shape, if a tensor of it takes exactly `given` units, and one element `width` of them.
Shape ShapeFor(DType dtype, const int64_t* sizes, size_t rank, size_t given, size_t width, const char* units) {
  const std::span<const int64_t> view = ArrayOf(sizes, rank, "shape");
  Shape shape(view.begin(), view.end());
  if (std::ranges::any_of(shape, [](int64_t size) { return size < 0; }))
    throw Error(Describe(dtype, shape) + " has a negative dimension");
  auto needed = static_cast<ptrdiff_t>(std::ranges::count(shape, 0) > 0 ? 0 : width);
  for (const int64_t size : shape) {
    if (__builtin_mul_overflow(needed, size, &needed)) throw Error(Describe(dtype, shape) + " is too large");
  }
  if (std::cmp_not_equal(needed, given)) {
    throw Error(Describe(dtype, shape) + " needs " + std::to_string(needed) + ' ' + units + " but " +
                std::to_string(given) + " were given");
  }
  return shape;
}

template <class T>
const T& At(std::span<const T> items, size_t position) {
  if (position < items.size()) return items[position];
  throw Error("position " + std::to_string(position) + " is out of range for a size of " +
              std::to_string(items.size()));
}

// Freeing a sequence recurses, so without a bound it could overflow the stack.
constexpr int kMaxNesting = 32;

int NestingOf(const Blob& blob) {
  if (blob.kind() != Blob::Kind::kSequence) return 0;
  int deepest = 0;
  for (const Blob& element : blob.sequence()) deepest = std::max(deepest, NestingOf(element));
  return deepest + 1;
}

// Tells the caller when the last tensor over its memory is gone.
struct Loan {
  Loan() = default;
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan() {
    if (release != nullptr) release(user);
  }

  void (*release)(void*) = nullptr;
  void* user = nullptr;
};

// The least and the greatest value of its byte, for a type that does not use all 256.
std::optional<std::pair<int, int>> RangeOf(DType dtype) {
  switch (dtype) {
    case DType::kBool: return {{0, 1}};
    case DType::kUInt2: return {{0, 3}};
    case DType::kInt2: return {{-2, 1}};
    case DType::kInt4: return {{-8, 7}};
    case DType::kUInt4:
    case DType::kFloat4E2M1: return {{0, 15}};
    case DType::kFloat6E2M3:
    case DType::kFloat6E3M2: return {{0, 63}};
    default: return {};
  }
}

}  // namespace

DType NumericType(int32_t dtype) {
  if (dtype == C2L_DTYPE_STRING)
    throw Error("strings are no plain memory; use c2l_tensor_from_strings and c2l_tensor_string");
  if (c2l_dtype_size(dtype) == 0) throw Error("there is no element type " + std::to_string(dtype));
  return static_cast<DType>(dtype);
}

Tensor Borrow(DType dtype, Shape shape, const void* data) {
  return Tensor::Wrap(dtype, std::move(shape), {std::shared_ptr<void>(), data});
}

void CheckElements(const Blob& blob, std::string_view name) {
  if (blob.kind() == Blob::Kind::kSequence) {
    for (const Blob& element : blob.sequence()) CheckElements(element, name);
  } else if (!blob.empty()) {
    const Tensor& tensor = blob.is_tensor() ? blob.tensor() : blob.map().values;
    const auto range = RangeOf(tensor.dtype());
    if (!range) return;
    for (const int8_t byte : std::span(static_cast<const int8_t*>(tensor.raw_data()), tensor.size())) {
      if (byte >= range->first && byte <= range->second) continue;
      throw Error("the input " + InQuotes(name) + " holds the byte " + std::to_string(static_cast<uint8_t>(byte)) +
                  ", which is no " + std::string(DTypeName(tensor.dtype())));
    }
  }
}

Blob DeepCopy(const Blob& blob) {
  if (blob.empty()) return {};
  if (blob.is_tensor()) return blob.tensor().Clone();
  if (blob.kind() == Blob::Kind::kMap) return Blob(Blob::Map{blob.map().keys.Clone(), blob.map().values.Clone()});
  Blob::Sequence elements = blob.sequence();
  for (Blob& element : elements) element = DeepCopy(element);
  return Blob(std::move(elements));
}

extern "C" {

const char* c2l_dtype_name(int32_t dtype) {
  return DTypeName(TypeOrUndefined(dtype)).data();  // NOLINT(bugprone-suspicious-stringview-data-usage): a literal.
}

size_t c2l_dtype_size(int32_t dtype) { return dtype != C2L_DTYPE_STRING ? DTypeSize(TypeOrUndefined(dtype)) : 0; }

int32_t c2l_blob_kind(const C2lBlob* blob) {
  return blob != nullptr ? static_cast<int32_t>(reinterpret_cast<const Blob*>(blob)->kind()) : C2L_KIND_EMPTY;
}

C2lError* c2l_blob_share(const C2lBlob* blob, C2lBlob** out) {
  return Produce(out, [&] { return Owned(BlobOf(blob, "blob")); });
}

void c2l_blob_free(C2lBlob* blob) { delete reinterpret_cast<Blob*>(blob); }

C2lError* c2l_tensor_wrap(int32_t dtype, const int64_t* shape, size_t rank, const void* data, size_t bytes,
                          void (*release)(void*), void* user, C2lBlob** out) {
  return Produce(out, [&] {
    const DType type = NumericType(dtype);
    Shape sizes = ShapeFor(type, shape, rank, bytes, DTypeSize(type), "bytes");
    const auto loan = std::make_shared<Loan>();
    C2lBlob* const tensor = Owned(Tensor::Wrap(type, std::move(sizes), {loan, data}));
    loan->release = release;  // Only now, when nothing can fail.
    loan->user = user;
    return tensor;
  });
}

C2lError* c2l_tensor_from_data(int32_t dtype, const int64_t* shape, size_t rank, const void* data, size_t bytes,
                               C2lBlob** out) {
  return Produce(out, [&] {
    const DType type = NumericType(dtype);
    Tensor tensor = Tensor::Uninitialized(type, ShapeFor(type, shape, rank, bytes, DTypeSize(type), "bytes"));
    if (bytes > 0) std::memcpy(tensor.mutable_raw_data(), NotNull(data, "data"), bytes);
    return Owned(std::move(tensor));
  });
}

C2lError* c2l_tensor_from_strings(const int64_t* shape, size_t rank, const char* const* strings, const size_t* sizes,
                                  size_t count, C2lBlob** out) {
  return Produce(out, [&] {
    const std::span<const char* const> given = ArrayOf(strings, count, "strings");
    Tensor tensor(DType::kString, ShapeFor(DType::kString, shape, rank, count, /*width=*/1, "strings"));
    auto* const elements = tensor.mutable_data<std::string>();
    for (size_t i = 0; i < count; ++i) {
      const size_t size = sizes != nullptr ? sizes[i] : std::strlen(NotNull(given[i], "a string"));
      const std::span<const char> text = ArrayOf(given[i], size, "a string");
      elements[i].assign(text.begin(), text.end());
    }
    return Owned(std::move(tensor));
  });
}

int32_t c2l_tensor_dtype(const C2lBlob* tensor) {
  const Tensor* const found = TensorOrNull(tensor);
  return found != nullptr ? static_cast<int32_t>(found->dtype()) : C2L_DTYPE_UNDEFINED;
}

size_t c2l_tensor_rank(const C2lBlob* tensor) {
  const Tensor* const found = TensorOrNull(tensor);
  return found != nullptr ? found->shape().size() : 0;
}

const int64_t* c2l_tensor_shape(const C2lBlob* tensor) {
  const Tensor* const found = TensorOrNull(tensor);
  return found != nullptr ? found->shape().data() : nullptr;
}

size_t c2l_tensor_size(const C2lBlob* tensor) {
  const Tensor* const found = TensorOrNull(tensor);
  return found != nullptr ? found->size() : 0;
}

C2lError* c2l_tensor_data(const C2lBlob* tensor, int32_t dtype, const void** out) {
  return Produce(out, [&] {
    const Tensor& found = BlobOf(tensor, "tensor").tensor();
    if (NumericType(dtype) != found.dtype())
      throw Error("the tensor holds " + std::string(DTypeName(found.dtype())) + ", not " + c2l_dtype_name(dtype));
    return found.raw_data();
  });
}

C2lError* c2l_tensor_string(const C2lBlob* tensor, size_t position, const char** out, size_t* size) {
  if (size != nullptr) *size = 0;
  return Produce(out, [&] {
    const std::string& string = At(BlobOf(tensor, "tensor").tensor().values<std::string>(), position);
    if (size != nullptr) *size = string.size();
    return string.c_str();
  });
}

C2lError* c2l_sequence_create(const C2lBlob* const* elements, size_t count, C2lBlob** out) {
  return Produce(out, [&] {
    Blob::Sequence sequence;
    for (const C2lBlob* element : ArrayOf(elements, count, "elements"))
      sequence.push_back(BlobOf(element, "an element"));
    Blob blob(std::move(sequence));
    if (NestingOf(blob) > kMaxNesting) throw Error("sequences nest more than " + std::to_string(kMaxNesting) + " deep");
    return Owned(std::move(blob));
  });
}

C2lError* c2l_sequence_size(const C2lBlob* sequence, size_t* out) {
  return Produce(out, [&] { return BlobOf(sequence, "sequence").sequence().size(); });
}

C2lError* c2l_sequence_element(const C2lBlob* sequence, size_t position, const C2lBlob** out) {
  return Produce(out, [&] { return HandleOf(At<Blob>(BlobOf(sequence, "sequence").sequence(), position)); });
}

C2lError* c2l_map_create(const C2lBlob* keys, const C2lBlob* values, C2lBlob** out) {
  return Produce(out, [&] {
    Blob::Map map;
    map.keys = BlobOf(keys, "keys").tensor();
    map.values = BlobOf(values, "values").tensor();
    return Owned(Blob(std::move(map)));
  });
}

C2lError* c2l_map_entries(const C2lBlob* map, C2lBlob** out_keys, C2lBlob** out_values) {
  if (out_values != nullptr) *out_values = nullptr;
  return Produce(out_keys, [&] {
    NotNull(out_values, "out_values");
    const Blob::Map& entries = BlobOf(map, "map").map();
    auto keys = std::make_unique<Blob>(entries.keys);
    *out_values = Owned(entries.values);
    return Owned(std::move(keys));
  });
}

}  // extern "C"
}  // namespace caffe2_lite::c_api
