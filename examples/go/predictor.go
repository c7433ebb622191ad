package main

// #cgo pkg-config: caffe2_lite
// #include <stdlib.h>
// #include <caffe2_lite/c_api.h>
import "C"

import (
	"context"
	"fmt"
	"unsafe"
)

// Error is a failure of the engine. Its code is one of C2L_ERROR_*.
type Error struct {
	Code    int
	Message string
}

func (e *Error) Error() string { return fmt.Sprintf("error %d: %s", e.Code, e.Message) }

// An error is a value and belongs to no thread, so the goroutine need not be locked to one.
func check(err *C.C2lError) error {
	if err == nil {
		return nil
	}
	defer C.c2l_error_free(err)
	return &Error{int(C.c2l_error_code(err)), C.GoString(C.c2l_error_message(err))}
}

// Predictor is a loaded model. Any number of goroutines may call Run at once.
type Predictor struct{ handle *C.C2lPredictor }

// Load loads a model with the default options.
func Load(path string) (*Predictor, error) {
	cPath := C.CString(path)
	defer C.free(unsafe.Pointer(cPath))
	var handle *C.C2lPredictor
	if err := check(C.c2l_predictor_load(cPath, nil, &handle)); err != nil {
		return nil, err
	}
	return &Predictor{handle}, nil
}

// Close frees the model. No call may be in flight.
func (p *Predictor) Close() {
	C.c2l_predictor_free(p.handle)
	p.handle = nil
}

// Run feeds one float32 input and returns the first output. It stops when the context ends.
func (p *Predictor) Run(ctx context.Context, name string, shape []int64, values []float32) ([]float32, error) {
	// C may not keep a pointer to Go's memory, so the tensor takes a copy. c2l_tensor_wrap suits memory from C.malloc.
	var tensor *C.C2lBlob
	err := check(C.c2l_tensor_from_data(C.C2L_DTYPE_FLOAT32, (*C.int64_t)(address(shape)), C.size_t(len(shape)),
		address(values), C.size_t(4*len(values)), &tensor))
	if err != nil {
		return nil, err
	}
	defer C.c2l_blob_free(tensor)
	input := C.C2lInput{name: C.CString(name), blob: tensor}
	defer C.free(unsafe.Pointer(input.name))

	var options *C.C2lRunOptions
	if err := check(C.c2l_run_options_create(&options)); err != nil {
		return nil, err
	}
	defer C.c2l_run_options_free(options)
	defer cancelWith(ctx, options)()

	var results *C.C2lResults
	if err := check(C.c2l_predictor_run(p.handle, &input, 1, options, &results)); err != nil {
		return nil, err
	}
	defer C.c2l_results_free(results)
	output := C.c2l_results_blob(results, 0)
	var data unsafe.Pointer
	if err := check(C.c2l_tensor_data(output, C.C2L_DTYPE_FLOAT32, &data)); err != nil {
		return nil, err
	}
	return append([]float32(nil), unsafe.Slice((*float32)(data), C.c2l_tensor_size(output))...), nil
}

// cancelWith cancels the calls that have these options when the context ends. Once stop returns they may be freed.
func cancelWith(ctx context.Context, options *C.C2lRunOptions) (stop func()) {
	done := make(chan struct{})
	go func() {
		select {
		case <-ctx.Done():
			C.c2l_run_options_set_cancelled(options, 1)
			<-done
		case <-done:
		}
	}()
	return func() { done <- struct{}{} }
}

func address[T any](values []T) unsafe.Pointer {
	if len(values) == 0 {
		return nil
	}
	return unsafe.Pointer(&values[0])
}
