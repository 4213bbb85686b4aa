#include "ucx/device/cores.h"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "base/text.h"

namespace nccl_ucx::ucx {
namespace {

using std::filesystem::path;

constexpr int64_t kUnlimited = INT32_MAX;

// The rest of the first line that starts so.
std::string textAfter(const path& file, std::string_view start = {}) {
  std::ifstream stream(file);
  for (std::string line; std::getline(stream, line);) {
    if (line.starts_with(start)) return line.substr(start.size());
  }
  return {};
}

// "0-3,8" has 5.
int64_t coresIn(const std::string& list) {
  int64_t count = 0;
  for (const std::string_view range : split(cleaned(list), ',')) {
    const std::vector<std::string_view> ends = split(range, '-');
    if (!ends.empty())
      count += parseInteger(ends.back()).value_or(-1) - parseInteger(ends.front()).value_or(0) + 1;
  }
  return count > 0 ? count : kUnlimited;
}

// "250000 100000" has 2.
int64_t coresInQuota(const std::string& text) {
  const std::vector<std::string_view> words = split(text, ' ');
  const int64_t quota = words.size() == 2 ? parseInteger(words[0]).value_or(0) : 0;
  return quota > 0 ? quota / std::max<int64_t>(parseInteger(words[1]).value_or(1), 1) : kUnlimited;
}

// A container with cgroup v1 sees its own at the top.
int64_t coresOfCgroup(const path& root) {
  const path top = root / "sys/fs/cgroup";
  int64_t cores = std::min({coresIn(textAfter(root / "sys/devices/system/cpu/online")),
                            coresIn(textAfter(top / "cpuset/cpuset.cpus")),
                            coresInQuota(textAfter(top / "cpu/cpu.cfs_quota_us") + " " +
                                         textAfter(top / "cpu/cpu.cfs_period_us"))});
  for (path group = textAfter(root / "proc/self/cgroup", "0::/");; group = group.parent_path()) {
    cores = std::min({cores, coresIn(textAfter(top / group / "cpuset.cpus.effective")),
                      coresInQuota(textAfter(top / group / "cpu.max"))});
    if (!group.has_relative_path()) return cores;
  }
}

// As the launcher says, or else one for each GPU.
int64_t ranksOnHost(const Environment& environment, const path& root) {
  for (const char* name :
       {"LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "SLURM_STEP_TASKS_PER_NODE"}) {
    const std::string_view value = valueOf(environment, name);  // Slurm writes "8(x2),4"
    if (const int64_t ranks = parseInteger(value.substr(0, value.find_first_of("(,"))).value_or(0); ranks > 0)
      return ranks;
  }
  std::error_code absent;
  return std::max<int64_t>(1, std::ranges::distance(std::filesystem::directory_iterator(
                                  root / "proc/driver/nvidia/gpus", absent)));
}

}  // namespace

unsigned countSpareCores(const Environment& environment, const std::string& root) {
  constexpr int64_t kMost = 8;
  const int64_t share = std::min(coresIn(textAfter(path(root) / "proc/self/status", "Cpus_allowed_list:")),
                                 coresOfCgroup(root) / ranksOnHost(environment, root));
  return share > INT16_MAX ? 0 : std::clamp<int64_t>(share - 2, 0, kMost);
}

}  // namespace nccl_ucx::ucx
