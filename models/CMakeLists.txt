add_subdirectory(text/jinja)

# The list of families is made from the names of their files, so that a new one needs no other edit.
file(GLOB family_files CONFIGURE_DEPENDS families/*.cpp)
list(FILTER family_files EXCLUDE REGEX "/family\\.cpp$")
foreach(file IN LISTS family_files)
  cmake_path(GET file STEM name)
  string(APPEND family_declarations "namespace ${name} { std::vector<Family> describe(); }\n")
  string(APPEND family_calls "${name}::describe(), ")
endforeach()
file(CONFIGURE OUTPUT family_list.cpp CONTENT [[
#include "models/families/family.h"
namespace tarn {
@family_declarations@
std::vector<std::vector<Family>> describe_family_files() { return {@family_calls@}; }
}
]])

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX /text/jinja/)
add_library(tarn_models ${sources} ${CMAKE_CURRENT_BINARY_DIR}/family_list.cpp)
target_link_libraries(tarn_models
  PUBLIC tarn_jinja tarn_ops
  PRIVATE CURL::libcurl nlohmann_json::nlohmann_json PkgConfig::PCRE2 PkgConfig::UTF8PROC sentencepiece::sentencepiece
          tarn_warnings)
compile_by_folder(tarn_models)
