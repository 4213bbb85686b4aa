#include "telemetry/file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <atomic>
#include <cinttypes>
#include <map>
#include <mutex>
#include <utility>

#include "base/log.h"
#include "base/status.h"
#include "base/text.h"

namespace nccl_ucx::telemetry {
namespace {

constexpr std::string_view kEnding = "\n]}\n";
// Reserves space for the "events lost" line, in case the disk fills.
constexpr size_t kTailSize = 128;

std::string tail(const std::string& lastLine) {
  return lastLine + std::string(kTailSize - lastLine.size() - kEnding.size(), ' ') + std::string(kEnding);
}

std::string expand(const std::string& pattern, const Origin& origin) {
  std::string path;
  for (size_t i = 0; i < pattern.size(); ++i) {
    const char next = pattern[i] == '%' && i + 1 < pattern.size() ? pattern[i + 1] : '\0';
    if (next == 'h') {
      path += origin.host.substr(0, origin.host.find('.'));
    } else if (next == 'p') {
      path += std::to_string(origin.pid);
    } else {
      path += pattern[i];
    }
    if (next == 'h' || next == 'p' || next == '%') ++i;
  }
  return path;
}

}  // namespace

struct File::Progress {
  off_t end = 0;  // of the last whole line
  std::atomic<uint32_t> connections = 0;
  bool failed = false;
};

std::string jsonText(std::string_view text) {
  std::string quoted = "\"";
  for (const char c : text) {
    const bool plain = c >= ' ' && c <= '~' && c != '"' && c != '\\';
    quoted += plain ? std::string(1, c) : formatted("\\u%04x", static_cast<unsigned char>(c));
  }
  return quoted + '"';
}

File::Progress& File::progressOf(const std::string& path, uint64_t process) {
  static std::mutex mutex;
  static auto* const all = new std::map<std::pair<std::string, uint64_t>, Progress>;
  const std::lock_guard lock(mutex);
  return (*all)[{path, process}];
}

File::File(const std::string& pattern, const Origin& origin)
    : origin_(origin), path_(expand(pattern, origin)) {
  if (open()) return;
  const std::string taken = path_;
  path_ += expand(".%h.%p", origin);
  // Containers can share a host name and a process id.
  while (!open()) path_ += formatted(".%" PRIx64, origin.process);
  log::warn("another process traces to %s, so this one uses %s; put %%h and %%p in NCCL_NET_UCX_TRACE",
            taken.c_str(), path_.c_str());
}

// False if another process has the file.
bool File::open() {
  progress_ = &progressOf(path_, origin_.process);
  file_ = FileDescriptor::from(
      [&] { return ::open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NONBLOCK, 0666); });
  if (!file_ && errno != ENOSPC && errno != EDQUOT) {
    const Error cause =
        systemError("NCCL_NET_UCX_TRACE must name a file that can be written; cannot open " + path_);
    throw Error(Status::InvalidUsage, cause.what());
  }
  if (!file_) {
    giveUp(errno);
    return true;
  }
  if (flock(file_.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) return false;
  if (lseek(file_.get(), 0, SEEK_END) < progress_->end) progress_->end = 0;  // the user has taken it away
  return true;
}

bool File::isStarted() const {
  return progress_->end > 0;
}

uint32_t File::nextConnection() {
  return ++progress_->connections;
}

std::string File::lossLine(const char* cause) const {
  return formatted(
      R"(,%s{"ph":"i","s":"g","name":"events lost","pid":%u,"tid":0,"ts":0,"args":{"cause":"%s"}})", "\n",
      origin_.pid, cause);
}

void File::append(const std::string& lines) {
  if (progress_->failed) return;
  if (progress_->end == 0) {
    // An earlier trace stays until there is something to put in its place.
    if (lines.empty() && lseek(file_.get(), 0, SEEK_END) > 0) return;
    const std::string host = jsonText(origin_.host);
    std::string launch = origin_.rank < 0 ? "" : formatted(R"("rank":%d,)", origin_.rank);
    if (origin_.size > 0) launch += formatted(R"("size":%d,)", origin_.size);
    if (!origin_.job.empty()) launch += R"("job":)" + jsonText(origin_.job) + ",";
    const std::string opening =
        formatted(R"({"format":"nccl-ucx-trace","version":%d,"host":%s,"pid":%u,"process":"%016)" PRIx64
                  R"(",%s"displayTimeUnit":"ns","traceEvents":[%s)"
                  R"({"ph":"M","name":"process_name","pid":%u,"tid":0,"args":{"name":%s}})",
                  kFormatVersion, host.c_str(), origin_.pid, origin_.process, launch.c_str(), "\n",
                  origin_.pid, host.c_str());
    if (ftruncate(file_.get(), 0) != 0 && errno != EINVAL) return giveUp(errno);
    if (!writeAtEnd(opening + tail({}))) return giveUp(errno);
    progress_->end = static_cast<off_t>(opening.size());
  }
  if (lines.empty()) return;
  if (!writeAtEnd(lines + tail({}))) return giveUp(errno);
  progress_->end += static_cast<off_t>(lines.size());
}

bool File::writeAtEnd(const std::string& bytes) {
  for (size_t done = 0; done < bytes.size();) {
    const ssize_t written = pwrite(file_.get(), bytes.data() + done, bytes.size() - done,
                                   progress_->end + static_cast<off_t>(done));
    if (written <= 0) return false;
    done += written;
  }
  return true;
}

void File::giveUp(int code) {
  if (std::exchange(progress_->failed, true)) return;
  log::warn("%s; the job goes on without a trace",
            systemError("cannot write the trace " + path_, code).what());
  if (progress_->end > 0 && ftruncate(file_.get(), progress_->end + static_cast<off_t>(kTailSize)) == 0) {
    writeAtEnd(tail(lossLine("disk")));
  }
}

}  // namespace nccl_ucx::telemetry
