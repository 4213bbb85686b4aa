#pragma once

#include <climits>
#include <string_view>

// What the plugin tells UCX. docs/configuration.md is generated from this.
namespace nccl_ucx::ucx {

enum class Scope { All, Tcp, Rdma, GpuDirect, DmaBuf, CudaCopy };

struct TuningRule {
  Scope scope;
  std::string_view key;
  std::string_view value;  // one in parentheses is worked out for each device
  std::string_view why;
  unsigned since = 0;  // the minor versions of UCX that it applies to
  unsigned until = UINT_MAX;
};

// The user's UCX_KEY or NCCL_UCX_KEY wins over these.
inline constexpr TuningRule kDefaultRules[] = {
    {Scope::All, "KEEPALIVE_INTERVAL", "inf", "UCX's keepalive takes a stopped peer for dead"},
    {Scope::Tcp, "TCP_TX_SEG_SIZE", "520K", "large messages take few system calls"},
    {Scope::Tcp, "TCP_RX_SEG_SIZE", "520K", "it must hold what a peer writes in one piece"},
    {Scope::Tcp, "TCP_TX_BUFS_GROW", "2", "segments are large"},
    {Scope::Tcp, "TCP_RX_BUFS_GROW", "2", "segments are large"},
    {Scope::Tcp, "TCP_MAX_CONN_RETRIES", "5", "a peer that is gone is reported soon"},
    {Scope::Tcp, "TCP_BRIDGE_ENABLE", "y", "NCCL uses bridges too", 16},
    {Scope::Rdma, "IB_NUM_PATHS", "1", "on one path a notice cannot overtake its data"},
    {Scope::Rdma, "RC_TIMEOUT", "4295ms", "NCCL's own default, which outlasts a flapping link", 17},
    {Scope::Rdma, "UD_TIMEOUT", "1000000s", "UD takes a stopped peer for dead"},
    {Scope::Rdma, "UD_ETH_DGID_CHECK", "n", "it drops good packets on some RoCE NICs, and wire-up hangs", 0,
     18},
};

// These hold whatever the user sets.
inline constexpr TuningRule kRequiredRules[] = {
    {Scope::All, "NET_DEVICES", "(the device)", "NCCL picks the device of each connection"},
    {Scope::All, "TLS", "(its transports)", "traffic goes over the device that NCCL asked for"},
    {Scope::All, "RCACHE_ENABLE", "n", "NCCL reuses addresses, and a cached key would outlive its memory"},
    {Scope::All, "MAX_EAGER_RAILS", "1", "messages must stay in order"},
    {Scope::All, "MAX_RNDV_RAILS", "1", "messages must stay in order"},
    {Scope::All, "MAX_RMA_RAILS", "1", "messages must stay in order", 14},
    {Scope::All, "DYNAMIC_TL_SWITCH_INTERVAL", "inf", "messages must stay in order", 18},
    {Scope::All, "EXTRA_OP_ATTR_FLAGS", "", "the plugin relies on how each of its calls completes", 19},

    {Scope::Tcp, "PROTOS", "all", "data is written in place, as short messages"},
    {Scope::Tcp, "BCOPY_THRESH", "(a segment)", "data is written in place, as short messages"},
    {Scope::Tcp, "ZCOPY_THRESH", "inf", "a zero-copy send over TCP can crash when its receiver dies"},
    {Scope::Tcp, "RNDV_THRESH", "inf", "the plugin cuts and paces large messages itself"},
    {Scope::Tcp, "TCP_CONN_NB", "y", "connecting must not block"},
    {Scope::Tcp, "TCP_AF_PRIO", "(the device's family)", "NCCL_SOCKET_FAMILY chooses the IP version"},
    {Scope::Tcp, "TCP_USER_TIMEOUT", "auto",
     "it takes a stopped peer for dead; see NCCL_NET_UCX_PEER_TIMEOUT", 22},

    {Scope::Rdma, "IB_REG_METHODS", "direct",
     "NCCL reuses addresses, and a cached key would outlive its memory", 0, 15},
    {Scope::Rdma, "ZCOPY_THRESH", "8K", "control messages must be copied when they are sent"},
    {Scope::Rdma, "RNDV_THRESH", "8K", "the plugin chooses which messages take a rendezvous"},

    {Scope::GpuDirect, "PROTO_ENABLE", "y", "only the newer protocols can be kept off GPU memory"},
    {Scope::GpuDirect, "PROTOS",
     "^put/am/bcopy,put/offload/short,put/offload/bcopy,put/rndv,get/am/bcopy,get/bcopy,get/rndv,"
     "rndv/am/bcopy,rndv/am/zcopy,rndv/get/mtype,rndv/put/mtype,rndv/rtr/mtype,rndv/send/ppln,rndv/recv/ppln,"
     "rndv/rkey_ptr,rndv/rkey_ptr/mtype",
     "the CPU must not copy GPU memory"},
    {Scope::GpuDirect, "RNDV_SCHEME", "get_zcopy", "the CPU must not copy GPU memory"},
    {Scope::GpuDirect, "IB_TX_INLINE_RESP", "0", "the CPU would copy small reads into GPU memory"},
    {Scope::GpuDirect, "MEMTYPE_REG_WHOLE_ALLOC_TYPES", "",
     "widening a range needs CUDA, and shrinks cuMem ranges"},
    {Scope::CudaCopy, "CUDA_COPY_REG_WHOLE_ALLOC", "off", "widening a range shrinks cuMem ranges"},
    {Scope::DmaBuf, "CUDA_COPY_DMABUF", "yes", "the NIC reaches GPU memory only through a DMA-BUF"},
};

}  // namespace nccl_ucx::ucx
