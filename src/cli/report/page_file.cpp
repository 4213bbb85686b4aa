#include "cli/report/page_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <optional>

#include "base/file_descriptor.h"
#include "base/random.h"
#include "base/status.h"
#include "cli/host/errors.h"

namespace nccl_ucx::cli::report {
namespace {

namespace fs = std::filesystem;

bool startsLikeTrace(const std::string& path) {
  std::string start(4096, '\0');
  std::ifstream(path).read(start.data(), std::ssize(start));
  return start.starts_with('{') && start.find(R"("nccl-ucx-trace")") != std::string::npos;
}

bool isOpenAs(const std::string& path, int descriptor) {
  struct stat named {};
  struct stat open {};
  return stat(path.c_str(), &named) == 0 && fstat(descriptor, &open) == 0 && named.st_dev == open.st_dev &&
         named.st_ino == open.st_ino;
}

// A job's log may be behind these, and must be neither replaced nor written from its start.
std::optional<int> standardStreamOf(const std::string& path) {
  if (isStandardOutput(path)) return STDOUT_FILENO;
  if (isOpenAs(path, STDERR_FILENO)) return STDERR_FILENO;
  return std::nullopt;
}

// Such as a pipe, which cannot be replaced.
bool isStream(const std::string& path) {
  std::error_code ignored;
  return fs::is_other(path, ignored);
}

// The file that a link points to is replaced, and not the link.
fs::path targetOf(const std::string& path) {
  const fs::path target = fs::weakly_canonical(fs::absolute(path));
  return fs::is_symlink(target) ? targetOf(target.parent_path() / fs::read_symlink(target)) : target;
}

void writeAll(int file, std::string_view text, const std::string& failure) {
  while (!text.empty()) {
    const ssize_t written = write(file, text.data(), text.size());
    if (written < 0) throw systemError(failure);
    text.remove_prefix(written);
  }
}

}  // namespace

bool isStandardOutput(const std::string& path) {
  return path == "-" || isOpenAs(path, STDOUT_FILENO);
}

void checkPagePath(const std::string& path, const std::vector<std::string>& traces) {
  if (path.empty()) throw UsageError("-o is empty; give it a file name, such as report.html");
  if (standardStreamOf(path) || isStream(path)) return;
  std::error_code ignored;
  const auto isPath = [&](const std::string& trace) { return fs::equivalent(trace, path, ignored); };
  // With `-o trace.*.json`, the first trace is not among the inputs.
  if (std::ranges::any_of(traces, isPath) || startsLikeTrace(path))
    throw UsageError("-o " + path + " would overwrite a trace; give it a name such as report.html");
  const std::string failure = "cannot write " + path;
  if (fs::is_directory(path, ignored)) throw systemError(failure, EISDIR);
  if (access(path.c_str(), W_OK) != 0 && errno != ENOENT) throw systemError(failure);
  if (access(targetOf(path).parent_path().c_str(), W_OK) != 0) throw systemError(failure);
}

void writePage(const std::string& path, const std::string& page) {
  const std::string failure = "cannot write " + path;
  if (const std::optional<int> stream = standardStreamOf(path)) return writeAll(*stream, page, failure);
  if (isStream(path))
    return writeAll(
        FileDescriptor::from([&] { return open(path.c_str(), O_WRONLY | O_CLOEXEC); }, failure).get(), page,
        failure);

  const fs::path target = targetOf(path);
  const fs::path draft = target.parent_path() / (".nccl-ucx-report." + std::to_string(randomNumber()));
  const FileDescriptor file = FileDescriptor::from(
      [&] { return open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666); }, failure);
  try {
    if (fs::exists(target)) fs::permissions(draft, fs::status(target).permissions());
    writeAll(file.get(), page, failure);
    if (fsync(file.get()) != 0 || rename(draft.c_str(), target.c_str()) != 0) throw systemError(failure);
  } catch (const std::exception&) {
    unlink(draft.c_str());
    throw;
  }
}

}  // namespace nccl_ucx::cli::report
