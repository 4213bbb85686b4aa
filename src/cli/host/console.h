#pragma once

#include <string>
#include <vector>

// Results go to standard output and complaints to standard error. Any thread may call these.
namespace nccl_ucx::cli::console {

// UTF-8 without control characters. Peers and files supply some of the text, and must not drive the terminal.
std::string printable(std::string line);

// Leaves standard output to the JSON document.
void silence();
void print(const std::string& line);
void note(const std::string& line);

// What is going on, on standard error. A terminal gets one line, which is rewritten in place and gives way to
// other output. A log gets the first, and then one every few seconds.
void status(const std::string& line);
void clearStatus();

// Each distinct warning and error is shown once, and kept for the JSON document and the exit code.
void warn(const std::string& text);
void fail(const std::string& text);
std::vector<std::string> warnings();
std::vector<std::string> errors();

}  // namespace nccl_ucx::cli::console
