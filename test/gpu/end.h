// One end of a connection, for buffers that the CPU may not touch. Rank 0 sends and rank 1 receives.
#pragma once

#include <vector>

#include "gpu/gpu.h"
#include "support/net.h"

namespace nccl_ucx::test {

// A message, or the room for one.
struct Piece {
  Memory* memory;
  void* registration;
  size_t offset;
  size_t size;
  int tag = 0;
};

class End {
 public:
  End(Rank& rank, Net& net);
  ~End() { close(); }
  End(const End&) = delete;
  End& operator=(const End&) = delete;

  bool sends() const { return rank_.index() == 0; }
  Rank& rank() const { return rank_; }
  Plugin& plugin() const { return *connection_.plugin; }
  void* comm() const { return connection_.comm; }

  // Registers the memory from `offset` on, until `close`.
  void* enrol(Memory& memory, size_t offset = 0);
  // Holds a registration that the caller made, until `close`.
  void* keep(void* registration) { return registrations_.emplace_back(registration); }
  void deregister();
  void close();

  void* startSend(const Piece& piece);
  void* startReceive(const std::vector<Piece>& group);
  // Null if the plugin has nothing to flush.
  void* startFlush(const std::vector<Piece>& group, std::vector<int> sizes);
  // One `test`.
  bool isDone(void* request, int* sizes = nullptr, Where where = {});
  void finish(void* request, int* sizes = nullptr, Where where = {});

 private:
  Rank& rank_;
  Connection connection_;
  std::vector<void*> registrations_;
};

}  // namespace nccl_ucx::test
