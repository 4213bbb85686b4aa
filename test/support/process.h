// What this process holds, and the programs it runs.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <vector>

#include "support/expect.h"

namespace nccl_ucx::test {

// Empty if the file cannot be read.
std::string readFile(const std::string& path);
std::vector<std::string> listDirectory(const std::string& path);
std::string hostName();

int openDescriptors();
int runningThreads();
int64_t residentBytes();
// Allocated and not yet freed, as malloc or the sanitizer in its place counts.
int64_t heapBytes();
Seconds processorTime();
bool underSanitizer();
// Whether a signal has stopped every thread of the process.
bool isStopped(pid_t pid);

// Returns what the program printed, and fails the rank unless it exits with 0.
std::string runProgram(const std::vector<std::string>& arguments, Where where = {});
// The same for a shell command of system tools, which run without the sanitizer that LD_PRELOAD may name.
std::string runShell(const std::string& command, Where where = {});

}  // namespace nccl_ucx::test
