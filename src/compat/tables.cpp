#include <type_traits>

#include "base/settings.h"
#include "compat/signatures.h"

namespace nccl_ucx::compat {
namespace {

// The optional slots getDeviceMr, irecvConsumed and setNetAttr stay null.
template <class Table>
consteval Table makeTable() {
  Table table{};
  table.name = "UCX";
  table.init = init;
  table.devices = net::devices;
  table.getProperties = getProperties;
  table.listen = listen;
  table.connect = connect;
  table.accept = accept;
  table.regMr = regMr;
  table.deregMr = net::deregMr;
  table.isend = isend;
  table.irecv = irecv;
  table.iflush = net::iflush;
  table.test = net::test;
  table.closeSend = net::closeComm;
  table.closeRecv = net::closeComm;
  table.closeListen = net::closeListen;
  if constexpr (requires { table.regMrDmaBuf; }) table.regMrDmaBuf = net::regMrDmaBuf;
  if constexpr (requires { table.makeVDevice; }) table.makeVDevice = makeVDevice;
  if constexpr (std::is_same_v<Table, ncclNet_v9_t>) table.makeVDevice = makeVDeviceOrSeveral;
  if constexpr (requires { table.finalize; }) table.finalize = net::finalize;
  return table;
}

}  // namespace
}  // namespace nccl_ucx::compat

#define EXPORT_NET(V)                                                \
  [[gnu::visibility("default")]] constinit auto ncclNetPlugin_v##V = \
      nccl_ucx::compat::makeTable<ncclNet_v##V##_t>()

extern "C" {
EXPORT_NET(5);
EXPORT_NET(6);
EXPORT_NET(7);
EXPORT_NET(8);
EXPORT_NET(9);
EXPORT_NET(10);
EXPORT_NET(11);
EXPORT_NET(12);
}

namespace {

// NCCL compares NCCL_NET with the name before it calls anything, so an alias is taken at load.
[[gnu::constructor]] void adoptNetworkName() {
  for (const char** name :
       {&ncclNetPlugin_v5.name, &ncclNetPlugin_v6.name, &ncclNetPlugin_v7.name, &ncclNetPlugin_v8.name,
        &ncclNetPlugin_v9.name, &ncclNetPlugin_v10.name, &ncclNetPlugin_v11.name, &ncclNetPlugin_v12.name}) {
    *name = nccl_ucx::networkName();
  }
}

}  // namespace
