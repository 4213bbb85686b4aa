#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace nccl_ucx::link {

// One side of a handshake: a worker, where it lives, and how it is set up.
struct Party {
  uint64_t worker = 0;
  uint64_t process = 0;
  uint32_t pid = 0;
  std::string host;
  std::string ip;
  std::string device;
  std::string ucxAddress;

  bool rdma = false;
  bool direct = false;
  bool staged = false;
  bool offersGpu = false;
  uint32_t sendSegment = 0;
  uint32_t receiveSegment = 0;
  uint32_t credits = 0;  // how much it keeps of data that no receive awaits

  // "node7 (192.0.2.7, process 4242)"
  std::string name() const;
};

// This process's part of a Party.
Party thisProcess();

// Why the two cannot work together, with both sides' values and the cure.
std::optional<std::string> disagreement(const Party& a, const Party& b);

}  // namespace nccl_ucx::link
