file(GLOB sources CONFIGURE_DEPENDS cpu/*.cpp quant/*.cpp)
add_library(tarn_ops ${sources})
target_link_libraries(tarn_ops PUBLIC tarn_alloc PRIVATE OpenMP::OpenMP_CXX tarn_warnings)
unity_build(tarn_ops)

# One source, compiled for each instruction set with that set's flags. cpu/isa.cpp chooses at run time.
function(add_kernels isa)
  add_library(tarn_${isa} OBJECT cpu/kernels/kernels.cpp)
  target_compile_definitions(tarn_${isa} PRIVATE TARN_KERNELS=${isa}_kernels TARN_ISA_$<UPPER_CASE:${isa}>)
  target_compile_options(tarn_${isa} PRIVATE ${ARGN})
  if(TARN_SANITIZE STREQUAL thread)
    target_compile_options(tarn_${isa} PRIVATE -O1)  # the rest of that build is not optimized, to be quick
  elseif(TARN_SANITIZE STREQUAL address)
    target_compile_options(tarn_${isa} PRIVATE  # these would keep tiles out of registers
      -fno-sanitize-address-use-after-scope -fno-sanitize=alignment,bounds -fsanitize-trap=undefined)
  endif()
  target_link_libraries(tarn_${isa} PRIVATE tarn_warnings)
  target_sources(tarn_ops PRIVATE $<TARGET_OBJECTS:tarn_${isa}>)
endfunction()

add_kernels(scalar)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernels(avx2 -mavx2 -mfma -mf16c)
  add_kernels(avx_vnni -mavx2 -mavxvnni -mfma -mf16c)
  add_kernels(avx512bw -mavx512f -mavx512bw -mavx512dq -mavx512vl -mfma -mf16c)
  add_kernels(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni -mfma -mf16c)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_kernels(neon -march=armv8.2-a+dotprod)
endif()
