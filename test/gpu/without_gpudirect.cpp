// Where the NIC cannot reach GPU memory: the plugin copies it if the user asks, and otherwise it is not
// taken.

#include <dlfcn.h>

#include "gpu/cases.h"

namespace nccl_ucx::test {
namespace {

Variables staged(const std::string& protocols) {
  return {{"NCCL_NET_UCX_GPU_MEMORY", "staged"}, {"NCCL_PROTO", protocols}};
}

void expectInitToFail(Rank& rank, Parts warning) {
  const std::unique_ptr<Plugin> plugin = loadPlugin(rank.table());
  void* context = nullptr;
  EXPECT_EQ(plugin->init(&context, captureLine), ncclInvalidUsage);
  rank.expectWarning(warning);
}

void refusesLL128(Rank& rank) {
  startGpu();
  expectInitToFail(rank, {"staged", "NCCL_PROTO=^LL128"});
}

void refusesLL(Rank& rank) {
  startGpu();
  expectInitToFail(rank, {"staged", "RCCL's LL protocol", "NCCL_PROTO=Simple"});
}

// The plugin's own thread, which has no CUDA context, must then do the copying.
void receiverIsSilent(Rank& rank, Net& net) {
  Memory memory(Kind::Device, cappedSize(32 * kMiB));
  End end(rank, net);
  const Piece piece{&memory, end.enrol(memory), 0, memory.size()};
  if (end.sends()) {
    memory.writePattern(0, piece.size, 1);
    end.finish(end.startSend(piece));
    return rank.barrier();
  }
  void* request = end.startReceive({piece});
  rank.barrier();
  end.finish(request);
  memory.checkPattern(0, piece.size, 1);
}

void expectHostMemoryOnly(Net& net, std::string_view why) {
  EXPECT_EQ(net.properties(net.device()).ptrSupport, NCCL_PTR_HOST);
  EXPECT_EQ(logged(NCCL_LOG_INFO, {"GPUDirect off", why}).size(), 1U);
}

void movesHostMemory(Rank& rank, Net& net) {
  Memory host(Kind::Host, 2 * kMiB);
  End end(rank, net);
  void* registration = end.enrol(host);
  for (const size_t size : {size_t{0}, size_t{8}, kMiB}) {
    transfer(end, {&host, registration, 1, size}, Cuda::Forbidden);
  }
}

RankBody takesOnlyHostMemory(const char* why) {
  return onGpu([why](Rank& rank, Net& net) {
    expectHostMemoryOnly(net, why);
    movesHostMemory(rank, net);
    Memory device(Kind::Device, 54321);
    End end(rank, net);
    checkRefusal(end, device, "GPU");
  });
}

void worksWithoutDriver(Rank& rank) {
  Net net(rank);
  expectHostMemoryOnly(net, "TCP");
  movesHostMemory(rank, net);
}

void cannotStage(Rank& rank) {
  // A real driver cannot be hidden.
  if (dlopen("libcuda.so.1", RTLD_LAZY) == nullptr) expectInitToFail(rank, {"staged", "libcuda.so.1"});
}

// Such a build could not tell managed memory from any other.
void takesNoGpuMemory(Rank& rank, Net& net) {
  expectHostMemoryOnly(net, "built without cuda.h");
  for (const Kind kind : {Kind::Device, Kind::Managed}) {
    Memory memory(kind, 54321);
    End end(rank, net);
    checkRefusal(end, memory, "host memory only");
  }
}

}  // namespace

Cases stagedCases() {
  const bool isRocm = !variable("PLUGIN_TEST_ROCM_RUNTIME").empty();
  Cases cases = commonCases(staged(isRocm ? "Simple" : "^LL128"), Cuda::Allowed);
  cases.push_back({"a silent receiver", staged(isRocm ? "^LL,LL128" : "Simple,LL"), onGpu(receiverIsSilent)});
  if (isRocm) cases.push_back({"init fails with LL under RCCL", staged("^LL128"), refusesLL, 1});
  for (const std::string protocols : {"", "^LL", "Simple,LL128"}) {
    cases.push_back({"init fails with NCCL_PROTO=" + protocols, staged(protocols), refusesLL128, 1});
  }
  return cases;
}

Cases hostOnlyCases() {
  return {
      {"TCP takes no GPU memory and calls no CUDA", {{"NCCL_IB_DISABLE", "1"}}, takesOnlyHostMemory("TCP")},
      {"nor does NCCL_NET_UCX_GPU_MEMORY=off",
       {{"NCCL_NET_UCX_GPU_MEMORY", "off"}},
       takesOnlyHostMemory("=off")},
  };
}

Cases noCudaBuildCases() {
  return {{"a build without cuda.h takes no GPU or managed memory", {}, onGpu(takesNoGpuMemory)}};
}

Cases noDriverCases() {
  return {
      {"host memory needs no driver", {{"NCCL_IB_DISABLE", "1"}}, worksWithoutDriver},
      {"staging says what it lacks", staged("^LL128"), cannotStage, 1},
  };
}

}  // namespace nccl_ucx::test
