/* The C interface between the engine and a plug-in that supplies custom operators. C++ authors want plugin.h.
 *
 * A plug-in links to nothing of the engine: every callback gets a C2lCall, which leads to the engine's functions. Later
 * releases only add to the end of C2lEngine, C2lOperator and C2lProduct, and load plug-ins of every earlier version. */
#pragma once

/* NOLINTBEGIN(modernize-use-using): this is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define C2L_PLUGIN_ABI_VERSION 2

typedef struct C2lEngine C2lEngine;
typedef struct C2lMatrix C2lMatrix;

/* One call of one callback. What the engine returns through it is valid until that callback returns. */
typedef struct C2lCall {
  const C2lEngine* engine;
} C2lCall;

/* A dense row-major array. Element types have ONNX's numbers, and 0 stands for an input that is left out. */
typedef struct C2lTensor {
  int32_t dtype;
  int32_t rank;
  const int64_t* shape;
  const void* data; /* Null in a shape rule, unless it is a constant. */
} C2lTensor;

typedef struct C2lBytes {
  const char* data;
  size_t size;
} C2lBytes;

/* The kinds of attribute. Each is read as an array of what its comment says. */
#define C2L_ATTRIBUTE_INT 1     /* One int64_t. */
#define C2L_ATTRIBUTE_FLOAT 2   /* One float. */
#define C2L_ATTRIBUTE_BYTES 3   /* One C2lBytes: a string, or any bytes. */
#define C2L_ATTRIBUTE_INTS 4    /* int64_t. */
#define C2L_ATTRIBUTE_FLOATS 5  /* float. */
#define C2L_ATTRIBUTE_STRINGS 6 /* C2lBytes. */
#define C2L_ATTRIBUTE_TENSOR 7  /* One C2lTensor. */

/* An operator must give the same results for the same inputs, since it may be folded or merged with another. Its
 * `self` is shared by any number of threads. */
typedef struct C2lOperator {
  const char* domain; /* "" for ONNX's own. */
  const char* type;
  int64_t since_version; /* It serves the domain's opsets from this one up to that of its next definition. */
  int32_t min_inputs;
  int32_t max_inputs;
  int32_t min_outputs;
  int32_t max_outputs;
  void* user; /* For `create`. It must stay valid. */

  /* Reads the attributes, and returns the `self` of the other callbacks. An attribute that it does not read is an
   * error. */
  void* (*create)(void* user, C2lCall* call);
  void (*destroy)(void* self);
  /* The shape rule: calls `output` for each. Null if the sizes depend on the inputs' elements. */
  void (*infer)(const void* self, C2lCall* call);
  /* Calls `output` for each, and writes it. */
  void (*run)(const void* self, C2lCall* call);
  /* Null, or the same on a GPU's memory. It needs a shape rule. It may only queue work on the cudaStream_t, and what it
   * queues may be recorded once and replayed. */
  void (*run_cuda)(const void* self, C2lCall* call, void* stream);
} C2lOperator;

/* c = a * b, on float32. Strides and offsets count elements. */
typedef struct C2lProduct {
  int64_t rows;
  const float* a;
  int64_t a_stride;         /* Between the rows of a. */
  const int64_t* a_offsets; /* Null, or where each row of a begins, in place of the stride. */
  const C2lMatrix* b;
  float* c;
  int64_t c_stride;
  const int64_t* c_offsets; /* The same for c, whose rows must not overlap. */
  int32_t accumulates;      /* If it is not 0, c += a * b. */
} C2lProduct;

/* A function that returns int gives 0 if it has failed. The call has then failed with a message, and the callback
 * should return. No exception may leave a callback. */
struct C2lEngine {
  uint32_t abi_version;

  /* Anywhere. The first message counts. */
  void (*fail)(C2lCall* call, const char* message);
  const char* (*dtype_name)(int32_t dtype);

  /* In c2l_plugin_register. The definition is copied. */
  int (*add_operator)(C2lCall* call, const C2lOperator* definition);

  /* In `create`. `*values` is null if the node has no such attribute. */
  int (*attribute)(C2lCall* call, const char* name, int32_t kind, const void** values, size_t* count);
  /* Whether the node has it, of any kind. */
  int (*has_attribute)(C2lCall* call, const char* name);
  /* Promises that this output will equal that input. Its readers then read the input, so more nodes can be merged. */
  int (*declare_copy)(C2lCall* call, int32_t output, int32_t input);
  /* Promises that the only output is a matrix, whose column c is linear in slice c of the first axis of input 1, plus
   * element c of this optional input. A BatchNormalization, or a Mul or Add by column, is then folded into the two. */
  int (*declare_layer)(C2lCall* call, int32_t bias_input);

  /* In `infer`, `run` and `run_cuda`. */
  int32_t (*input_count)(C2lCall* call); /* With those that are left out. */
  int32_t (*output_count)(C2lCall* call);
  C2lTensor (*input)(C2lCall* call, int32_t index);
  /* Whether anything reads the output. One that nothing reads need not be written. */
  int (*wants_output)(C2lCall* call, int32_t index);
  /* Gives an output its type and shape, which must be those of the shape rule if there is one. Outside that rule it
   * sets `*data` to uninitialised memory. */
  int (*output)(C2lCall* call, int32_t index, int32_t dtype, int32_t rank, const int64_t* shape, void** data);

  /* In `run` and `run_cuda`. Sets `*packed` to what `make` returns, which must follow from that input, the `key` and
   * the node's attributes alone. If the input is constant, it is made once for the model. */
  int (*pack)(C2lCall* call, int32_t input, const char* key, void* (*make)(C2lCall* call, void* user),
              void (*destroy)(void* packed), void* user, const void** packed);

  /* In `run`. */
  int32_t (*threads)(C2lCall* call);
  /* Fails if the call's time is up, or it was cancelled. A long loop should ask now and then. */
  int (*check_interrupt)(C2lCall* call);
  /* Sets `*data` to uninitialised memory, aligned to 64 bytes, that counts against the memory limit. */
  int (*scratch)(C2lCall* call, size_t bytes, void** data);
  /* Calls `body` for each task from 0 up to `count`, on the engine's threads. A `worker` is below `threads`, and is one
   * thread's for the whole loop. A body may call `fail`, `input`, `check_interrupt`, and the functions below. */
  int (*parallel_for)(C2lCall* call, int64_t count, void (*body)(void* user, int64_t task, int32_t worker), void* user);
  /* Converts numbers between element types, as ONNX's Cast does. */
  int (*convert)(C2lCall* call, int32_t from_dtype, const void* from, int32_t to_dtype, void* to, int64_t count);
  /* Copies the right operand of products, whose element (i, j) is data[i * row_stride + j * column_stride]. */
  int (*create_matrix)(C2lCall* call, const float* data, int64_t rows, int64_t columns, int64_t row_stride,
                       int64_t column_stride, C2lMatrix** matrix);
  void (*destroy_matrix)(C2lMatrix* matrix);
  /* Outside a parallel_for it uses all the threads. Their number changes no bit of the result. */
  int (*multiply)(C2lCall* call, const C2lProduct* product);
};

/* What a plug-in exports. The first returns the C2L_PLUGIN_ABI_VERSION that it was compiled with. */
__attribute__((visibility("default"))) uint32_t c2l_plugin_abi_version(void);
__attribute__((visibility("default"))) void c2l_plugin_register(C2lCall* call);

/* What the engine's library exports, for a program that has operators of its own. It takes the place of those two.
 * Returns null, or a message that is valid until the thread's next call. */
const char* c2l_register_operators(uint32_t abi_version, void (*add_operators)(void* user, C2lCall* call), void* user);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-use-using) */
