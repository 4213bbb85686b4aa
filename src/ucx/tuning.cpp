#include "ucx/tuning.h"

#include <algorithm>

#include "base/status.h"
#include "base/text.h"
#include "ucx/tuning_table.h"
#include "ucx/variables.h"

namespace nccl_ucx::ucx {
namespace {

// What UCP puts around an active message: a header and, to name the sender, a footer.
constexpr size_t kEnvelope = 16;
// Under the thresholds of the table, and within RC's buffers.
constexpr size_t kRdmaSegment = 8192 - 64;

constexpr std::string_view kSendSegmentKey = "TCP_TX_SEG_SIZE";
constexpr std::string_view kReceiveSegmentKey = "TCP_RX_SEG_SIZE";

bool covers(Scope scope, const Device& device) {
  switch (scope) {
    case Scope::All:
      return true;
    case Scope::Tcp:
      return !device.rdma;
    case Scope::Rdma:
      return device.rdma;
    case Scope::GpuDirect:
      return device.gpu == GpuAccess::PeerMemory || device.gpu == GpuAccess::DmaBuf;
    case Scope::DmaBuf:
      return device.gpu == GpuAccess::DmaBuf;
    case Scope::CudaCopy:
      return device.gpu == GpuAccess::DmaBuf || device.gpu == GpuAccess::Staged;
  }
  return false;
}

std::string transportList(const Device& device) {
  std::vector<std::string> names = device.transports;
  // What follows RC is there for wire-up, and must not be picked for data.
  for (size_t i = 1; i < names.size(); ++i) names[i] += ":aux";
  if (covers(Scope::CudaCopy, device)) names.emplace_back("cuda_copy");
  return joined(names);
}

// Each step may override the ones before it.
class Tuner {
 public:
  Tuner(unsigned minorVersion, const Device& device, const Environment& environment)
      : minorVersion_(minorVersion),
        device_(device),
        environment_(environment),
        users_(userVariables(environment)) {}

  void offerDefaults() {
    for (const TuningRule& rule : kDefaultRules) {
      const bool taken =
          std::ranges::any_of(users_, [&](const auto& user) { return refines(user.key, rule.key); });
      if (applies(rule) && !taken) set(rule.key, std::string(rule.value));
    }
  }

  // These are addressed to NCCL, so they win over a UCX_KEY, which MPI reads too.
  void translate(const Settings& settings, int trafficClass) {
    constexpr int kLastServiceLevel = 15;
    constexpr int kLastTrafficClass = 255;
    constexpr int kMostRetries = 7;
    if (trafficClass > kLastTrafficClass) {
      throw Error(Status::InvalidUsage,
                  formatted("traffic class %d is not valid: use 0 to 255", trafficClass));
    }
    const int impliedLevel = trafficClass <= kLastServiceLevel ? trafficClass : -1;
    setNumber("IB_SL", settings.ibServiceLevel >= 0 ? settings.ibServiceLevel : impliedLevel);
    setNumber("IB_TRAFFIC_CLASS", settings.ibTrafficClass >= 0 ? settings.ibTrafficClass : trafficClass);
    if (device_.roce) setNumber("IB_GID_INDEX", settings.ibGidIndex);
    if (device_.partitionKey >= 0) set("IB_PKEY", formatted("0x%x", device_.partitionKey));
    if (settings.ibRelaxedOrdering >= 0) {
      constexpr const char* kOrderings[] = {"no", "yes", "auto"};
      set("IB_PCI_RELAXED_ORDERING", kOrderings[settings.ibRelaxedOrdering]);
    }
    if (!device_.canPut) return;
    setNumber("RC_RETRY_COUNT", std::min(settings.ibRetryCount, kMostRetries));
    if (settings.ibTimeout >= 0) {
      // UCX takes a time and turns it back into the exponent; from 32 on that is "never".
      const int exponent = settings.ibTimeout == 0 ? 32 : std::min(settings.ibTimeout, 32);
      set("RC_TIMEOUT", formatted("%lldns", 4096LL << exponent));
    }
  }

  // UCX itself would read NCCL_UCX_KEY only for the keys of its top layer.
  void forwardUsers() {
    for (const UserVariable& user : users_) {
      if (!user.forPlugin || isMisplacedSetting(user.name)) continue;
      if (user.key == "DISABLE" || user.key == "RMA_DISABLE") continue;
      if (user.key == "CUDA_DISABLE") {
        tuning_.ignored[user.name] = "NCCL_NET_UCX_GPU_MEMORY decides whether UCX uses CUDA";
      } else if (device_.rdma ? isTcpKey(user.key) : isRdmaKey(user.key)) {
        tuning_.ignored[user.name] =
            device_.rdma ? "the devices are RDMA ports" : "the devices are TCP interfaces";
      } else {
        set(user.key, user.value, user.name);
      }
    }
  }

  void settleSegments() {
    if (device_.rdma) {
      tuning_.sendSegment = tuning_.receiveSegment = kRdmaSegment;
      return;
    }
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
    tuning_.sendSegment = send - kEnvelope;
    tuning_.receiveSegment = receive - kEnvelope;
  }

  void require() {
    for (const TuningRule& rule : kRequiredRules) {
      if (!applies(rule)) continue;
      const std::string value = valueFor(rule);
      // The user's lists have had their say in the choice of devices.
      const bool weighed = rule.key == "TLS" || rule.key == "NET_DEVICES";
      for (const UserVariable& user : users_) {
        if (weighed || !refines(user.key, rule.key) || equalIgnoringCase(user.value, value)) continue;
        tuning_.ignored[user.name] = rule.why;
      }
      set(rule.key, value);
    }
  }

  Tuning result() { return std::move(tuning_); }

 private:
  bool applies(const TuningRule& rule) const {
    return covers(rule.scope, device_) && minorVersion_ >= rule.since && minorVersion_ <= rule.until;
  }

  std::string valueFor(const TuningRule& rule) const {
    if (rule.key == "NET_DEVICES") return device_.name;
    if (rule.key == "TLS") return transportList(device_);
    if (rule.key == "BCOPY_THRESH") return std::to_string(tuning_.sendSegment + kEnvelope);
    if (rule.key == "TCP_AF_PRIO") return device_.linkAddress.family == AF_INET6 ? "inet6" : "inet";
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
    if (size != *wanted) tuning_.ignored[user->name] = "a segment takes 4K to 64M, so the nearest is used";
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
  const Environment& environment_;
  const std::vector<UserVariable> users_;
  Tuning tuning_;
};

}  // namespace

Tuning tuneFor(unsigned minorVersion, const Device& device, const Settings& settings,
               const Environment& environment, int trafficClass) {
  Tuner tuner(minorVersion, device, environment);
  tuner.offerDefaults();
  if (device.rdma) tuner.translate(settings, trafficClass);
  tuner.forwardUsers();
  tuner.settleSegments();
  tuner.require();
  return tuner.result();
}

}  // namespace nccl_ucx::ucx
