#pragma once

#include "nccl/common.h"

// Each later header states only what its version changed. Runs of members that several versions share are
// macros, not base classes, so that every struct stays a plain C one.

#define NCCL_ABI_IDENTITY_FIELDS \
  char* name;                    \
  char* pciPath;                 \
  uint64_t guid;                 \
  int ptrSupport

#define NCCL_ABI_LINK_FIELDS        \
  int speed; /* Mbit/s */           \
  int port;                         \
  float latency; /* microseconds */ \
  int maxComms;                     \
  int maxRecvs

// `link` is where the second run starts: v8 and v9 each put a member ahead of it.
#define NCCL_ABI_CHECK_PROPERTIES_V5(Type, link) \
  NCCL_ABI_OFFSET(Type, name, 0);                \
  NCCL_ABI_OFFSET(Type, pciPath, 8);             \
  NCCL_ABI_OFFSET(Type, guid, 16);               \
  NCCL_ABI_OFFSET(Type, ptrSupport, 24);         \
  NCCL_ABI_OFFSET(Type, speed, link);            \
  NCCL_ABI_OFFSET(Type, port, (link) + 4);       \
  NCCL_ABI_OFFSET(Type, latency, (link) + 8);    \
  NCCL_ABI_OFFSET(Type, maxComms, (link) + 12);  \
  NCCL_ABI_OFFSET(Type, maxRecvs, (link) + 16)

struct ncclNetProperties_v5_t {
  NCCL_ABI_IDENTITY_FIELDS;
  NCCL_ABI_LINK_FIELDS;
};
NCCL_ABI_SIZE(ncclNetProperties_v5_t, 48);
NCCL_ABI_CHECK_PROPERTIES_V5(ncclNetProperties_v5_t, 28);

namespace nccl_abi {

// The signatures that change between versions. A later version inherits them and replaces some.
struct V5 {
  using Properties = ncclNetProperties_v5_t;
  using Init = ncclResult_t (*)(ncclDebugLogger_t);
  using Listen = ncclResult_t (*)(int device, void* handle, void** listenComm);
  using Connect = ncclResult_t (*)(int device, void* handle, void** sendComm);
  using Accept = ncclResult_t (*)(void* listenComm, void** recvComm);
  using RegMr = ncclResult_t (*)(void* comm, void* data, int size, int type, void** mhandle);
  using Isend = ncclResult_t (*)(void* sendComm, void* data, int size, int tag, void* mhandle,
                                 void** request);
  using Irecv = ncclResult_t (*)(void* recvComm, int n, void** data, int* sizes, int* tags, void** mhandles,
                                 void** request);
};

}  // namespace nccl_abi

#define NCCL_ABI_SETUP_ENTRIES(V)                                       \
  const char* name;                                                     \
  V::Init init;                                                         \
  ncclResult_t (*devices)(int* count);                                  \
  ncclResult_t (*getProperties)(int device, V::Properties* properties); \
  V::Listen listen;                                                     \
  V::Connect connect;                                                   \
  V::Accept accept;                                                     \
  V::RegMr regMr

#define NCCL_ABI_TRANSFER_ENTRIES(V)                                                                       \
  ncclResult_t (*deregMr)(void* comm, void* mhandle);                                                      \
  V::Isend isend;                                                                                          \
  V::Irecv irecv;                                                                                          \
  ncclResult_t (*iflush)(void* recvComm, int n, void** data, int* sizes, void** mhandles, void** request); \
  ncclResult_t (*test)(void* request, int* done, int* sizes);                                              \
  ncclResult_t (*closeSend)(void* sendComm);                                                               \
  ncclResult_t (*closeRecv)(void* recvComm);                                                               \
  ncclResult_t (*closeListen)(void* listenComm)

// `transfer` is where the second run starts: v6 puts regMrDmaBuf ahead of it.
#define NCCL_ABI_CHECK_TABLE_V5(Type, transfer)      \
  NCCL_ABI_OFFSET(Type, name, 0);                    \
  NCCL_ABI_OFFSET(Type, init, 8);                    \
  NCCL_ABI_OFFSET(Type, devices, 16);                \
  NCCL_ABI_OFFSET(Type, getProperties, 24);          \
  NCCL_ABI_OFFSET(Type, listen, 32);                 \
  NCCL_ABI_OFFSET(Type, connect, 40);                \
  NCCL_ABI_OFFSET(Type, accept, 48);                 \
  NCCL_ABI_OFFSET(Type, regMr, 56);                  \
  NCCL_ABI_OFFSET(Type, deregMr, transfer);          \
  NCCL_ABI_OFFSET(Type, isend, (transfer) + 8);      \
  NCCL_ABI_OFFSET(Type, irecv, (transfer) + 16);     \
  NCCL_ABI_OFFSET(Type, iflush, (transfer) + 24);    \
  NCCL_ABI_OFFSET(Type, test, (transfer) + 32);      \
  NCCL_ABI_OFFSET(Type, closeSend, (transfer) + 40); \
  NCCL_ABI_OFFSET(Type, closeRecv, (transfer) + 48); \
  NCCL_ABI_OFFSET(Type, closeListen, (transfer) + 56)

struct ncclNet_v5_t {
  NCCL_ABI_SETUP_ENTRIES(nccl_abi::V5);
  NCCL_ABI_TRANSFER_ENTRIES(nccl_abi::V5);
};
NCCL_ABI_SIZE(ncclNet_v5_t, 128);
NCCL_ABI_CHECK_TABLE_V5(ncclNet_v5_t, 64);
