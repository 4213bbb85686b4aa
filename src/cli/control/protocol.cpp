#include "cli/control/protocol.h"

#include <stdexcept>

namespace {

// Bytes go as text, since an array of numbers would leave kilobytes for each handle in the heap that is being
// measured.
std::string bytesAsText(std::span<const uint8_t> bytes) {
  std::string text;
  text.reserve(2 * bytes.size());
  for (const uint8_t byte : bytes)
    text += {static_cast<char>('a' + byte / 16), static_cast<char>('a' + byte % 16)};
  return text;
}

void bytesFromText(const std::string& text, std::span<uint8_t> bytes) {
  for (size_t i = 0; i < bytes.size(); ++i)
    bytes[i] = static_cast<uint8_t>((text.at(2 * i) - 'a') * 16 + text.at(2 * i + 1) - 'a');
}

}  // namespace

template <>
struct nlohmann::adl_serializer<nccl_ucx::cli::Handle> {
  static void to_json(json& out, const nccl_ucx::cli::Handle& handle) { out = bytesAsText(handle); }
  static void from_json(const json& in, nccl_ucx::cli::Handle& handle) {
    bytesFromText(in.get_ref<const std::string&>(), handle);
  }
};

namespace nccl_ucx::telemetry {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TcpCounts, packets, retransmitted)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(NicCounts, bytes, packets, resent, damaged, congestion)

}  // namespace nccl_ucx::telemetry

namespace nccl_ucx::cli {

static void to_json(Json& out, const Payload& payload) {
  out = Json::array({payload.name, bytesAsText(payload.file)});
}

static void from_json(const Json& in, Payload& payload) {
  const auto& text = in.at(1).get_ref<const std::string&>();
  payload = {in.at(0).get<std::string>(), std::vector<uint8_t>(text.size() / 2)};
  bytesFromText(text, payload.file);
}

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Hello, protocol, job, rank, host, network, kernel, memoryBytes, candidates,
                                   device)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Goodbye, failed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Failure, cause)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LogLine, warning, text)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Start, candidate, cpu, verbose)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Loaded, path, name, table, tables, canFuse)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Init, gpu, rocm, sharedBufferBytes, findings, payload)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(InitFinding, kind, name, value, reason)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Device, name, pciPath, speed, maxRecvs, cuda, mtu)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Devices, devices)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Fuse, members)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Fused, device)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(End, device, bufferBytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Listen, receivers, communicator)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Handles, handles)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Connect, senders, handles)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Run, bytes, count, warmup, depth, sends, receives, pingPong, leads, check,
                                   serial, streamBytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Burst, bytes, count, lateSenders, lateReceivers, lateSeconds)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Replay, rank, maxRecvs, round, check, phase)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Timing, seconds, medianLatency, tailLatency, wrongBytes,
                                   streamBytesPerSecond)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Count, device)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Counted, tcp, nic)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Measure, baseline)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Usage, descriptors, residentBytes, cpuSeconds, tcpPorts, dataBytes,
                                   peakDataBytes)

namespace {

template <size_t Kind = 0>
Body decodeBody(size_t kind, const Json& members) {
  if constexpr (Kind == std::variant_size_v<Body>) {
    throw std::runtime_error("unknown kind of message");
  } else {
    if (kind != Kind) return decodeBody<Kind + 1>(kind, members);
    std::variant_alternative_t<Kind, Body> body;
    if constexpr (!std::is_empty_v<decltype(body)>) members.get_to(body);
    return body;
  }
}

}  // namespace

bool sendMessage(Channel& channel, const Message& message) noexcept {
  try {
    Json line = {message.agent, message.body.index(), nullptr};
    std::visit(
        [&]<class Kind>(const Kind& body) {
          if constexpr (!std::is_empty_v<Kind>) line[2] = body;
        },
        message.body);
    return channel.send(line);
  } catch (const std::exception&) {
    return false;
  }
}

std::optional<Message> receiveMessage(Channel& channel) {
  const std::optional<Json> line = channel.receive();
  if (!line) return std::nullopt;
  try {
    return Message{line->at(0).get<int>(), decodeBody(line->at(1).get<size_t>(), line->at(2))};
  } catch (const std::exception&) {
    throw std::runtime_error("it does not speak nccl-ucx's protocol");
  }
}

}  // namespace nccl_ucx::cli
