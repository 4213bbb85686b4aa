#include "cli/host/plugin.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>
#include <stdexcept>

namespace nccl_ucx::cli {
namespace {

template <int Version, class Old>
ncclNetProperties_v12_t widen(const Old& old, int device) {
  ncclNetProperties_v12_t out{};
  out.name = old.name;
  out.pciPath = old.pciPath;
  out.guid = old.guid;
  out.ptrSupport = old.ptrSupport;
  out.speed = old.speed;
  out.port = old.port;
  out.latency = old.latency;
  out.maxComms = old.maxComms;
  out.maxRecvs = old.maxRecvs;
  out.vProps = {1, {device}};
  out.maxP2pBytes = out.maxCollBytes = NCCL_MAX_NET_SIZE;
  out.maxMultiRequestSize = 1;
  out.railId = out.planeId = NCCL_NET_ID_UNDEF;
  if constexpr (Version >= 7) {
    out.netDeviceType = old.netDeviceType;
    out.netDeviceVersion = old.netDeviceVersion;
  }
  if constexpr (Version >= 8) out.regIsGlobal = old.regIsGlobal;
  if constexpr (Version >= 9) {
    out.forceFlush = old.forceFlush;
    out.vProps.ndevs = old.vProps.ndevs;
    std::copy(std::begin(old.vProps.devs), std::end(old.vProps.devs), out.vProps.devs);
    out.maxP2pBytes = old.maxP2pBytes;
    out.maxCollBytes = old.maxCollBytes;
  }
  if constexpr (Version >= 11) out.maxMultiRequestSize = old.maxMultiRequestSize;
  if constexpr (Version >= 12) {
    out.railId = old.railId;
    out.planeId = old.planeId;
  }
  return out;
}

// The struct that an entry's second parameter points to.
template <class First, class Struct>
Struct pointee(ncclResult_t (*)(First, Struct*));

template <int Version, class Table>
class Adapter final : public Plugin {
 public:
  explicit Adapter(const void* table) : net_(*static_cast<const Table*>(table)) {}

  const void* table() const override { return &net_; }
  const char* name() const override { return net_.name; }

  bool hasRegMrDmaBuf() const override {
    if constexpr (Version >= 6) return net_.regMrDmaBuf != nullptr;
    return false;
  }

  bool hasMakeVDevice() const override {
    if constexpr (Version >= 9) return net_.makeVDevice != nullptr;
    return false;
  }

  ncclResult_t init(void** context, ncclDebugLogger_t logger, uint64_t commId, int trafficClass) override {
    if constexpr (Version >= 11) {
      nccl_abi::CommConfig<Version> config{trafficClass};
      return net_.init(context, commId, &config, logger, nullptr);
    } else if constexpr (Version == 10) {
      *context = nullptr;
      trafficClass_ = trafficClass;
      return net_.init(logger, nullptr);
    } else {
      *context = nullptr;
      return net_.init(logger);
    }
  }

  ncclResult_t finalize(void* context) const override {
    if constexpr (Version >= 11) return net_.finalize(context);
    return ncclSuccess;
  }

  ncclResult_t devices(int* count) const override { return net_.devices(count); }

  ncclResult_t getProperties(int device, ncclNetProperties_v12_t* properties) const override {
    if (properties == nullptr) return net_.getProperties(device, nullptr);
    decltype(pointee(net_.getProperties)) native;
    std::memset(&native, 0xa5, sizeof native);
    const ncclResult_t result = net_.getProperties(device, &native);
    *properties = widen<Version>(native, device);
    return result;
  }

  ncclResult_t makeVDevice(int* device, const std::vector<int>& members) const override {
    if constexpr (Version >= 9) {
      // A count past the array reaches the plugin, which has to refuse it.
      decltype(pointee(net_.makeVDevice)) native{static_cast<int>(members.size()), {}};
      std::copy_n(members.begin(), std::min(members.size(), std::size(native.devs)), native.devs);
      if (hasMakeVDevice()) return net_.makeVDevice(device, &native);
    }
    return ncclInternalError;
  }

  ncclResult_t listen(void* context, int device, void* handle, void** listenComm) const override {
    if constexpr (Version >= 11) {
      return net_.listen(context, device, handle, listenComm);
    } else {
      return net_.listen(device, handle, listenComm);
    }
  }

  ncclResult_t connect(void* context, int device, void* handle, void** sendComm) const override {
    [[maybe_unused]] ncclNetDeviceHandle_t* deviceHandle = nullptr;
    if constexpr (Version >= 11) {
      return net_.connect(context, device, handle, sendComm, &deviceHandle);
    } else if constexpr (Version == 10) {
      ncclNetCommConfig_v10_t config{trafficClass_};
      return net_.connect(device, &config, handle, sendComm, &deviceHandle);
    } else if constexpr (Version >= 7) {
      return net_.connect(device, handle, sendComm, &deviceHandle);
    } else {
      return net_.connect(device, handle, sendComm);
    }
  }

  ncclResult_t accept(void* listenComm, void** recvComm) const override {
    if constexpr (Version >= 7) {
      ncclNetDeviceHandle_t* deviceHandle = nullptr;
      return net_.accept(listenComm, recvComm, &deviceHandle);
    } else {
      return net_.accept(listenComm, recvComm);
    }
  }

  ncclResult_t closeSend(void* sendComm) const override { return net_.closeSend(sendComm); }
  ncclResult_t closeRecv(void* recvComm) const override { return net_.closeRecv(recvComm); }
  ncclResult_t closeListen(void* listenComm) const override { return net_.closeListen(listenComm); }

  ncclResult_t regMr(void* comm, void* data, size_t size, int type, void** mhandle) const override {
    if constexpr (Version >= 8) {
      return net_.regMr(comm, data, size, type, mhandle);
    } else {
      if (size > INT_MAX) return ncclInternalError;
      return net_.regMr(comm, data, static_cast<int>(size), type, mhandle);
    }
  }

  ncclResult_t regMrDmaBuf(void* comm, void* data, size_t size, int type, uint64_t offset, int fd,
                           void** mhandle) const override {
    if constexpr (Version >= 6) {
      if (hasRegMrDmaBuf()) return net_.regMrDmaBuf(comm, data, size, type, offset, fd, mhandle);
    }
    return ncclInternalError;
  }

  ncclResult_t deregMr(void* comm, void* mhandle) const override { return net_.deregMr(comm, mhandle); }

  ncclResult_t isend(void* sendComm, void* data, size_t size, int tag, void* mhandle,
                     void** request) const override {
    if constexpr (Version >= 10) {
      return net_.isend(sendComm, data, size, tag, mhandle, nullptr, request);
    } else if constexpr (Version == 9) {
      return net_.isend(sendComm, data, size, tag, mhandle, request);
    } else {
      if (size > INT_MAX) return ncclInternalError;
      return net_.isend(sendComm, data, static_cast<int>(size), tag, mhandle, request);
    }
  }

  ncclResult_t irecv(void* recvComm, int n, void** data, size_t* sizes, int* tags, void** mhandles,
                     void** request) const override {
    if (n > kMaxGroup) return ncclInternalError;
    if constexpr (Version >= 10) {
      static std::array<void*, kMaxGroup> noProfilerHandles{};
      return net_.irecv(recvComm, n, data, sizes, tags, mhandles, noProfilerHandles.data(), request);
    } else if constexpr (Version == 9) {
      return net_.irecv(recvComm, n, data, sizes, tags, mhandles, request);
    } else {
      std::array<int, kMaxGroup> narrow;
      for (int i = 0; sizes != nullptr && i < n; ++i) {
        if (sizes[i] > INT_MAX) return ncclInternalError;
        narrow[i] = static_cast<int>(sizes[i]);
      }
      return net_.irecv(recvComm, n, data, sizes ? narrow.data() : nullptr, tags, mhandles, request);
    }
  }

  ncclResult_t iflush(void* recvComm, int n, void** data, int* sizes, void** mhandles,
                      void** request) const override {
    return net_.iflush(recvComm, n, data, sizes, mhandles, request);
  }

  ncclResult_t test(void* request, int* done, int* sizes) const override {
    return net_.test(request, done, sizes);
  }

 private:
  const Table& net_;
  int trafficClass_ = NCCL_NET_TRAFFIC_CLASS_UNDEF;
};

template <int Version, class Table>
std::unique_ptr<Plugin> adapt(const void* table) {
  return std::make_unique<Adapter<Version, Table>>(table);
}

constexpr std::array kAdapters = {adapt<5, ncclNet_v5_t>,   adapt<6, ncclNet_v6_t>,  adapt<7, ncclNet_v7_t>,
                                  adapt<8, ncclNet_v8_t>,   adapt<9, ncclNet_v9_t>,  adapt<10, ncclNet_v10_t>,
                                  adapt<11, ncclNet_v11_t>, adapt<12, ncclNet_v12_t>};
static_assert(kAdapters.size() == Plugin::kNewestVersion - Plugin::kOldestVersion + 1);

std::shared_ptr<void> openLibrary(const std::string& name) {
  if (name.empty()) throw std::runtime_error("the plugin's name is empty");
  std::vector<std::string> files{name};
  if (name.find('/') == std::string::npos && name.find(".so") == std::string::npos) {
    files.push_back("libnccl-net-" + name + ".so");
  }
  for (const std::string& file : files) {
    if (void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL)) return {library, dlclose};
  }
  throw std::runtime_error("cannot load the plugin " + name + ": " + dlerror());
}

std::string symbolName(int version) {
  return "ncclNetPlugin_v" + std::to_string(version);
}

}  // namespace

std::unique_ptr<Plugin> Plugin::load(const std::string& name, int version) {
  std::shared_ptr<void> library = openLibrary(name);
  link_map* map = nullptr;
  dlinfo(library.get(), RTLD_DI_LINKMAP, &map);
  const std::string path = map->l_name;

  std::vector<int> versions;
  for (int candidate = kOldestVersion; candidate <= kNewestVersion; ++candidate) {
    if (dlsym(library.get(), symbolName(candidate).c_str())) versions.push_back(candidate);
  }
  if (versions.empty()) {
    throw std::runtime_error(path + " is not a NCCL net plugin: it exports none of " +
                             symbolName(kOldestVersion) + " to " + symbolName(kNewestVersion));
  }
  if (version == 0) version = versions.back();
  if (std::find(versions.begin(), versions.end(), version) == versions.end()) {
    throw std::runtime_error(path + " does not export " + symbolName(version));
  }

  void* const table = dlsym(library.get(), symbolName(version).c_str());
  Dl_info holder{};  // the file that was opened may only depend on the plugin, as the wheel's for RCCL does
  dladdr(table, &holder);
  auto plugin = kAdapters[version - kOldestVersion](table);
  plugin->library_ = std::move(library);
  plugin->path_ = holder.dli_fname;
  plugin->version_ = version;
  plugin->versions_ = std::move(versions);
  return plugin;
}

std::unique_ptr<Plugin> Plugin::wrap(const ncclNet_v6_t& table) {
  return adapt<6, ncclNet_v6_t>(&table);
}

void* Plugin::symbol(const char* name) const {
  return library_ ? dlsym(library_.get(), name) : nullptr;
}

const char* resultName(ncclResult_t result) {
  constexpr std::array kNames = {"ncclSuccess",       "ncclUnhandledCudaError", "ncclSystemError",
                                 "ncclInternalError", "ncclInvalidArgument",    "ncclInvalidUsage",
                                 "ncclRemoteError"};
  return static_cast<size_t>(result) < kNames.size() ? kNames[result] : "an unknown result";
}

}  // namespace nccl_ucx::cli
