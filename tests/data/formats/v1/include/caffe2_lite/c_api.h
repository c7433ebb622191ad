/* The C interface, for programs in C, Go, Rust, Java and any other language that can call C. docs/c.md is its manual.
 *
 * - A function that can fail returns null, or an error. After an error its `out` pointers are null.
 * - One that cannot fail gives 0 or null for a null handle, or for a position that is out of range.
 * - You own each error, and each handle that you get as a pointer to non-const. Free them in any order and on any
 *   thread. Freeing null does nothing.
 * - A pointer to const belongs to the handle that it came from, and is valid until that is freed.
 * - Nothing that you pass is needed after the call, except the memory that c2l_tensor_wrap is given.
 * - Any number of threads may use a handle at once through a pointer to const.
 *
 * Later versions add functions, constants, options, and fields at the end of C2lInfo. They change nothing else. */
#ifndef CAFFE2_LITE_C_API_H_
#define CAFFE2_LITE_C_API_H_

/* NOLINTBEGIN(modernize-use-using): this is C. */
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct C2lError C2lError;
typedef struct C2lBlob C2lBlob;
typedef struct C2lOptions C2lOptions;
typedef struct C2lPredictor C2lPredictor;
typedef struct C2lRunOptions C2lRunOptions;
typedef struct C2lResults C2lResults;
typedef struct C2lStream C2lStream;

/* Versions. */

#define C2L_API_VERSION 1

/* The library's C2L_API_VERSION. It serves programs that were compiled with that number or a lower one. */
uint32_t c2l_api_version(void);
/* The release, such as "0.1.0". */
const char* c2l_version(void);

/* Errors. Only the first kind is the caller's fault, and so a service's client's. */

#define C2L_ERROR_INVALID_INPUT 1 /* An argument, an input, a name or an option. */
#define C2L_ERROR_INVALID_MODEL 2 /* The model is missing, damaged or inconsistent. */
#define C2L_ERROR_UNSUPPORTED 3   /* The engine lacks an operator, an attribute, a type or a device. */
#define C2L_ERROR_RESOURCE 4      /* A limit was passed, or memory or the disk is full. */
#define C2L_ERROR_DEADLINE 5      /* The timeout or the time limit has passed. */
#define C2L_ERROR_CANCELLED 6
#define C2L_ERROR_INTERNAL 7 /* A fault of the engine or of a device. */

int32_t c2l_error_code(const C2lError* error);
const char* c2l_error_message(const C2lError* error);
void c2l_error_free(C2lError* error);

/* Element types, numbered as in ONNX. A bool is a byte that is 0 or 1. A 6-, 4- or 2-bit element takes a whole byte:
 * the integers sign- or zero-extended, the floats in the low bits. */

#define C2L_DTYPE_UNDEFINED 0
#define C2L_DTYPE_FLOAT32 1
#define C2L_DTYPE_UINT8 2
#define C2L_DTYPE_INT8 3
#define C2L_DTYPE_UINT16 4
#define C2L_DTYPE_INT16 5
#define C2L_DTYPE_INT32 6
#define C2L_DTYPE_INT64 7
#define C2L_DTYPE_STRING 8
#define C2L_DTYPE_BOOL 9
#define C2L_DTYPE_FLOAT16 10
#define C2L_DTYPE_FLOAT64 11
#define C2L_DTYPE_UINT32 12
#define C2L_DTYPE_UINT64 13
#define C2L_DTYPE_COMPLEX64 14
#define C2L_DTYPE_COMPLEX128 15
#define C2L_DTYPE_BFLOAT16 16
#define C2L_DTYPE_FLOAT8_E4M3FN 17
#define C2L_DTYPE_FLOAT8_E4M3FNUZ 18
#define C2L_DTYPE_FLOAT8_E5M2 19
#define C2L_DTYPE_FLOAT8_E5M2FNUZ 20
#define C2L_DTYPE_UINT4 21
#define C2L_DTYPE_INT4 22
#define C2L_DTYPE_FLOAT4_E2M1FN 23
#define C2L_DTYPE_FLOAT8_E8M0FNU 24
#define C2L_DTYPE_UINT2 25
#define C2L_DTYPE_INT2 26
#define C2L_DTYPE_FLOAT6_E2M3FN 27
#define C2L_DTYPE_FLOAT6_E3M2FN 28

/* Such as "float32", or "undefined" for a number that is no type. */
const char* c2l_dtype_name(int32_t dtype);
/* The bytes of one element. It is 0 for strings, and for a number that is no type. */
size_t c2l_dtype_size(int32_t dtype);

/* Blobs: the values that a model takes and gives. A tensor is a dense row-major array. */

#define C2L_KIND_EMPTY 0 /* An optional without a value. */
#define C2L_KIND_TENSOR 1
#define C2L_KIND_SEQUENCE 2
#define C2L_KIND_MAP 3

int32_t c2l_blob_kind(const C2lBlob* blob);
/* A handle of your own to the same value. It copies no elements. */
C2lError* c2l_blob_share(const C2lBlob* blob, C2lBlob** out);
void c2l_blob_free(C2lBlob* blob);

/* A tensor over your memory, which must be aligned for the type, and as many `bytes` as the shape needs. The engine
 * never writes it, and no result or stream refers to it. You may fill it anew between calls.
 *
 * It must stay valid until the tensor is freed, and each sequence, map and share that was made of it. The last of
 * those calls `release(user)`, unless that is null. After an error `release` is not called. */
C2lError* c2l_tensor_wrap(int32_t dtype, const int64_t* shape, size_t rank, const void* data, size_t bytes,
                          void (*release)(void* user), void* user, C2lBlob** out);
/* A tensor that holds a copy of the data, which need not be aligned. */
C2lError* c2l_tensor_from_data(int32_t dtype, const int64_t* shape, size_t rank, const void* data, size_t bytes,
                               C2lBlob** out);
/* A tensor that holds copies of `count` strings. They have these `sizes` in bytes, or if that is null end with a 0. */
C2lError* c2l_tensor_from_strings(const int64_t* shape, size_t rank, const char* const* strings, const size_t* sizes,
                                  size_t count, C2lBlob** out);

/* These four give 0 or null for a blob that is no tensor. */
int32_t c2l_tensor_dtype(const C2lBlob* tensor);
size_t c2l_tensor_rank(const C2lBlob* tensor);
const int64_t* c2l_tensor_shape(const C2lBlob* tensor);
size_t c2l_tensor_size(const C2lBlob* tensor); /* In elements. */

/* The elements, in place. It fails unless they are numbers of this type. */
C2lError* c2l_tensor_data(const C2lBlob* tensor, int32_t dtype, const void** out);
/* The string at a row-major position, in place. A 0 follows it. `size` may be null. */
C2lError* c2l_tensor_string(const C2lBlob* tensor, size_t position, const char** out, size_t* size);

C2lError* c2l_sequence_create(const C2lBlob* const* elements, size_t count, C2lBlob** out);
C2lError* c2l_sequence_size(const C2lBlob* sequence, size_t* out);
C2lError* c2l_sequence_element(const C2lBlob* sequence, size_t position, const C2lBlob** out);

/* A map is two 1-D tensors of one length, and maps keys[i] to values[i]. */
C2lError* c2l_map_create(const C2lBlob* keys, const C2lBlob* values, C2lBlob** out);
C2lError* c2l_map_entries(const C2lBlob* map, C2lBlob** out_keys, C2lBlob** out_values);

/* Loading a model. */

C2lError* c2l_options_create(C2lOptions** out);
/* Sets an option by its name in C++, such as "threads" to "2", "optimize" to "false", "precision" to "fast" or
 * "limits.time" to "0.5", which is in seconds. "plugins" and "keep_exact" are lists, and each call adds one item. */
C2lError* c2l_options_set(C2lOptions* options, const char* name, const char* value);
void c2l_options_free(C2lOptions* options);

/* Loads an ONNX file, a zip archive or a model's folder. Null `options` are the defaults. */
C2lError* c2l_predictor_load(const char* path, const C2lOptions* options, C2lPredictor** out);
/* The same for the bytes of an ONNX file or a zip archive. */
C2lError* c2l_predictor_load_bytes(const void* data, size_t bytes, const C2lOptions* options, C2lPredictor** out);
void c2l_predictor_free(C2lPredictor* predictor);

/* Describing a model. */

/* What is known of a blob before a call. Only the library makes one. */
typedef struct C2lInfo {
  const char* name;
  int32_t kind;
  /* The type and the shape are the tensor's, or those of the tensors inside a sequence or a map. */
  int32_t dtype;              /* C2L_DTYPE_UNDEFINED if it is unknown. */
  int32_t key_dtype;          /* Of a map, or of the maps inside a sequence. */
  int32_t rank;               /* -1 if it is unknown. */
  const int64_t* shape;       /* A free dimension is -1. */
  const char* const* symbols; /* For each dimension its name, such as "batch", or "". */
  int32_t is_optional;        /* 1 if it may be empty. */
  int32_t has_default;        /* 1 for an input that need not be fed. */
} C2lInfo;

/* In the model's order. */
size_t c2l_predictor_input_count(const C2lPredictor* predictor);
const C2lInfo* c2l_predictor_input(const C2lPredictor* predictor, size_t position);
size_t c2l_predictor_output_count(const C2lPredictor* predictor);
const C2lInfo* c2l_predictor_output(const C2lPredictor* predictor, size_t position);

/* All that can be fed and fetched: the weights, the inputs, and then the rest in the order of the net. */
size_t c2l_predictor_blob_count(const C2lPredictor* predictor);
const char* c2l_predictor_blob_name(const C2lPredictor* predictor, size_t position);
/* The type and the shape of any blob, as far as they follow for any inputs. */
C2lError* c2l_predictor_describe(const C2lPredictor* predictor, const char* name, C2lInfo** out);
void c2l_info_free(C2lInfo* info);

/* The `metadata_props` of the ONNX model, with the keys in sorted order. */
size_t c2l_predictor_metadata_count(const C2lPredictor* predictor);
const char* c2l_predictor_metadata_key(const C2lPredictor* predictor, size_t position);
/* The value, or null if there is no such key. `size` may be null. */
const char* c2l_predictor_metadata(const C2lPredictor* predictor, const char* key, size_t* size);

/* Running a model. */

C2lError* c2l_run_options_create(C2lRunOptions** out);
/* The blobs to return: any that the model has, or globs such as "*_relu". With none, a call returns the outputs. */
C2lError* c2l_run_options_set_fetch(C2lRunOptions* options, const char* const* names, size_t count);
/* Each call's deadline, counted from its start. With 0 or less it has passed, and with INFINITY there is none. */
C2lError* c2l_run_options_set_timeout(C2lRunOptions* options, double seconds);
/* While this is not 0, calls with these options stop with C2L_ERROR_CANCELLED. Unlike the other setters, it may be
 * called during such calls, from any thread or from a signal handler. */
void c2l_run_options_set_cancelled(C2lRunOptions* options, int32_t is_cancelled);
void c2l_run_options_free(C2lRunOptions* options);

typedef struct C2lInput {
  const char* name;
  const C2lBlob* blob;
} C2lInput;

/* Runs only what the fetched blobs need. An input may also stand in for a weight or any other blob, and an optional
 * one that is not fed is empty. Null `options` are the defaults. */
C2lError* c2l_predictor_run(const C2lPredictor* predictor, const C2lInput* inputs, size_t input_count,
                            const C2lRunOptions* options, C2lResults** out);

/* Your memory, for the result of this name. It must be aligned for the type, and overlap no input or other buffer. */
typedef struct C2lBuffer {
  const char* name;
  int32_t dtype;
  void* data;
  size_t bytes; /* It may be more than the result needs. */
} C2lBuffer;

/* The same, for inputs that are tensors and results that are tensors of numbers, each of which goes to its buffer. If
 * one does not fit, no buffer changes. Unless `out` is null it gets a tensor over each buffer, with the result's shape,
 * whose elements are valid as long as the buffer is. */
C2lError* c2l_predictor_run_into(const C2lPredictor* predictor, const C2lInput* inputs, size_t input_count,
                                 const C2lBuffer* buffers, size_t buffer_count, const C2lRunOptions* options,
                                 C2lResults** out);

/* Results are in the order of the model's outputs, of the fetched names, or of the buffers. */
size_t c2l_results_count(const C2lResults* results);
const char* c2l_results_name(const C2lResults* results, size_t position);
const C2lBlob* c2l_results_blob(const C2lResults* results, size_t position);
/* Null if there is none of that name. */
const C2lBlob* c2l_results_find(const C2lResults* results, const char* name);
void c2l_results_free(C2lResults* results);

/* Streams: calls that follow each other, and the state that passes from each to the next. Threads that share a stream
 * take turns. After an error its state is unchanged. */

/* An output, and the input that it is fed to in the next call. A "*" in both names makes a pair of all that fit. */
typedef struct C2lCarry {
  const char* output;
  const char* input;
} C2lCarry;

/* With no `carries`, the stream carries the inner state of the model's RNN, LSTM and GRU operators. */
C2lError* c2l_stream_create(const C2lPredictor* predictor, const C2lCarry* carries, size_t count, C2lStream** out);
/* An independent stream that starts from the same state. It copies no elements until one of the two runs. */
C2lError* c2l_stream_copy(const C2lStream* stream, C2lStream** out);
void c2l_stream_free(C2lStream* stream);

/* As c2l_predictor_run. By default it returns the outputs that are not carried, or all if there are no others. A
 * carried input begins as its default or as zeros, and one that is fed takes the place of the state. */
C2lError* c2l_stream_run(C2lStream* stream, const C2lInput* inputs, size_t input_count, const C2lRunOptions* options,
                         C2lResults** out);
C2lError* c2l_stream_reset(C2lStream* stream);

/* The state as it is now, by the names of the inputs that it will be fed to. There is none before the first call. */
C2lError* c2l_stream_state(const C2lStream* stream, C2lResults** out);
/* Takes a copy. It must have all of those names, or none. */
C2lError* c2l_stream_set_state(C2lStream* stream, const C2lInput* state, size_t count);
/* The state as a file, which appears whole or not at all. */
C2lError* c2l_stream_save(const C2lStream* stream, const char* path);
C2lError* c2l_stream_restore(C2lStream* stream, const char* path);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-use-using) */

#endif /* CAFFE2_LITE_C_API_H_ */
