#pragma once

#include <filesystem>
#include <string>

// What the environment says about the hub, in the variables that huggingface_hub obeys.
namespace tarn {

std::filesystem::path hub_cache_folder();

// With no slash at its end.
std::string hub_endpoint();

// Empty if there is none.
std::string hub_token();

bool hub_is_offline();

}  // namespace tarn
