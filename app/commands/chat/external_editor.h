#pragma once

#include <string>

namespace tarn::chat {

// Lets the user change the text in $VISUAL, $EDITOR or vi, which writes to the terminal that `screen` is a descriptor
// of. Throws if the editor fails; even then, `text` is what it last saved.
void run_external_editor(std::string& text, int screen);

}  // namespace tarn::chat
