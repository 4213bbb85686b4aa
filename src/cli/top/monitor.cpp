#include "cli/top/monitor.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <thread>

#include "base/clock.h"
#include "base/file_descriptor.h"
#include "base/status.h"
#include "cli/control/rendezvous.h"
#include "cli/host/console.h"

namespace nccl_ucx::cli::top {
namespace {

namespace fs = std::filesystem;

// Room for a quarter of a million links.
constexpr off_t kLargestCounters = 64 << 20;

// Processes come and go during the search, and most belong to other users, so errors only end a listing.
template <class Visitor>
void forEachEntry(const fs::path& folder, Visitor goesOn) {
  std::error_code error;
  fs::directory_iterator entry(folder, error);
  while (!error && entry != fs::directory_iterator() && goesOn(entry->path())) entry.increment(error);
}

FileDescriptor openCounters(const fs::path& process) {
  const fs::path wanted = std::string("/memfd:") + telemetry::kCountersName + " (deleted)";
  FileDescriptor file;
  forEachEntry(process / "fd", [&](const fs::path& descriptor) {
    std::error_code ignored;
    if (fs::read_symlink(descriptor, ignored) != wanted) return true;
    file = FileDescriptor::from(
        [&] { return open(descriptor.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY); });
    return false;
  });
  return file;
}

// Empty for a process that has made no connection yet.
std::optional<telemetry::Snapshot> readCounters(const FileDescriptor& file) {
  for (int attempt = 0; attempt < 10; ++attempt) {
    struct stat status {};
    if (fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0)
      return std::nullopt;
    if (status.st_size > kLargestCounters) throw std::runtime_error("its counters take more than 64 MiB");
    std::string bytes(status.st_size, '\0');
    if (pread(file.get(), bytes.data(), bytes.size(), 0) < 0) throw systemError("cannot read its counters");
    if (auto snapshot = telemetry::decodeSnapshot(bytes)) return snapshot;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));  // it was being written
  }
  throw std::runtime_error("its counters are damaged");
}

// The NICs are those that the process sees, which in a container are not ours.
Reading withKernelCounts(telemetry::Snapshot snapshot, uint32_t pid) {
  Reading reading{std::move(snapshot), pid, microsecondsOf(Clock::now().time_since_epoch()),
                  telemetry::readCpu(pid), telemetry::countCores(pid)};
  for (const auto& [port, totals] : reading.snapshot.ports) {
    // We may be root, and the name is the process's to choose.
    if (port.find('/') == std::string::npos)
      reading.nics[port] = telemetry::readNic("/proc/" + std::to_string(pid) + "/root/sys", port);
  }
  return reading;
}

std::map<uint64_t, Reading> readAll() {
  std::map<uint64_t, Reading> all;
  forEachEntry("/proc", [&](const fs::path& process) {
    const std::string pid = process.filename();
    if (pid.find_first_not_of("0123456789") != std::string::npos) return true;
    try {
      const FileDescriptor file = openCounters(process);
      if (auto snapshot = file ? readCounters(file) : std::nullopt) {
        const uint64_t id = snapshot->origin.process;
        all.emplace(id, withKernelCounts(std::move(*snapshot), std::stoul(pid)));
      }
    } catch (const std::runtime_error& error) {
      console::warn("left out process " + pid + ": " + error.what());
    }
    return true;
  });
  return all;
}

}  // namespace

Monitor::Monitor() : last_(readAll()) {}

std::vector<Process> Monitor::look() {
  std::map<uint64_t, Reading> latest = readAll();
  const std::string node = describeHost().host;
  std::vector<Process> processes;
  for (const auto& [id, reading] : latest) {
    const auto before = last_.find(id);
    processes.push_back(compare(before == last_.end() ? nullptr : &before->second, reading));
    if (reading.pid != reading.snapshot.origin.pid) processes.back().onNode = {node, reading.pid};
  }
  last_ = std::move(latest);
  return processes;
}

bool isConfined() {
  // The kernel gives its first PID namespace a fixed number.
  std::error_code ignored;
  return fs::read_symlink("/proc/self/ns/pid", ignored) != "pid:[4026531836]";
}

}  // namespace nccl_ucx::cli::top
