#pragma once

#include <climits>
#include <string_view>

// What the plugin tells UCX. docs/dev/ucx-settings.md is generated from this.
namespace nccl_ucx::ucx {

enum class Scope {
  Tcp,
  Rdma,
  RdmaDirect,  // RC and DC: packets hold only control records
  RdmaCopied,  // UD: packets hold data
  RdmaRocm,    // under RCCL
};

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
    {Scope::Tcp, "TCP_TX_SEG_SIZE", "65K", "one segment must hold the largest eager message, 64K"},
    {Scope::Tcp, "TCP_RX_SEG_SIZE", "65K", "UCX copies up to this much of a put before it receives in place"},
    {Scope::Tcp, "TCP_TX_BUFS_GROW", "2", "segments are large, so the pool grows a few at a time"},
    {Scope::Tcp, "TCP_RX_BUFS_GROW", "2", "segments are large, so the pool grows a few at a time"},
    {Scope::Tcp, "TCP_MAX_CONN_RETRIES", "5", "the plugin does its own retrying, at a pace"},
    {Scope::Tcp, "TCP_BRIDGE_ENABLE", "y", "NCCL uses bridges too", 16},
    {Scope::Tcp, "TCP_EP_BIND_SRC_ADDR", "(no, or try where the source address decides the route)",
     "a bound socket cannot share its ephemeral port, so a large job would run out of ports", 18},
    {Scope::RdmaDirect, "IB_SEG_SIZE", "448",
     "UCX pins thousands of receive buffers, and on RC and DC they hold no bulk data"},
    {Scope::RdmaCopied, "IB_SEG_SIZE", "4160", "one packet holds 4K of data"},
    {Scope::RdmaCopied, "IB_RX_QUEUE_LEN", "512", "fewer receive buffers pin less memory"},
    {Scope::RdmaCopied, "IB_RX_BUFS_GROW", "128", "fewer receive buffers pin less memory"},
    {Scope::Rdma, "RC_TX_CQ_MODERATION", "4", "an idle peer holds send credits until its next completion"},
    {Scope::Rdma, "RC_TX_CQ_LEN", "16384", "all peers share these credits, and a lost one keeps its own"},
    {Scope::Rdma, "RC_DDP_ENABLE", "n", "as in NCCL; both ends must agree on out-of-order receives", 18},
    {Scope::Rdma, "DC_QUOTA", "8", "a path with two messages in flight gives way to one that waits"},
    {Scope::Rdma, "IB_TX_BUFS_GROW", "128", "fewer send buffers pin less memory"},
    {Scope::Rdma, "IB_PCI_RELAXED_ORDERING", "yes", "as in NCCL; a NIC that lacks it ignores it", 0, 14},
    {Scope::Rdma, "IB_PCI_RELAXED_ORDERING", "try",
     "as in NCCL; it speeds up GPUDirect, but from 1.16 UCX grants it only with DevX", 15},
    {Scope::RdmaRocm, "IB_PCI_RELAXED_ORDERING", "no",
     "on AMD's GPUs, the read that flushes a buffer may pass relaxed writes"},
    {Scope::Rdma, "RC_TIMEOUT", "(4.3 s, or an eighth of the peer timeout)",
     "NCCL's default, raised if RC's retries would run out before NCCL_NET_UCX_PEER_TIMEOUT"},
    {Scope::Rdma, "UD_TIMEOUT", "1000000s", "with a shorter one, UD would report a stopped peer as dead"},
    {Scope::Rdma, "UD_ETH_DGID_CHECK", "n", "the check drops good packets on some RoCE NICs", 0, 18},
};

// These hold whatever the user sets.
inline constexpr TuningRule kRequiredRules[] = {
    {Scope::Tcp, "TCP_CONN_NB", "y", "connecting must not block"},
    {Scope::Tcp, "TCP_MAX_IOV", "6", "several messages may share a put"},
    {Scope::Tcp, "TCP_AF_PRIO", "(the device's family)", "NCCL_SOCKET_FAMILY chooses the IP version"},
    {Scope::Tcp, "TCP_KEEPIDLE", "inf", "NCCL_NET_UCX_PEER_TIMEOUT alone decides when a peer is lost"},
    {Scope::Tcp, "TCP_USER_TIMEOUT", "auto",
     "a timeout here would report a stopped peer as dead; see NCCL_NET_UCX_PEER_TIMEOUT", 22},
    {Scope::Rdma, "IB_REG_METHODS", "direct",
     "NCCL reuses addresses, so a cached registration could point to freed memory", 0, 15},
    {Scope::Rdma, "IB_DIRECT_NIC", "(y where the device uses Data Direct)",
     "NCCL must be told which PCIe path GPU data takes; see NCCL_IB_DATA_DIRECT", 20},
    {Scope::Rdma, "IB_TX_INLINE_RESP", "0", "the flush of GPU memory reads a single byte"},
    {Scope::Rdma, "DC_TX_POLICY", "dcs_quota", "under most others, a lost peer ends the process"},
};

}  // namespace nccl_ucx::ucx
