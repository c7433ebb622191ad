# The engine looks for this library beside its own.
c2l_sources(sources .)
add_library(caffe2_lite_cuda SHARED ${sources} kernels/entry.cu)
# CMake 3.25.1 does not know that nvcc has C++20.
target_compile_options(caffe2_lite_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:-std=c++20>)
set_target_properties(caffe2_lite_cuda PROPERTIES CUDA_STANDARD_REQUIRED OFF)
target_link_options(caffe2_lite_cuda PRIVATE LINKER:--no-undefined LINKER:-Bsymbolic-functions)
target_link_libraries(caffe2_lite_cuda PUBLIC caffe2_lite_engine CUDA::cudart CUDA::cublas CUDA::cudnn)

# NVIDIA's libraries stay outside, but nvcc compiles the Toolkit's headers and its math functions into the kernels. The
# patterns are for a Toolkit from NVIDIA's installer and for one from its wheels. The headers ask for their own notice.
c2l_bundles(cuda cuda-toolkit cuda_runtime.h OF CUDA::cudart
            TEXTS "${CUDAToolkit_BIN_DIR}/../EULA.txt" "${CUDAToolkit_BIN_DIR}/../*/nvidia_nvvm-*.dist-info/**/License.txt")
c2l_bundles(cuda cuda-headers cuda_fp16.h OF CUDA::cudart IN_COMMENT)
c2l_bundles(cuda cudnn cudnn.h OF CUDA::cudnn IN_COMMENT)
