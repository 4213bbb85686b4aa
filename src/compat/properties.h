#pragma once

#include <algorithm>
#include <iterator>

#include "net/api.h"

namespace nccl_ucx::compat {

// As many as both have room for.
template <class From, class To>
void copyMembers(const From& from, To& to) {
  to.ndevs = std::min(from.ndevs, static_cast<int>(std::min(std::ssize(from.devs), std::ssize(to.devs))));
  for (int i = 0; i < to.ndevs; ++i) to.devs[i] = from.devs[i];
}

// Fills any version's struct from the newest.
template <class Properties>
ncclResult_t getProperties(int device, Properties* properties) noexcept {
  ncclNetProperties_v12_t newest{};
  const ncclResult_t result = net::getProperties(device, properties ? &newest : nullptr);
  if (result != ncclSuccess) return result;
  Properties& out = *properties = {};
  out.name = newest.name;
  out.pciPath = newest.pciPath;
  out.guid = newest.guid;
  out.ptrSupport = newest.ptrSupport;
  out.speed = newest.speed;
  out.port = newest.port;
  out.latency = newest.latency;
  out.maxComms = newest.maxComms;
  out.maxRecvs = newest.maxRecvs;
  if constexpr (requires { out.netDeviceType; }) {
    out.netDeviceType = newest.netDeviceType;
    out.netDeviceVersion = newest.netDeviceVersion;
  }
  if constexpr (requires { out.regIsGlobal; }) out.regIsGlobal = newest.regIsGlobal;
  if constexpr (requires { out.vProps; }) {
    out.forceFlush = newest.forceFlush;
    copyMembers(newest.vProps, out.vProps);
    out.maxP2pBytes = newest.maxP2pBytes;
    out.maxCollBytes = newest.maxCollBytes;
  }
  if constexpr (requires { out.maxMultiRequestSize; }) out.maxMultiRequestSize = newest.maxMultiRequestSize;
  return ncclSuccess;
}

// The newest needs no copy, and an overload wins over the template.
using net::getProperties;

}  // namespace nccl_ucx::compat
