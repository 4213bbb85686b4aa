// Adapters, and memory. A process with CONNECTX_MODEL=8 sees a ConnectX-8, and any other a ConnectX-6.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/uio.h>

#include <array>
#include <atomic>
#include <cstring>
#include <string_view>

#include "verbs.h"

#undef ibv_query_port
#undef ibv_reg_mr

namespace nccl_ucx::test::connectx {
namespace {

constexpr size_t kPage = 4096;

struct Region : ibv_mr {
  void* mapping = nullptr;  // of a DMA-BUF
  size_t mappedSize = 0;
};

// Newer than the headers that this may be built with.
constexpr uint64_t kAsksForOutOfOrderReceives = 1 << 16;
struct NewerCapabilities {
  std::array<uint64_t, 2> dcAtomics;
  std::array<uint32_t, 2> register0;
  std::array<uint32_t, 5> outOfOrderReceives;  // for each kind of queue pair
};

bool isConnectX8() {
  return std::string_view(std::getenv("CONNECTX_MODEL") ?: "") == "8";
}

uint32_t adapterOf(const ibv_device* device) {
  return device->name[std::strlen("mlx5_")] - '0';
}

Region* registerRegion(ibv_pd* domain, const Call::Region& where, unsigned access) {
  const uint32_t key =
      Context::of(domain->context)
          .ask({.command = Command::Register, .domain = domain->handle, .flags = access, .region = where});
  return new Region{
      {domain->context, domain, reinterpret_cast<void*>(where.remoteAddress), where.size, key, key, key}};
}

int queryPort(ibv_context* context, uint8_t /*number*/, ibv_port_attr* port, size_t size) {
  std::memset(port, 0, size);
  port->state = IBV_PORT_ACTIVE;
  port->phys_state = 5;  // link up
  port->link_layer = IBV_LINK_LAYER_INFINIBAND;
  port->max_mtu = port->active_mtu = IBV_MTU_4096;
  port->gid_tbl_len = port->pkey_tbl_len = 1;
  port->max_msg_sz = 1 << 30;
  port->lid = Context::of(context).adapter + 1;
  port->active_width = 2;   // 4X
  port->active_speed = 64;  // HDR
  return 0;
}

// Those that <infiniband/verbs.h> calls inline.
void fillOperations(verbs_context& verbs) {
  verbs.query_port = queryPort;
  verbs.context.ops.req_notify_cq = [](ibv_cq* queue, int solicitedOnly) {
    Context::of(queue->context)
        .ask({.command = Command::Arm, .id = queue->handle, .flags = solicitedOnly != 0});
    return 0;
  };
  verbs.alloc_td = [](ibv_context* context, ibv_td_init_attr*) { return new ibv_td{context}; };
  verbs.dealloc_td = [](ibv_td* domain) { return delete domain, 0; };
  verbs.alloc_parent_domain = [](ibv_context*, ibv_parent_domain_init_attr* wanted) {
    return new ibv_pd(*wanted->pd);
  };
  verbs.alloc_dm = [](ibv_context* context, ibv_alloc_dm_attr* wanted) -> ibv_dm* {
    auto* memory =
        new DeviceMemory{{}, std::aligned_alloc(kPage, (wanted->length / kPage + 1) * kPage), wanted->length};
    memory->context = context;
    return memory;
  };
  verbs.free_dm = [](ibv_dm* memory) {
    std::free(static_cast<DeviceMemory*>(memory)->bytes);
    return delete static_cast<DeviceMemory*>(memory), 0;
  };
  verbs.reg_dm_mr = [](ibv_pd* domain, ibv_dm* memory, uint64_t offset, size_t size,
                       unsigned access) -> ibv_mr* {
    const auto address = reinterpret_cast<uintptr_t>(static_cast<DeviceMemory*>(memory)->bytes);
    return registerRegion(domain, {0, address + offset, size, false}, access);
  };
}

}  // namespace

uint32_t Context::ask(const Call& call, void* made) {
  const std::lock_guard lock(mutex);
  const uint32_t answer = askCard(card, call);
  if (made) objects[answer] = made;
  if (call.command == Command::Destroy) objects.erase(call.id);
  return answer;
}

void* Context::nextEvent(int pipe, Event& event) {
  while (read(pipe, &event, sizeof event) == sizeof event) {
    const std::lock_guard lock(mutex);
    if (objects.contains(event.id)) return objects[event.id];
  }
  return nullptr;
}

void openPipe(int& reader, int& writer) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) std::abort();
  reader = ends[0];
  writer = ends[1];
}

extern "C" {

ibv_device** ibv_get_device_list(int* count) {
  static std::array<ibv_device, kAdapters> devices;
  static std::array<ibv_device*, kAdapters + 1> list = [] {
    std::array<ibv_device*, kAdapters + 1> pointers{};
    for (uint32_t i = 0; i < kAdapters; ++i) {
      ibv_device& device = *(pointers[i] = &devices[i]);
      device.node_type = IBV_NODE_CA;
      device.transport_type = IBV_TRANSPORT_IB;
      std::snprintf(device.name, sizeof device.name, "mlx5_%u", i);
      std::snprintf(device.dev_name, sizeof device.dev_name, "uverbs%u", i);
      std::snprintf(device.ibdev_path, sizeof device.ibdev_path, "/sys/class/infiniband/mlx5_%u", i);
    }
    return pointers;
  }();
  if (count) *count = kAdapters;
  return list.data();
}

const char* ibv_get_device_name(ibv_device* device) {
  return device->name;
}

__be64 ibv_get_device_guid(ibv_device* device) {
  return htobe64(0x0200000000000001 + adapterOf(device));
}

ibv_context* ibv_open_device(ibv_device* device) {
  const int card = connectToCard();
  if (card < 0) return refuse(ENODEV);
  auto* self = new Context;
  self->adapter = adapterOf(device);
  self->card = card;
  self->verbs.self = self;
  self->verbs.sz = sizeof(verbs_context);
  fillOperations(self->verbs);
  ibv_context* context = &self->verbs.context;
  context->device = device;
  context->cmd_fd = -1;
  context->num_comp_vectors = 1;
  context->abi_compat = __VERBS_ABI_IS_EXTENDED;
  openPipe(context->async_fd, self->eventWriter);
  if (self->ask({.command = Command::Open, .id = self->adapter, .eventPipe = self->eventWriter}) != 0)
    return context;
  ibv_close_device(context);
  return refuse(EPERM);
}

int ibv_close_device(ibv_context* context) {
  const Context* self = &Context::of(context);
  for (const int descriptor : {self->card, self->eventWriter, context->async_fd}) close(descriptor);
  return delete self, 0;
}

int ibv_query_device(ibv_context* context, ibv_device_attr* device) {
  *device = {};
  device->node_guid = device->sys_image_guid = ibv_get_device_guid(context->device);
  device->vendor_id = 0x2c9;
  device->vendor_part_id = isConnectX8() ? 4131 : 4123;
  device->max_mr_size = ~0UL;
  device->page_size_cap = ~(kPage - 1);
  device->max_qp = device->max_cq = device->max_mr = device->max_pd = device->max_srq = 1 << 17;
  device->max_qp_wr = 1 << 15;
  device->max_srq_wr = (1 << 15) - 1;
  device->max_cqe = (1 << 22) - 1;
  device->max_sge = device->max_sge_rd = device->max_srq_sge = 30;
  device->max_qp_rd_atom = device->max_qp_init_rd_atom = 16;
  device->max_pkeys = device->phys_port_cnt = 1;
  return 0;
}

int mlx5dv_query_device(ibv_context* /*context*/, mlx5dv_context* capabilities) {
  capabilities->comp_mask &= isConnectX8() ? kAsksForOutOfOrderReceives : 0;
  if (capabilities->comp_mask != 0)
    reinterpret_cast<NewerCapabilities*>(&capabilities->crypto_caps + 1)->outOfOrderReceives.fill(1 << 15);
  return 0;
}

int mlx5dv_get_data_direct_sysfs_path(ibv_context* context, char* path, size_t size) {
  if (!isConnectX8()) return ENODEV;
  std::snprintf(path, size, "/bus/pci/devices/0000:8%u:00.0", Context::of(context).adapter);
  return 0;
}

int ibv_query_port(ibv_context* context, uint8_t number, _compat_ibv_port_attr* port) {
  return queryPort(context, number, reinterpret_cast<ibv_port_attr*>(port), offsetof(ibv_port_attr, flags));
}

int ibv_query_port_speed(ibv_context* /*context*/, uint32_t /*number*/, uint64_t* speed) {
  *speed = 2000;  // in 100 Mbit/s
  return 0;
}

int ibv_query_pkey(ibv_context* /*context*/, uint8_t /*number*/, int /*index*/, __be16* key) {
  *key = 0xffff;
  return 0;
}

int ibv_query_gid(ibv_context* context, uint8_t /*number*/, int /*index*/, ibv_gid* gid) {
  gid->global = {htobe64(0xfe80UL << 48), ibv_get_device_guid(context->device)};
  return 0;
}

ibv_pd* ibv_alloc_pd(ibv_context* context) {
  static std::atomic<uint32_t> last;
  return new ibv_pd{context, ++last};
}

int ibv_dealloc_pd(ibv_pd* domain) {
  return delete domain, 0;
}

ibv_ah* ibv_create_ah(ibv_pd* domain, ibv_ah_attr* attributes) {
  auto* handle = new AddressHandle{{domain->context, domain, 0}, {}};
  handle->vector.rlid = htobe16(attributes->dlid);
  return handle;
}

int ibv_destroy_ah(ibv_ah* handle) {
  return delete static_cast<AddressHandle*>(handle), 0;
}

// The stand-ins for a GPU's driver register its memory under another address than where the bytes are.
ibv_mr* ibv_reg_mr_iova2(ibv_pd* domain, void* start, size_t size, uint64_t remoteAddress, unsigned access) {
  if (access & IBV_ACCESS_ON_DEMAND) return refuse(EOPNOTSUPP);
  const auto address = reinterpret_cast<uintptr_t>(start);
  // As far as its two ends show, the kernel could pin it.
  std::array<char, 2> bytes{};
  const iovec copy{bytes.data(), bytes.size()};
  const std::array ends{iovec{start, 1}, iovec{static_cast<char*>(start) + size - 1, 1}};
  if (process_vm_readv(getpid(), &copy, 1, ends.data(), ends.size(), 0) != 2) return refuse(EFAULT);
  return registerRegion(domain, {remoteAddress, address, size, remoteAddress != address}, access);
}

ibv_mr* ibv_reg_mr(ibv_pd* domain, void* start, size_t size, int access) {
  return ibv_reg_mr_iova2(domain, start, size, reinterpret_cast<uintptr_t>(start), access);
}

// Any file that can be mapped passes for a DMA-BUF.
ibv_mr* ibv_reg_dmabuf_mr(ibv_pd* domain, uint64_t offset, size_t size, uint64_t remoteAddress, int file,
                          int access) {
  struct stat status {};
  if (fstat(file, &status) != 0) return refuse(EBADF);
  if (offset + size > static_cast<uint64_t>(status.st_size) || (offset - remoteAddress) % kPage != 0)
    return refuse(EINVAL);
  void* mapping = mmap(nullptr, offset + size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  if (mapping == MAP_FAILED) return refuse(EINVAL);
  Region* region = registerRegion(
      domain, {remoteAddress, reinterpret_cast<uintptr_t>(mapping) + offset, size, true}, access);
  region->mapping = mapping;
  region->mappedSize = offset + size;
  return region;
}

int ibv_dereg_mr(ibv_mr* base) {
  const auto* region = static_cast<Region*>(base);
  Context::of(region->context).ask({Command::Deregister, region->handle});
  if (region->mapping) munmap(region->mapping, region->mappedSize);
  return delete region, 0;
}

}  // extern "C"

}  // namespace nccl_ucx::test::connectx
