// The plugin in NCCL_PLUGIN_UNDER_TEST, on its first device and with the oddity that ODDITY names. It exports
// v12 alone.
//
// For ODDITY=cuda this file is also the CUDA driver. Its device addresses are host addresses with the top bit
// set, so the command faults if it touches one itself.

#include <dlfcn.h>
#include <netinet/in.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <set>
#include <string_view>

#include "base/findings.h"
#include "codec/codec.h"
#include "nccl/net.h"

extern "C" {
ncclNet_v12_t ncclNetPlugin_v12;
}

namespace {

constexpr uintptr_t kDeviceBit = uintptr_t{1} << 63;

ncclNet_v12_t real;
std::string_view oddity;
int flushes = 0;
ncclDebugLogger_t logger;
void (*realObserveInit)(nccl_ucx::findings::Observer);
std::map<void*, void*> registrationsOfElsewhere;  // by connection

// From a host address to its device address, or back.
void* flipped(const void* address) {
  return reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(address) ^ kDeviceBit);
}

bool onDevice(const void* address) {
  return (reinterpret_cast<uintptr_t>(address) & kDeviceBit) != 0;
}

void* onHost(void* address) {
  return onDevice(address) ? flipped(address) : address;
}

// Peers see the end before the process's parent does.
[[noreturn]] void dieSlowly() {
  for (int descriptor = 3; descriptor < 1024; ++descriptor) {
    int family = AF_UNIX;
    socklen_t length = sizeof family;
    getsockopt(descriptor, SOL_SOCKET, SO_DOMAIN, &family, &length);
    if (family != AF_UNIX) shutdown(descriptor, SHUT_RDWR);
  }
  usleep(200'000);
  std::abort();
}

// For each communicator: 16 MiB for good, 128 MiB for a moment, 20 TCP ports and 40 descriptors.
void waste() {
  const auto take = [](size_t size) {
    return mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  };
  take(16 << 20);
  munmap(take(128 << 20), 128 << 20);
  const sockaddr_in loopback{AF_INET, 0, {htonl(INADDR_LOOPBACK)}, {}};
  for (int i = 0; i < 20; ++i) {
    const int bound = socket(AF_INET, SOCK_STREAM, 0);
    if (bind(bound, reinterpret_cast<const sockaddr*>(&loopback), sizeof loopback) != 0 || dup(bound) < 0)
      std::abort();
  }
}

void ignoreLog(int, unsigned long, const char*, int, const char*, ...) {}

ncclResult_t init(void** context, uint64_t id, nccl_abi::CommConfig<12>* config, ncclDebugLogger_t log,
                  ncclProfilerCallback_t profiler) {
  logger = log;
  if (oddity == "greedy" && id != 0) waste();
  return real.init(context, id, config, oddity == "silent" ? ignoreLog : log, profiler);
}

bool infoIsFormatted() {
  int length = 0;
  logger(NCCL_LOG_INFO, 0, "", 0, "sending%n", &length);
  return length > 0;
}

// The only device gets a namesake, which works with "aliases" and not with "twins".
ncclResult_t devices(int* count) {
  const ncclResult_t result = real.devices(count);
  if (oddity == "twins" || oddity == "aliases") *count = 2;
  return result;
}

ncclResult_t listenOn(void* context, int device, void* handle, void** comm) {
  return device > 0 && oddity == "twins" ? ncclSystemError : real.listen(context, 0, handle, comm);
}

ncclResult_t connectFrom(void* context, int, void* handle, void** comm, ncclNetDeviceHandle_t** onGpu) {
  return real.connect(context, 0, handle, comm, onGpu);
}

ncclResult_t getProperties(int, ncclNetProperties_v12_t* properties) {
  static char rdmaName[] = "mlx5_0:1";
  static char fusedName[] = "mlx5_0+mlx5_1";
  const ncclResult_t result = real.getProperties(0, properties);
  if (oddity == "fused") properties->name = fusedName;
  if (oddity == "cuda") properties->ptrSupport |= NCCL_PTR_CUDA;
  if (oddity == "rdma") properties->name = rdmaName;
  if (oddity == "ungrouped") properties->maxRecvs = 1;
  if (oddity == "chatty") std::puts("a plugin's own output");
  return result;
}

ncclResult_t regMr(void* comm, void* data, size_t size, int type, void** mhandle) {
  if (type != (onDevice(data) ? NCCL_PTR_CUDA : NCCL_PTR_HOST)) return ncclInvalidArgument;
  return real.regMr(comm, onHost(data), size, NCCL_PTR_HOST, mhandle);
}

// For "weighed": what the codec makes of the messages, in pieces of 64 KiB. Printed at exit.
class Scales {
 public:
  ~Scales() { std::fprintf(stderr, "weighed %zu %zu\n", whole_, coded_); }

  void weigh(nccl_ucx::Bytes message) {
    for (size_t at = 0; at < message.size(); at += sizeof out_) {
      const nccl_ucx::Bytes piece = message.subspan(at, std::min(sizeof out_, message.size() - at));
      const size_t size = codec_.encode(piece, out_);
      whole_ += piece.size();
      coded_ += size > 0 ? size : piece.size();
    }
  }

 private:
  nccl_ucx::codec::Codec codec_;
  std::byte out_[64 << 10];
  size_t whole_ = 0;
  size_t coded_ = 0;
};

ncclResult_t isend(void* comm, void* data, size_t size, int tag, void* mhandle, void* phandle,
                   void** request) {
  if (size >= 1000) {
    if (oddity == "corrupt") static_cast<char*>(data)[size - 1] ^= 1;
    if (oddity == "weighed") {
      static Scales scales;
      scales.weigh({static_cast<std::byte*>(data), size});
    }
    if (oddity == "short") --size;
    if (oddity == "crash") std::abort();
    if (oddity == "linger") dieSlowly();
    if (oddity == "block") sleep(600);
    if (oddity == "slow") usleep(2000);
    if (oddity == "logging" && infoIsFormatted()) return ncclInternalError;
    if (oddity == "fail") return ncclSystemError;
    *request = nullptr;
    if (oddity == "stall") return ncclSuccess;
  }
  return real.isend(comm, onHost(data), size, tag, mhandle, phandle, request);
}

ncclResult_t irecv(void* comm, int n, void** data, size_t* sizes, int* tags, void** mhandles, void** phandles,
                   void** request) {
  if (oddity == "ungrouped" && n != 1) return ncclInvalidArgument;
  void* addresses[8];
  for (int i = 0; i < n; ++i) addresses[i] = onHost(data[i]);
  // With "stale", nothing reaches a buffer that has once held a long message.
  static char elsewhere[64 << 10];
  if (oddity == "stale" && static_cast<const uint64_t*>(data[0])[64] != 0) {
    addresses[0] = elsewhere;
    mhandles = &registrationsOfElsewhere[comm];
    if (!*mhandles) real.regMr(comm, elsewhere, sizeof elsewhere, NCCL_PTR_HOST, mhandles);
  }
  return real.irecv(comm, n, addresses, sizes, tags, mhandles, phandles, request);
}

// For "watched": the most requests that were tested between one completion and the next. Printed at exit.
ncclResult_t watchedTest(void* request, int* done, int* sizes) {
  static struct Watch {
    ~Watch() { std::fprintf(stderr, "polled %zu\n", most); }
    std::set<void*> tested;
    size_t most = 0;
  } watch;
  const ncclResult_t result = real.test(request, done, sizes);
  watch.tested.insert(request);
  watch.most = std::max(watch.most, watch.tested.size());
  if (*done) watch.tested.clear();
  return result;
}

ncclResult_t closeRecv(void* comm) {
  if (const auto entry = registrationsOfElsewhere.extract(comm)) real.deregMr(comm, entry.mapped());
  return real.closeRecv(comm);
}

ncclResult_t iflush(void*, int, void**, int*, void**, void** request) {
  ++flushes;
  *request = nullptr;
  return ncclSuccess;
}

[[gnu::constructor]] void wrap() {
  const char* chosen = std::getenv("ODDITY");
  oddity = chosen ? chosen : "";
  void* library = dlopen(std::getenv("NCCL_PLUGIN_UNDER_TEST"), RTLD_NOW);
  ncclNetPlugin_v12 = real = *static_cast<ncclNet_v12_t*>(dlsym(library, "ncclNetPlugin_v12"));
  realObserveInit = reinterpret_cast<decltype(realObserveInit)>(dlsym(library, nccl_ucx::findings::kSymbol));
  ncclNetPlugin_v12.name = "Odd";
  ncclNetPlugin_v12.init = init;
  ncclNetPlugin_v12.devices = devices;
  ncclNetPlugin_v12.getProperties = getProperties;
  ncclNetPlugin_v12.listen = listenOn;
  ncclNetPlugin_v12.connect = connectFrom;
  ncclNetPlugin_v12.regMr = regMr;
  ncclNetPlugin_v12.isend = isend;
  ncclNetPlugin_v12.irecv = irecv;
  if (oddity == "watched") ncclNetPlugin_v12.test = watchedTest;
  ncclNetPlugin_v12.iflush = iflush;
  ncclNetPlugin_v12.closeRecv = closeRecv;
}

}  // namespace

extern "C" {

// With "silent" it has findings, one of them from a later release, and no log. Otherwise it has only the log.
void ncclUcxObserveInit_v1(nccl_ucx::findings::Observer observer) {
  if (oddity != "silent") return;
  observer(1000, "name", "value", "reason");
  realObserveInit(observer);
}

int cuInit(unsigned) {
  return 0;
}

int cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return ordinal == 0 ? 0 : 101;
}

int cuGetErrorString(int, const char** text) {
  *text = "invalid device ordinal";
  return 0;
}

int cuDevicePrimaryCtxRetain(void**, int) {
  return 0;
}

int cuCtxSetCurrent(void*) {
  return 0;
}

int cuCtxSynchronize() {
  return 0;
}

int cuMemAlloc_v2(void** address, size_t size) {
  *address = flipped(std::calloc(size, 1));
  return 0;
}

int cuMemFree_v2(void* address) {
  std::free(flipped(address));
  return 0;
}

int cuMemcpyHtoD_v2(void* to, const void* from, size_t size) {
  std::memcpy(flipped(to), from, size);
  return 0;
}

// What a NIC wrote is not there until it has been flushed.
int cuMemcpyDtoH_v2(void* to, const void* from, size_t size) {
  if (flushes-- > 0) std::memcpy(to, flipped(from), size);
  return 0;
}
}
