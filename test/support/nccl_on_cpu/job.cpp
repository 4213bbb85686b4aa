// nccl-job: a small NCCL job that checks its results. By default each rank is a process with a host id of its
// own, so all traffic crosses the network, even when the ranks share one GPU.
#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <atomic>
#include <chrono>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <map>
#include <new>
#include <thread>
#include <utility>

#include "job_timed.h"

namespace nccl_ucx::test {
namespace {

constexpr const char* kUsage =
    R"(Usage: nccl-job [-n RANKS] [-g GPUS] [-p GPUS] [-e LARGEST_BYTES] [-t SECONDS] [-l RANK]
                [-s BYTES]... [-r ROUNDS] [-N NAMESPACE]... [STEP...]
Creates a communicator (2 ranks by default), takes the steps in order, and destroys it.
-g gives the GPUs in each host, and -p those in each process, a thread for each (both 1 by default).
Each -N names the file of a network namespace, for the next process to enter. It takes that name as its host's.
  sendrecv    every rank sends to every rank, from 0 bytes to the largest size (default 16 MiB)
  alltoall, allgather, reducescatter, broadcast, reduce
              that collective, at the same sizes (alltoall needs NCCL 2.28)
  registered  send/recv, all-gather, broadcast and all-reduce on buffers given to ncclCommRegister
  segments    the same on buffers that span two cuMem segments
  window      the same on windows (NCCL 2.27)
  uneven      send/recv in which a message may span segments at one end only (NCCL 2.29, and DMA-BUF)
  put         ncclPutSignal into the window of every other rank (NCCL 2.29)
  gin         connect NCCL's GIN and give it windows, with send/recv beside it (NCCL 2.30.7)
  many        thousands of small sends
  allreduce   sums of several types and sizes
  steady      sums of the largest size for -t seconds (default 10), with the throughput in each;
              the rank that -l names comes half a second late to every one
  time-allreduce, time-allgather, time-alltoall
              that collective on gradients, at each size -s (default: the largest): the mean time of -r rounds
              (default 10) after as many untimed, and a digest of the bits of all ranks' results
  split       traffic on a child communicator
  recreate    destroy the communicator and create another
  abort       abort it with a receive pending, and create another
  kill        the last rank dies; the others must get ncclRemoteError, and abort (last step only)
  shrink      the last rank dies; the others shrink the communicator, and sum (last step only)
)";

// In memory that all ranks share.
struct Job {
  int ranks = 2;
  int gpusInHost = 1;
  int gpusInProcess = 1;
  size_t largest = 16 << 20;
  int seconds = 10;
  int lateRank = -1;
  int rounds = 10;
  std::vector<size_t> timedSizes;
  std::atomic<uint64_t> digest = 0;
  std::vector<const char*> namespaces;  // set before the ranks are forked
  std::atomic<int> lastRound = INT_MAX;
  nccl::UniqueId id{};
  std::atomic<int> arrivals = 0;
  std::atomic<pid_t> victim = 0;
};

[[noreturn]] void giveUp(int rank, const std::exception& error) {
  std::printf("nccl-job: rank %d: %s\n", rank, error.what());
  _exit(1);
}

// UCX lists interfaces from sysfs, which shows those of the namespace that mounted it.
void enterNamespace(const char* file) {
  const std::string name = std::filesystem::path(file).filename();
  if (setns(open(file, O_RDONLY | O_CLOEXEC), CLONE_NEWNET) != 0 ||
      unshare(CLONE_NEWNS | CLONE_NEWUTS) != 0 || sethostname(name.data(), name.size()) != 0 ||
      mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
      mount("sysfs", "/sys", "sysfs", 0, nullptr) != 0) {
    throw std::system_error(errno, std::generic_category(), std::string("cannot enter ") + file);
  }
}

class Rank {
 public:
  Rank(Job& job, int rank) : job_(job), rank_(rank) {
    void* context = nullptr;
    cuda::init(0);
    cuda::retainContext(&context, rank % job.gpusInHost);
    cuda::setContext(context);
    cuda::createStream(&stream_, cuda::kNonBlocking);
    create();
  }

  void sendReceive() {
    for (const size_t bytes : sizes()) world().exchange(bytes);
  }

  void allToAll() {
    for (const size_t bytes : sizes()) world().allToAll(bytes);
  }

  void allGather() {
    for (const size_t bytes : sizes()) world().allGather(bytes);
  }

  void reduceScatter() {
    for (const size_t bytes : sizes()) world().reduceScatter(bytes / 4 + 1);
  }

  void broadcast() {
    for (int turn = 0; const size_t bytes : sizes()) world().broadcast(bytes, turn++ % job_.ranks);
  }

  void reduce() {
    for (int turn = 0; const size_t bytes : sizes()) world().reduce(bytes / 4 + 1, turn++ % job_.ranks);
  }

  // NCCL uses the buffers in place only with GPUDirect, and only in these operations.
  template <Placement kPlacement>
  void inPlace() {
    const CheckedCommunicator placed(comm_, stream_, kPlacement);
    for (const size_t bytes : sizes()) {
      kPlacement == Placement::Segments ? placed.passOn(bytes + 48) : placed.exchange(bytes + 1);
    }
    placed.allGather(job_.largest + 1);
    placed.broadcast(job_.largest + 2, 1);
    placed.sum<float>(job_.largest / 4 + 1, nccl::kFloat, false);
  }

  // Each rank decides alone whether to use a buffer in place, so they agree only if spanning is no obstacle.
  void unevenSegments() { CheckedCommunicator(comm_, stream_, Placement::Segments).exchange(job_.largest); }

  void put() {
    const CheckedCommunicator windows(comm_, stream_, Placement::SymmetricWindow);
    for (const size_t bytes : {size_t{1}, job_.largest + 3}) windows.putToAll(bytes);
  }

  // Only the set-up, since it takes a kernel of the user's to move data.
  void gin() {
    const nccl::DeviceRequirements requirements;
    nccl::DeviceComm device{};
    nccl::createDeviceComm(comm_, &requirements, &device);
    CheckedCommunicator(comm_, stream_, Placement::Window).exchange(moderateSize());
    nccl::destroyDeviceComm(comm_, &device);
  }

  // More work than the kernel's arguments hold, so it goes through NCCL's work FIFO.
  void many() {
    for (int round = 0; round < 10; ++round) world().exchange(100, 200);
  }

  void allReduce() {
    for (const size_t bytes : sizes()) {
      world().sum<float>(bytes / 4 + 1, nccl::kFloat, false);
      world().sum<int>(bytes / 4 + 7, nccl::kInt32, true);
    }
    world().sum<uint8_t>(moderateSize(), nccl::kUint8, false);
    world().sum<double>(moderateSize(), nccl::kDouble, true);
  }

  // Rank 0 names the last round a few ahead, so that no rank has passed it.
  void steady() {
    std::atomic<size_t> bytes = 0;
    std::atomic<int> round = 0;
    world().sum<float>(job_.largest / 4, nccl::kFloat, true);  // connects
    std::thread clock([&] {
      const auto start = std::chrono::steady_clock::now();
      for (int second = 1; rank_ == 0 && second <= job_.seconds; ++second) {
        std::this_thread::sleep_until(start + std::chrono::seconds(second));
        std::printf("nccl-job: second %2d: %5.1f MB/s\n", second,
                    1e-6 * static_cast<double>(bytes.exchange(0)));
      }
      if (rank_ == 0) job_.lastRound = round + 3;
    });
    try {
      for (; round <= job_.lastRound; ++round, bytes += job_.largest) {
        if (rank_ == job_.lateRank) usleep(500'000);
        world().sum<float>(job_.largest / 4, nccl::kFloat, true);
      }
    } catch (const std::exception& error) {
      giveUp(rank_, error);
    }
    clock.join();
  }

  void timeAllReduce() { time("all-reduce", &TimedCommunicator::allReduce); }
  void timeAllGather() { time("all-gather", &TimedCommunicator::allGather); }
  void timeAllToAll() { time("all-to-all", &TimedCommunicator::allToAll); }

  void split() {
    nccl::Comm comm = nullptr;
    nccl::split(comm_, rank_ / 2, -rank_, &comm, nullptr);
    const CheckedCommunicator child(comm, stream_);
    child.exchange(moderateSize());
    if (child.ranks() > 1) child.sum<float>(moderateSize(), nccl::kFloat, false);
    nccl::destroy(comm);
  }

  void recreate() {
    destroy();
    create();
  }

  void abort() {
    const DeviceBuffer<uint8_t> buffer{std::vector<uint8_t>(moderateSize())};
    receiveInVain(buffer, (rank_ + 1) % job_.ranks);
    nccl::abort(comm_);
    cuda::synchronize();
    create();
  }

  void kill() {
    const DeviceBuffer<uint8_t> buffer{std::vector<uint8_t>(moderateSize())};
    loseLastRank(buffer);
    const int error = world().outcome();
    if (error != nccl::kRemoteError) throw std::runtime_error("a lost rank gave " + std::to_string(error));
    nccl::abort(std::exchange(comm_, nullptr));
  }

  void shrink() {
    const DeviceBuffer<uint8_t> buffer{std::vector<uint8_t>(moderateSize())};
    loseLastRank(buffer);
    sleep(2);  // as a framework takes a while to agree on the loss, and the transport has seen it by then
    int victim = job_.ranks - 1;
    nccl::Comm smaller = nullptr;
    nccl::shrink(comm_, &victim, 1, &smaller, nullptr, nccl::kShrinkAbort);
    nccl::abort(std::exchange(comm_, smaller));
    world().sum<float>(moderateSize(), nccl::kFloat, false);
  }

  // With no barrier, so one rank may close while another still receives.
  void destroy() {
    if (comm_) nccl::destroy(comm_);
  }

 private:
  void create() {
    barrier();
    if (rank_ == 0) nccl::getUniqueId(&job_.id);
    barrier();
    nccl::initRank(&comm_, job_.ranks, job_.id, rank_);
  }

  void barrier() {
    expectedArrivals_ += job_.ranks;
    ++job_.arrivals;
    while (job_.arrivals < expectedArrivals_) usleep(1000);
  }

  void time(const char* name, Measurement (TimedCommunicator::*collective)(size_t) const) {
    for (const size_t bytes : job_.timedSizes) {
      const Measurement measurement = (TimedCommunicator(comm_, stream_, job_.rounds).*collective)(bytes);
      job_.digest += measurement.digest;
      barrier();
      if (rank_ == 0) {
        std::printf("nccl-job: %s of %zu bytes: %.3f ms, digest %016lx\n", name, bytes,
                    measurement.seconds * 1e3, job_.digest.exchange(0));
      }
      barrier();
    }
  }

  void loseLastRank(const DeviceBuffer<uint8_t>& buffer) {
    const int victim = job_.ranks - 1;
    receiveInVain(buffer, rank_ == victim ? 0 : victim);
    if (rank_ != victim) return;
    job_.victim = getpid();
    raise(SIGKILL);
  }

  void receiveInVain(const DeviceBuffer<uint8_t>& buffer, int peer) {
    world().exchange(moderateSize());  // connects, which the peer must take part in
    barrier();
    nccl::receive(buffer.data(), moderateSize(), nccl::kUint8, peer, comm_, stream_);
    usleep(100'000);  // for the proxy to post it
    if (cuda::queryStream.result(stream_) != cuda::kNotReady)
      throw std::runtime_error("received from nobody");
    barrier();
  }

  CheckedCommunicator world() const { return {comm_, stream_}; }
  size_t moderateSize() const { return std::min<size_t>(300'001, job_.largest); }

  std::vector<size_t> sizes() const {
    std::vector<size_t> sizes = {0, 1, 1000, 65537, 1 << 20};
    std::erase_if(sizes, [&](size_t size) { return size >= job_.largest; });
    sizes.push_back(job_.largest + 3);
    return sizes;
  }

  Job& job_;
  int rank_;
  int expectedArrivals_ = 0;
  cuda::Stream stream_ = nullptr;
  nccl::Comm comm_ = nullptr;
};

const std::map<std::string, void (Rank::*)()> kSteps = {
    {"sendrecv", &Rank::sendReceive},
    {"alltoall", &Rank::allToAll},
    {"allgather", &Rank::allGather},
    {"reducescatter", &Rank::reduceScatter},
    {"broadcast", &Rank::broadcast},
    {"reduce", &Rank::reduce},
    {"registered", &Rank::inPlace<Placement::Registered>},
    {"segments", &Rank::inPlace<Placement::Segments>},
    {"uneven", &Rank::unevenSegments},
    {"window", &Rank::inPlace<Placement::Window>},
    {"put", &Rank::put},
    {"gin", &Rank::gin},
    {"many", &Rank::many},
    {"allreduce", &Rank::allReduce},
    {"steady", &Rank::steady},
    {"time-allreduce", &Rank::timeAllReduce},
    {"time-allgather", &Rank::timeAllGather},
    {"time-alltoall", &Rank::timeAllToAll},
    {"split", &Rank::split},
    {"recreate", &Rank::recreate},
    {"abort", &Rank::abort},
    {"kill", &Rank::kill},
    {"shrink", &Rank::shrink},
};

void runRank(Job& job, int number, const std::vector<std::string>& steps) {
  try {
    Rank rank(job, number);
    for (const std::string& step : steps) {
      (rank.*kSteps.at(step))();
      if (number == 0) std::printf("nccl-job: %s: correct\n", step.c_str());
    }
    rank.destroy();
  } catch (const std::exception& error) {
    giveUp(number, error);
  }
}

[[noreturn]] void runProcess(Job& job, int number, const std::vector<std::string>& steps) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // when one rank fails, the parent returns and the rest end with it
  const int first = number * job.gpusInProcess;
  setenv("NCCL_HOSTID", ("host" + std::to_string(first / job.gpusInHost)).c_str(), 1);
  setenv("RANK", std::to_string(first).c_str(), 1);  // as a launcher would
  try {
    if (number < std::ssize(job.namespaces)) enterNamespace(job.namespaces[number]);
    std::vector<std::jthread> others;
    for (int rank = first + 1; rank < first + job.gpusInProcess; ++rank) {
      others.emplace_back([&, rank] { runRank(job, rank, steps); });
    }
    runRank(job, first, steps);
  } catch (const std::exception& error) {
    giveUp(first, error);
  }
  std::exit(0);
}

int run(int argc, char** argv) {
  Job& job = *new (mmap(nullptr, sizeof(Job), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0)) Job;
  for (int option = 0; (option = getopt(argc, argv, "n:g:p:e:t:l:s:r:N:")) != -1;) {
    if (option == '?') throw std::invalid_argument("unknown option");
    if (option == 'n') job.ranks = std::stoi(optarg);
    if (option == 'g') job.gpusInHost = std::stoi(optarg);
    if (option == 'p') job.gpusInProcess = std::stoi(optarg);
    if (option == 'e') job.largest = std::stoul(optarg);
    if (option == 't') job.seconds = std::stoi(optarg);
    if (option == 'l') job.lateRank = std::stoi(optarg);
    if (option == 's') job.timedSizes.push_back(std::stoul(optarg));
    if (option == 'r') job.rounds = std::stoi(optarg);
    if (option == 'N') job.namespaces.push_back(optarg);
  }
  if (job.timedSizes.empty()) job.timedSizes = {job.largest};
  if (job.rounds < 1) throw std::invalid_argument("-r must be 1 or more");
  if (job.ranks < 2) throw std::invalid_argument("a job needs 2 ranks or more");
  if (job.gpusInProcess < 1 || job.gpusInHost < 1 || job.gpusInHost % job.gpusInProcess != 0 ||
      job.ranks % job.gpusInProcess != 0) {
    throw std::invalid_argument("-p must divide both -g and -n, and all must be positive");
  }
  const std::vector<std::string> steps(argv + optind, argv + argc);
  for (const std::string& step : steps) {
    if (!kSteps.contains(step)) throw std::invalid_argument("unknown step " + step);
    if (job.gpusInProcess > 1 && (step == "kill" || step == "shrink")) {
      throw std::invalid_argument(step + " needs a process for each rank");
    }
  }

  int version = 0;
  nccl::getVersion(&version);
  for (int process = 0; process < job.ranks / job.gpusInProcess; ++process) {
    if (fork() == 0) runProcess(job, process, steps);
  }
  int status = 0;
  for (pid_t child = 0; (child = wait(&status)) > 0;) {
    if (status == 0 || child == job.victim) continue;
    std::printf("nccl-job: FAILED: a rank ended with wait status %#x\n", status);
    return 1;
  }
  std::printf("nccl-job: PASSED on %d ranks with NCCL %d.%d.%d\n", job.ranks, version / 10000,
              version / 100 % 100, version % 100);
  return 0;
}

}  // namespace
}  // namespace nccl_ucx::test

int main(int argc, char** argv) {
  setlinebuf(stdout);  // NCCL logs there too, and a failing rank leaves through _exit
  try {
    return nccl_ucx::test::run(argc, argv);
  } catch (const std::invalid_argument& error) {
    std::fprintf(stderr, "nccl-job: %s\n%s", error.what(), nccl_ucx::test::kUsage);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "nccl-job: %s\n", error.what());
  }
  return 2;
}
