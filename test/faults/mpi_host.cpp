// Two MPI ranks that use UCX through MPI before, while and after they use it through the plugin.
#include <dlfcn.h>
#include <mpi.h>
#include <sys/mman.h>

#include <cstdio>

#include "support/stream.h"

using namespace nccl_ucx::test;

namespace {

void exchangeThroughMpi(int rank, uint64_t seed) {
  const Buffer out(kMiB);
  const Buffer in(kMiB);
  fillPattern(out.bytes(), mix(seed, rank));
  MPI_Sendrecv(out.data(), kMiB, MPI_BYTE, 1 - rank, 0, in.data(), kMiB, MPI_BYTE, 1 - rank, 0,
               MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  expectPattern(in.bytes(), mix(seed, 1 - rank));
}

void exchangeThroughBoth(int index) {
  Rank rank(index, tables().back(), {});
  Net net(rank);
  Listener listener = net.listen();
  Handle handle = listener.handle;
  MPI_Sendrecv_replace(handle.data(), sizeof handle, MPI_BYTE, rank.peer(), 0, rank.peer(), 0, MPI_COMM_WORLD,
                       MPI_STATUS_IGNORE);
  const Plan plan = randomPlan(testSeed(), 20, kMiB);
  Sender sender(net.connect(handle), plan.slots);
  Receiver receiver(net.accept(listener), plan.slots);
  std::deque<Stream> streams{{sender, plan}, {receiver, plan}};
  for (Stream& stream : streams) stream.advance();
  exchangeThroughMpi(index, 1);
  finishAll(streams);
}

}  // namespace

int main() try {
  MPI_Init(nullptr, nullptr);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  EXPECT(dlopen("libucp.so.0", RTLD_NOW | RTLD_NOLOAD) != nullptr);
  captureLogIn(memfd_create("log", MFD_CLOEXEC));
  exchangeThroughMpi(rank, 0);
  exchangeThroughBoth(rank);
  exchangeThroughMpi(rank, 2);
  MPI_Finalize();
  for (const LogLine& line : logged(NCCL_LOG_WARN)) fail("unexpected warning: " + line.text);
  std::printf("rank %d is done\n", rank);
} catch (const std::exception& error) {
  fail(error.what());
}
