# The engine looks for this library beside its own.
c2l_sources(sources .)
add_library(caffe2_lite_cuda SHARED ${sources} kernels/entry.cu)
# CMake 3.25.1 does not know that nvcc has C++20.
target_compile_options(caffe2_lite_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>)
set_target_properties(caffe2_lite_cuda PROPERTIES CUDA_STANDARD_REQUIRED OFF)
target_link_options(caffe2_lite_cuda PRIVATE LINKER:--no-undefined LINKER:-Bsymbolic-functions)
target_link_libraries(caffe2_lite_cuda PUBLIC caffe2_lite_engine CUDA::cudart CUDA::cublas CUDA::cudnn)
