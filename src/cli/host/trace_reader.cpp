#include "cli/host/trace_reader.h"

#include <charconv>
#include <cstdio>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/status.h"
#include "base/text.h"
#include "nccl/net.h"

namespace nccl_ucx::cli {
namespace {

using Json = nlohmann::json;

constexpr double kFormatVersion = 1;
constexpr size_t kMaxNesting = 64;

// The strings and numbers of one object.
class Members {
 public:
  void clear() {
    texts_.clear();
    numbers_.clear();
  }
  void add(const std::string& key, std::string&& text) { texts_.emplace_back(key, std::move(text)); }
  void add(const std::string& key, double number) { numbers_.emplace_back(key, number); }

  std::string_view text(std::string_view key) const {
    for (const auto& [name, value] : texts_) {
      if (name == key) return value;
    }
    return {};
  }

  std::optional<double> find(std::string_view key) const {
    for (const auto& [name, value] : numbers_) {
      if (name == key) return value;
    }
    return std::nullopt;
  }

  double number(const char* key, double least, double most) const {
    const std::optional<double> value = find(key);
    if (!value || *value < least || *value > most) {
      throw std::runtime_error(formatted("\"%s\" is not a number from %.0f to %.0f", key, least, most));
    }
    return *value;
  }

  // For a member that may be left out.
  uint64_t count(const char* key, uint64_t otherwise = 0) const {
    return find(key) ? static_cast<uint64_t>(number(key, 0, 0x1p63)) : otherwise;
  }

 private:
  std::vector<std::pair<std::string, std::string>> texts_;
  std::vector<std::pair<std::string, double>> numbers_;
};

// One that a later release has added counts as up.
telemetry::LinkState stateCalled(std::string_view name) {
  for (int number = 0; number <= static_cast<int>(telemetry::LinkState::Lost); ++number) {
    if (const auto state = static_cast<telemetry::LinkState>(number); name == nameOf(state)) return state;
  }
  return telemetry::LinkState::Up;
}

// A tool may have reordered the events.
void sortByTime(TraceSamples& samples) {
  std::ranges::sort(samples.process, {}, &ProcessSample::time);
  for (auto& [device, ofPort] : samples.ports) std::ranges::sort(ofPort, {}, &PortSample::time);
  for (LinkSeries& link : samples.links) std::ranges::sort(link.samples, {}, &LinkSample::time);
}

// nlohmann/json's SAX interface. Members of an object may come in any order, so an event is judged at its end
// and the file at its own.
class Reader final : public Json::json_sax_t {
 public:
  explicit Reader(Trace& trace) : trace_(trace) {}

  const Members& header() const { return header_; }
  bool sawEvents() const { return sawEvents_; }
  // The first event that makes no sense, and the byte at which the JSON broke.
  const std::string& badEvent() const { return badEvent_; }
  size_t brokenAt() const { return brokenAt_; }

  bool null() override { return true; }
  bool boolean(bool) override { return true; }
  bool binary(binary_t&) override { return true; }
  bool number_integer(number_integer_t value) override { return add(static_cast<double>(value)); }
  bool number_unsigned(number_unsigned_t value) override { return add(static_cast<double>(value)); }
  bool number_float(number_float_t value, const string_t&) override { return add(value); }
  bool string(string_t& value) override { return add(std::move(value)); }

  bool key(string_t& name) override {
    key_ = name;
    return true;
  }

  bool start_object(size_t) override {
    if (places_.empty()) return enter(Place::Header);
    if (places_.back() == Place::Event && key_ == "args") return enter(Place::Arguments);
    if (places_.back() != Place::Events) return enter(Place::Elsewhere);
    event_.clear();
    arguments_.clear();
    return enter(Place::Event);
  }

  bool start_array(size_t) override {
    const bool events = !places_.empty() && places_.back() == Place::Header && key_ == "traceEvents";
    sawEvents_ = sawEvents_ || events;
    return enter(events ? Place::Events : Place::Elsewhere);
  }

  bool end_object() override {
    if (places_.back() == Place::Event) finishEvent();
    return end_array();
  }

  bool end_array() override {
    places_.pop_back();
    return true;
  }

  bool parse_error(size_t position, const std::string&, const Json::exception&) override {
    brokenAt_ = position;
    return false;
  }

 private:
  enum class Place { Header, Events, Event, Arguments, Elsewhere };

  bool enter(Place place) {
    places_.push_back(place);
    return places_.size() <= kMaxNesting;
  }

  template <class Value>
  bool add(Value&& value) {
    const Place place = places_.empty() ? Place::Elsewhere : places_.back();
    if (place == Place::Header)
      header_.add(key_, std::forward<Value>(value));
    else if (place == Place::Event)
      event_.add(key_, std::forward<Value>(value));
    else if (place == Place::Arguments)
      arguments_.add(key_, std::forward<Value>(value));
    return true;
  }

  void finishEvent() {
    ++eventCount_;
    if (!badEvent_.empty()) return;
    const std::string_view phase = event_.text("ph");
    const std::string_view category = event_.text("cat");
    try {
      if (phase == "b" && (category == "send" || category == "receive")) addTransfer(category == "send");
      if (phase == "M" && !arguments_.text("connection").empty()) describeEnd();
      if (phase == "i" && event_.text("name") == "events lost") trace_.lostEvents = true;
      if (phase == "i" && category == "fault") addFault();
      if (phase == "i" && category == "counters")
        addSample(event_.text("name"), event_.number("ts", 0, 0x1p62));
    } catch (const std::runtime_error& error) {
      badEvent_ = formatted("in event %zu, %s", eventCount_, error.what());
    }
  }

  TracedEnd& end() { return trace_.ends[static_cast<int64_t>(event_.number("tid", 0, 0x1p53))]; }

  void describeEnd() {
    const std::string_view direction = arguments_.text("direction");
    if (direction != "send" && direction != "receive")
      throw std::runtime_error(R"("direction" is neither send nor receive)");
    TracedEnd& described = end();
    described.connection = arguments_.text("connection");
    described.sends = direction == "send";
    described.peer = arguments_.text("peer");
    described.peerName = arguments_.text("peerName");
    described.device = arguments_.text("device");
  }

  void addFault() {
    TracedFault& fault = trace_.faults.emplace_back();
    fault.time = event_.number("ts", 0, 0x1p62);
    fault.name = event_.text("name");
    fault.device = arguments_.text("device");
    fault.peerName = arguments_.text("peerName");
    fault.text = arguments_.text("text");
  }

  uint32_t sampledPeer() {
    std::vector<TraceSamples::Peer>& peers = trace_.samples.peers;
    const auto [known, added] = peerNumbers_.try_emplace(std::string(arguments_.text("peer")), peers.size());
    if (added) peers.push_back({known->first, std::string(arguments_.text("peerName"))});
    return known->second;
  }

  LinkSeries& sampledLink() {
    const std::string device(arguments_.text("device"));
    const std::string peerDevice(arguments_.text("peerDevice"));
    std::vector<LinkSeries>& links = trace_.samples.links;
    const auto [known, added] =
        linkNumbers_.try_emplace({std::string(arguments_.text("link")), device, peerDevice}, links.size());
    if (added) links.push_back({device, sampledPeer(), peerDevice, {}});
    return links[known->second];
  }

  void addSample(std::string_view name, double time) {
    const auto count = [&](const char* key) { return arguments_.count(key); };
    if (name == "process") {
      trace_.samples.process.push_back(
          {time,
           count("paused"),
           {count("running"), count("queued"), count("periods"), count("throttled")},
           static_cast<uint32_t>(count("cores")),
           count("connecting"),
           count("unconnected"),
           count("oldest"),
           arguments_.text("direction") == "send",
           count("oldest") > 0 ? sampledPeer() : 0});
    } else if (name == "port") {
      trace_.samples.ports[std::string(arguments_.text("device"))].push_back(
          {time,
           {count("bytes"), count("packets"), count("resent"), count("damaged"), count("congestion")},
           count("ownBytes")});
    } else if (name == "link") {
      sampledLink().samples.push_back(
          {time, stateCalled(arguments_.text("state")), {count("packets"), count("retransmitted")}});
    }
  }

  void addTransfer(bool sends) {
    Transfer transfer;
    transfer.start = event_.number("ts", 0, 0x1p62);
    transfer.end = transfer.start + arguments_.number("duration", 0, 0x1p62);
    transfer.group = static_cast<uint64_t>(arguments_.number("group", 0, 0x1p53));
    transfer.tag = static_cast<int>(arguments_.number("tag", INT32_MIN, INT32_MAX));
    const double size = arguments_.number("size", 0, NCCL_MAX_NET_SIZE);
    transfer.size = transfer.capacity = static_cast<uint32_t>(size);
    transfer.wireSize =
        static_cast<uint32_t>(std::min<uint64_t>(arguments_.count("wireSize", transfer.size), UINT32_MAX));
    if (!sends) {
      // Room past the largest message changes nothing.
      transfer.capacity = static_cast<uint32_t>(
          std::min<double>(arguments_.number("capacity", size, 0x1p64), NCCL_MAX_NET_SIZE));
      const std::string_view id = event_.text("id");
      const char* last = id.data() + id.size();
      if (std::from_chars(id.data() + (id.rfind('.') + 1), last, transfer.index) !=
          std::from_chars_result{last, {}}) {
        throw std::runtime_error(R"("id" does not end in the buffer's index)");
      }
    }
    end().transfers.push_back(transfer);
  }

  Trace& trace_;
  std::vector<Place> places_;
  std::string key_;
  Members header_;
  Members event_;
  Members arguments_;
  std::map<std::string, uint32_t> peerNumbers_;
  std::map<std::array<std::string, 3>, size_t> linkNumbers_;
  bool sawEvents_ = false;
  size_t eventCount_ = 0;
  std::string badEvent_;
  size_t brokenAt_ = 0;
};

// A crash can leave the start of a last line, and then zeros where blocks were never written, or the ending
// that it was overwriting.
bool onlyPaddingLeft(std::FILE* stream) {
  int next = 0;
  while (next == 0 || std::isspace(next) || next == ']' || next == '}') next = std::fgetc(stream);
  return next == EOF;
}

}  // namespace

Trace readTrace(const std::string& file) {
  const auto closeFile = [](std::FILE* stream) { std::fclose(stream); };
  const std::unique_ptr<std::FILE, decltype(closeFile)> stream(std::fopen(file.c_str(), "re"), closeFile);
  if (!stream) throw systemError("cannot open " + file);
  Trace trace;
  trace.file = file;
  Reader reader(trace);
  trace.cutShort = !Json::sax_parse(stream.get(), &reader);
  if (std::ferror(stream.get())) throw systemError("cannot read " + file);

  const auto refuse = [&](const std::string& cause) { throw std::runtime_error(file + " " + cause); };
  const Members& header = reader.header();
  if (std::ftell(stream.get()) == 0) refuse("is empty");
  if (header.text("format") != "nccl-ucx-trace") {
    refuse(
        R"(is not a trace that NCCL_NET_UCX_TRACE recorded: it is not JSON with "format": "nccl-ucx-trace")");
  }
  const double version = header.find("version").value_or(0);
  if (version > kFormatVersion)
    refuse(formatted("has format version %g, and this nccl-ucx reads up to %g; use a newer one", version,
                     kFormatVersion));
  if (trace.cutShort && !onlyPaddingLeft(stream.get()))
    refuse(formatted("is damaged: its JSON breaks at byte %zu", reader.brokenAt()));
  trace.process = header.text("process");
  if (version != kFormatVersion || trace.process.empty() || !reader.sawEvents()) {
    refuse(R"(is damaged: it lacks "version", "process" or "traceEvents")");
  }
  if (!reader.badEvent().empty()) refuse("is damaged: " + reader.badEvent());
  for (const auto& [number, end] : trace.ends) {
    if (end.connection.empty())
      refuse(formatted("is damaged: no event describes the connection with \"tid\": %ld", number));
  }
  trace.host = header.text("host");
  if (const auto pid = header.find("pid"); pid && *pid >= 0 && *pid <= UINT32_MAX)
    trace.pid = static_cast<int64_t>(*pid);
  if (const auto rank = header.find("rank"); rank && *rank >= 0 && *rank <= INT32_MAX)
    trace.rank = static_cast<int>(*rank);
  if (const auto size = header.find("size"); size && *size >= 0 && *size <= INT32_MAX)
    trace.size = static_cast<int>(*size);
  trace.job = header.text("job");
  sortByTime(trace.samples);
  return trace;
}

}  // namespace nccl_ucx::cli
