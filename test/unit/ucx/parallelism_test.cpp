// How many paths a connection gets, and how much each rail carries.
#include "ucx/device/parallelism.h"

#include <deque>
#include <fstream>

#include "proto/connection/striping.h"
#include "support/catch.h"
#include "support/temporary_folder.h"
#include "ucx/device/cores.h"

namespace nccl_ucx::test {
namespace {

using Counts = std::pair<unsigned, unsigned>;

Counts pathsAndThreads(const char* vendor, const Environment& environment) {
  const TemporaryFolder sysfs;
  std::filesystem::create_directories(sysfs / "class/net/eth0/device");
  std::ofstream(sysfs / "class/net/eth0/device/vendor") << vendor << "\n";
  ucx::Device device;
  device.name = "eth0";
  const oob::Width chosen = ucx::widthFor(device, parseSettings(environment), sysfs.path());
  return {chosen.total(), chosen.helpers};
}

// On a host with 64 cores.
unsigned spareCores(const std::map<std::string, std::string>& files, const Environment& environment = {}) {
  const TemporaryFolder root;
  std::map<std::string, std::string> all = files;
  all.insert({{"proc/self/status", "Name:\tpython\nCpus_allowed_list:\t0-63"},
              {"proc/self/cgroup", "0::/pod/job"},
              {"sys/devices/system/cpu/online", "0-63"}});
  for (const auto& [file, text] : all) {
    std::filesystem::create_directories(std::filesystem::path(root / file).parent_path());
    std::ofstream(root / file) << text << "\n";
  }
  return ucx::countSpareCores(environment, root.path());
}

// Two rails under a stream that is eight deep and done in order, as NCCL's are.
class TwoRails {
 public:
  // Returns the part of the two rates' sum that was carried.
  double carry(std::array<uint32_t, 2> bytesPerStep, int steps) {
    constexpr uint32_t kSize = 128 << 10;
    double carried = 0;
    for (int step = 0; step < steps; ++step) {
      while (!open_.empty() && open_.front() == std::array<uint32_t, 2>{}) open_.pop_front();
      while (open_.size() < 8) {
        proto::shareAmongRails(kSize, loads_, open_.emplace_back());
        for (const int rail : {0, 1}) loads_[rail].backlog += open_.back()[rail];
      }
      for (const int rail : {0, 1}) {
        uint32_t room = bytesPerStep[rail];
        for (auto& message : open_) {
          const uint32_t moved = std::min(room, message[rail]);
          message[rail] -= moved;
          room -= moved;
          loads_[rail].backlog -= moved;
          carried += moved;
        }
      }
    }
    return carried / steps / (bytesPerStep[0] + bytesPerStep[1]);
  }

 private:
  std::array<proto::RailLoad, 2> loads_{{{0.5F, 0.5F}, {0.5F, 0.5F}}};
  std::deque<std::array<uint32_t, 2>> open_;
};

}  // namespace

TEST_CASE("helper threads have NCCL's defaults and limits", "[parallelism]") {
  CHECK(pathsAndThreads("0x8086", {}) == Counts{1, 0});
  CHECK(pathsAndThreads("0x1d0f", {}) == Counts{16, 2});
  CHECK(pathsAndThreads("0x1ae0", {}) == Counts{4, 4});
  CHECK(pathsAndThreads("0x1d0f", {{"NCCL_SOCKET_NTHREADS", "0"}}) == Counts{1, 0});
  CHECK(pathsAndThreads("0x1d0f", {{"NCCL_SOCKET_NTHREADS", " 3\r"}}) == Counts{24, 3});
  CHECK(pathsAndThreads("0x8086", {{"NCCL_NSOCKS_PERTHREAD", "4"}}) == Counts{1, 0});
  CHECK(pathsAndThreads("0x8086", {{"NCCL_SOCKET_NTHREADS", "99"}, {"NCCL_NSOCKS_PERTHREAD", "99"}}) ==
        Counts{64, 16});
}

TEST_CASE("helpers start unasked only on the process's share of the cores, less two", "[parallelism]") {
  CHECK(spareCores({}) == 8);
  CHECK(spareCores({{"proc/self/status", "Cpus_allowed_list:\t0-3,8"}}) == 3);
  CHECK(spareCores({{"proc/self/status", "Cpus_allowed_list:\t7"}}) == 0);
  CHECK(spareCores({{"sys/fs/cgroup/pod/job/cpu.max", "450000 100000"}}) == 2);
  CHECK(spareCores({{"sys/fs/cgroup/pod/job/cpu.max", "max 100000"},
                    {"sys/fs/cgroup/pod/cpu.max", "300000 100000"}}) == 1);
  CHECK(spareCores({{"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "600000"},
                    {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000"}}) == 4);
  CHECK(spareCores({{"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1"},
                    {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000"}}) == 8);
  CHECK(spareCores({{"sys/fs/cgroup/pod/job/cpuset.cpus.effective", "0-15"}}, {{"LOCAL_WORLD_SIZE", "4"}}) ==
        2);
  CHECK(spareCores({}, {{"SLURM_STEP_TASKS_PER_NODE", "16(x2),4"}}) == 2);
  CHECK(spareCores({{"sys/devices/system/cpu/online", "0-9"},
                    {"proc/driver/nvidia/gpus/a/information", ""},
                    {"proc/driver/nvidia/gpus/b/information", ""}}) == 3);
  CHECK(spareCores({{"proc/self/status", ""}, {"sys/devices/system/cpu/online", ""}}) == 0);
}

TEST_CASE("unequal rails carry their sum, also after their rates are swapped", "[parallelism]") {
  for (const uint32_t slow : {4000U, 1000U, 400U}) {
    CAPTURE(slow);
    TwoRails rails;
    rails.carry({4000, slow}, 2000);
    CHECK(rails.carry({4000, slow}, 2000) > 0.85);
    rails.carry({slow, 4000}, 6000);
    CHECK(rails.carry({slow, 4000}, 2000) > 0.85);
  }
}

}  // namespace nccl_ucx::test
