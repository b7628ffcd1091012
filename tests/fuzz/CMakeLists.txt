# Without the sanitizers this is only compiled, for the linters' sake.
add_library(tarn_fuzz_targets OBJECT EXCLUDE_FROM_ALL
  main.cpp markdown.cpp model_files.cpp server.cpp snapshot.cpp text.cpp tool_calls.cpp user_files.cpp)
target_link_libraries(tarn_fuzz_targets PUBLIC tarn_test_support nlohmann_json::nlohmann_json)
optimize(tarn_fuzz_targets SANITIZE -O0)
unity_build(tarn_fuzz_targets)

if(TARN_SANITIZE STREQUAL address)
  # The kernels parse nothing, and counting their branches would slow every test.
  foreach(target tarn_core tarn_alloc tarn_models tarn_models_cold tarn_http tarn_app tarn_fuzz_targets)
    target_compile_options(${target} PRIVATE -fsanitize=fuzzer-no-link)
  endforeach()
  add_executable(tarn_fuzz)
  target_link_libraries(tarn_fuzz PRIVATE tarn_fuzz_targets tarn_app tarn_no_cuda -fsanitize=fuzzer)
  foreach(runs 250 1000)
    add_test(NAME fuzz_${runs} COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/run.py --runs ${runs})
    set_tests_properties(fuzz_${runs} PROPERTIES ENVIRONMENT TARN_BUILD=${PROJECT_BINARY_DIR} RESOURCE_LOCK corpus)
  endforeach()
  set_tests_properties(fuzz_250 PROPERTIES LABELS quick)
endif()
