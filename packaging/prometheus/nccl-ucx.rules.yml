# Example alerts on the metrics of `nccl-ucx top --prometheus`. The thresholds are a starting point.
groups:
  - name: nccl-ucx
    rules:
      - alert: NcclUcxPeerLost
        expr: nccl_ucx_finding{kind="lostPeer"}
        labels: {severity: critical}
        annotations:
          summary: "A job lost its connections with process {{ $labels.pid }} on {{ $labels.host }}"

      - alert: NcclUcxPortDown
        expr: nccl_ucx_finding{kind=~"noCarrier|deadPort"}
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Port {{ $labels.port }} of {{ $labels.host }} passes no traffic"

      - alert: NcclUcxLinkDown
        expr: nccl_ucx_finding{kind="deadLink"}
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Nothing is acknowledged between {{ $labels.host }} and {{ $labels.peer_host }}"

      - alert: NcclUcxFailedOver
        expr: nccl_ucx_finding{kind="failover"}
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Traffic from {{ $labels.host }} to {{ $labels.peer_host }} has left port {{ $labels.port }}"

      # Changes of the counter, not its increase: one outage moves every link of every process on the port.
      - alert: NcclUcxPortFlapping
        expr: max by (host, port) (changes(nccl_ucx_failovers_total[1h])) >= 3
        labels: {severity: warning}
        annotations:
          summary: "Port {{ $labels.port }} of {{ $labels.host }} has failed {{ $value }} times in an hour"

      # This finding comes and goes with a job's phases, so it counts if most scrapes have it.
      - alert: NcclUcxSlowLink
        expr: >
          count_over_time(nccl_ucx_finding{kind=~"slowPort|slowLink"}[10m])
            / on (job, instance) group_left count_over_time(nccl_ucx_processes[10m]) > 0.5
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Port {{ $labels.port }} of {{ $labels.host }}{{ with $labels.peer_host }}, towards {{ . }},{{ end }} is slow"

      - alert: NcclUcxPacketLoss
        expr: >
          count_over_time(nccl_ucx_finding{kind=~"lossyPort|lossyLink|lossyNetwork"}[10m])
            / on (job, instance) group_left count_over_time(nccl_ucx_processes[10m]) > 0.5
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Job {{ $labels.job_id }} loses packets at port {{ $labels.port }} of {{ $labels.host }}{{ with $labels.peer_host }}, towards {{ . }}{{ end }}"

      - alert: NcclUcxRankStarved
        expr: >
          count_over_time(nccl_ucx_finding{kind="starvedRank"}[10m])
            / on (job, instance) group_left count_over_time(nccl_ucx_processes[10m]) > 0.5
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Process {{ $labels.pid }} on {{ $labels.host }}, of job {{ $labels.job_id }}, lacks CPU"

      # A host's findings compare only its own links. This compares the ports of all the hosts of a job.
      - record: port:nccl_ucx_sending_seconds:rate5m
        expr: sum by (job_id, host, port) (rate(nccl_ucx_sending_seconds_total{job_id!=""}[5m]))
      - record: port:nccl_ucx_send_speed_bytes:rate5m
        expr: >
          sum by (job_id, host, port) (rate(nccl_ucx_sent_wire_bytes_total[5m]))
            / (port:nccl_ucx_sending_seconds:rate5m > 0)
      - alert: NcclUcxPortSlowerThanJob
        expr: >
          port:nccl_ucx_send_speed_bytes:rate5m
            < on (job_id) group_left quantile by (job_id) (0.5, port:nccl_ucx_send_speed_bytes:rate5m) / 4
          and port:nccl_ucx_sending_seconds:rate5m > 0.5
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Port {{ $labels.port }} of {{ $labels.host }} sends at under a quarter of the usual speed in job {{ $labels.job_id }}"

      # Likewise for ranks. A late one receives as much as the others, but finds its peers ready, while they wait.
      # In a ring some of a host's ranks only send, and never wait, so a host counts by the rank that waits most.
      - record: process:nccl_ucx_pending_seconds:rate5m
        expr: sum by (job_id, host, rank, pid) (rate(nccl_ucx_pending_seconds_total{job_id!=""}[5m]))
      - record: host:nccl_ucx_peer_wait_seconds:max_rate5m
        expr: >
          max by (job_id, host) (sum by (job_id, host, rank, pid) (rate(nccl_ucx_peer_wait_seconds_total{job_id!=""}[5m])))
      - record: process:nccl_ucx_received_bytes:rate5m
        expr: sum by (job_id, host, rank, pid) (rate(nccl_ucx_received_bytes_total{job_id!=""}[5m])) > 0
      - alert: NcclUcxLateRank
        expr: >
          process:nccl_ucx_pending_seconds:rate5m
            < on (job_id) group_left () (quantile by (job_id) (0.5, host:nccl_ucx_peer_wait_seconds:max_rate5m) > 0.4) / 2
          and process:nccl_ucx_received_bytes:rate5m
            > on (job_id) group_left quantile by (job_id) (0.5, process:nccl_ucx_received_bytes:rate5m) / 2
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Job {{ $labels.job_id }} keeps waiting for process {{ $labels.pid }} on {{ $labels.host }}, or for another rank there"

      - alert: NcclUcxRankStopped
        expr: nccl_ucx_finding{kind="stoppedRank"}
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Process {{ $labels.pid }} on {{ $labels.host }} is not running"

      # NCCL abandons some listeners, so a wait to connect counts only in a process that moves nothing.
      - record: process:nccl_ucx_connect_wait_seconds:idle
        expr: >
          nccl_ucx_connect_wait_seconds
            unless on (process) (rate(nccl_ucx_sent_bytes_total[2m]) + rate(nccl_ucx_received_bytes_total[2m]) > 0)
      - alert: NcclUcxRankAbsent
        expr: >
          max by (job_id, host, rank, pid) (process:nccl_ucx_connect_wait_seconds:idle{job_id!=""})
            and on (job_id) (process:nccl_ucx_connect_wait_seconds:idle > 60)
            unless on (job_id, host) (nccl_ucx_connect_wait_seconds > 0 or nccl_ucx_sent_bytes_total)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Job {{ $labels.job_id }} waits to connect, and process {{ $labels.pid }} on {{ $labels.host }}, or another rank there, has not entered the first collective"

      - alert: NcclUcxJobStuck
        expr: max by (job_id, host) (nccl_ucx_oldest_request_age_seconds or process:nccl_ucx_connect_wait_seconds:idle) > 300
        labels: {severity: critical}
        annotations:
          summary: "A request or a new connection on {{ $labels.host }} has been pending for 5 minutes; run nccl-ucx top on all the job's hosts"

      # The textfile collector goes on serving the last page.
      - alert: NcclUcxMetricsStale
        expr: time() - nccl_ucx_collected_timestamp_seconds > 300
        labels: {severity: warning}
        annotations:
          summary: "nccl-ucx top --prometheus has not run on {{ $labels.instance }} for 5 minutes"
