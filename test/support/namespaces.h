// Ranks as hosts of their own. The namespaces have no name, so they vanish with the ranks.
// Call these before the plugin is loaded, in every rank of the job.
#pragma once

#include <cstdint>
#include <string>

#include "support/job.h"

namespace nccl_ucx::test {

// Gives the rank its own network, with only loopback, and its own mounts.
void isolate(Rank& rank);

// Isolates two ranks and joins them by the veth pairs rail0, rail1 and so on, which the plugin is told to
// use. Each rail is a subnet.
void joinByRails(Rank& rank, int rails = 1);
// A host outlives its process, but a namespace needs someone to hold it.
void keepPeersHost(Rank& rank);
std::string railName(int rail);
std::string railAddress(int rail, int rank);
// A case that compares this with its messages runs `kUncompressed`.
int64_t bytesReceivedOn(int rail);
inline const Variables kUncompressed{{"NCCL_NET_UCX_COMPRESSION", "off"}};
// Limits what this rank sends there.
void throttle(int rail, int megabits);

// Silently drops every packet that arrives at this rank, as a broken switch would.
// All, or those that an nftables expression matches.
void dropIncomingPackets(const std::string& matching = {});
void admitIncomingPackets();

}  // namespace nccl_ucx::test
