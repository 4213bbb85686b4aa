#include "cli/report/link_speeds.h"

#include <map>

namespace nccl_ucx::cli::report {
namespace {

constexpr size_t kMostMessagesInSample = 32;
constexpr size_t kFewestSamples = 4;
constexpr size_t kFewestQueuedMessages = 4;
constexpr double kClockResolution = 0.25;  // of a double that counts microseconds since 1970

// The part of its link's time that goes to one message: from the previous arrival, or from when the link
// had something to carry, to its own arrival. A link's turns do not overlap.
struct Turn {
  const Message* message;
  Interval time;  // on the receiver's clock
  size_t sample;
  bool queued;

  Interval onClockOf(bool sender) const {
    const double ahead = sender ? message->sendPosted - message->departed : 0;
    return {time.begin + ahead, std::max(time.end, time.begin + kClockResolution) + ahead};
  }
};

double underWayFrom(const Message& message) {
  return std::min(message.arrived, std::max(message.departed, message.receivePosted));
}

std::vector<Turn> turnsOf(const Link& link) {
  std::vector<Turn> turns;
  for (const Message& message : link.messages) {
    if (message.size >= kSmallestTimedMessage)
      turns.push_back({&message, {underWayFrom(message), message.arrived}, 0, false});
  }
  // Connections overtake each other, so a message that arrives later may have kept the link busy earlier.
  for (size_t i = turns.size(); i-- > 1;)
    turns[i - 1].time.begin = std::min(turns[i - 1].time.begin, turns[i].time.begin);
  const size_t samples =
      std::min(turns.size(), std::max(kFewestSamples, turns.size() / kMostMessagesInSample));
  for (size_t i = 0; i < turns.size(); ++i) {
    turns[i].sample = i * samples / turns.size();
    turns[i].queued = i > 0 && turns[i].time.begin <= turns[i - 1].time.end;
    if (turns[i].queued) turns[i].time.begin = turns[i - 1].time.end;
  }
  return turns;
}

LinkSpeed measure(const Link& link) {
  LinkSpeed result;
  const std::vector<Turn> turns = turnsOf(link);
  if (turns.empty()) return result;
  result.samples.resize(turns.back().sample + 1);
  Sample queued;
  for (const Turn& turn : turns) {
    const Message& message = *turn.message;
    const double bytes = message.wireSize;
    const Sample one{.span = turn.time,
                     .messages = 1,
                     .bytes = bytes,
                     .time = turn.time.length(),
                     .byteTime = bytes * (message.arrived - underWayFrom(message)),
                     .portBytes = bytes,
                     .messageBytes = static_cast<double>(message.size)};
    result.samples[turn.sample].add(one);
    if (turn.queued) queued.add(one);
  }
  if (queued.messages >= kFewestQueuedMessages) result.queuedSpeed = static_cast<float>(queued.speed());
  return result;
}

// The bytes that one port has moved in one direction, with each message spread over its turn.
class PortLoad {
 public:
  void add(Interval time, double bytes) {
    points_.push_back({time.begin, bytes / time.length()});
    points_.push_back({time.end, -bytes / time.length()});
  }

  void sum() {
    std::ranges::sort(points_, {}, &Point::time);
    for (size_t i = 1; i < points_.size(); ++i) {
      points_[i].bytes = points_[i - 1].bytesAt(points_[i].time);
      points_[i].rate += points_[i - 1].rate;
    }
  }

  // `time` is one of those that were added.
  double bytesIn(Interval time) const { return bytesAt(time.end) - bytesAt(time.begin); }

 private:
  struct Point {
    double time;
    double rate;
    double bytes = 0;

    double bytesAt(double later) const { return bytes + rate * (later - time); }
  };

  double bytesAt(double time) const {
    return std::ranges::lower_bound(points_, time, {}, &Point::time)->bytes;
  }

  std::vector<Point> points_;
};

void addPortBytes(const Job& job, bool sender, std::vector<LinkSpeed>& speeds) {
  std::map<uint64_t, std::vector<uint32_t>> linksOfPort;
  for (uint32_t i = 0; i < job.links.size(); ++i) {
    if (!speeds[i].samples.empty())
      linksOfPort[job.portOf(sender ? job.links[i].from : job.links[i].to)].push_back(i);
  }
  for (const auto& [port, links] : linksOfPort) {
    if (links.size() == 1) continue;
    PortLoad load;
    for (const uint32_t link : links) {
      for (const Turn& turn : turnsOf(job.links[link])) {
        if (const Interval time = turn.onClockOf(sender); time.length() > 0)
          load.add(time, turn.message->wireSize);
      }
    }
    load.sum();
    for (const uint32_t link : links) {
      std::vector<Sample>& samples = speeds[link].samples;
      std::vector<double> bytes(samples.size());
      for (const Turn& turn : turnsOf(job.links[link])) {
        if (const Interval time = turn.onClockOf(sender); time.length() > 0)
          bytes[turn.sample] += load.bytesIn(time);
      }
      for (size_t i = 0; i < samples.size(); ++i)
        samples[i].portBytes = std::max(samples[i].portBytes, bytes[i]);
    }
  }
}

}  // namespace

void Sample::add(const Sample& next) {
  span = {messages == 0 ? next.span.begin : span.begin, next.span.end};
  messages += next.messages;
  bytes += next.bytes;
  time += next.time;
  byteTime += next.byteTime;
  portBytes += next.portBytes;
  messageBytes += next.messageBytes;
}

double Sample::speed() const {
  return bytes / std::max(time, kClockResolution);
}

std::optional<double> LinkSpeed::speed() const {
  if (samples.empty()) return {};
  return queuedSpeed > 0 ? std::min<double>(total.speed(), queuedSpeed) : total.speed();
}

std::vector<LinkSpeed> measureLinks(const Job& job) {
  std::vector<LinkSpeed> speeds;
  speeds.reserve(job.links.size());
  for (const Link& link : job.links) speeds.push_back(measure(link));
  for (const bool sender : {true, false}) addPortBytes(job, sender, speeds);
  for (LinkSpeed& speed : speeds) {
    for (const Sample& sample : speed.samples) speed.total.add(sample);
  }
  return speeds;
}

}  // namespace nccl_ucx::cli::report
