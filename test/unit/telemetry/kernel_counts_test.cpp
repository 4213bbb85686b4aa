#include "telemetry/kernel_counts.h"

#include <filesystem>
#include <fstream>

#include "support/catch.h"
#include "support/temporary_folder.h"

namespace nccl_ucx::test {
namespace {

struct MadeUpTree : TemporaryFolder {
  MadeUpTree(std::initializer_list<std::pair<std::string, std::string>> files) {
    for (const auto& [name, text] : files) {
      const std::filesystem::path file = path() + "/" + name;
      create_directories(file.parent_path());
      std::ofstream(file) << text << "\n";
    }
  }
};

}  // namespace

TEST_CASE("a NIC's counters are read as far as its driver has them") {
  const std::string port = "class/infiniband/mlx5_3/ports/2/";
  const MadeUpTree sysfs{{port + "counters/port_xmit_data", "1000000000000"},
                         {port + "counters/port_rcv_data", "1"},
                         {port + "counters/port_xmit_packets", "20"},
                         {port + "counters/port_rcv_packets", "3"},
                         {port + "counters/port_rcv_errors", "4"},
                         {port + "counters/symbol_error", "N/A (no PMA)"},
                         {port + "counters/port_xmit_wait", "50"},
                         {port + "hw_counters/np_ecn_marked_roce_packets", "6"},
                         {port + "hw_counters/packet_seq_err", "70"},
                         {port + "hw_counters/out_of_sequence", "8"},
                         {"class/net/eth0/statistics/tx_bytes", "90"},
                         {"class/net/eth0/statistics/rx_bytes", "1"}};
  const auto read = [&](const char* name) {
    const auto [bytes, packets, resent, damaged, congestion] = telemetry::readNic(sysfs.path(), name);
    return std::vector{bytes, packets, resent, damaged, congestion};
  };
  CHECK(read("mlx5_3:2") == std::vector<uint64_t>{4'000'000'000'004, 23, 78, 4, 56});
  CHECK(read("mlx5_3:1") == std::vector<uint64_t>(5));
  CHECK(read("eth0") == std::vector<uint64_t>{91, 0, 0, 0, 0});
}

TEST_CASE("a CPU quota is found in either version of cgroups, at whatever level it is set") {
  const auto [groups, limited] = GENERATE(table<std::string, std::string>({
      {"0::/kubepods/pod:1/main", "kubepods/pod:1"},
      {"0::/", "."},
      {"5:cpuset:/other\n4:cpu,cpuacct:/slurm/job\n0::/", "cpu/slurm/job"},
      {"4:cpuacct,cpu:/docker/unseen", "cpu"},
  }));
  const MadeUpTree root{
      {"proc/7/task/7/schedstat", "1000000 2000000 5"},
      {"proc/7/task/9/schedstat", "30000 40000 5"},
      {"proc/7/cgroup", groups},
      {"sys/fs/cgroup/" + limited + "/cpu.stat", "usage_usec 1\nnr_periods 50\nnr_throttled 40"},
      {"sys/fs/cgroup/kubepods/pod:1/main/cpu.stat", "nr_periods 900\nnr_throttled 1"},
      {"sys/fs/cgroup/cpu/other/cpu.stat", "nr_periods 900\nnr_throttled 900"}};
  const auto [running, queued, periods, throttled] = telemetry::readCpu(7, root.path());
  CHECK(std::vector{running, queued, periods, throttled} == std::vector<uint64_t>{1030, 2040, 50, 40});
  CHECK(telemetry::readCpu(8, root.path()).runningTime == 0);
}

}  // namespace nccl_ucx::test
