#pragma once

#include "app/cli/command.h"

// Each is defined in the file or folder of its name.
namespace tarn {

std::unique_ptr<cli::Command> make_ab_command();
std::unique_ptr<cli::Command> make_batch_command();
std::unique_ptr<cli::Command> make_bench_command();
std::unique_ptr<cli::Command> make_chat_command();
std::unique_ptr<cli::Command> make_completion_command();
std::unique_ptr<cli::Command> make_convert_command();
std::unique_ptr<cli::Command> make_info_command();
std::unique_ptr<cli::Command> make_manual_command();
std::unique_ptr<cli::Command> make_merge_command();  // in batch/
std::unique_ptr<cli::Command> make_models_command();
std::unique_ptr<cli::Command> make_run_command();
std::unique_ptr<cli::Command> make_score_command();
std::unique_ptr<cli::Command> make_serve_command();
std::unique_ptr<cli::Command> make_tokenize_command();

}  // namespace tarn
