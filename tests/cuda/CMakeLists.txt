# The real back end and the real kernels, compiled for the host against the stand-in.
add_library(tarn_cuda_emulated OBJECT ${TARN_CUDA_SOURCES}
  stand_in/broken_kernel.cpp stand_in/device_memory.cpp stand_in/pools.cpp stand_in/runtime.cpp stand_in/settings.cpp
  stand_in/threads.cpp)
set_source_files_properties(${PROJECT_SOURCE_DIR}/ops/cuda/kernels/launch.cu PROPERTIES LANGUAGE CXX)
target_include_directories(tarn_cuda_emulated BEFORE PUBLIC stand_in)
target_link_libraries(tarn_cuda_emulated PUBLIC tarn_ops PRIVATE Boost::context tarn_warnings)
target_compile_options(tarn_cuda_emulated PRIVATE -fno-strict-aliasing)
optimize(tarn_cuda_emulated RELEASE -O2)
if(TARN_SANITIZE STREQUAL address)
  # The sanitizer's stand-by stacks know nothing of fibers.
  target_compile_options(tarn_cuda_emulated PRIVATE
    -fsanitize-address-use-after-return=never -fno-sanitize-address-use-after-scope)
endif()
unity_build(tarn_cuda_emulated)

add_executable(tarn_on_stand_in)
target_link_libraries(tarn_on_stand_in PRIVATE tarn_main tarn_app tarn_cuda_emulated)
add_executable(tarn_without_cuda)
target_link_libraries(tarn_without_cuda PRIVATE tarn_main tarn_app tarn_no_cuda)

# The same tests run on the stand-in and, through tools/gpu-check, on a GPU.
add_library(tarn_cuda_cases OBJECT main.cpp graphs_test.cpp kernels_test.cpp pool_test.cpp)
target_link_libraries(tarn_cuda_cases PUBLIC tarn_test_support)
unity_build(tarn_cuda_cases)

add_executable(tarn_cuda_tests stand_in_test.cpp)
target_link_libraries(tarn_cuda_tests PRIVATE tarn_cuda_cases tarn_cuda_emulated)
foreach(reverse 0 1)
  add_test(NAME cuda_reverse_${reverse} COMMAND tarn_cuda_tests --test-suite-exclude=long)
  set_tests_properties(cuda_reverse_${reverse} PROPERTIES ENVIRONMENT TARN_STAND_IN=reverse=${reverse})
endforeach()

if(TARN_HAS_CUDA)
  add_executable(tarn_gpu_tests)
  target_link_libraries(tarn_gpu_tests PRIVATE tarn_cuda_cases tarn_cuda)
endif()
