#include "support/process.h"

#include <dirent.h>
#include <dlfcn.h>
#include <malloc.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <fstream>
#include <sstream>

namespace nccl_ucx::test {
namespace {

using ByteCounter = size_t (*)();

ByteCounter sanitizerByteCounter() {
  return reinterpret_cast<ByteCounter>(dlsym(RTLD_DEFAULT, "__sanitizer_get_current_allocated_bytes"));
}

std::string spawn(const std::vector<std::string>& arguments, bool keepPreload, Where where) {
  std::vector<char*> argv(arguments.size() + 1);
  std::transform(arguments.begin(), arguments.end(), argv.begin(),
                 [](const std::string& argument) { return const_cast<char*>(argument.c_str()); });
  std::vector<char*> environment;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (keepPreload || !std::string_view(*entry).starts_with("LD_PRELOAD=")) environment.push_back(*entry);
  }
  environment.push_back(nullptr);

  const int output = memfd_create("output", MFD_CLOEXEC);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
  pid_t pid = 0;
  int status = posix_spawnp(&pid, argv[0], &actions, nullptr, argv.data(), environment.data());
  posix_spawn_file_actions_destroy(&actions);
  if (status != 0) fail("cannot start " + arguments[0], where);
  waitpid(pid, &status, 0);
  std::string printed = readFile("/proc/self/fd/" + std::to_string(output));
  close(output);
  if (status != 0) fail(show(arguments) + " ended with status " + show(status) + ":\n" + printed, where);
  return printed;
}

}  // namespace

std::string readFile(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

std::vector<std::string> listDirectory(const std::string& path) {
  std::vector<std::string> names;
  DIR* directory = opendir(path.c_str());
  if (directory == nullptr) return names;
  while (const dirent* entry = readdir(directory)) {
    if (entry->d_name[0] != '.') names.emplace_back(entry->d_name);
  }
  closedir(directory);
  std::sort(names.begin(), names.end());
  return names;
}

std::string hostName() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return name.data();
}

int openDescriptors() {
  return static_cast<int>(listDirectory("/proc/self/fd").size());
}

int runningThreads() {
  return static_cast<int>(listDirectory("/proc/self/task").size());
}

int64_t residentBytes() {
  int64_t mappedPages = 0;
  int64_t residentPages = 0;
  std::ifstream("/proc/self/statm") >> mappedPages >> residentPages;
  return residentPages * getpagesize();
}

int64_t heapBytes() {
  if (const ByteCounter counter = sanitizerByteCounter()) return static_cast<int64_t>(counter());
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
}

Seconds processorTime() {
  return Seconds(static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
}

bool underSanitizer() {
  return sanitizerByteCounter() != nullptr;
}

bool isStopped(pid_t pid) {
  const std::string tasks = "/proc/" + std::to_string(pid) + "/task/";
  const std::vector<std::string> threads = listDirectory(tasks);
  return std::all_of(threads.begin(), threads.end(), [&](const std::string& thread) {
    return readFile(tasks + thread + "/stat").find(") T ") != std::string::npos;
  });
}

std::string runProgram(const std::vector<std::string>& arguments, Where where) {
  return spawn(arguments, true, where);
}

std::string runShell(const std::string& command, Where where) {
  return spawn({"sh", "-ec", command}, false, where);
}

}  // namespace nccl_ucx::test
