add_subdirectory(text/jinja)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX /text/jinja/)
add_library(tarn_models ${sources})
target_link_libraries(tarn_models
  PUBLIC tarn_jinja tarn_ops
  PRIVATE CURL::libcurl nlohmann_json::nlohmann_json PkgConfig::PCRE2 PkgConfig::UTF8PROC sentencepiece::sentencepiece
          tarn_warnings)
compile_by_folder(tarn_models)
