// The entry points of the data path.

#include <algorithm>
#include <array>

#include "base/connection.h"
#include "base/text.h"
#include "net/api.h"
#include "net/guard.h"

namespace nccl_ucx::net {
namespace {

// On entry *request holds an old request or a flag, so it is written whatever happens.
template <class Post>
ncclResult_t start(void* comm, void** request, Post post) {
  Request* started = nullptr;
  const ncclResult_t result = guard([&] {
    require(comm && request, "a transfer was given a null comm, or no place for its request");
    return post(*static_cast<Connection*>(comm), started);
  });
  if (request) *request = started;
  return result;
}

using Targets = std::array<Target, kMaxGroupSize>;

template <class Size>
std::span<const Target> gather(Targets& targets, int count, void** data, const Size* sizes, const int* tags,
                               void** mhandles, void** phandles, Polling polling) {
  require(count >= 1 && count <= kMaxGroupSize, "a group must have 1 to 8 buffers");
  require(data && sizes, "a group was given a null array");
  for (int i = 0; i < count; ++i) {
    if constexpr (std::is_signed_v<Size>) require(sizes[i] >= 0, "a buffer has a negative size");
    require(data[i] || sizes[i] == 0, "a buffer has a size but no address");
    targets[i] = {static_cast<std::byte*>(data[i]),
                  static_cast<uint32_t>(std::min<size_t>(sizes[i], kMaxMessageSize)),
                  tags ? tags[i] : 0,
                  mhandles ? static_cast<Registration*>(mhandles[i]) : nullptr,
                  polling,
                  phandles ? phandles[i] : nullptr};
  }
  return std::span(targets).first(count);
}

ncclResult_t startReceive(void* recvComm, int count, void** data, size_t* sizes, int* tags, void** mhandles,
                          void** phandles, Polling polling, void** request) {
  return start(recvComm, request, [&](Connection& connection, Request*& started) {
    require(tags, "irecv was given no tags");
    Targets targets;
    return connection.receive(gather(targets, count, data, sizes, tags, mhandles, phandles, polling),
                              started);
  });
}

[[noreturn, gnu::cold, gnu::noinline]] void rejectSize(size_t size) {
  throw Error(Status::InvalidArgument,
              formatted("cannot send %zu bytes at once: the limit is %zu", size, kMaxMessageSize));
}

}  // namespace

ncclResult_t isend(void* sendComm, void* data, size_t size, int tag, void* mhandle, void* phandle,
                   void** request) noexcept {
  return start(sendComm, request, [&](Connection& connection, Request*& started) {
    if (size > kMaxMessageSize) rejectSize(size);
    require(data || size == 0, "isend was given a size but no address");
    return connection.send({static_cast<const std::byte*>(data), static_cast<uint32_t>(size), tag,
                            static_cast<Registration*>(mhandle), phandle},
                           started);
  });
}

// NCCL marks a receive that its kernel polls, unless it is one of a group. A lone one has a flattened copy of
// the checks, with no loop.
[[gnu::flatten]] ncclResult_t irecv(void* recvComm, int count, void** data, size_t* sizes, int* tags,
                                    void** mhandles, void** phandles, void** request) noexcept {
  const bool marked = request && reinterpret_cast<uintptr_t>(*request) == NCCL_NET_OPTIONAL_RECV_COMPLETION;
  if (count != 1)
    return irecvPolled(recvComm, count, data, sizes, tags, mhandles, phandles,
                       marked ? Polling::Yes : Polling::Unknown, request);
  return startReceive(recvComm, 1, data, sizes, tags, mhandles, phandles, marked ? Polling::Yes : Polling::No,
                      request);
}

[[gnu::noinline]] ncclResult_t irecvPolled(void* recvComm, int count, void** data, size_t* sizes, int* tags,
                                           void** mhandles, void** phandles, Polling polling,
                                           void** request) noexcept {
  return startReceive(recvComm, count, data, sizes, tags, mhandles, phandles, polling, request);
}

ncclResult_t iflush(void* recvComm, int count, void** data, int* sizes, void** mhandles,
                    void** request) noexcept {
  return start(recvComm, request, [&](Connection& connection, Request*& started) {
    Targets targets;
    return connection.flush(gather(targets, count, data, sizes, nullptr, mhandles, nullptr, Polling::No),
                            started);
  });
}

ncclResult_t test(void* request, int* done, int* sizes) noexcept {
  bool finished = false;
  const ncclResult_t result = guard([&] {
    require(request && done, "test was given a null pointer");
    Request& pending = *static_cast<Request*>(request);
    return pending.owner->test(pending, finished, sizes, nullptr);
  });
  if (done) *done = finished;
  return result;
}

}  // namespace nccl_ucx::net
