#include "work_request.h"

#include <algorithm>
#include <array>
#include <cstring>

namespace nccl_ucx::test::connectx {
namespace {

constexpr size_t kSegment = 16;

template <class Segment>
Segment segmentAt(const std::byte* bytes) {
  Segment segment;
  std::memcpy(&segment, bytes, sizeof segment);
  return segment;
}

// Calls move(extent, position) for the parts of the extents that hold `size` bytes from `offset`.
bool forEachPart(const std::vector<Extent>& extents, size_t offset, size_t size, auto move) {
  size_t position = 0;
  for (const Extent& extent : extents) {
    const size_t skipped = std::min(offset, extent.size);
    const size_t length = std::min(size - position, extent.size - skipped);
    if (length > 0 && !move(extent.part(skipped, length), position)) return false;
    offset -= skipped;
    position += length;
  }
  return true;
}

}  // namespace

WorkRequest::WorkRequest(const Ring& queue, uint16_t index, bool isDc, uint32_t domain) {
  const auto control = segmentAt<mlx5_wqe_ctrl_seg>(queue.entry(index));
  const size_t length = (be32toh(control.qpn_ds) & 0x3f) * kSegment;
  opcode = be32toh(control.opmod_idx_opcode) & 0xff;
  blocks = std::max<size_t>(1, (length + MLX5_SEND_WQE_BB - 1) / MLX5_SEND_WQE_BB);
  signalled = (control.fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE) != 0;
  solicited = (control.fm_ce_se & MLX5_WQE_CTRL_SOLICITED) != 0;
  immediate = control.imm;
  if (opcode == MLX5_OPCODE_NOP) return;

  std::array<std::byte, 1024> bytes;  // in one piece, even where the ring wraps
  for (size_t i = 0; i < blocks; ++i)
    std::memcpy(&bytes[i * MLX5_SEND_WQE_BB], queue.entry(index + i), MLX5_SEND_WQE_BB);
  size_t at = sizeof control;
  if (isDc) {
    const auto address = segmentAt<mlx5_wqe_av>(&bytes[at]);
    target = be32toh(address.dqp_dct) & 0xffffff;
    targetLid = be16toh(address.rlid);
    at += (be32toh(address.dqp_dct) & MLX5_EXTENDED_UD_AV) != 0 ? sizeof address : kSegment;
  }
  if (opcode == MLX5_OPCODE_RDMA_WRITE || opcode == MLX5_OPCODE_RDMA_READ) {
    const auto remote = segmentAt<mlx5_wqe_raddr_seg>(&bytes[at]);
    remoteAddress = be64toh(remote.raddr);
    remoteKey = be32toh(remote.rkey);
    at += sizeof remote;
  } else if (opcode != MLX5_OPCODE_SEND && opcode != MLX5_OPCODE_SEND_IMM) {
    std::fprintf(stderr, "connectx: opcode %#x is not modelled\n", opcode);
    syndrome = MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR;
  }
  while (at < length && syndrome == 0) {
    const auto data = segmentAt<mlx5_wqe_data_seg>(&bytes[at]);
    const uint32_t count = be32toh(data.byte_count) & ~MLX5_INLINE_SEG;
    size += count;
    if ((be32toh(data.byte_count) & MLX5_INLINE_SEG) != 0) {
      const size_t start = at + sizeof data.byte_count;
      if (start + count > length || !extents.empty()) syndrome = MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR;
      if (syndrome == 0) inlined.insert(inlined.end(), bytes.data() + start, bytes.data() + start + count);
      at = (start + count + kSegment - 1) / kSegment * kSegment;
      continue;
    }
    // To the card, a count of 0 means 2 GiB.
    const std::optional<Extent> extent = translate(
        queue.owner(), domain, be32toh(data.lkey), be64toh(data.addr), count > 0 ? count : 1UL << 31,
        opcode == MLX5_OPCODE_RDMA_READ ? IBV_ACCESS_LOCAL_WRITE : 0);
    if (extent) extents.push_back(*extent);
    if (!extent) syndrome = MLX5_CQE_SYNDROME_LOCAL_PROT_ERR;
    at += sizeof data;
  }
}

bool WorkRequest::gather(size_t offset, std::span<std::byte> buffer) const {
  const size_t skipped = std::min(offset, inlined.size());
  const size_t copied = std::min(buffer.size(), inlined.size() - skipped);
  std::copy_n(inlined.data() + skipped, copied, buffer.data());
  return forEachPart(
      extents, offset - skipped, buffer.size() - copied,
      [&](const Extent& part, size_t position) { return part.read(&buffer[copied + position]); });
}

bool WorkRequest::scatter(size_t offset, std::span<const std::byte> buffer) const {
  return forEachPart(extents, offset, buffer.size(),
                     [&](const Extent& part, size_t position) { return part.write(&buffer[position]); });
}

}  // namespace nccl_ucx::test::connectx
