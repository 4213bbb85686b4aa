#include "ucx/config/tuning.h"

#include <algorithm>
#include <array>

#include "base/status.h"
#include "base/text.h"
#include "ucx/config/tuning_table.h"
#include "ucx/config/variables.h"

namespace nccl_ucx::ucx {
namespace {

constexpr std::string_view kSendSegmentKey = "TCP_TX_SEG_SIZE";
constexpr std::string_view kReceiveSegmentKey = "TCP_RX_SEG_SIZE";

// UCX takes a time and turns it back into the exponent; from 32 on that is "never".
std::string rcTimeoutOf(int exponent) {
  return formatted("%lldns", 4096LL << exponent);
}

// Each step may override the ones before it.
class Tuner {
 public:
  Tuner(unsigned minorVersion, const Device& device, const Settings& settings, const Environment& environment)
      : minorVersion_(minorVersion),
        device_(device),
        settings_(settings),
        environment_(environment),
        users_(userVariables(environment)) {}

  void offerDefaults() {
    for (const TuningRule& rule : kDefaultRules) {
      const bool taken =
          std::ranges::any_of(users_, [&](const auto& user) { return refines(user.key, rule.key); });
      if (applies(rule) && !taken) set(rule.key, valueFor(rule));
    }
  }

  // These are addressed to NCCL, so they win over a UCX_KEY, which MPI reads too.
  void translate(int trafficClass) {
    constexpr int kLastServiceLevel = 15;
    constexpr int kTrafficClassBits = 0xff;  // all that NCCL's own transport passes on
    constexpr int kMostRetries = 7;
    if (trafficClass >= 0) trafficClass &= kTrafficClassBits;
    const int impliedLevel = trafficClass <= kLastServiceLevel ? trafficClass : -1;
    setNumber("IB_SL", settings_.ibServiceLevel >= 0 ? settings_.ibServiceLevel : impliedLevel);
    setNumber("IB_TRAFFIC_CLASS", settings_.ibTrafficClass >= 0 ? settings_.ibTrafficClass : trafficClass);
    setNumber("IB_GID_INDEX", device_.gidIndex);
    if (device_.partitionKey >= 0) set("IB_PKEY", formatted("0x%x", device_.partitionKey));
    if (covers(Scope::RdmaRocm) && settings_.ibRelaxedOrdering != 1) {
      set("IB_PCI_RELAXED_ORDERING", "no");
    } else if (settings_.ibRelaxedOrdering >= 0) {
      const std::array orderings{"no", "yes", minorVersion_ >= 15 ? "try" : "yes"};
      set("IB_PCI_RELAXED_ORDERING", orderings[settings_.ibRelaxedOrdering]);
    }
    if (!device_.canPut) return;
    setNumber("RC_RETRY_COUNT", std::min(settings_.ibRetryCount, kMostRetries));
    if (settings_.ibTimeout >= 0)
      set("RC_TIMEOUT", rcTimeoutOf(settings_.ibTimeout == 0 ? 32 : std::min(settings_.ibTimeout, 32)));
  }

  void translateForTcp() {
    if (settings_.socketSendBuffer > 0) setNumber("TCP_SNDBUF", settings_.socketSendBuffer);
    // UCX sets this after the handshake has promised a window of 64K. With less room, the kernel drops
    // packets.
    if (settings_.socketReceiveBuffer > 0)
      setNumber("TCP_RCVBUF", std::max(settings_.socketReceiveBuffer, 128 << 10));
  }

  void forwardUsers() {
    for (const UserVariable& user : users_) {
      if (!user.forPlugin || isMisplacedSetting(user.name)) continue;
      // These have had their say in the choice of devices.
      if (user.key == "DISABLE" || user.key == "RMA_DISABLE" || user.key == "TLS" ||
          user.key == "NET_DEVICES")
        continue;
      if (const char* why = whyIgnored(user.key)) {
        tuning_.ignored[user.name] = why;
      } else {
        set(user.key, user.value, user.name);
      }
    }
  }

  void settleSegments() {
    const std::optional<UserVariable> usersSend = userVariable(environment_, kSendSegmentKey);
    const std::optional<UserVariable> usersReceive = userVariable(environment_, kReceiveSegmentKey);
    size_t send = segment(kSendSegmentKey, usersSend);
    size_t receive = segment(kReceiveSegmentKey, usersReceive);
    if (!usersSend) send = std::min(send, receive);
    if (receive < send) {
      if (usersReceive)
        tuning_.ignored[usersReceive->name] = "it must be at least the size of a sent segment";
      receive = send;
    }
    set(kSendSegmentKey, std::to_string(send));
    set(kReceiveSegmentKey, std::to_string(receive));
    tuning_.receiveSegment = receive;
  }

  void require() {
    for (const TuningRule& rule : kRequiredRules) {
      if (!applies(rule)) continue;
      const std::string value = valueFor(rule);
      for (const UserVariable& user : users_) {
        if (!refines(user.key, rule.key) || equalIgnoringCase(user.value, value)) continue;
        tuning_.ignored[user.name] = rule.why;
      }
      set(rule.key, value);
    }
  }

  Tuning result() {
    for (const UserVariable& user : users_) {
      if (refines(user.key, "RC_DDP_ENABLE") && minorVersion_ >= 18 && device_.transport.ends_with("c_mlx5"))
        tuning_.allowsDdp = parseFlag(user.value).value_or(true);
    }
    return std::move(tuning_);
  }

 private:
  bool covers(Scope scope) const {
    if (scope == Scope::Tcp || !device_.rdma) return scope == Scope::Tcp && !device_.rdma;
    if (scope == Scope::RdmaRocm) return device_.gpuVendor == gpu::Vendor::Amd;
    return scope == Scope::Rdma || device_.canPut == (scope == Scope::RdmaDirect);
  }

  bool applies(const TuningRule& rule) const {
    return covers(rule.scope) && minorVersion_ >= rule.since && minorVersion_ <= rule.until;
  }

  // Null for a key that UCT may know.
  const char* whyIgnored(std::string_view key) const {
    if (key == "CUDA_DISABLE") return "NCCL_NET_UCX_GPU_MEMORY decides whether GPU memory is used";
    if (!isTcpKey(key) && !isRdmaKey(key)) {
      return "UCX's transports have no such setting, and this plugin does not use UCP, UCX's upper layer";
    }
    if (device_.rdma != isRdmaKey(key))
      return device_.rdma ? "the devices are RDMA ports" : "the devices are TCP interfaces";
    if (refines(key, "IB_NUM_PATHS") && !device_.isDc())
      return "the plugin gives each queue pair its own path index";
    return nullptr;
  }

  // RC gives up after eight tries.
  int rcTimeoutExponent() const {
    constexpr int kNcclDefault = 20;
    int exponent = kNcclDefault;
    while (8 * std::chrono::nanoseconds(4096LL << exponent) < settings_.peerTimeoutOn(false)) ++exponent;
    return exponent;
  }

  std::string valueFor(const TuningRule& rule) const {
    if (rule.key == "RC_TIMEOUT") return rcTimeoutOf(rcTimeoutExponent());
    if (rule.key == "IB_DIRECT_NIC") return device_.usesDataDirect ? "y" : "n";
    if (rule.key == "TCP_EP_BIND_SRC_ADDR") return device_.bindsSource ? "try" : "no";
    if (rule.key == "TCP_AF_PRIO") return device_.controlAddress.family == AF_INET6 ? "inet6" : "inet";
    return std::string(rule.value);
  }

  // A size out of range may well suit the MPI that it was set for, so it is no error.
  size_t segment(std::string_view key, const std::optional<UserVariable>& user) {
    const auto* rule = std::ranges::find(kDefaultRules, key, &TuningRule::key);
    const std::optional<int64_t> wanted = parseBytes(user ? user->value : rule->value);
    if (!wanted) {
      throw Error(Status::InvalidUsage,
                  formatted("%.200s is not valid: use a size from 4K to 64M", user->text().c_str()));
    }
    const int64_t size = std::clamp<int64_t>(*wanted, 4 << 10, 64 << 20);
    if (size != *wanted)
      tuning_.ignored[user->name] = "a segment must be 4K to 64M, so the nearest size is used";
    return size;
  }

  void set(std::string_view key, const std::string& value, const std::string& variable = {}) {
    std::erase_if(tuning_.entries, [&](const Tuning::Entry& entry) { return entry.key == key; });
    tuning_.entries.push_back({std::string(key), value, variable});
  }

  void setNumber(std::string_view key, int number) {
    if (number >= 0) set(key, std::to_string(number));
  }

  const unsigned minorVersion_;
  const Device& device_;
  const Settings& settings_;
  const Environment& environment_;
  const std::vector<UserVariable> users_;
  Tuning tuning_;
};

}  // namespace

Tuning tune(unsigned minorVersion, const Device& device, const Settings& settings,
            const Environment& environment, int trafficClass) {
  Tuner tuner(minorVersion, device, settings, environment);
  tuner.offerDefaults();
  if (device.rdma) tuner.translate(trafficClass);
  if (!device.rdma) tuner.translateForTcp();
  tuner.forwardUsers();
  if (!device.rdma) tuner.settleSegments();
  tuner.require();
  return tuner.result();
}

}  // namespace nccl_ucx::ucx
